package state

import (
	"cmp"
	"math/bits"
	"slices"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
)

// Card is one GPU with all that is booked on it. It holds the rules of what may
// be booked next, for the scheduler that chooses and for Apply that checks.
type Card struct {
	*host.GPU
	Holds []Hold

	managed   bool // LSF_MANAGE_MIG
	switching bool // an administrator has closed it, or has a task waiting for it
	allMedia  bool // it offers a profile beside which even a plain one cannot stand
	format3   bool // it has only the rules that masters of format 3 apply
}

// Claim is a job that wants GPUs.
type Claim struct {
	Job  *job.Job
	Want *resreq.GPU
}

// Hold is one job's grant on a card.
type Hold struct {
	*job.Grant
	Claim
}

// Cards returns the host's GPUs with their bookings.
func (h *Host) Cards(managed bool) []Card {
	if h.Inventory == nil {
		return nil
	}
	cards := make([]Card, len(h.Inventory.GPUs))
	for i := range cards {
		cards[i] = Card{GPU: h.WithLeftovers(&h.Inventory.GPUs[i]), managed: managed}
		cards[i].allMedia = slices.ContainsFunc(cards[i].Profiles, mig.Profile.AllMedia)
	}
	for i := range h.Modes {
		if mode := &h.Modes[i]; mode.Pending || mode.Closed {
			cmp.Or(findCard(cards, mode.GPU), &Card{}).switching = true
		}
	}
	if len(cards) == 0 {
		return nil
	}
	holds := make([]Hold, 0, len(h.Bookings))
	for i := range cards {
		from := len(holds)
		for _, b := range h.Bookings {
			for k := range b.Grants {
				if b.Grants[k].GPU == cards[i].UUID {
					holds = append(holds, Hold{&b.Grants[k], Claim{b.Job, b.GPU}})
				}
			}
		}
		cards[i].Holds = slices.Clip(holds[from:])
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

// reservedMiB returns the memory that jobs reserve with gmem on the whole card, or in one place.
func (c *Card) reservedMiB(at *mig.Place) (total int64) {
	for _, h := range c.Holds {
		if at == nil || h.Place != nil && *h.Place == *at {
			total += h.Want.MemoryMiB
		}
	}
	return total
}

// Suits reports whether the card is in order and of the kind that is wanted.
func (c *Card) Suits(want *resreq.GPU) bool {
	return c.Fault == "" && !c.switching && c.MIG != want.MIG.Whole() && want.AcceptsModel(c.Model, c.MemoryMiB)
}

// TakesWhole reports whether a job can have the whole of a card that suits it.
func (c *Card) TakesWhole(claim Claim) bool {
	excluded := slices.ContainsFunc(c.Holds, func(h Hold) bool { return h.Place != nil || !mayShare(claim, h.Claim) })
	return !excluded && c.reservedMiB(nil)+claim.Want.MemoryMiB <= c.MemoryMiB
}

func mayShare(a, b Claim) bool {
	return a.Job.Key() != b.Job.Key() && a.Want.Shares() && b.Want.Shares()
}

// Room returns how many compute instances a job can have at one place of a card that suits it.
func (c *Card) Room(claim Claim, at mig.Place) int {
	want, profile := claim.Want, mig.Find(c.Profiles, at.Profile)
	if !profile.Allows(at) || at.Slices != want.MIG.GI || at.Mask()&c.Stuck != 0 ||
		c.reservedMiB(&at)+want.MemoryMiB > profile.MemoryMiB {
		return 0
	}
	room := c.capacity(at, want.MIG.CI)
	for _, h := range c.Holds {
		switch {
		case h.Place == nil:
			return 0
		case *h.Place == at:
			// Compute instances of one size always pack; mixed sizes might not.
			if !mayShare(claim, h.Claim) || h.Job.Spec.User != claim.Job.Spec.User || h.CI != want.MIG.CI && c.managed {
				return 0
			}
			if h.CI == want.MIG.CI {
				room -= h.Count
			}
		case h.Place.Mask()&at.Mask() != 0, c.excludes(profile, h.Place.Profile):
			return 0
		}
	}
	if !c.format3 && c.managed && c.exhausted(profile, at) {
		return 0
	}
	return max(room, 0)
}

// excludes reports whether an instance of another profile keeps this one off the card.
func (c *Card) excludes(profile mig.Profile, other uint32) bool {
	if c.allMedia && !c.format3 {
		return profile.Excludes(mig.Find(c.Profiles, other))
	}
	return profile.Media() && mig.Find(c.Profiles, other).Media()
}

// exhausted reports whether jobs hold, in other places, as many instances of a profile as the driver says that there can be.
func (c *Card) exhausted(profile mig.Profile, at mig.Place) bool {
	if profile.MaxCount == 0 || profile.MaxCount >= len(profile.Starts) {
		return false
	}
	var starts mig.Mask
	for _, h := range c.Holds {
		if h.Place.Profile == profile.ID && *h.Place != at {
			starts |= 1 << h.Place.Start
		}
	}
	return bits.OnesCount16(uint16(starts)) >= profile.MaxCount
}

// capacity returns how many compute instances of ci slices a place has, or can be given.
func (c *Card) capacity(at mig.Place, ci int) (n int) {
	if c.managed {
		n = at.Slices / ci
		for _, r := range c.Refused {
			if r.Place == at && r.Limits(ci) {
				n = min(n, r.Most)
			}
		}
		return n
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

// AdmitsGrants reports whether a booking's grants are what it asked for, and are all free.
func (h *Host) AdmitsGrants(b Booking, managed bool) bool {
	return h.admitsGrants(b, managed, FormatVersion)
}

// admitsGrants is for Apply, which must decide as every master of the cluster's format does.
func (h *Host) admitsGrants(b Booking, managed bool, format int) bool {
	want := b.GPU
	if want == nil {
		return len(b.Grants) == 0
	}
	cards, missing, claim := h.Cards(managed), want.Devices(b.Tasks), Claim{b.Job, want}
	for i := range cards {
		cards[i].format3 = format < Format4
	}
	for i := range b.Grants {
		g := &b.Grants[i]
		c := findCard(cards, g.GPU)
		switch {
		case c == nil || !c.Suits(want) || g.Count < 1 || (g.Place == nil) != want.MIG.Whole(),
			g.Place == nil && (g.Count != 1 || !c.TakesWhole(claim)),
			g.Place != nil && (g.CI != want.MIG.CI || c.Room(claim, *g.Place) < g.Count):
			return false
		}
		c.Holds = append(c.Holds, Hold{g, claim})
		missing -= g.Count
	}
	return missing == 0
}
