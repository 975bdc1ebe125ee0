package sched

import (
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/state"
)

// The obstacles that concern GPUs.
const (
	noGPUs     state.Obstacle = "Job's requirements for reserving resource (ngpus_physical) not satisfied"
	noSuchGPU  state.Obstacle = "No working GPU of the requested model and MIG mode"
	fragmented state.Obstacle = "Enough MIG slices are free, but not in one legal placement"
)

// freshGPU is the cost of breaking into an idle GPU. It exceeds any mig.Loss,
// so small instances fill one GPU before they start on the next.
const freshGPU = 1000

// offer is the best that one host can do for a job.
type offer struct {
	host   *state.Host
	grants []job.Grant
	cost   int
}

// better prefers the lower cost, and then the emptier host.
func (o offer) better(other offer) bool {
	if o.cost != other.cost {
		return o.cost < other.cost
	}
	return o.host.Slots()-o.host.UsedSlots > other.host.Slots()-other.host.UsedSlots
}

func judge(h *state.Host, j *job.Job, queue *conf.Queue, managed bool) (offer, state.Obstacle) {
	if obstacle := h.Obstacle(j.Spec, queue); obstacle != "" {
		return offer{}, obstacle
	}
	o := offer{host: h}
	if j.Spec.Needs.GPU == nil {
		o.cost = min(len(h.Inventory.GPUs), 1) // leave GPU hosts' slots to GPU jobs
		return o, ""
	}
	cards := slices.DeleteFunc(h.Cards(managed), func(c state.Card) bool { return !c.Suits(j.Spec) })
	if len(cards) == 0 {
		return offer{}, noSuchGPU
	}
	for missing := j.Spec.Needs.GPU.Devices(j.Spec.Tasks); missing > 0; {
		best := choose(cards, j, missing, managed)
		if best.card == nil {
			return offer{}, shortage(cards, j, managed)
		}
		best.card.Holds = append(best.card.Holds, state.Hold{Grant: best.grant, Job: j})
		o.grants, o.cost = append(o.grants, best.grant), o.cost+best.cost
		missing -= best.grant.Count
	}
	slices.SortStableFunc(o.grants, func(a, b job.Grant) int { return a.Index - b.Index })
	return o, ""
}

type choice struct {
	card  *state.Card
	grant job.Grant
	cost  int
}

// choose finds the next grant: the one with most of the missing devices, so that
// they take few GPU instances, and then the cheapest.
func choose(cards []state.Card, j *job.Job, missing int, managed bool) (best choice) {
	want := j.Spec.Needs.GPU
	for i := range cards {
		c := &cards[i]
		consider := func(at *mig.Place, count, cost int) {
			if count > best.grant.Count || count == best.grant.Count && cost < best.cost {
				best = choice{c, job.Grant{GPU: c.UUID, Index: c.Index, Place: at, CI: want.MIG.CI, Count: count}, cost}
			}
		}
		if want.MIG.Whole() {
			if c.TakesWhole(j) {
				consider(nil, 1, len(c.Holds))
			}
			continue
		}
		for rank, profile := range profiles(c, j, managed) {
			for _, start := range profile.Starts {
				at := profile.At(start)
				if count := min(c.Room(j, at), missing); count > 0 {
					consider(&at, count, placeCost(c, at, managed, rank))
				}
			}
		}
	}
	return best
}

// profiles returns the profiles worth trying. Where the most frugal has no room
// to be created, no larger one has.
func profiles(c *state.Card, j *job.Job, managed bool) []mig.Profile {
	want := j.Spec.Needs.GPU
	fit := want.MIG.Profiles(c.Profiles, want.MemoryMiB)
	if managed {
		return fit[:min(len(fit), 1)]
	}
	return fit
}

func placeCost(c *state.Card, at mig.Place, managed bool, rank int) int {
	used := c.Used()
	switch {
	case used&at.Mask() != 0:
		return 0 // it joins an instance that is shared
	case !managed:
		return 1 + rank
	case used == 0:
		return freshGPU + mig.Loss(c.Profiles, used, at)
	}
	return mig.Loss(c.Profiles, used, at)
}

// shortage tells a lack of slices from slices in the wrong places.
func shortage(cards []state.Card, j *job.Job, managed bool) state.Obstacle {
	if !managed || j.Spec.Needs.GPU.MIG.Whole() {
		return noGPUs
	}
	for i := range cards {
		c := &cards[i]
		for _, profile := range profiles(c, j, managed) {
			if !profile.Media() && profile.WouldFit(c.Profiles, c.Used()) {
				return fragmented
			}
		}
	}
	return noGPUs
}
