package sched

import (
	"slices"

	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// The obstacles that concern GPUs.
const (
	noGPUs     state.Obstacle = "Job's requirements for reserving resource (ngpus_physical) not satisfied"
	noSuchGPU  state.Obstacle = "No working GPU of the requested model and MIG mode"
	fragmented state.Obstacle = "Enough MIG slices are free, but not in one legal placement"
	notLinked  state.Obstacle = "Enough GPUs are free, but NVLink does not join them"
	notTiled   state.Obstacle = "Enough GPUs are free, but not on the sockets as gtile asks"
)

// selection is grants, and what they cost.
type selection struct {
	grants []job.Grant
	cost   int
}

// picker chooses one job's devices on one host.
type picker struct {
	state.Claim
	managed bool
	host    string
	trial   *trial
	market  *market  // nil if only geometry counts
	vacancy *vacancy // not nil if the jobs in the way count
}

// cardsOf is a host's cards. Hosts are never changed in place, so they are right for as long as it is the same host.
type cardsOf struct {
	of    *state.Host
	cards []state.Card
}

// cards returns a host's cards, which must not be changed.
func (p *pass) cards(h *state.Host) []state.Card {
	if p.atlas == nil || p.whatIf != nil {
		cards, known := p.knownCards[h]
		if !known {
			if cards = h.Cards(p.config.Policy.ManageMIG); p.knownCards != nil && p.booked[h.Name] == h {
				p.knownCards[h] = cards
			}
		}
		return cards
	}
	known := &p.atlas.sites[p.atlas.numbers[h.Name]].cardsOf
	if known.of != h {
		*known = cardsOf{h, h.Cards(p.config.Policy.ManageMIG)}
	}
	return known.cards
}

// grantGPUs prefers GPUs of one model, then linked ones, then those of one socket.
func (p *pass) grantGPUs(h *state.Host, n need, tasks int) ([]job.Grant, int, state.Obstacle) {
	claim := state.Claim{Job: n.job, Want: n.part.GPU}
	k, count := picker{Claim: claim, managed: p.config.Policy.ManageMIG, host: h.Name, market: p.market, trial: &p.trial}, claim.Want.Devices(tasks)
	if p.whatIf != nil && p.whatIf.priced {
		k.vacancy = p.whatIf.hosts[h.Name]
	}
	cards, unsuited := p.cards(h), func(c state.Card) bool { return !c.Suits(claim.Want) || n.model != "" && c.Model != n.model }
	if slices.ContainsFunc(cards, unsuited) {
		cards = slices.DeleteFunc(slices.Clone(cards), unsuited)
	}
	if len(cards) == 0 {
		return nil, 0, noSuchGPU
	}
	switch anyhow, enough := k.take(cards, count); {
	case !enough && p.refused == nil:
		return nil, 0, noGPUs // nobody asks why
	case !enough && !hasSlicesFor(cards, claim.Want.MIG, count):
		return nil, 0, noGPUs
	case !enough:
		return nil, 0, k.shortage(cards)
	case count == 1:
		return anyhow.grants, anyhow.cost, ""
	}
	sockets := len(groupBy(cards, socketOf))
	byModel := groupBy(cards, func(c state.Card) string { return c.Model })
	tiers := [][][]state.Card{k.cliques(byModel)}
	if claim.Want.Linked {
		tiers = append(tiers, k.cliques([][]state.Card{cards}))
	} else {
		tiers = append(tiers, byModel, [][]state.Card{cards})
	}
	for _, tier := range tiers {
		var oneSocket [][]state.Card
		for i := 0; claim.Want.Tile == 0 && i < len(tier); i++ {
			oneSocket = append(oneSocket, groupBy(tier[i], socketOf)...)
		}
		for _, groups := range [][][]state.Card{oneSocket, tier} {
			if best, _, ok := cheapest(groups, func(group []state.Card) (selection, bool) { return k.tile(group, count, sockets) }); ok {
				slices.SortStableFunc(best.grants, func(a, b job.Grant) int { return a.Index - b.Index })
				return best.grants, best.cost, ""
			}
		}
	}
	if _, tiled := k.tile(cards, count, sockets); tiled {
		return nil, 0, notLinked
	}
	return nil, 0, notTiled
}

// hasSlicesFor reports whether the cards have enough free compute slices for so many MIG devices, wherever those are.
func hasSlicesFor(cards []state.Card, size mig.Size, devices int) bool {
	if size.Whole() {
		return true
	}
	each, free := size.GI/size.CI, 0
	for i := range cards {
		free += freeSlices(&cards[i])
	}
	return free >= (devices+each-1)/each*size.GI
}

func socketOf(c state.Card) int { return c.NUMANode }

func groupBy[K comparable](cards []state.Card, key func(state.Card) K) (groups [][]state.Card) {
	for _, c := range cards {
		if i := slices.IndexFunc(groups, func(g []state.Card) bool { return key(g[0]) == key(c) }); i >= 0 {
			groups[i] = append(groups[i], c)
		} else {
			groups = append(groups, []state.Card{c})
		}
	}
	return groups
}

func cheapest(groups [][]state.Card, try func([]state.Card) (selection, bool)) (best selection, which int, found bool) {
	for i, group := range groups {
		if s, ok := try(group); ok && (!found || s.cost < best.cost) {
			best, which, found = s, i, true
		}
	}
	return best, which, found
}

// cliques returns sets of cards with room, in each of which NVLink joins every pair.
func (k picker) cliques(groups [][]state.Card) (cliques [][]state.Card) {
	for _, group := range groups {
		group = slices.DeleteFunc(slices.Clone(group), func(c state.Card) bool { return k.next([]state.Card{c}, 1).card == nil })
		for from := range group {
			clique := []state.Card{group[from]}
			for _, c := range group[from+1:] {
				if !slices.ContainsFunc(clique, func(member state.Card) bool { return !slices.Contains(member.Links, c.Index) }) {
					clique = append(clique, c)
				}
			}
			if cliques = append(cliques, clique); len(clique) == len(group) {
				break
			}
		}
	}
	return cliques
}

// tile takes devices from sockets as gtile asks. The last socket may give fewer.
func (k picker) tile(cards []state.Card, count, sockets int) (all selection, ok bool) {
	if k.Want.Tile == 0 {
		return k.take(cards, count)
	}
	for unused := groupBy(cards, socketOf); count > 0; sockets-- {
		each := min(k.Want.Tile, count)
		if k.Want.Tile == resreq.Even {
			each = (count + sockets - 1) / sockets
		}
		best, which, ok := cheapest(unused, func(socket []state.Card) (selection, bool) { return k.take(socket, each) })
		if !ok {
			return all, false
		}
		all, unused, count = selection{append(all.grants, best.grants...), all.cost + best.cost}, slices.Delete(unused, which, which+1), count-each
	}
	return all, true
}
