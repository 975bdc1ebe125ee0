package sched

import (
	"cmp"
	"fmt"
	"slices"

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
			if p.headroom(g) > 0 {
				p.trial.short = append(p.trial.short, shortfall{g, wanted[g]})
			}
			return g, true
		}
	}
	return over, false
}

func (p *pass) headroom(g state.Gauge) int64 {
	if _, kept := p.kept[g]; kept {
		return 0
	} else if p.ideal {
		return p.State.Most(g)
	}
	return p.State.Most(g) - p.State.Used(g) - p.charged[g]
}

// charge counts shares that a job has been given or promised against its limits.
func (p *pass) charge(meters []conf.Meter, shares []job.Share) {
	for g, amount := range state.Charges(p.config, meters, shares) {
		p.charged[g] += amount
	}
}

// shortfall is a limit of which something is left, and too little for a job.
type shortfall struct {
	state.Gauge
	wanted int64
}

type keptLimit struct {
	state.Gauge
	job    *job.Job
	bucket state.Bucket
	gate   *gate // only the scheduler may look at it; nil for a limit on one host
}

// keepLimits stops smaller jobs from taking what is left of a limit, again and again, while a job waits for more of it.
func (r *round) keepLimits(t *turn, j *job.Job) {
	short, spans := r.trial.short, t.request.spans
	short = slices.DeleteFunc(short, func(s shortfall) bool { return s.wanted > r.State.Most(s.Gauge) && (s.Host == "" || !spans) })
	if len(short) == 0 || !r.possible(j) {
		return
	}
	if !spans { // one host is enough
		short = []shortfall{slices.MaxFunc(short, func(a, b shortfall) int { return cmp.Compare(r.headroom(a.Gauge), r.headroom(b.Gauge)) })}
	}
	for _, s := range short {
		r.kept[s.Gauge], r.next.keptLimits = j.Key(), append(r.next.keptLimits, &keptLimit{s.Gauge, j, t.bucket.key, r.backlog.gates[s.Meter]})
	}
	r.trial.limited = true
}

// limitOn returns a gauge that keeps a job off every host. It judges by the least that the job could take.
func (p *pass) limitOn(spec *job.Spec, meters []conf.Meter) (over state.Gauge, found bool) {
	if len(meters) == 0 {
		return over, false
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
	return p.overLimit(meters, []job.Share{least})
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
		p.trial.together = p.reached(g)
	}
	_, kept := p.kept[g]
	p.trial.limited = p.trial.limited || g.Host == "" || kept
	return p.reached(g)
}

// reached is the pending reason for a limit.
func (p *pass) reached(g state.Gauge) state.Obstacle {
	if key, kept := p.kept[g]; kept {
		return state.Obstacle(fmt.Sprintf("What is left of a limit is reserved for job <%v>", key))
	}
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
