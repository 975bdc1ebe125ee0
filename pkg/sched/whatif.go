package sched

import (
	"cmp"
	"slices"

	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// leaver is a booking that could make way for another job.
type leaver struct {
	state.Booking
	toll      int  // what it costs to wait for it, or to remove it
	displaced bool // it would give up only its slots
}

// whatIf is the hosts once the reservations made so far have started and some more jobs have left.
type whatIf struct {
	before  func(name string) *state.Host
	leavers func(h *state.Host) []leaver
	priced  bool // places are chosen by the tolls of those in their way
	hosts   map[string]*vacancy
}

type vacancy struct {
	host    *state.Host
	leavers []leaver
}

// maxVacancies is how many hosts that could take a whole job are compared.
const maxVacancies = 32

func vacate(h *state.Host, leavers []leaver) *vacancy {
	gone := make(map[*job.Share]bool, len(leavers))
	for _, l := range leavers {
		gone[l.Share] = true
	}
	h = h.Without(func(b state.Booking) bool { return gone[b.Share] })
	for _, l := range leavers {
		if l.displaced {
			h = h.With(l.Displaced(job.Key{}), 1)
		}
	}
	return &vacancy{h, leavers}
}

func (w *whatIf) host(name string) *state.Host {
	if w.hosts[name] == nil {
		h := w.before(name)
		w.hosts[name] = vacate(h, w.leavers(h))
	}
	return w.hosts[name].host
}

// suppose returns a pass that sees the hosts without those jobs. It shares the bookings of p, and must make none.
func (p *pass) suppose(priced bool, leavers func(h *state.Host) []leaver) *pass {
	other := *p
	other.whatIf = &whatIf{p.future, leavers, priced, map[string]*vacancy{}}
	other.market, other.claims, other.refused, other.trial = nil, nil, nil, trial{meters: p.trial.meters, breadth: p.trial.breadth}
	return &other
}

// toll returns that of the jobs on a place of a GPU, or on any part of it if at is nil.
func (v *vacancy) toll(gpu string, at *mig.Place) (total int) {
	for _, l := range v.leavers {
		if slices.ContainsFunc(l.Grants, func(g job.Grant) bool { return g.GPU == gpu && overlap(g.Place, at) }) {
			total += l.toll
		}
	}
	return total
}

func overlap(a, b *mig.Place) bool { return a == nil || b == nil || a.Mask()&b.Mask() != 0 }

// inTheWay returns the cheapest leavers that must go for a booking to fit: each of the
// others, the dearest first, stays if there is still room. part is what the booking serves.
func (p *pass) inTheWay(v *vacancy, b state.Booking, part *resreq.Part) (needed []leaver) {
	h, leavers := v.host, slices.Clone(v.leavers)
	conditions := p.conditionsThatHold(h, part)
	slices.SortStableFunc(leavers, func(a, b leaver) int { return cmp.Compare(b.toll, a.toll) })
	for _, l := range leavers {
		staying := h
		if l.displaced {
			staying = h.With(l.Displaced(job.Key{}), -1)
		}
		staying = staying.With(l.Booking, 1)
		keepsGPUs := !sameGPU(l.Share, b.Share) || staying.AdmitsGrants(b, p.config.Policy.ManageMIG)
		if keepsGPUs && p.hasRoom(staying, b) && p.selects(staying, conditions) {
			h = staying
		} else {
			needed = append(needed, l)
		}
	}
	return needed
}

// tollOf returns that of all the jobs in a share's way.
func (p *pass) tollOf(h *state.Host, n need, share job.Share) (total int) {
	for _, l := range p.inTheWay(p.whatIf.hosts[h.Name], state.Booking{Job: n.job, Share: &share}, n.part) {
		total += l.toll
	}
	return total
}

// grantsOfLeavers returns a share's grants, or else those of the jobs that must leave anyway for its
// other resources, if that is cheaper. Otherwise one job might go for its memory and another for its GPU.
func (p *pass) grantsOfLeavers(h *state.Host, n need, share job.Share) []job.Grant {
	if len(share.Reserved) == 0 && !slices.ContainsFunc(n.part.Select, p.fickle) {
		return share.Grants
	}
	v, other := p.whatIf.hosts[h.Name], share
	other.Grants = nil
	forced := p.inTheWay(v, state.Booking{Job: n.job, Share: &other}, n.part)
	if len(forced) == 0 {
		return share.Grants
	}
	rest := slices.DeleteFunc(slices.Clone(v.leavers), func(l leaver) bool { return slices.Contains(forced, l) })
	p.whatIf.hosts[h.Name] = &vacancy{v.host, rest}
	other.Grants, _, _ = p.grantGPUs(h, n, share.Tasks)
	p.whatIf.hosts[h.Name] = v
	if other.Grants != nil && p.tollOf(h, n, other) < p.tollOf(h, n, share) {
		return other.Grants
	}
	return share.Grants
}

// conditionsThatHold returns those of a part's select[] that hold on a host, and that other jobs could make fail.
func (p *pass) conditionsThatHold(h *state.Host, part *resreq.Part) (holding []resreq.Condition) {
	for _, c := range part.Select {
		if p.fickle(c) && c.Holds(p.facts(h)) {
			holding = append(holding, c)
		}
	}
	return holding
}

func sameGPU(a, b *job.Share) bool {
	return slices.ContainsFunc(a.Grants, func(g job.Grant) bool {
		return slices.ContainsFunc(b.Grants, func(other job.Grant) bool { return g.GPU == other.GPU })
	})
}

// hasRoom reports whether a host has the slots and CPUs for a booking, and all that it reserves of the host's own resources.
func (p *pass) hasRoom(h *state.Host, b state.Booking) bool {
	lacks := func(r job.Reservation) bool { return r.Pool == "" && r.Amount > p.freeOn(h, r.Resource) }
	if h.UsedSlots+b.Tasks > h.Slots() || slices.ContainsFunc(b.Reserved, lacks) {
		return false
	}
	own := slices.Concat(b.CPUs...)
	return !slices.ContainsFunc(h.Bookings, func(other state.Booking) bool {
		return b.Exclusive || other.Exclusive ||
			len(own) > 0 && slices.ContainsFunc(slices.Concat(other.CPUs...), func(cpu int) bool { return slices.Contains(own, cpu) })
	})
}

func (p *pass) freeOn(h *state.Host, resource string) int64 {
	_, free := p.reservation(h, resource)
	return free
}

func reservedOf(share *job.Share, resource string) (amount int64) {
	for _, r := range share.Reserved {
		if r.Resource == resource && r.Pool == "" {
			amount += r.Amount
		}
	}
	return amount
}
