package sched

import (
	"cmp"
	"math"
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// need is one part of a job that wants hosts.
type need struct {
	job         *job.Job
	queue       *conf.Queue
	part        *resreq.Part
	least, most int    // tasks
	first       bool   // the job's first host is among its hosts
	hosts       int    // the most that it may take, or 0 for any number
	model       string // of its GPUs, or "" for any
}

// needOf returns the need of one of a choice's parts, in a job of at most so many tasks.
func needOf(j *job.Job, queue *conf.Queue, choice resreq.Choice, k, most int) need {
	part := &choice.Parts[k]
	n := need{job: j, queue: queue, part: part, least: part.Tasks, most: part.Tasks, first: k == 0}
	if part.Tasks == 0 {
		fixed, _ := choice.FixedTasks()
		n.least = max(j.Spec.Tasks-fixed, 1)
		n.most = max(n.least, most-fixed)
	}
	return n
}

// tasksOnAHost returns how many tasks the need's fullest host has, if it takes as few hosts as its span allows.
func (n need) tasksOnAHost() int {
	if n.part.Span.Tile > 0 {
		return min(n.part.Span.Tile, n.least)
	}
	hosts := n.part.Span.FewestHosts(n.least)
	return (n.least + hosts - 1) / hosts
}

func tasksOf(shares []job.Share) (tasks int) {
	for i := range shares {
		tasks += shares[i].Tasks
	}
	return tasks
}

// partOf returns the part of a job's request that one share of a placement serves.
func partOf(j *job.Job, placement state.Placement, share int) *resreq.Part {
	parts, before := j.Spec.Needs.Alternatives()[placement.Choice].Parts, 0
	if len(parts) > 1 {
		before = tasksOf(placement.Shares[:share])
	}
	for len(parts) > 1 && before >= parts[0].Tasks {
		parts, before = parts[1:], before-parts[0].Tasks
	}
	return &parts[0]
}

// maySpan reports whether a job could take more than one host.
func maySpan(spec *job.Spec) bool {
	return spec.WholeHosts > 1 || slices.ContainsFunc(spec.Needs.Alternatives(), func(c resreq.Choice) bool {
		return len(c.Parts) > 1 || spec.WholeHosts == 0 && max(spec.Tasks, spec.MaxTasks, c.Parts[0].Tasks) > 1 && c.Parts[0].Span.Hosts != 1
	})
}

// allocate finds hosts for the first of a job's choices that fits.
func (p *pass) allocate(j *job.Job, queue *conf.Queue, hosts finder) (state.Placement, bool) {
	for i, choice := range j.Spec.Needs.Alternatives() {
		for most := p.slotHeadroom(max(j.Spec.Tasks, j.Spec.MaxTasks)); ; {
			shares := p.allocateParts(j, queue, choice, most, hosts)
			if shares != nil && p.poolsHold(j, shares) && (len(shares) == 1 || p.withinLimits(shares...) == "") {
				return state.Placement{Job: j.Key(), Revision: j.Revision, Choice: i, Shares: shares}, true
			}
			// Each host would do, and all together are too much. A job with a range of tasks may do with fewer.
			if most = min(most, tasksOf(shares)); most <= j.Spec.Tasks {
				break
			}
			most = (j.Spec.Tasks + most) / 2
		}
	}
	return state.Placement{}, false
}

// allocateParts returns shares for all of a choice's parts, with at most so many tasks, or nil.
func (p *pass) allocateParts(j *job.Job, queue *conf.Queue, choice resreq.Choice, most int, hosts finder) (shares []job.Share) {
	for k := range choice.Parts {
		n := needOf(j, queue, choice, k, most)
		if queue.HostsPerJob > 0 {
			later := resreq.Choice{Parts: choice.Parts[k+1:]}
			n.hosts = queue.HostsPerJob - len(shares) - later.FewestHosts(j.Spec.Tasks-tasksOf(shares)-n.least)
			if n.hosts < 1 {
				p.trial.together = overHostLimit(queue)
				return nil
			}
		}
		more := p.allocatePart(n, hosts, shares)
		if more == nil {
			return nil
		}
		shares = append(shares, more...)
	}
	return shares
}

// gather returns shares for a need on hosts that are not taken, or nil. It asks them all only if a sample is not enough.
func (p *pass) gather(n need, hosts finder, taken []job.Share) []job.Share {
	if p.refused == nil && p.poolsLack(n) {
		return nil
	}
	offers, all := p.offers(n, hosts, taken, p.breadthFor(n))
	shares := p.choose(n, offers)
	if shares == nil && !all {
		offers, _ = p.offers(n, hosts, taken, 0)
		shares = p.choose(n, offers)
	}
	if shares == nil && p.refused != nil && len(offers) > 0 {
		p.trial.together = cmp.Or(p.trial.together, p.whyNotTogether(n, offers))
	}
	return shares
}

// breadthFor returns how many offers are compared, or 0 if only the best of all will do.
func (p *pass) breadthFor(n need) int {
	switch {
	case p.ideal, p.whatIf != nil && !p.whatIf.priced:
		return 1
	case p.whatIf != nil && (p.trial.breadth > 0 || !maySpan(n.job.Spec)):
		return maxVacancies
	case n.part.GPU != nil && n.part.GPU.Pack, len(n.part.Same) > 0 && n.most > n.least:
		return 0
	}
	return p.trial.breadth
}

// offers returns the most that each host can do for a need. With a breadth it stops once it has so many, and they seem enough.
func (p *pass) offers(n need, hosts finder, taken []job.Share, breadth int) (offers []offer, all bool) {
	tasks, wanted := 0, max(breadth, n.part.Span.Hosts, n.job.Spec.WholeHosts)
	if n.part.Span.Stripe != 0 {
		wanted = max(wanted, n.most)
	}
	for name := range hosts(n) {
		if slices.ContainsFunc(taken, func(s job.Share) bool { return s.Host == name }) {
			continue
		}
		h := p.host(name)
		o, obstacle := p.largest(h, n)
		if obstacle != "" {
			if p.refused != nil {
				p.refused(h, obstacle)
			} else if p.trial.breadth > 0 {
				p.trial.refusing = append(p.trial.refusing, name)
			}
			continue
		}
		if offers = append(offers, o); n.part.Span.Hosts == 1 {
			tasks = max(tasks, o.Tasks)
		} else {
			tasks += o.Tasks
		}
		// A range of tasks on one host takes what the sample has, since no host may have room for all.
		if breadth > 0 && len(offers) >= wanted && (tasks >= n.most || n.part.Span.Hosts == 1) {
			return offers, false
		}
	}
	return offers, true
}

// tasksAllowedOn returns the fewest and the most tasks that the span allows on a host.
func (n need) tasksAllowedOn(h *state.Host) (least, most int) {
	least, most = 1, n.most
	switch span := n.part.Span; {
	case n.job.Spec.WholeHosts > 0 && span.Tile <= 0, span.Tile == resreq.Even:
		least = max(h.Slots(), 1)
		if most = least; n.job.Spec.WholeHosts == 0 {
			most = min(least, n.most)
			least = most
		}
	case span.Hosts == 1:
		least = n.least
	case span.Tile > 0:
		most = min(span.Tile, most)
		if least = most; n.least%span.Tile != 0 {
			least = n.least % span.Tile
		}
	case span.Stripe > 0:
		most = min(span.Stripe, most)
	}
	return least, most
}

// largest finds the most of those that a host can take.
func (p *pass) largest(h *state.Host, n need) (offer, state.Obstacle) {
	least, most := n.tasksAllowedOn(h)
	most = max(min(most, h.Slots()-h.UsedSlots), least)
	best, obstacle := p.fitAround(h, n, most, n.first)
	if obstacle == "" || least == most {
		return best, obstacle
	}
	if best, obstacle = p.fitAround(h, n, least, n.first); obstacle != "" {
		return best, obstacle
	}
	for most-best.Tasks > 1 {
		middle := (best.Tasks + most) / 2
		if o, obstacle := p.fitAround(h, n, middle, n.first); obstacle == "" {
			best = o
		} else {
			most = middle
		}
	}
	return best, ""
}

// choose picks among the offers, or returns nil if they are not enough.
func (p *pass) choose(n need, offers []offer) []job.Share {
	if len(offers) == 0 {
		return nil
	}
	if n.most == 1 && n.job.Spec.WholeHosts == 0 {
		best := slices.MinFunc(offers, offer.compare)
		p.trial.cost = best.cost
		return []job.Share{best.Share}
	}
	slices.SortStableFunc(offers, func(a, b offer) int {
		if n.part.Span == (resreq.Span{}) || n.part.Span.Hosts > 0 {
			// Few hosts are better than many, and many tasks better than few.
			return cmp.Or(b.preference-a.preference, b.Tasks-a.Tasks, a.compare(b))
		}
		return a.compare(b)
	})
	p.trial.cost = offers[0].cost
	for _, group := range p.alike(n, offers) {
		if group = withFirstHost(n, group); group == nil {
			continue
		}
		group, counts := spreadWithinLimit(n, group)
		if shares := p.sharesOf(n, group, counts); shares != nil {
			return shares
		}
	}
	return nil
}

// alike groups the offers by the resources of same[], the best group first.
func (p *pass) alike(n need, offers []offer) (groups [][]offer) {
	if len(n.part.Same) == 0 {
		return [][]offer{offers}
	}
	places := map[string]int{}
	for _, o := range offers {
		key, value := "", p.facts(o.host)
		for _, resource := range n.part.Same {
			if !p.comparesGrants(n.part, resource) {
				key += value(resource).String() + "\x00"
			}
		}
		if _, known := places[key]; !known {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], o)
	}
	return groups
}

