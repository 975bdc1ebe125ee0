package sched

import (
	"cmp"
	"math"
	"slices"

	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// The obstacles that come from a resource requirement, GPUs aside.
const (
	notSelected state.Obstacle = "Job's resource requirements not satisfied"
	noCPUs      state.Obstacle = "Affinity resource requirement cannot be met because there are not enough processor units to satisfy the job affinity request"
)

func cannotReserve(resource string) state.Obstacle {
	return state.Obstacle("Job's requirements for reserving resource (" + resource + ") not satisfied")
}

// offer is what one host can do for a need.
type offer struct {
	job.Share
	host       *state.Host
	preference int
	order      []float64 // lower is better
	cost       int
}

// compare goes by preference, then by order[], then by cost, and then takes the emptier host.
func (o offer) compare(other offer) int {
	return cmp.Or(o.compareRank(&other), o.cost-other.cost,
		(other.host.Slots()-other.host.UsedSlots)-(o.host.Slots()-o.host.UsedSlots), cmp.Compare(o.Host, other.Host))
}

func (o *offer) compareRank(other *offer) int {
	return cmp.Or(other.preference-o.preference, slices.Compare(o.order, other.order))
}

// fit tries so many tasks on a host.
func (p *pass) fit(h *state.Host, n need, tasks int, first bool) (offer, state.Obstacle) {
	obstacle := h.Obstacle(n.job, n.queue, tasks)
	if !p.ideal && obstacle != state.NotInQueue && obstacle != state.NotAsked && p.Load(h.Name) == nil {
		obstacle = state.NoReport
	}
	if obstacle != "" {
		return offer{}, obstacle
	}
	o := offer{Share: job.Share{Host: h.Name, Tasks: tasks, GPU: n.part.GPU, Exclusive: n.job.Spec.Exclusive}, host: h}
	for _, u := range n.part.Usage {
		r, free := p.reservation(h, u.Resource)
		r.Amount, r.Until = u.On(tasks, first), job.Time(u.Duration.Milliseconds())
		if r.Amount > free {
			return offer{}, cannotReserve(u.Resource)
		}
		if r.Amount == 0 {
			continue
		}
		if r.Pool != "" {
			obstacle = p.poolObstacle(n.job, r)
		}
		if obstacle != "" {
			return offer{}, obstacle
		}
		o.Reserved = append(o.Reserved, r)
	}
	if !p.selects(h, n.part.Select) {
		return offer{}, notSelected
	}
	if o.GPU == nil {
		o.cost = min(len(h.Inventory.GPUs), 1) // leave GPU hosts' slots to GPU jobs
	} else if o.Grants, o.cost, obstacle = p.grantGPUs(h, n, tasks); obstacle != "" {
		return offer{}, obstacle
	}
	if o.GPU != nil && p.whatIf != nil && p.whatIf.priced {
		o.Grants = p.grantsOfLeavers(h, n, o.Share)
	}
	if a := n.part.Affinity; a != nil {
		if o.CPUs, o.LocalMemory = pickCPUs(h, a, tasks, job.CPUsNear(h.Inventory.GPUs, o.Grants)), a.LocalMemory; o.CPUs == nil {
			return offer{}, noCPUs
		}
	}
	if obstacle = p.withinLimits(o.Share); obstacle != "" {
		return offer{}, obstacle
	}
	if p.whatIf != nil && p.whatIf.priced {
		o.cost = p.tollOf(h, n, o.Share)
	}
	p.rank(&o, n)
	return o, ""
}

func (p *pass) selects(h *state.Host, conditions []resreq.Condition) bool {
	for _, c := range conditions {
		if p.ideal && !c.MayHold(p.ranges(h)) || !p.ideal && !c.Holds(p.facts(h)) {
			return false
		}
	}
	return true
}

func (p *pass) rank(o *offer, n need) {
	asked, _ := job.FindHost(n.job.Spec.Hosts, o.Host)
	queued, _ := job.FindHost(n.queue.Hosts, o.Host)
	if o.preference = queued.Preference; len(n.job.Spec.Hosts) > 0 {
		o.preference = asked.Preference
	}
	if o.GPU != nil && o.GPU.Pack {
		o.order = append(o.order, float64(o.cost))
	}
	for _, key := range n.part.Order {
		value := p.facts(o.host)(key.Resource).Number
		if r, _ := p.config.Site().Find(key.Resource); r.Increasing == key.Reverse {
			value = -value
		}
		if math.IsNaN(value) {
			value = math.Inf(1)
		}
		o.order = append(o.order, value)
	}
}

// reservation returns where a host's use of a resource is counted, and how much is free there.
func (p *pass) reservation(h *state.Host, resource string) (r job.Reservation, free int64) {
	r.Resource = resource
	if pool := p.config.Pool(resource, h.Name); pool != nil {
		r.Pool = pool.Name
		return r, p.poolFree(pool.Name)
	}
	switch resource {
	case "mem":
		return r, h.Inventory.MemoryMiB - h.Reserved(resource)
	case "swp", "tmp":
		return r, int64(p.facts(h)(resource).Number)
	}
	if defined := p.config.Resource(resource); p.ideal && defined != nil && defined.Dynamic {
		return r, math.MaxInt64
	}
	if value := p.facts(h)(resource).Number; value > 0 {
		free = int64(math.Round(min(value, 1e12) * 1000))
	}
	return r, free
}

// dependsOnLoad reports whether a job that does not fit might, after nothing but a new reading of the load.
func (p *pass) dependsOnLoad(spec *job.Spec) bool {
	return anyPart(spec, func(part *resreq.Part) bool {
		return slices.ContainsFunc(part.Select, func(c resreq.Condition) bool { return c.OnLoad }) ||
			slices.ContainsFunc(part.Usage, func(u resreq.Usage) bool {
				if u.Resource == "mem" {
					return false
				}
				r, _ := p.config.Site().Find(u.Resource)
				return r.Dynamic
			})
	})
}
