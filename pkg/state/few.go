package state

import (
	"slices"

	"basalt/pkg/job"
)

// line counts the untouched jobs of one queue and priority, which stand in the order of their IDs.
type line struct {
	lineKey
	jobs int
}

type lineKey struct {
	queue    string
	priority int
}

func (a line) less(b line) bool {
	return a.queue < b.queue || a.queue == b.queue && a.priority < b.priority
}

func (p *packed) line() lineKey { return lineKey{p.shape.spec.Queue, p.shape.spec.Priority} }

func (s *State) countInLine(k keyed, sign int) {
	if !k.untouched() {
		return
	}
	l, _ := s.lines.Get(line{lineKey: k.packed.line()})
	if l = (line{k.packed.line(), l.jobs + sign}); l.jobs == 0 {
		s.lines.Delete(l)
	} else {
		s.lines.Set(l)
	}
}

// OfferFew offers the unfinished records of a user and a queue, where "" is any. Of each line's untouched jobs
// it offers the oldest or the newest, until enough are taken. It may offer those of other queues too.
func (s *State) OfferFew(user, queue string, enough int, newest bool, offer func(*job.Job) (taken bool)) {
	s.offerFew(user, queue, enough, newest, func(k keyed) bool { return offer(k.record()) })
}

func (s *State) offerFew(user, queue string, enough int, newest bool, offer func(keyed) (taken bool)) {
	type progress struct{ unseen, wanted int }
	open := map[lineKey]*progress{}
	s.lines.Scan(func(l line) bool {
		if queue == "" || l.queue == queue {
			open[l.lineKey] = &progress{l.jobs, enough}
		}
		return true
	})
	offerTouched := func(k keyed) bool {
		if k.of(user) && !k.untouched() {
			offer(k)
		}
		return true
	}
	offerUntouched := func(k keyed) bool {
		if !k.untouched() {
			return true
		} else if p := open[k.packed.line()]; p != nil {
			if p.unseen--; k.of(user) && offer(k) {
				p.wanted--
			}
			if p.unseen == 0 || p.wanted == 0 {
				delete(open, k.packed.line())
			}
		}
		return len(open) > 0
	}
	switch {
	case s.hasFew(user):
		var own []keyed
		s.scanUnfinished(user, func(k keyed) bool {
			own = append(own, k)
			return offerTouched(k)
		})
		if newest {
			slices.Reverse(own)
		}
		slices.Values(own)(offerUntouched)
	case newest:
		s.scanUnusual(offerTouched)
		s.active.Reverse(offerUntouched)
	default:
		s.scanUnusual(offerTouched)
		s.active.Scan(offerUntouched)
	}
}
