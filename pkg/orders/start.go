package orders

import (
	"cmp"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// PolicyOf returns the part that hosts follow.
func PolicyOf(p *conf.Policy) api.HostPolicy {
	return api.HostPolicy{
		ManageMIG: p.ManageMIG, JobMemoryLimit: p.JobMemoryLimit, MailProgram: p.MailProgram, MailTo: p.MailTo,
		NoReport: p.NoReport, Unenforced: p.Unenforced, RootJobs: p.RootJobs,
	}
}

func steeringOf(s *state.State, b state.Booking) api.Steering {
	j := b.Job
	steering := api.Steering{
		Interval: s.Config.Params.TerminateInterval, Suspended: j.Stopped || j.Paused || j.DisplacedBy != nil, Signals: j.Signals, Limits: j.Spec.Limits, Deadline: j.Spec.Deadline,
	}
	switch a := j.Allocation; {
	case j.Kill != nil:
		if steering.Kill = j.Kill.Reason; j.Kill.Now {
			steering.Interval = 0
		}
		if j.Kill.Reason == job.TermPreempt {
			steering.Grace = new(graceOf(s.Config, j.Spec))
		}
	case a.Closing:
		// Tasks die with the job's command. The command itself gets time to clear up.
		if steering.Kill = job.TermPeer; b.Share != &a.Shares[0] {
			steering.Interval = 0
		} else if a.Outcome != nil {
			steering.Kill = cmp.Or(a.Outcome.Reason, steering.Kill) // so that the job's report has the true cause
		}
	}
	return steering
}

// profilesOf returns a job's application and queue. One that it lacks is empty.
func profilesOf(c *conf.Config, spec *job.Spec) (app, queue *conf.Profile) {
	return &cmp.Or(c.App(spec.App), &noApp).Profile, &cmp.Or(c.Queue(spec.Queue), &noQueue).Profile
}

var (
	noApp   conf.App
	noQueue conf.Queue
)

// graceOf returns how long a preempted job has to save its work.
func graceOf(c *conf.Config, spec *job.Spec) time.Duration {
	app, queue := profilesOf(c, spec)
	own := spec.Extras().WarnBefore
	if delay := cmp.Or(app.PreemptDelay, queue.PreemptDelay); own == 0 && delay != nil {
		return *delay
	}
	return cmp.Or(own, app.WarnBefore, queue.WarnBefore, api.DefaultGrace)
}

func startOf(s *state.State, b state.Booking) api.Start {
	j := b.Job
	start := api.Start{
		Run: j.RunID(), Spec: j.Spec, Share: *b.Share, SubmittedAt: j.SubmittedAt, Requirement: j.Effective(s.Config.Policy.Unit),
		Again: j.Spent.Running > 0 && j.Run > 1, Steering: steeringOf(s, b),
	}
	app, queue := profilesOf(s.Config, j.Spec)
	start.WarnSignal, start.WarnBefore = cmp.Or(app.WarnSignal, queue.WarnSignal), cmp.Or(app.WarnBefore, queue.WarnBefore)
	if b.Share == &j.Allocation.Shares[0] {
		start.Script, start.Env = s.Blob(j.Spec.Script), s.Blob(j.Spec.Env)
	}
	for _, share := range j.Allocation.Shares {
		start.Hosts = append(start.Hosts, api.HostTasks{Host: share.Host, Tasks: share.Tasks})
	}
	if slices.ContainsFunc(j.Allocation.Shares, func(share job.Share) bool { return len(share.CPUs) > 0 }) {
		for _, share := range j.Allocation.Shares {
			start.TaskCPUs = append(start.TaskCPUs, share.CPUs)
		}
	}
	return start
}
