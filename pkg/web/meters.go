package web

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"basalt/pkg/job"
)

// Meters counts what happens between scrapes.
type Meters struct {
	own     *prometheus.Registry // of the process
	cluster *prometheus.Registry // which every master counts, and only the leader shows
	passes  prometheus.Histogram

	submitted, ended *prometheus.CounterVec
	waits            *prometheus.HistogramVec
	queues           map[string]*queueMeters // only Moved uses it
}

type queueMeters struct {
	submitted, done, exited prometheus.Counter
	waits                   prometheus.Observer
}

// NewMeters returns meters at zero.
func NewMeters() *Meters {
	m := &Meters{
		own: prometheus.NewRegistry(), cluster: prometheus.NewRegistry(), queues: map[string]*queueMeters{},
		passes: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "basalt_scheduler_pass_seconds", Help: "How long the scheduler's passes took on this master.", Buckets: []float64{.0001, .001, .01, .05, .1, .5, 1, 5},
		}),
		submitted: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "basalt_jobs_submitted_total", Help: "Jobs and elements that were submitted."}, []string{"queue"}),
		ended:     prometheus.NewCounterVec(prometheus.CounterOpts{Name: "basalt_jobs_ended_total", Help: "Jobs and elements that ended."}, []string{"queue", "status"}),
		waits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "basalt_job_wait_seconds", Help: "From a job's submission to its dispatch, counted when it starts.", Buckets: []float64{.1, 1, 10, 60, 300, 1800, 3600, 14400, 86400},
		}, []string{"queue"}),
	}
	m.own.MustRegister(m.passes, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.cluster.MustRegister(m.submitted, m.ended, m.waits)
	return m
}

// Passed counts a pass of the scheduler.
func (m *Meters) Passed(took time.Duration) { m.passes.Observe(took.Seconds()) }

// Moved counts jobs that have been submitted, or whose status has changed. One goroutine calls it.
func (m *Meters) Moved(jobs []*job.Job) {
	for _, j := range jobs {
		name := j.Spec.Queue
		q := m.queues[name]
		if q == nil {
			q = &queueMeters{m.submitted.WithLabelValues(name), m.ended.WithLabelValues(name, "done"), m.ended.WithLabelValues(name, "exited"), m.waits.WithLabelValues(name)}
			m.queues[name] = q
		}
		switch status := j.Status(); {
		case j.Since == 0:
			q.submitted.Add(float64(j.Count()))
		case status == job.Done:
			q.done.Add(float64(j.Count()))
		case status == job.Exited:
			q.exited.Add(float64(j.Count()))
		case status == job.Running && j.Spent.Running+j.Spent.UserSuspended+j.Spent.SystemSuspended == 0:
			q.waits.Observe(j.PendTime(0).Seconds())
		}
	}
}
