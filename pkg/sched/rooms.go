package sched

import (
	"iter"
	"math"
	"math/bits"

	"basalt/pkg/mig"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// hostSet has a bit for each host, by its number.
type hostSet []uint64

func newHostSet(hosts int) hostSet { return make(hostSet, (hosts+63)/64) }

func (s hostSet) has(i int) bool { return s[i/64]>>(i%64)&1 != 0 }

func (s hostSet) set(i int, in bool) {
	if s[i/64] &^= 1 << (i % 64); in {
		s[i/64] |= 1 << (i % 64)
	}
}

func (s hostSet) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for w, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(64*w + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// ladder holds, for each power of two, the hosts that have at least so much of something. The first rung has them all.
type ladder [33]hostSet

func rung(amount int32) int { return bits.Len32(uint32(amount)) }

func (l *ladder) move(host int, from, to int32) {
	for r := min(rung(from), rung(to)) + 1; r <= max(rung(from), rung(to)); r++ {
		l[r].set(host, to > from)
	}
}

// room is what a host has free, as far as floors go. It is zero for one that takes no job.
type room struct {
	slots, memoryMiB int32
	features         uint16
	snug             uint16 // the features that it can give without breaking into an idle GPU or host
}

func (r room) holds(f floor) bool { return r.slots >= int32(f.each) && r.memoryMiB >= f.memoryMiB }

func roomOf(h *state.Host, cards []state.Card) room {
	if h.Inventory == nil || h.Shut() || h.OutsideWindow || h.Inventory.Fault != "" || h.Exclusive() || h.UsedSlots >= h.Slots() {
		return room{}
	}
	r := room{
		slots:     int32(min(h.Slots()-h.UsedSlots, math.MaxInt32)),
		memoryMiB: int32(min(max(h.Inventory.MemoryMiB-h.Reserved("mem"), 0), math.MaxInt32)), features: 1 << anything,
	}
	if h.UsedSlots == 0 {
		r.features |= 1 << emptyHost
	}
	if len(cards) == 0 {
		r.snug = r.features // GPU hosts' slots are left to GPU jobs
		return r
	}
	idle, busy := 0, false
	for i := range cards {
		c := &cards[i]
		if busy = busy || len(c.Holds) > 0; c.Suits(&resreq.GPU{}) && len(c.Holds) == 0 {
			idle++
		} else if c.Suits(&resreq.GPU{MIG: mig.Size{GI: 1}}) {
			places := freePlaces(c)
			if r.features |= places; len(c.Holds) > 0 {
				r.snug |= places
			}
		}
	}
	if r.features |= 1 << someGPU; idle > 0 {
		r.features |= 2<<idleGPUsFeature(idle) - 1<<idleGPUs
	}
	if busy { // for those that take whole GPUs, MIG or not
		r.snug |= r.features & (1<<(migPlace+1) - 1<<someGPU | 1<<(features-1))
	}
	return r
}

func freePlaces(c *state.Card) (found uint16) {
	used := c.Used()
	for i := range c.Profiles {
		p := &c.Profiles[i]
		for k := 0; k < len(p.Starts) && p.Slices < sizes && found>>(migPlace+feature(p.Slices))&1 == 0; k++ {
			if used&(mig.Place{Start: p.Starts[k], Span: p.Span}).Mask() == 0 {
				found |= 1 << (migPlace + feature(p.Slices))
			}
		}
	}
	return found
}

// rooms finds hosts by what they have free, 64 at a time.
type rooms struct {
	of            []room
	slots, memory ladder
	having, snug  [features]hostSet
	topRung       int // of slots that any host has had
}

func newRooms(hosts int) *rooms {
	r := &rooms{of: make([]room, hosts)}
	for i := range r.slots {
		r.slots[i], r.memory[i] = newHostSet(hosts), newHostSet(hosts)
	}
	for f := range features {
		r.having[f], r.snug[f] = newHostSet(hosts), newHostSet(hosts)
	}
	for i := range hosts {
		r.memory[0].set(i, true)
	}
	return r
}

func (r *rooms) set(host int, next room) {
	old := r.of[host]
	r.slots.move(host, old.slots, next.slots)
	r.memory.move(host, old.memoryMiB, next.memoryMiB)
	for changed := (old.features ^ next.features) | (old.snug ^ next.snug); changed != 0; changed &= changed - 1 {
		f := bits.TrailingZeros16(changed)
		r.having[f].set(host, next.features>>f&1 != 0)
		r.snug[f].set(host, next.snug>>f&1 != 0)
	}
	r.of[host], r.topRung = next, max(r.topRung, rung(next.slots))
}

// sieve is the sets that a host must be in to hold a floor. It may still fall short by less than half.
type sieve struct{ among, slots, memory, having hostSet }

func (r *rooms) sieve(f floor, among hostSet) sieve {
	return sieve{among, r.slots[rung(int32(f.each))], r.memory[rung(f.memoryMiB)], r.having[f.feature]}
}

func (s *sieve) word(w int) uint64 { return s.among[w] & s.slots[w] & s.memory[w] & s.having[w] }

// suffice reports whether some hosts together have room for a floor.
func (r *rooms) suffice(f floor, among hostSet) bool {
	s, missing := r.sieve(f, among), int32(f.total)
	for w := range among {
		for word := s.word(w); word != 0; word &= word - 1 {
			if room := r.of[64*w+bits.TrailingZeros64(word)]; room.holds(f) {
				if missing -= min(room.slots, missing); missing == 0 {
					return true
				}
			}
		}
	}
	return false
}

// serial numbers the passes from 1.
type serial uint64

// stamps says in which pass something last happened to each host.
type stamps struct {
	hosts, words []serial
	latest       serial
}

func newStamps(hosts int) stamps {
	return stamps{hosts: make([]serial, hosts), words: make([]serial, (hosts+63)/64)}
}

func (s *stamps) note(host int, now serial) {
	s.hosts[host], s.words[host/64], s.latest = now, now, now
}

// after keeps those of one word's hosts that have a later stamp.
func (s *stamps) after(since serial, w int, word uint64) uint64 {
	if since == 0 {
		return word
	} else if s.words[w] <= since {
		return 0
	}
	for rest := word; rest != 0; rest &= rest - 1 {
		if bit := bits.TrailingZeros64(rest); s.hosts[64*w+bit] <= since {
			word &^= 1 << bit
		}
	}
	return word
}
