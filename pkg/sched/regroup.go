package sched

import (
	"slices"

	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/state"
)

// Until a plan is committed, its MIG instances exist nowhere, and can still move. So a job that finds
// no place gets one if moving them makes room. The jobs ahead of it start all the same, on the same hosts.

// The bounds of regrouping: the attempts that fail in one pass, and the hosts that are changed for one job.
const maxFailedRegroupings, maxRegroupedHosts = 256, 16

// carvings is the hosts on which a plan has placed MIG instances.
type carvings struct {
	hosts    []int
	gainable map[int]uint16 // by host: the sizes of place, as features, that only a move could give
	all      uint16         // those of any host, and perhaps more
	failures int
}

// mayGain reports whether a move could make room for a floor.
func (c *carvings) mayGain(f floor) bool {
	return c.all>>f.feature&1 != 0 && c.failures < maxFailedRegroupings
}

// noteCarved takes in a share that has just been booked and charted.
func (r *round) noteCarved(share *job.Share) {
	c, i := &r.carvings, r.atlas.numbers[share.Host]
	if _, known := c.gainable[i]; !known {
		if len(share.Grants) == 0 || share.Grants[0].Place == nil || !r.config.Policy.ManageMIG {
			return
		}
		if c.gainable == nil {
			c.gainable = map[int]uint16{}
		}
		c.hosts = append(c.hosts, i)
	}
	c.gainable[i] = 0
	if free := r.atlas.free.of[i]; free.slots > 0 {
		c.gainable[i] = placesOnceMoved(r.cards(r.host(share.Host))) &^ free.features
		c.all |= c.gainable[i]
	}
}

func planned(hold state.Hold) bool { return hold.Place != nil && !hold.Job.Booked() }

// placesOnceMoved returns the sizes of place that no running job is in the way of, and for which enough slices are free.
func placesOnceMoved(cards []state.Card) (found uint16) {
	var scratch [sizes]state.Hold
	free := 0
	for i := range cards {
		c := cards[i]
		if !c.MIG {
			continue
		}
		free += freeSlices(&c)
		if slices.ContainsFunc(c.Holds, planned) {
			c.Holds = slices.DeleteFunc(append(scratch[:0], c.Holds...), planned)
			found |= freePlaces(&c)
		}
	}
	return found & (2<<(migPlace+feature(min(free, sizes-1))) - 1)
}

// freeSlices counts the compute slices of a card that belong to no job's GPU instance.
func freeSlices(c *state.Card) (free int) {
	free = mig.ComputeSlices(c.Profiles)
	var seen mig.Mask
	for _, hold := range c.Holds {
		if hold.Place == nil {
			return 0
		}
		if hold.Place.Mask()&seen == 0 {
			free, seen = free-hold.Place.Slices, seen|hold.Place.Mask()
		}
	}
	return free
}

// regroup starts a job that does not fit, if moving the plan's instances lets it.
func (r *round) regroup(t *turn, j *job.Job) bool {
	if len(r.carvings.hosts) == 0 || t.asleep || r.carvings.failures >= maxFailedRegroupings {
		return false
	}
	for _, choice := range j.Spec.Needs.Choices {
		for k, part := range choice.Parts {
			if part.GPU != nil && !part.GPU.MIG.Whole() && r.regroupFor(t, needOf(j, t.party.queue, choice, k, j.Spec.Tasks)) {
				return true
			}
		}
	}
	return false
}

func (r *round) regroupFor(t *turn, n need) bool {
	c := &r.carvings
	var moves []move
	var placement state.Placement
	fits := false
	for _, i := range c.hosts {
		if fits || len(moves) == maxRegroupedHosts || c.failures >= maxFailedRegroupings {
			break
		}
		if !r.worthRegrouping(t, n, i) {
			continue
		}
		if m, moved := r.makeRoom(r.host(r.atlas.sites[i].name), n); moved {
			moves = append(moves, m)
			delete(r.refusing, t.request)
			placement, fits = r.allocate(n.job, n.queue, r.hostsFor(t, r.atlas.free))
		}
		if !fits {
			c.failures++
		}
	}
	for _, m := range moves {
		if !slices.ContainsFunc(placement.Shares, func(share job.Share) bool { return share.Host == m.before.Name }) {
			r.undo(m)
		}
	}
	if fits {
		r.start(t, n.job, placement)
		return true
	}
	c.failures++
	c.all = 0
	for _, gainable := range c.gainable {
		c.all |= gainable
	}
	return false
}

// worthRegrouping reports whether a host lacks nothing for a need but the places.
func (r *round) worthRegrouping(t *turn, n need, i int) bool {
	places := r.carvings.gainable[i] | r.atlas.free.of[i].features
	if places>>(migPlace+feature(n.part.GPU.MIG.GI))&1 == 0 || !t.request.scope.hosts.has(i) {
		return false
	}
	h, withoutGPUs := r.host(r.atlas.sites[i].name), *n.part
	if _, _, obstacle := r.grantGPUs(h, n, n.tasksOnAHost()); obstacle == "" && len(r.claims[h.Name]) == 0 {
		return false
	}
	withoutGPUs.GPU, n.part = nil, &withoutGPUs
	_, obstacle := r.fitAround(h, n, int(floorOfPart(n.job.Spec, n.part, n.least).each), false)
	return obstacle == ""
}

// move is what it takes to put a host's planned instances back.
type move struct {
	before *state.Host
	grants map[*job.Share][]job.Grant
}

// makeRoom moves a host's planned instances so that a need's devices have places. It tries those of one GPU at a time, and then all.
func (r *round) makeRoom(h *state.Host, n need) (m move, found bool) {
	l := newLayout(r.cards(h), r.claims[h.Name], state.Claim{Job: n.job, Want: n.part.GPU}, n.part.GPU.Devices(n.tasksOnAHost()))
	moved := l.rearrange()
	if len(moved) == 0 {
		return m, false
	}
	m = move{h, map[*job.Share][]job.Grant{}}
	for _, b := range h.Bookings {
		old := b.Grants
		for k := range old {
			grant, moves := moved[&old[k]]
			if !moves {
				continue
			}
			// The share stays the one that the plan and the reservations point to. Its old grants stay as they were, for the caches.
			if m.grants[b.Share] == nil {
				m.grants[b.Share], b.Grants = old, slices.Clone(old)
			}
			b.Grants[k] = grant
		}
	}
	r.booked[h.Name] = new(*h)
	r.rechart(h.Name)
	return m, true
}

func (r *round) undo(m move) {
	for share, grants := range m.grants {
		share.Grants = grants
	}
	r.booked[m.before.Name] = m.before
	r.rechart(m.before.Name)
}
