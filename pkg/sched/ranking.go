package sched

import (
	"cmp"
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// ranking is the hosts that have a free slot, in the order of some preferences and order[]. It lasts for one pass.
type ranking struct {
	need  need
	rooms *rooms
	hosts []*ranked
	of    map[int]*ranked
}

type ranked struct {
	offer
	number int
}

type rankingKey struct {
	terms digest
	rooms *rooms
}

func compareRanked(a, b *ranked) int { return cmp.Or(a.compareRank(&b.offer), a.number-b.number) }

func prefersHosts(spec *job.Spec, queue *conf.Queue) bool {
	choices := spec.Hosts
	if len(choices) == 0 {
		choices = queue.Hosts
	}
	return slices.ContainsFunc(choices, func(c job.HostChoice) bool { return c.Preference != choices[0].Preference })
}

func (r *round) rankingFor(n need, rooms *rooms) *ranking {
	key := rankingKey{digestOf([]any{n.queue.Name, n.job.Spec.Hosts, n.part.Order}), rooms}
	if known := r.rankings[key]; known != nil {
		return known
	}
	n.part = &resreq.Part{Order: n.part.Order}
	k := &ranking{need: n, rooms: rooms, of: map[int]*ranked{}}
	for i := range rooms.slots[1].all() {
		k.of[i] = r.ranked(k, i)
		k.hosts = append(k.hosts, k.of[i])
	}
	slices.SortFunc(k.hosts, compareRanked)
	if r.rankings == nil {
		r.rankings = map[rankingKey]*ranking{}
	}
	r.rankings[key] = k
	return k
}

func (r *round) ranked(k *ranking, i int) *ranked {
	name := r.atlas.sites[i].name
	h := &ranked{offer{Share: job.Share{Host: name}, host: r.host(name)}, i}
	r.rank(&h.offer, k.need)
	return h
}

// rerank moves a host that the plan has changed.
func (r *round) rerank(i int) {
	for _, k := range r.rankings {
		if old := k.of[i]; old != nil {
			at, _ := slices.BinarySearchFunc(k.hosts, old, compareRanked)
			k.hosts = slices.Delete(k.hosts, at, at+1)
			delete(k.of, i)
		}
		if k.rooms.of[i].slots > 0 {
			k.of[i] = r.ranked(k, i)
			at, _ := slices.BinarySearchFunc(k.hosts, k.of[i], compareRanked)
			k.hosts = slices.Insert(k.hosts, at, k.of[i])
		}
	}
}
