package orders

import (
	"cmp"
	"slices"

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

func startOf(s *state.State, b state.Booking) api.Start {
	j := b.Job
	start := api.Start{
		Run: j.RunID(), Spec: j.Spec, Share: *b.Share, SubmittedAt: j.SubmittedAt, Requirement: j.Effective(s.Config.Policy.Unit),
		Again: j.Spent.Running > 0 && j.Run > 1, Steering: steeringOf(s, b),
	}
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
