package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

type filter struct {
	Jobs    []string `json:"job,omitempty" doc:"Only these, such as 12 or 12[1-5]"`
	User    string   `json:"user,omitempty" doc:"A user, a group of lsb.users, or all. The default is the token's user, unless jobs are named"`
	Queue   string   `json:"queue,omitempty" doc:"Only this queue's"`
	Host    string   `json:"host,omitempty" doc:"Only those on this host, or group of hosts"`
	Name    string   `json:"name,omitempty" doc:"Only those of this name, in which * matches any text"`
	Project string   `json:"project,omitempty" doc:"Only this project's"`
	Group   string   `json:"group,omitempty" doc:"Only those in this job group"`
}

func targetOf(written string) (job.Target, error) {
	target, err := job.ParseTarget(written)
	if err == nil && target.ID == 0 {
		return target, api.Errorf("%.80q: job IDs begin at 1", written)
	} else if err != nil {
		return target, api.Errorf("%.80q: %v", written, err)
	}
	return target, nil
}

func (f filter) parse() (api.Filter, error) {
	parsed := api.Filter{User: f.User, Queue: f.Queue, Host: f.Host, Name: f.Name, Project: f.Project, Group: f.Group}
	for _, written := range f.Jobs {
		target, err := targetOf(written)
		if parsed.Targets = append(parsed.Targets, target); err != nil {
			return parsed, err
		}
	}
	return parsed, nil
}

func (r *request) named() (api.Filter, error) {
	return filter{Jobs: []string{r.PathValue("job")}}.parse()
}

type period struct {
	EndedFrom   time.Time `json:"ended_from,omitzero" doc:"Only jobs that ended then or later"`
	EndedBefore time.Time `json:"ended_before,omitzero" doc:"Only jobs that ended earlier"`
}

func (p period) parse() api.Period {
	at := func(t time.Time) job.Time {
		if t.IsZero() {
			return 0
		}
		return max(job.At(t), 1)
	}
	return api.Period{From: at(p.EndedFrom), Before: at(p.EndedBefore)}
}

type order string

const (
	shownOrder  order = "bjobs"
	idOrder     order = "id"
	latestOrder order = "latest"
)

type jobQuery struct {
	filter
	period
	Statuses []job.Status `json:"status,omitempty" doc:"The default is the unfinished, or any job that is named. UNKWN is listed with RUN"`
	Explain  bool         `json:"explain,omitempty" doc:"Say why each waits"`
	History  bool         `json:"history,omitempty" doc:"Look past CLEAN_PERIOD"`
	Order    order        `json:"order,omitempty" doc:"bjobs, the default, has running jobs first, then pending ones in turn. latest goes by the last change of status, and lists 1000 at most"`
	Limit    int          `json:"limit,omitempty" doc:"List at most so many; the default is all"`
}

type jobList struct {
	Jobs []jobJSON `json:"jobs"`
	listEnd
}

type listEnd struct {
	More    bool     `json:"more" doc:"The limit has left some out"`
	Missing []string `json:"missing,omitempty" doc:"The named jobs that were not found"`
	Warning string   `json:"warning,omitempty"`
}

func endOf(list api.JobList) listEnd {
	end := listEnd{Warning: list.Warning}
	for _, target := range list.Missing {
		end.Missing = append(end.Missing, target.String())
	}
	return end
}

func listJobs(r *request, in jobQuery) (_ jobList, err error) {
	q := api.JobQuery{Statuses: in.Statuses, Explain: in.Explain, History: in.History, ByID: in.Order == idOrder}
	if q.Filter, err = in.filter.parse(); err != nil {
		return jobList{}, err
	} else if q.Filter.Ended = in.period.parse(); q.Filter.Ended != (api.Period{}) && len(q.Statuses) == 0 {
		q.Statuses = []job.Status{job.Done, job.Exited}
	}
	if slices.Contains(q.Statuses, job.Unknown) {
		return jobList{}, api.Errorf("Jobs cannot be chosen by UNKWN; ask for RUN, which has them too")
	} else if in.Order != latestOrder && (in.Limit == 0 || in.Limit > api.MaxLatest) {
		return jobList{}, r.streamJobs(q, in.Limit)
	}
	list, err := call(r, api.Latest, api.LatestQuery{Query: q, Count: cmp.Or(in.Limit, api.MaxLatest), First: in.Order != latestOrder})
	end := endOf(list)
	end.More = list.Total > len(list.Jobs)
	return jobList{jobsOf(list), end}, err
}

// leastSent keeps a short listing whole, so that a failure can still have its own status.
const leastSent = 32 << 10

// streamJobs sends a jobList, and holds one part of it at a time.
func (r *request) streamJobs(q api.JobQuery, limit int) error {
	out, listed, end := bytes.NewBufferString(`{"jobs":[`), 0, listEnd{}
	encoder := json.NewEncoder(out)
	err := each(r, api.Jobs, q, func(part api.JobList) error {
		end = endOf(part)
		for i := range part.Jobs {
			if end.More = listed == limit && limit > 0; end.More {
				return errEnough
			} else if listed++; listed > 1 {
				out.WriteByte(',')
			}
			if err := encoder.Encode(jobOf(&part.Jobs[i])); err != nil {
				return err
			}
		}
		if out.Len() < leastSent {
			return nil
		}
		defer out.Reset()
		return r.stream("application/json", out.Bytes())
	})
	if err != nil {
		return err
	}
	rest, err := json.Marshal(end)
	fmt.Fprintf(out, "],%s\n", bytes.TrimPrefix(rest, []byte("{")))
	return cmp.Or(err, r.stream("application/json", out.Bytes()))
}

