package state

import (
	"slices"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
)

// Card is one GPU with all that is booked on it. It holds the rules of what may
// be booked next, for the scheduler that chooses and for Apply that checks.
type Card struct {
	*host.GPU
	Holds []Hold

	managed bool // LSF_MANAGE_MIG
}

// Hold is one job's grant on a card.
type Hold struct {
	job.Grant
	Job *job.Job
}

// Cards returns the host's GPUs with their bookings.
func (h *Host) Cards(managed bool) []Card {
	if h.Inventory == nil {
		return nil
	}
	cards := make([]Card, len(h.Inventory.GPUs))
	for i := range cards {
		cards[i] = Card{GPU: &h.Inventory.GPUs[i], managed: managed}
	}
	for _, j := range h.Jobs {
		for _, grant := range j.Allocation.Grants {
			if c := findCard(cards, grant.GPU); c != nil {
				c.Holds = append(c.Holds, Hold{grant, j})
			}
		}
	}
	return cards
}

func findCard(cards []Card, uuid string) *Card {
	if i := slices.IndexFunc(cards, func(c Card) bool { return c.UUID == uuid }); i >= 0 {
		return &cards[i]
	}
	return nil
}

// Used returns the memory slices on which no new GPU instance can stand.
func (c *Card) Used() mig.Mask {
	used := c.Stuck
	for _, h := range c.Holds {
		if h.Place == nil {
			return ^mig.Mask(0)
		}
		used |= h.Place.Mask()
	}
	return used
}

// ReservedMiB returns the memory that jobs reserve with gmem on the whole card, or in one place.
func (c *Card) ReservedMiB(at *mig.Place) (total int64) {
	for _, h := range c.Holds {
		if at == nil || h.Place != nil && *h.Place == *at {
			total += h.Job.Spec.Needs.GPU.MemoryMiB
		}
	}
	return total
}

// Suits reports whether the card is in order and of the kind that the job asks for.
func (c *Card) Suits(spec *job.Spec) bool {
	want := spec.Needs.GPU
	return c.Fault == "" && c.MIG != want.MIG.Whole() && want.AcceptsModel(c.Model, c.MemoryMiB)
}

// TakesWhole reports whether j can have the whole of a card that suits it.
func (c *Card) TakesWhole(j *job.Job) bool {
	want := j.Spec.Needs.GPU
	excluded := slices.ContainsFunc(c.Holds, func(h Hold) bool { return h.Place != nil || !mayShare(j, h.Job) })
	return !excluded && c.ReservedMiB(nil)+want.MemoryMiB <= c.MemoryMiB
}

func mayShare(a, b *job.Job) bool {
	return a.ID != b.ID && a.Spec.Needs.GPU.Shares() && b.Spec.Needs.GPU.Shares()
}

// Room returns how many compute instances j can have at one place of a card that suits it.
func (c *Card) Room(j *job.Job, at mig.Place) int {
	want, profile := j.Spec.Needs.GPU, mig.Find(c.Profiles, at.Profile)
	if !profile.Allows(at) || at.Slices != want.MIG.GI || at.Mask()&c.Stuck != 0 ||
		c.ReservedMiB(&at)+want.MemoryMiB > profile.MemoryMiB {
		return 0
	}
	room := c.capacity(at, want.MIG.CI)
	for _, h := range c.Holds {
		switch {
		case h.Place == nil:
			return 0
		case *h.Place == at:
			// Compute instances of one size always pack; mixed sizes might not.
			if !mayShare(j, h.Job) || h.Job.Spec.User != j.Spec.User || h.CI != want.MIG.CI && c.managed {
				return 0
			}
			if h.CI == want.MIG.CI {
				room -= h.Count
			}
		case h.Place.Mask()&at.Mask() != 0, profile.Media() && mig.Find(c.Profiles, h.Place.Profile).Media():
			return 0
		}
	}
	return max(room, 0)
}

// capacity returns how many compute instances of ci slices a place has, or can be given.
func (c *Card) capacity(at mig.Place, ci int) (n int) {
	if c.managed {
		return at.Slices / ci
	}
	for _, instance := range c.Instances {
		for _, compute := range instance.Computes {
			if instance.Place == at && compute.Slices == ci {
				n++
			}
		}
	}
	return n
}

// admitsGrants reports whether j's grants are what it asked for, and are all free.
func (h *Host) admitsGrants(j *job.Job, managed bool) bool {
	want, grants := j.Spec.Needs.GPU, j.Allocation.Grants
	if want == nil {
		return len(grants) == 0
	}
	cards, missing := h.Cards(managed), want.Devices(j.Spec.Tasks)
	for _, g := range grants {
		c := findCard(cards, g.GPU)
		switch {
		case c == nil || !c.Suits(j.Spec) || g.Count < 1 || (g.Place == nil) != want.MIG.Whole(),
			g.Place == nil && (g.Count != 1 || !c.TakesWhole(j)),
			g.Place != nil && (g.CI != want.MIG.CI || c.Room(j, *g.Place) < g.Count):
			return false
		}
		c.Holds = append(c.Holds, Hold{g, j})
		missing -= g.Count
	}
	return missing == 0
}
