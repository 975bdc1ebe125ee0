package sched

import (
	"cmp"
	"slices"

	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// instance is a GPU instance that a layout has to place: one of the plan's, or one that is wanted.
type instance struct {
	picker
	holds []state.Hold // on it. Those of a wanted one have no place yet
	card  int          // where the plan has it, or -1
	span  int
	roams bool // it may go to another GPU
}

// layout is a search for places on one host.
type layout struct {
	cards    []state.Card // with the plan's instances
	reserved []mig.Mask   // by card: what waiting jobs have reserved
	wanted   []*instance
	movable  [][]*instance // by card

	trying []state.Card             // without the instances that have yet to be placed
	placed map[*job.Grant]job.Grant // what becomes of each grant
	steps  int
}

// maxLayoutSteps bounds one search, and is far more than any mix on one GPU takes.
const maxLayoutSteps = 1024

func newLayout(cards []state.Card, claims []*claim, wants state.Claim, devices int) *layout {
	l := &layout{cards: cards, reserved: make([]mig.Mask, len(cards)), movable: make([][]*instance, len(cards))}
	for i := range cards {
		l.reserved[i] = reservedOn(&cards[i], claims)
		l.movable[i] = movableOn(&cards[i], i, l.reserved[i])
	}
	size := wants.Want.MIG
	for each := size.GI / size.CI; devices > 0; devices -= each {
		in := newInstance([]state.Hold{{Grant: &job.Grant{CI: size.CI, Count: min(each, devices)}, Claim: wants}}, -1)
		for i := range cards {
			if profiles := in.profiles(&cards[i]); len(profiles) > 0 && cards[i].Suits(wants.Want) {
				in.span = max(in.span, profiles[0].Span)
			}
		}
		in.roams = true
		l.wanted = append(l.wanted, in)
	}
	return l
}

func newInstance(holds []state.Hold, card int) *instance {
	return &instance{picker: picker{Claim: holds[0].Claim, managed: true, trial: &trial{}}, holds: holds, card: card}
}

func reservedOn(c *state.Card, claims []*claim) (reserved mig.Mask) {
	for _, claim := range claims {
		for _, g := range claim.Grants {
			if g.GPU == c.UUID {
				reserved |= cmp.Or(g.Place, &mig.Place{Span: mig.MaxSlices}).Mask()
			}
		}
	}
	return reserved
}

// movableOn returns a card's instances that have none but planned jobs, and that no reservation waits for.
func movableOn(c *state.Card, card int, reserved mig.Mask) (movable []*instance) {
	for k, first := range c.Holds {
		beside := func(other state.Hold) bool { return overlap(other.Place, first.Place) }
		if !planned(first) || first.Place.Mask()&reserved != 0 || slices.ContainsFunc(c.Holds[:k], beside) {
			continue
		}
		holds := slices.DeleteFunc(slices.Clone(c.Holds), func(other state.Hold) bool { return !beside(other) })
		if slices.ContainsFunc(holds, func(other state.Hold) bool { return !planned(other) }) {
			continue
		}
		// A job's other devices and its CPUs were chosen to be near this GPU.
		alone := len(holds) == 1 && !first.Want.PerTask && first.Count == first.Want.Devices(1) &&
			!anyPart(first.Job.Spec, func(p *resreq.Part) bool { return p.Affinity != nil })
		in := newInstance(holds, card)
		in.span, in.roams = first.Place.Span, alone
		movable = append(movable, in)
	}
	return movable
}

// rearrange returns the grants that must change for the wanted instances to have places, or nothing if no way is found.
func (l *layout) rearrange() map[*job.Grant]job.Grant {
	tried := 0
	for _, movable := range l.movable {
		if len(movable) == 0 {
			continue
		}
		if l.search(movable) {
			return l.placed
		}
		tried++
	}
	if tried > 1 && l.search(slices.Concat(l.movable...)) {
		return l.placed
	}
	return nil
}

// search lifts some instances, and places them and the wanted ones, the largest first.
func (l *layout) search(lifted []*instance) bool {
	l.trying, l.placed, l.steps = slices.Clone(l.cards), map[*job.Grant]job.Grant{}, 0
	for _, in := range lifted {
		c := &l.trying[in.card]
		c.Holds = slices.DeleteFunc(slices.Clone(c.Holds), func(hold state.Hold) bool { return slices.Contains(in.holds, hold) })
	}
	all := slices.Concat(l.wanted, lifted)
	slices.SortStableFunc(all, func(a, b *instance) int { return cmp.Or(b.span-a.span, trueFirst(!a.roams, !b.roams)) })
	return l.place(all)
}

func (l *layout) place(all []*instance) bool {
	if len(all) == 0 {
		return true
	}
	in := all[0]
	for _, spot := range l.spotsFor(in) {
		if l.steps == maxLayoutSteps {
			return false
		}
		l.steps++
		c := &l.trying[spot.card]
		before := c.Holds
		c.Holds = slices.Clip(before)
		for _, hold := range in.holds {
			grant := *hold.Grant
			grant.GPU, grant.Index, grant.Place = c.UUID, c.Index, &spot.at
			c.Holds = append(c.Holds, state.Hold{Grant: &grant, Claim: hold.Claim})
		}
		if l.place(all[1:]) {
			l.note(in, spot, c.Holds[len(before):])
			return true
		}
		c.Holds = before
		if in.span <= mig.Unit(c.Profiles) {
			break // only the smallest are left, for which one free slice is as good as another
		}
	}
	return false
}

// note records the new grants of one of the plan's instances, if it has moved.
func (l *layout) note(in *instance, to spot, holds []state.Hold) {
	if in.card < 0 || in.isAt(to) {
		return
	}
	for k, hold := range in.holds {
		l.placed[hold.Grant] = *holds[k].Grant
	}
}

type spot struct {
	card int
	at   mig.Place
}

func (in *instance) isAt(s spot) bool { return s.card == in.card && s.at == *in.holds[0].Place }

// spotsFor returns the free places of an instance: its own first, then those of its own GPU, and on each GPU the upper ones first.
func (l *layout) spotsFor(in *instance) (spots []spot) {
	for i := range l.trying {
		c := &l.trying[i]
		if i != in.card && (!in.roams || !c.Suits(in.Want) || in.card >= 0 && c.Model != l.cards[in.card].Model) {
			continue
		}
		taken := c.Used() | l.reserved[i]
		for _, profile := range in.profiles(c) {
			for _, start := range slices.Backward(profile.Starts) {
				if at := profile.At(start); at.Mask()&taken == 0 && c.Room(in.Claim, at) >= in.holds[0].Count {
					spots = append(spots, spot{i, at})
				}
			}
		}
	}
	slices.SortStableFunc(spots, func(a, b spot) int {
		return cmp.Or(trueFirst(in.isAt(a), in.isAt(b)), trueFirst(a.card == in.card, b.card == in.card))
	})
	return spots
}