func getJob(r *request, _ api.None) (jobJSON, error) {
	named, err := r.named()
	if err != nil {
		return jobJSON{}, err
	}
	target := named.Targets[0]
	if target.Indices.Len() > 1 {
		return jobJSON{}, api.Errorf("%v names several elements; list them with %s/jobs?job=", target, root)
	}
	list, err := call(r, api.Latest, api.LatestQuery{Query: api.JobQuery{Filter: named, History: true, Explain: true}, Count: 1})
	if err != nil {
		return jobJSON{}, err
	} else if len(list.Jobs) == 0 {
		return jobJSON{}, &api.Error{Message: fmt.Sprintf("%v: %s", target, state.NoSuchJob), Advice: list.Warning}
	}
	j, out := list.Jobs[0].Job, jobOf(&list.Jobs[0])
	if j.Spec.Array != nil && len(target.Indices) == 0 {
		return r.wholeArray(named, out)
	}
	for _, e := range j.Events {
		out.Events = append(out.Events, event{timeOf(e.At), valid(e.Text)})
	}
	if j.Run > 1 || j.Run == 1 && j.Queued() {
		err = each(r, api.Jobs, api.JobQuery{Filter: named, History: true, EveryRun: true}, func(part api.JobList) error {
			for i, earlier := range part.Jobs {
				if earlier.Job.Allocation != nil && (earlier.Job.Run != j.Run || j.Allocation == nil) {
					out.EarlierRuns = append(out.EarlierRuns, runOf(&part.Jobs[i]))
				}
			}
			return nil
		})
	}
	return out, err
}

// wholeArray takes what all elements have in common from one of them.
func (r *request) wholeArray(named api.Filter, out jobJSON) (jobJSON, error) {
	list, err := call(r, api.Jobs, api.JobQuery{Filter: named, History: true, Arrays: true})
	if err != nil || len(list.Jobs) == 0 {
		return out, cmp.Or(err, error(&api.Error{Message: state.NoSuchJob}))
	}
	t, spec := list.Jobs[0].Tally, list.Jobs[0].Job.Spec
	out.Job, out.Index, out.Count, out.Name, out.Elements = fmt.Sprint(out.ID), 0, t.Total, valid(spec.FullName()), new(tallyOf(*t))
	out.runJSON, out.Reasons = runJSON{}, nil
	counts := []int{t.Running, t.SystemSuspended, t.UserSuspended, t.Pending, t.Held, t.Exited, 1}
	statuses := []job.Status{job.Running, job.SystemSuspended, job.UserSuspended, job.Pending, job.Held, job.Exited, job.Done}
	out.Status = statuses[slices.IndexFunc(counts, func(n int) bool { return n > 0 })]
	return out, nil
}

type wait struct {
	Status job.Status `json:"status"`
	Reason string     `json:"reason"`
	Jobs   int        `json:"jobs"`
	Slots  int        `json:"slots"`
}

type waitList struct {
	Waits []wait `json:"waits" doc:"With the most jobs first"`
}

func listWaits(r *request, in filter) (out waitList, err error) {
	q := api.JobQuery{Statuses: []job.Status{job.Pending, job.Held, job.UserSuspended, job.SystemSuspended}, Explain: true, Detail: api.Summed}
	if q.Filter, err = in.parse(); err != nil {
		return out, err
	}
	list, err := call(r, api.Jobs, q)
	out.Waits = []wait{}
	for _, sum := range list.Sums {
		out.Waits = append(out.Waits, wait{sum.Status, valid(sum.Reason), sum.Jobs, sum.Slots})
	}
	slices.SortFunc(out.Waits, func(a, b wait) int {
		return cmp.Or(b.Jobs-a.Jobs, cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Status, b.Status))
	})
	return out, err
}

type reservationList struct {
	Jobs     []jobJSON `json:"jobs" doc:"Each has a plan"`
	Blockers []jobJSON `json:"blockers" doc:"The first 16 that each plan names"`
}

func listReservations(r *request, _ api.None) (out reservationList, err error) {
	list, err := call(r, api.Reservations, api.None{})
	out = reservationList{jobsOf(list), []jobJSON{}}
	var blockers []job.Key
	for _, info := range list.Jobs {
		blockers = append(blockers, info.Plan.Blockers[:min(len(info.Plan.Blockers), 16)]...)
	}
	if len(blockers) == 0 {
		return out, err
	}
	var q api.JobQuery
	for _, key := range slices.Compact(slices.SortedFunc(slices.Values(blockers), job.Key.Compare)) {
		q.Filter.Targets = append(q.Filter.Targets, job.TargetOf(key))
	}
	err = each(r, api.Jobs, q, func(part api.JobList) error {
		out.Blockers = append(out.Blockers, jobsOf(part)...)
		return nil
	})
	return out, err
}
