package sched

import (
	"slices"
)

// scout goes through a party's buckets in one pass, and stops only at those that are worth a turn.
type scout struct {
	node
	shelf, at int
	stopAt    bool // the next bucket has a turn whatever it needs
}

// manyParties is where most never get to the head of the line before the room has run out.
const manyParties = 64

// sendScout reports whether a party may have a bucket that is worth a turn.
func (r *round) sendScout(p *party, spent bool) bool {
	lazy := len(p.level.parties) > manyParties && len(p.meters) == 0
	if lazy && spent {
		return false
	}
	s := &p.scout
	*s = scout{node: node{position: position{party: p}, scout: s}}
	if lazy {
		s.rank = p.first // none of its buckets comes sooner, and it seeks once that matters
		return true
	} else if !r.seek(s) {
		return false
	}
	if len(p.meters) > 0 { // its first job may have to keep what is left of a limit, even if no host has room for it
		s.shelf, s.at, s.stopAt = 0, 0, true
		s.rank = s.bucket().rank
	}
	return true
}

// spent reports whether none of a crowded level's buckets has room or may reserve, without asking each party.
func (r *round) spent(l *level) bool {
	if len(l.parties) <= manyParties || r.looks[withoutGPUs] > 0 || r.looks[withGPUs] > 0 {
		return false
	}
	return !slices.ContainsFunc(l.fronts, func(lowest scopeFront) bool {
		return slices.ContainsFunc(lowest.front, func(f floor) bool { return r.mayFit(lowest.scope, f) })
	})
}

type scopeFront struct {
	scope *scope
	front front
}

func (l *level) note(sc *scope, f floor) {
	at, known := l.frontOf[sc]
	if !known {
		at, l.fronts = len(l.fronts), append(l.fronts, scopeFront{scope: sc})
		l.frontOf[sc] = at
	}
	l.fronts[at].front.add(f)
}

func (l *level) summarize() {
	l.fronts, l.frontOf = nil, map[*scope]int{}
	for _, p := range l.parties {
		for _, shelf := range p.shelves {
			for _, f := range shelf.front {
				l.note(p.key.scope, f)
			}
		}
	}
}

func (s *scout) bucket() *bucket { return s.party.shelves[s.shelf].entries[s.at].bucket }

// step moves on by one bucket, and reports whether there is one.
func (s *scout) step() bool {
	if s.at, s.stopAt = s.at+1, false; s.at == len(s.party.shelves[s.shelf].entries) {
		s.shelf, s.at = s.shelf+1, 0
	}
	if s.shelf < len(s.party.shelves) {
		s.rank = s.bucket().rank
	}
	return s.shelf < len(s.party.shelves)
}

// seek moves on to a bucket that might fit or reserve, and reports whether there is one.
func (r *round) seek(s *scout) bool {
	sc, barred := s.party.key.scope, s.party.bars()
	if barred.features == allFeatures {
		return false
	} else if s.stopAt && barred.allow(s.bucket().request.floor) && s.bucket().turnIn != r.serial {
		return true
	}
	mayFit := func(f floor) bool { return barred.allow(f) && r.mayFit(sc, f) }
	var looking [reservings]bool
	for kind := withoutGPUs; kind < reservings; kind++ {
		looking[kind] = r.looks[kind] > 0 && !r.hasReserved(s.party, kind)
	}
	for s.stopAt = false; s.shelf < len(s.party.shelves); s.shelf, s.at = s.shelf+1, 0 {
		shelf := s.party.shelves[s.shelf]
		look := looking[withGPUs] && shelf.reserving[withGPUs] || looking[withoutGPUs] && shelf.reserving[withoutGPUs]
		if !look && !slices.ContainsFunc(shelf.front, mayFit) {
			continue
		}
		whole := s.at == 0
		for ; s.at < len(shelf.entries); s.at++ {
			e := &shelf.entries[s.at]
			if (look && looking[e.request.reserving] && barred.allow(e.floor) && r.planDue(e.bucket) || mayFit(e.floor) && r.woken(e.request)) && e.bucket.turnIn != r.serial {
				s.rank = e.bucket.rank
				return true
			}
		}
		if whole && shelf.loose {
			shelf.summarize()
		}
	}
	return false
}
