package master

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// hostRun is how far a link has got with one run.
type hostRun struct {
	steering *api.Steering // the latest sent
	of       *job.Job      // the record that it was made from
	over     bool          // the host has reported its end
}

func (l *link) run(id job.RunID) *hostRun {
	if l.runs[id] == nil {
		l.runs[id] = &hostRun{}
	}
	return l.runs[id]
}

// maxStarts keeps one message of orders inside api.MaxReply.
const maxStarts = 32

// reconcile compares what is booked on the host with what the host has, and
// closes the gap. It may be called at any time, and any number of times.
func (l *link) reconcile() error {
	s := l.state()
	h := s.Host(l.host)
	if h == nil {
		return errNotMember(l.host)
	}
	policy := s.Config.Policy
	orders := api.Orders{Reign: l.id, Modes: l.dueModes(h), Policy: api.HostPolicy{
		ManageMIG: policy.ManageMIG, JobMemoryLimit: policy.JobMemoryLimit, MailProgram: policy.MailProgram, MailTo: policy.MailTo, NoReport: policy.NoReport,
		Unenforced: policy.Unenforced,
	}}
	settled := state.Report{Host: l.host}
	blocked := l.dropStaleRuns(h, &orders)
	for _, b := range h.Bookings {
		j, a := b.Job, b.Job.Allocation
		switch id := j.RunID(); {
		case l.runs[id] != nil:
			if l.runs[id].of != j {
				l.steer(&orders, id, steeringOf(s, b))
				l.runs[id].of = j
			}
		case b.Ready || j.Kill != nil || a.Closing:
			l.run(id).over = true
			settled.Runs = append(settled.Runs, absentRun(b))
		case blocked, b.Share == &a.Shares[0] && slices.ContainsFunc(a.Shares[1:], func(other job.Share) bool { return !other.Ready }):
			// The command starts only once all of the job's other hosts are ready.
		case len(orders.Start) == maxStarts:
			l.due.Ring()
		default:
			start := startOf(s, b)
			daemon.Debug(api.DebugPlans, "placed a job", "run", id, "host", l.host, "tasks", b.Tasks, "grants", len(b.Grants))
			l.runs[id], orders.Start = &hostRun{steering: new(start.Steering), of: j}, append(orders.Start, start)
		}
	}
	reconfigured := l.config != s.Config
	if l.config = s.Config; reconfigured {
		settled.Inventory = l.changedOffer(s)
	}
	if settled.Inventory != nil || len(settled.Runs) > 0 {
		l.propose(state.Command{Report: &settled})
	}
	if !reconfigured && len(orders.Start)+len(orders.Steer)+len(orders.Forget)+len(orders.Modes) == 0 {
		return nil
	}
	return codec.Write(l.stream, orders)
}

// dropStaleRuns ends the runs that are no longer booked, and reports whether one may still hold what is booked for another.
func (l *link) dropStaleRuns(h *state.Host, orders *api.Orders) (blocked bool) {
	for id, run := range l.runs {
		switch {
		case h.Books(id):
		case run.over:
			delete(l.runs, id)
			orders.Forget = append(orders.Forget, id)
		default:
			blocked = true
			l.steer(orders, id, api.Steering{Kill: job.TermForceAdmin})
		}
	}
	return blocked
}

func (l *link) steer(orders *api.Orders, id job.RunID, steering api.Steering) {
	if run := l.runs[id]; !run.over && !reflect.DeepEqual(run.steering, &steering) {
		run.steering, orders.Steer = &steering, append(orders.Steer, api.Steer{Run: id, Steering: steering})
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
	return start
}

// absentRun settles a booked run that the host does not have and must not be sent.
func absentRun(b state.Booking) job.Progress {
	if !b.Ready {
		return job.Progress{Run: b.Job.RunID(), Declined: true}
	}
	return job.Progress{Run: b.Job.RunID(), End: &job.End{At: job.At(time.Now()), Code: job.NoCode, Reason: job.TermNoTrace}}
}

// dueModes returns the tasks for GPUs that have not been sent, and whose GPUs' jobs have all ended.
func (l *link) dueModes(h *state.Host) (due []host.GPUIntent) {
	for _, mode := range h.Modes {
		if !mode.Pending || l.modesSent[mode.GPU] == mode.Attempt {
			continue
		}
		if mode.Task == host.Open || !slices.ContainsFunc(h.Cards(false), func(c state.Card) bool { return c.UUID == mode.GPU && len(c.Holds) > 0 }) {
			due, l.modesSent[mode.GPU] = append(due, mode), mode.Attempt
		}
	}
	return due
}

// changedOffer returns the host's inventory as the state should hold it, or nil if it already will.
func (l *link) changedOffer(s *state.State) *host.Inventory {
	if h := s.Host(l.host); l.offered == nil && h != nil {
		l.offered = h.Inventory
	}
	offer := offerOf(l.inventory, s.Config.Policy)
	if bytes.Equal(codec.Marshal(offer), codec.Marshal(l.offered)) {
		return nil
	}
	l.offered = offer
	return offer
}

// offerOf leaves out what the scheduler does not use. Instances that Basalt
// manages come and go with every job, and would only fill the log.
func offerOf(reported *host.Inventory, policy conf.Policy) *host.Inventory {
	offer := *reported
	if offer.GPUs = slices.Clone(offer.GPUs); !policy.GPUAutoConfig {
		offer.GPUs, offer.WhyNoGPUs = nil, "lsf.conf has LSF_GPU_AUTOCONFIG=N"
	}
	for i := 0; policy.ManageMIG && i < len(offer.GPUs); i++ {
		offer.GPUs[i].Instances = nil
	}
	return &offer
}
