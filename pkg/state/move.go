package state

import (
	"slices"

	"basalt/pkg/job"
)

// mover finds the places for the jobs of one btop or bbot.
type mover struct {
	*Control
	whole map[job.ID]bool  // the jobs and arrays that move
	keys  map[job.Key]bool // the single records that do
	gaps  map[lineKey]gap
}

// gap is a position among pending jobs: the orders of those on either side, where there are any.
type gap struct{ ahead, behind *int64 }

// orderFor returns the order that puts j at a position among the pending jobs of
// its queue and priority: all of them for an administrator, and else the owner's.
func (s *State) orderFor(m *mover, j *job.Job) int64 {
	if s.Format() < Format4 { // each job moves by itself, past those that went before it
		return s.gapFor(m.Control, j, func(key job.Key) bool { return key == j.Key() }).order(j)
	}
	if m.gaps == nil {
		m.listMoving()
	}
	line := lineKey{j.Spec.Queue, j.Spec.Priority}
	if _, known := m.gaps[line]; !known {
		m.gaps[line] = s.gapFor(m.Control, j, func(key job.Key) bool { return m.whole[key.ID] || m.keys[key] })
	}
	return m.gaps[line].order(j)
}

func (m *mover) listMoving() {
	m.whole, m.keys, m.gaps = map[job.ID]bool{}, map[job.Key]bool{}, map[lineKey]gap{}
	for _, target := range m.Targets {
		m.whole[target.ID] = m.whole[target.ID] || len(target.Indices) == 0
		for index := range target.Indices.All() {
			m.keys[job.Key{ID: target.ID, Index: index}] = true
		}
	}
	for _, r := range m.Records {
		m.whole[r.Key.ID], m.keys[r.Key] = r.Whole, true
	}
}

func (s *State) gapFor(c *Control, j *job.Job, moves func(job.Key) bool) (found gap) {
	var orders []int64
	user := c.Actor.User
	if c.Actor.Administers(j.Spec.Queue) {
		user = ""
	}
	s.offerFew(user, j.Spec.Queue, max(c.Action.Position, 1), c.Action.Verb == job.Bottom, func(k keyed) bool {
		if moves(k.key) {
			return false
		}
		var in lineKey
		order := int64(k.key.ID) * job.OrderGap
		if k.untouched() {
			in = k.packed.line()
		} else if k.job.Queued() {
			in, order = lineKey{k.job.Spec.Queue, k.job.Spec.Priority}, k.job.Rank().Order
		}
		if in == (lineKey{j.Spec.Queue, j.Spec.Priority}) {
			orders = append(orders, order)
		}
		return true
	})
	slices.Sort(orders)
	before := min(max(c.Action.Position, 1)-1, len(orders))
	if c.Action.Verb == job.Bottom {
		before = len(orders) - before
	}
	if before > 0 {
		found.ahead = &orders[before-1]
	}
	if before < len(orders) {
		found.behind = &orders[before]
	}
	return found
}

func (g gap) order(j *job.Job) int64 {
	switch own := j.Rank().Order; {
	case g.ahead == nil && g.behind == nil:
		return own
	case g.ahead == nil:
		return min(*g.behind-1, own)
	case g.behind == nil:
		return max(*g.ahead+1, own)
	}
	return (*g.ahead + *g.behind) / 2
}