// withFirstHost moves to the front a host that -m marks with !. It returns nil if one is needed and there is none.
func withFirstHost(n need, offers []offer) []offer {
	choices := n.job.Spec.Hosts
	if !n.first || !slices.ContainsFunc(choices, func(c job.HostChoice) bool { return c.First }) {
		return offers
	}
	for i, o := range offers {
		if choice, _ := job.FindHost(choices, o.Host); choice.First {
			return slices.Concat(offers[i:i+1], offers[:i], offers[i+1:])
		}
	}
	return nil
}

func (p *pass) sharesOf(n need, offers []offer, counts []int) (shares []job.Share) {
	for i, count := range counts {
		o, first := offers[i], n.first && len(shares) == 0
		if count == 0 {
			continue
		}
		if count != o.Tasks || first != n.first {
			var obstacle state.Obstacle
			if o, obstacle = p.fitAround(o.host, n, count, first); obstacle != "" {
				return nil
			}
		}
		shares = append(shares, o.Share)
	}
	return shares
}

// spread says how many tasks each host takes, given the most that each can. It returns nil if they are too few.
func spread(n need, capacities []int) []int {
	counts, span := make([]int, len(capacities)), n.part.Span
	total, hosts := 0, 0
	give := func(i, tasks int) {
		if tasks > 0 && counts[i] == 0 {
			hosts++
		}
		counts[i], total = counts[i]+tasks, total+tasks
	}
	switch wanted := cmp.Or(n.job.Spec.WholeHosts, span.Hosts); {
	case n.job.Spec.WholeHosts > 0:
		for i := 0; i < len(counts) && hosts < wanted; i++ {
			give(i, capacities[i])
		}
		if hosts == wanted {
			return counts
		}
		return nil
	case wanted > 0 || span.Stripe != 0:
		// Tasks are dealt out in turn.
		dealt := capacities[:min(len(capacities), cmp.Or(wanted, math.MaxInt))]
		for before := -1; total > before && total < n.most; {
			before = total
			each := max((n.most-total)/len(dealt), 1)
			for i := range dealt {
				give(i, min(each, dealt[i]-counts[i], n.most-total))
			}
		}
		if hosts < min(wanted, n.least) {
			return nil
		}
	default:
		unit := max(span.Tile, span.Block, 1)
		for i, capacity := range capacities {
			if left := n.most - total; capacity >= left {
				give(i, left)
			} else {
				give(i, capacity-capacity%unit)
			}
		}
		// A host that was too small for a whole tile may still take the last few tasks.
		for i, capacity := range capacities {
			if left := n.least - total; counts[i] == 0 && left > 0 && left < unit && capacity >= left {
				give(i, left)
			}
		}
	}
	if total < n.least {
		return nil
	}
	return counts
}
