package master

import (
	"bytes"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// hostRun is how far a link has got with one run.
type hostRun struct {
	killSent bool
	over     bool // the host has reported its end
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
	orders := api.Orders{Reign: l.id, ManageMIG: s.Config.Policy.ManageMIG}
	settled := state.Report{Host: l.host}
	kill := func(id job.RunID, reason job.Reason) {
		if run := l.runs[id]; !run.killSent && !run.over {
			run.killSent = true
			orders.Kill = append(orders.Kill, api.Kill{Run: id, Reason: reason, Interval: s.Config.TerminateInterval})
		}
	}
	for _, j := range h.Jobs {
		switch id := j.RunID(); {
		case l.runs[id] != nil && j.Kill != nil:
			kill(id, j.Kill.Reason)
		case l.runs[id] != nil:
		case j.Start != nil || j.Kill != nil:
			l.run(id).over = true
			settled.Runs = append(settled.Runs, absentRun(j))
		case len(orders.Start) == maxStarts:
			l.due.Ring()
		default:
			l.run(id)
			orders.Start = append(orders.Start, api.Start{
				Run: id, Spec: j.Spec, Grants: j.Allocation.Grants, Script: s.Blob(j.Spec.Script), Env: s.Blob(j.Spec.Env),
			})
		}
	}
	for id, run := range l.runs {
		switch {
		case h.Books(id):
		case run.over:
			delete(l.runs, id)
			orders.Forget = append(orders.Forget, id)
		default:
			kill(id, job.TermAdmin)
		}
	}
	reconfigured := l.config != s.Config
	if l.config = s.Config; reconfigured {
		settled.Inventory = l.changedOffer(s)
	}
	if settled.Inventory != nil || len(settled.Runs) > 0 {
		l.propose(state.Command{Report: &settled})
	}
	if !reconfigured && len(orders.Start)+len(orders.Kill)+len(orders.Forget) == 0 {
		return nil
	}
	return codec.Write(l.stream, orders)
}

// absentRun settles a booked run that the host does not have and must not be sent.
func absentRun(j *job.Job) job.Progress {
	if j.Start == nil {
		return job.Progress{Run: j.RunID(), Declined: true}
	}
	return job.Progress{Run: j.RunID(), End: &job.End{At: job.At(time.Now()), Code: job.NoCode, Reason: job.TermNoTrace}}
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
