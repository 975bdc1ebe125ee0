package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"time"

	"basalt/pkg/job"
)

// everyRequest has a name and the requests that make it up. PEND stands for the ID of such a job.
const everyRequest = `API: query one job|/api/v1/jobs/PEND
API: list the first 100|/api/v1/jobs?limit=100
API: list all|/api/v1/jobs
Page: the data of GPUs|/api/v1/cluster /api/v1/gpus?limit=24
Page: the data of Waiting|/api/v1/waits?user=all /api/v1/reservations /api/v1/jobs?user=all&status=PEND,PSUSP&explain=true&limit=25 /api/v1/queues
Page: the data of Jobs|/api/v1/jobs?user=all&order=latest&limit=100
Page: the data of Users|/api/v1/usage /api/v1/gpus?only=trouble&limit=1
Metrics: a scrape|/metrics`

// door is the leader's port, with a token.
type door struct{ url, token string }

func openDoor() (door, error) {
	urls, urlErr := run("basalt web url")
	token, err := exec.Command("basalt", "web", "token").Output()
	url, _, _ := strings.Cut(string(urls), "\n")
	return door{url, strings.TrimSpace(string(token))}, errors.Join(urlErr, err)
}

// open makes a POST if there is a body.
func (d door) open(path, body string) (io.ReadCloser, error) {
	request, err := http.NewRequest(map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], d.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+d.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	} else if response.StatusCode >= http.StatusMultipleChoices {
		said, _ := io.ReadAll(response.Body) // the status says enough without it
		return nil, errors.Join(fmt.Errorf("%s: %s: %s", path, response.Status, said), response.Body.Close())
	}
	return response.Body, nil
}

func (d door) fetch(path, body string) (size int64, err error) {
	answer, err := d.open(path, body)
	if err != nil {
		return 0, err
	}
	defer answer.Close()
	return io.Copy(io.Discard, answer)
}

// timeFor records the median of as many runs as fit in half a second. work returns the size of its output.
func (b *bench) timeFor(row string, work func() (int64, error)) error {
	var each []float64
	var size int64
	for began := time.Now(); len(each) < 3 || len(each) < 201 && time.Since(began) < time.Second/2; {
		var err error
		one := time.Now()
		if size, err = work(); err != nil {
			return err
		}
		each = append(each, since(one))
	}
	b.record(figure{Row: row + ", ms", Value: median(each), Output: float64(size)})
	return nil
}

// doors times the JSON API, the page's data and a scrape with 10,000 jobs on 2 hosts, and then with ten times as many of both.
func (b *bench) doors() error {
	jobs := scaled(10000) * b.times
	first, fillErr := fill(jobs, job.Option{Name: "gpu", Value: "num=1:mig=7/7"})
	d, err := openDoor()
	if err = cmp.Or(fillErr, err, awaitFullGPUs()); err != nil {
		return err
	}
	for line := range strings.Lines(everyRequest) {
		row, paths, _ := strings.Cut(strings.Replace(line, "/PEND", fmt.Sprint("/", first+job.ID(jobs-1)), 1), "|")
		err = errors.Join(err, b.timeFor(row, func() (total int64, err error) {
			for path := range strings.FieldsSeq(paths) {
				size, fetchErr := d.fetch(path, "")
				total, err = total+size, errors.Join(err, fetchErr)
			}
			return total, err
		}))
	}
	const held = `{"command": "true", "dir": "/", "options": {"H": true, "J": "watched"}}`
	return errors.Join(err, b.timeFor("API: submit", func() (int64, error) { return d.fetch("/api/v1/jobs", held) }), b.timeEvents(d, held))
}

func (b *bench) timeEvents(d door, submission string) error {
	stream, err := d.open("/api/v1/events?name=watched", "")
	if err != nil {
		return err
	}
	defer stream.Close()
	lines := bufio.NewScanner(stream)
	await := func(event string) error {
		for lines.Scan() {
			if lines.Text() == "event: "+event {
				return nil
			}
		}
		return cmp.Or(lines.Err(), errors.New("the events have ended"))
	}
	if err := await("ready"); err != nil {
		return err
	}
	return b.timeFor("API: from submitting to the job's event", func() (int64, error) {
		if _, err := d.fetch("/api/v1/jobs", submission); err != nil {
			return 0, err
		}
		return 0, await("job")
	})
}

func awaitFullGPUs() error {
	return until("the GPUs to be full", func() (bool, error) {
		hosts, hostsErr := run("bhosts -noheader")
		started, err := run("bjobs -r -J fill-*")
		return len(jobRow.FindAll(started, -1)) == 8*bytes.Count(hosts, []byte("host")), errors.Join(hostsErr, err)
	})
}
