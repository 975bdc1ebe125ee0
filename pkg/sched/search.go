package sched

import (
	"iter"
	"math/bits"
	"slices"

	"basalt/pkg/job"
)

// finder yields the hosts that are worth trying for a need.
type finder func(need) iter.Seq[string]

func listed(names []string) finder {
	return func(need) iter.Seq[string] { return slices.Values(names) }
}

// The first jobs of a pass compare so many hosts that fit. Those of a long or a quick pass compare fewer.
const maxCompared, minCompared = 32, 2

// breadth returns how many offers are enough, or 0 if all are wanted.
func (r *round) breadth() int {
	switch {
	case !r.atlas.large():
		return 0
	case r.quick:
		return max(2*minCompared>>(len(r.plan.Placements)/4), minCompared)
	}
	return max(maxCompared>>(len(r.plan.Placements)/2), minCompared)
}

// hostsFor finds the hosts that have room for a turn's job, and on which it has not failed already. The likeliest to be best come first.
func (r *round) hostsFor(t *turn, rooms *rooms) finder {
	return func(n need) iter.Seq[string] {
		return func(yield func(string) bool) {
			if t.asleep {
				return
			}
			f := floorOfPart(n.job.Spec, n.part, n.least)
			try := func(i int) bool { return !rooms.of[i].holds(f) || !r.stillUp(i) || yield(r.atlas.sites[i].name) }
			switch words, turn := r.sift(t, rooms, f); {
			case len(words) == 0:
			case r.atlas.large() && (t.request.preferring || len(n.part.Order) > 0):
				r.rankingFor(n, rooms).visit(words, try)
			default:
				rooms.visit(words, turn, f, try)
			}
		}
	}
}

// visit tries some hosts in their order, for as long as try says.
func (k *ranking) visit(words []hostWord, try func(host int) bool) {
	wanted := newHostSet(len(k.rooms.of))
	for _, w := range words {
		wanted[w.at] = w.hosts
	}
	for _, h := range k.hosts {
		if wanted.has(h.number) && !try(h.number) {
			return
		}
	}
}

// visit tries first the hosts that a floor would fit snugly, and of those the emptiest.
func (r *rooms) visit(words []hostWord, turn int, f floor, try func(host int) bool) {
	for _, loose := range [2]uint64{0, ^uint64(0)} {
		for level := r.topRung; level >= rung(int32(f.each)); level-- {
			snug, atLeast, above := r.snug[f.feature], r.slots[level], r.slots[level+1]
			for _, w := range words {
				word := w.hosts & (snug[w.at] ^ loose) & atLeast[w.at] &^ above[w.at]
				for word = bits.RotateLeft64(word, -turn); word != 0; word &= word - 1 {
					if !try(64*w.at + (bits.TrailingZeros64(word)+turn)%64) {
						return
					}
				}
			}
		}
	}
}

// hostWord is 64 bits of a hostSet.
type hostWord struct {
	at    int
	hosts uint64
}

// sift returns the hosts that may hold a floor, and the bit of each word to start from. Each call begins elsewhere.
func (r *round) sift(t *turn, rooms *rooms, f floor) (words []hostWord, turn int) {
	const golden = 0x9e3779b97f4a7c15 // its multiples are spread evenly
	a, s, refusing := r.atlas, rooms.sieve(f, t.request.scope.hosts), r.refusing[t.request]
	a.turns += golden
	from, _ := bits.Mul64(a.turns, uint64(64*len(s.among)))
	words = r.words[:0]
	for k, w := 0, int(from/64); k < len(s.among); k, w = k+1, w+1 {
		if w == len(s.among) {
			w = 0
		}
		word := s.word(w)
		if word != 0 && refusing != nil && rooms == a.free {
			word &^= refusing[w]
		}
		if word = a.changesFor(t.request).after(t.since, w, word); word != 0 {
			words = append(words, hostWord{w, word})
		}
	}
	r.words = words
	return words, int(from % 64)
}

// stillUp takes a host that has fallen silent out of the search. It is freed when it comes back.
func (r *round) stillUp(i int) bool {
	h := r.atlas.sites[i].host
	if r.Load(h.Name) == nil {
		r.chart(i, h)
	}
	return r.atlas.sites[i].up
}

// noteRefusals keeps the later jobs of a request from asking the hosts that have just refused it.
func (r *round) noteRefusals(t *turn, j *job.Job) {
	const few = 8
	if choices := j.Spec.Needs.Alternatives(); len(r.trial.refusing) < few || r.trial.limited || len(choices) > 1 || len(choices[0].Parts) > 1 {
		return
	}
	if r.refusing[t.request] == nil {
		r.refusing[t.request] = newHostSet(len(r.atlas.sites))
	}
	for _, name := range r.trial.refusing {
		r.refusing[t.request].set(r.atlas.numbers[name], len(r.claims[name]) == 0)
	}
}
