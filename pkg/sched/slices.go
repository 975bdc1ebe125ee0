package sched

import (
	"math/bits"
	"slices"

	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
	"basalt/pkg/text"
)

// freshGPU is the cost of breaking into an idle GPU. It exceeds any mig.Loss,
// so small instances fill one GPU before they start on the next.
const freshGPU = 1000

// take chooses so many devices from the cards, one grant after another.
func (k picker) take(cards []state.Card, count int) (all selection, ok bool) {
	if count > 1 {
		cards = slices.Clone(cards)
	}
	for count > 0 {
		best := k.next(cards, count)
		if best.card == nil {
			return all, false
		}
		if all, count = (selection{append(all.grants, best.grant), all.cost + best.cost}), count-best.grant.Count; count > 0 {
			best.card.Holds = append(slices.Clip(best.card.Holds), state.Hold{Grant: new(best.grant), Claim: k.Claim})
		}
	}
	return all, true
}

type choice struct {
	card  *state.Card
	grant job.Grant
	cost  int
}

// next finds the grant with most of the missing devices, so that they take few
// GPU instances, and then the cheapest.
func (k picker) next(cards []state.Card, missing int) (best choice) {
	var idle *state.Card
	for i := range cards {
		c := &cards[i]
		consider := func(at *mig.Place, count, cost int) {
			if k.vacancy != nil {
				cost += k.vacancy.toll(c.UUID, at)
			}
			if count > best.grant.Count || count == best.grant.Count && cost < best.cost {
				grant := job.Grant{GPU: c.UUID, Index: c.Index, Place: at, CI: k.Want.MIG.CI, Count: count, Model: c.Model, MemoryMiB: c.MemoryMiB}
				best = choice{c, grant, cost}
			}
		}
		if k.Want.MIG.Whole() {
			if c.TakesWhole(k.Claim) && k.Want.Pack {
				consider(nil, 1, -len(c.Holds))
			} else if c.TakesWhole(k.Claim) {
				consider(nil, 1, freshGPU*len(c.Holds)+idleBeside(c, cards))
			}
			continue
		}
		used := c.Used()
		if used == 0 && k.managed && k.vacancy == nil {
			if idle != nil && idle.Model == c.Model && idle.Driver == c.Driver && len(idle.Profiles) == len(c.Profiles) && len(idle.Refused) == 0 {
				continue // it offers the same, and no more cheaply
			}
			idle = c
		}
		for rank, profile := range k.profiles(c) {
			for _, start := range profile.Starts {
				at := profile.At(start)
				if used&at.Mask() != 0 && !k.Want.Shares() {
					continue
				}
				if count := min(c.Room(k.Claim, at), missing); count > 0 {
					consider(new(at), count, k.placeCost(c, at, rank))
				}
			}
		}
	}
	if best.grant.Place != nil {
		if total := mig.ComputeSlices(best.card.Profiles); total != state.SlicesPerGPU {
			best.grant.GPUSlices = total
		}
	}
	return best
}

// idleBeside counts the idle GPUs of a card's socket. Taking from where there are
// fewest leaves whole sockets, and their links, to the jobs that need several.
func idleBeside(c *state.Card, cards []state.Card) (idle int) {
	for i := range cards {
		if len(cards[i].Holds) == 0 && cards[i].NUMANode == c.NUMANode {
			idle++
		}
	}
	return idle
}

// profileQuery is all that decides which of a GPU's profiles serve a request.
type profileQuery struct {
	want          *resreq.GPU
	model, driver string
	offered       int
}

// profiles returns the profiles worth trying. Where the most frugal has no room
// to be created, no larger one has.
func (k picker) profiles(c *state.Card) []mig.Profile {
	if query := (profileQuery{k.Want, c.Model, c.Driver, len(c.Profiles)}); k.trial.profilesOf != query {
		k.trial.profilesOf, k.trial.profiles = query, k.Want.MIG.Profiles(c.Profiles, k.Want.MemoryMiB)
	}
	fit := k.trial.profiles
	if k.managed {
		return fit[:min(len(fit), 1)]
	}
	return fit
}

func (k picker) placeCost(c *state.Card, at mig.Place, rank int) int {
	used := c.Used()
	switch {
	case used&at.Mask() != 0 && k.Want.Pack:
		return -freshGPU - len(c.Holds)
	case used&at.Mask() != 0:
		return 0 // it joins an instance that is shared
	case k.Want.Pack:
		return freshGPU*(mig.MaxSlices-bits.OnesCount16(uint16(used))) + rank + mig.Loss(c.Profiles, used, at)
	case !k.managed:
		return 1 + rank
	}
	if k.market != nil {
		return k.market.price(k.Claim, k.host, c, at)
	}
	if used == 0 {
		return freshGPU + mig.Loss(c.Profiles, used, at)
	}
	return mig.Loss(c.Profiles, used, at)
}

// shortage tells a lack of slices from slices in the wrong places.
func (k picker) shortage(cards []state.Card) state.Obstacle {
	if !k.managed || k.Want.MIG.Whole() {
		return noGPUs
	}
	for i := range cards {
		if why := k.refusal(&cards[i]); why != "" {
			return state.Obstacle("The driver refuses this MIG instance (" + text.Printable(why) + ")")
		}
	}
	for i := range cards {
		c := &cards[i]
		for _, profile := range k.profiles(c) {
			if !excluded(c, profile) && profile.WouldFit(c.Profiles, c.Used()) && k.next(cards[i:i+1], 1).card == nil {
				return fragmented
			}
		}
	}
	return noGPUs
}

// refusal returns the driver's words if it will not make the instance in a place that is free, or else "".
func (k picker) refusal(c *state.Card) string {
	for _, r := range c.Refused {
		wanted := slices.ContainsFunc(k.profiles(c), func(p mig.Profile) bool { return p.ID == r.Place.Profile })
		if wanted && r.Limits(k.Want.MIG.CI) && c.Used()&r.Place.Mask() == 0 {
			return r.Why
		}
	}
	return ""
}

// excluded reports whether a job on the card has the media engines that a profile needs.
func excluded(c *state.Card, profile mig.Profile) bool {
	return slices.ContainsFunc(c.Holds, func(h state.Hold) bool {
		return h.Place != nil && profile.Excludes(mig.Find(c.Profiles, h.Place.Profile))
	})
}
