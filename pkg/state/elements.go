package state

import (
	"maps"
	"slices"

	"basalt/pkg/job"
)

// split is the elements that have left an array's shared record during one command, and that its Indices still list.
type split struct {
	indices []int
	left    int // elements that remain
}

// own gives an element that exists a record of its own, and returns that.
// The shared record shrinks later and only once, since that costs as much as it has ranges.
func (s *State) own(key job.Key) *job.Job {
	if key.Index == 0 {
		s.shrink(key.ID)
	}
	if j := s.record(key); j != nil {
		return j
	}
	shared := s.record(job.Key{ID: key.ID})
	element := shared.Element(key.Index)
	s.put(nil, element)

	pending := s.splits[key.ID]
	if pending == nil {
		if s.splits == nil {
			s.splits = map[job.ID]*split{}
		}
		pending = &split{left: shared.Count()}
		s.splits[key.ID] = pending
	}
	pending.indices = append(pending.indices, key.Index)
	pending.left--
	if pending.left == 0 {
		s.shrink(key.ID)
	}
	return element
}

// shrink takes the elements that have left an array's shared record out of its Indices. Until then they count twice.
func (s *State) shrink(id job.ID) {
	pending := s.splits[id]
	if pending == nil {
		return
	}
	delete(s.splits, id)
	shared := s.record(job.Key{ID: id})
	smaller := *shared
	slices.Sort(pending.indices)
	smaller.Indices, _ = shared.Indices.Split(pending.indices)
	if len(smaller.Indices) == 0 {
		s.put(shared, nil)
	} else {
		s.put(shared, &smaller)
	}
}

// shrinkAll is shrink for every array but one, where 0 is none.
func (s *State) shrinkAll(except job.ID) {
	if len(s.splits) == 0 {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(s.splits)) {
		if id != except {
			s.shrink(id)
		}
	}
}
