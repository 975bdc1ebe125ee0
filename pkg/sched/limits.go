package sched

import (
	"fmt"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/state"
)

// overLimit returns a gauge that the shares would take past its limit.
func (p *pass) overLimit(meters []conf.Meter, shares []job.Share) (over state.Gauge, found bool) {
	if len(meters) == 0 {
		return over, false
	}
	wanted := map[state.Gauge]int64{}
	for g, amount := range state.Charges(p.config, meters, shares) {
		if wanted[g] += amount; wanted[g] > p.headroom(g) {
			return g, true
		}
	}
	return over, false
}

func (p *pass) headroom(g state.Gauge) int64 { return p.State.Most(g) - p.State.Used(g) - p.charged[g] }

// limitOn returns the limit that keeps a job off every host, or "". It judges by the least that the job could take.
func (p *pass) limitOn(spec *job.Spec, meters []conf.Meter) state.Obstacle {
	if len(meters) == 0 {
		return ""
	}
	least := job.Share{Tasks: max(spec.Tasks, spec.WholeHosts, 1)}
	if choices := spec.Needs.Alternatives(); len(choices) == 1 && len(choices[0].Parts) == 1 {
		part := choices[0].Parts[0]
		for _, u := range part.Usage {
			least.Reserved = append(least.Reserved, job.Reservation{Resource: u.Resource, Amount: u.On(least.Tasks, true)})
		}
		if least.GPU = part.GPU; part.GPU != nil && !part.GPU.MIG.Whole() {
			size := part.GPU.MIG
			least.Grants = []job.Grant{{Place: &mig.Place{Slices: size.GI}, CI: size.CI, Count: 1}}
		}
	}
	if g, over := p.overLimit(meters, []job.Share{least}); over {
		return p.reached(g)
	}
	return ""
}

// slotHeadroom returns the most slots that the limits leave a job, on whichever hosts.
func (p *pass) slotHeadroom(most int) int {
	for g := range state.Charges(p.config, p.trial.meters, []job.Share{{Tasks: 1}}) {
		if p.config.Limits[g.Limit].Caps[g.Cap].Resource == conf.Slots {
			most = int(min(int64(most), p.headroom(g)))
		}
	}
	return most
}

// withinLimits checks shares for the job on trial.
func (p *pass) withinLimits(shares ...job.Share) state.Obstacle {
	g, over := p.overLimit(p.trial.meters, shares)
	if !over {
		return ""
	}
	if len(shares) > 1 {
		p.trial.overLimit = p.reached(g)
	}
	p.trial.limited = p.trial.limited || g.Host == ""
	return p.reached(g)
}

// reached is the pending reason for a limit.
func (p *pass) reached(g state.Gauge) state.Obstacle {
	switch l := &p.config.Limits[g.Limit]; l.Key {
	case conf.QueueSlots:
		return "The queue has reached its job slot limit"
	case conf.QueueUserSlots:
		return "User has reached the per-user job slot limit of the queue"
	case conf.QueueHostSlots:
		return "Queue's per-host job slot limit reached"
	case conf.QueueSlotsPerCPU:
		return "Queue's per-CPU job slot limit reached"
	case conf.HostUserSlots:
		return "Host's per-user job slot limit reached"
	case conf.UserSlotsPerCPU:
		return "User's per-CPU job slot limit reached"
	case conf.UserSlots:
		return "The user or user group has reached its job slot limit"
	default:
		resource, consumer := l.Caps[g.Cap].Resource, "cluster-wide"
		switch {
		case len(l.Users.Words) > 0:
			consumer = "on user or user group"
		case len(l.Queues.Words) > 0:
			consumer = "on queue"
		case len(l.Projects.Words) > 0:
			consumer = "on project"
		case len(l.Apps.Words) > 0:
			consumer = "on application"
		case len(l.Hosts.Words) > 0:
			consumer = "on host(s) and/or host group"
		}
		if resource == conf.Slots {
			resource = "slot"
		}
		return state.Obstacle(fmt.Sprintf("Resource (%s) limit defined %s has been reached (Limit Name: %s)", resource, consumer, l.Name))
	}
}
