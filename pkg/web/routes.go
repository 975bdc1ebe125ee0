package web

import (
	"net/http"
	"reflect"
	"strings"

	"basalt/pkg/api"
)

const root = "/api/v1"

// route is one operation of the JSON API. Its description is made from the same types that serve it.
type route struct {
	method, path, id, summary string
	in, out                   reflect.Type // in is the query of a GET, and else the body
	status                    int
	contentType               string
	serve                     func(*request) error
}

func routes() []route {
	events := endpoint("GET /events", "watchJobs", "Server-sent events: `job` with a Job after each change of status, `ready` once the stream has caught up, "+
		"`alive` at least every 10 s, and `failure` with a Problem before it ends. Pass the latest `id` as Last-Event-ID to resume, on any master and at any time", watch)
	events.contentType = eventStream
	return []route{
		endpoint("GET /jobs", "listJobs", "List jobs, as bjobs does", listJobs),
		endpoint("POST /jobs", "submitJob", "Submit a job, as bsub does. Once this is answered, a quorum of the masters has it on disk", submit),
		endpoint("GET /jobs/{job}", "getJob", "Describe a job, an array or an element, with its earlier runs, however long ago it ended", getJob),
		endpoint("PATCH /jobs/{job}", "modifyJob", "Change a job's options, as bmod does", modify),
		endpoint("POST /jobs/{job}/{action}", "controlJob", "Kill, signal, stop, resume, requeue or move a job", control),
		events,
		endpoint("GET /waits", "listWaits", "Count the jobs that wait, by their first reason", listWaits),
		endpoint("GET /reservations", "listReservations", "List the pending jobs for which a place is kept, and the jobs in their way", listReservations),
		endpoint("GET /gpus", "surveyGPUs", "Sum up all hosts and GPUs, and draw each GPU of some hosts as its slices", survey),
		endpoint("GET /queues", "listQueues", "List the queues", listQueues),
		endpoint("GET /usage", "listUsage", "Sum up what each user has now, and what their finished jobs used", listUsage),
		endpoint("GET /cluster", "getCluster", "Name the cluster and the token's user, and count the unfinished jobs", getCluster),
		endpoint("GET /masters", "listMasters", "List the masters, each of which is asked", listMasters),
		endpoint("DELETE /token", "revokeToken", "Revoke the token that this request bears", signOut),
		endpoint("GET /openapi.json", "getDescription", "This description", func(*request, api.None) (object, error) { return describe(), nil }),
	}
}

// endpoint answers with what serve returns, unless that has streamed its answer.
func endpoint[In, Out any](pattern, id, summary string, serve func(*request, In) (Out, error)) route {
	method, path, _ := strings.Cut(pattern, " ")
	status := http.StatusOK
	if pattern == "POST /jobs" {
		status = http.StatusCreated
	}
	return route{method, path, id, summary, reflect.TypeFor[In](), reflect.TypeFor[Out](), status, "application/json", func(r *request) (err error) {
		var in In
		if method == http.MethodGet {
			err = readQuery(r.URL.RawQuery, &in)
		} else if err = readQuery(r.URL.RawQuery, &api.None{}); err == nil {
			var done func()
			done, err = r.readBody(&in)
			defer done()
		}
		if err != nil {
			return err
		}
		out, err := serve(r, in)
		if err == nil && !r.begun {
			r.answer(status, out)
		}
		return err
	}}
}
