package state

import (
	"cmp"
	"reflect"
	"slices"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
)

// What has just been decoded is made to share the memory of equal values that the state has
// already. That changes no value. It halves the objects that the collector must visit.

func borrow[T comparable](own *T, like T) {
	if *own == like {
		*own = like
	}
}

func borrowList[T comparable](own *[]T, like []T) {
	if slices.Equal(*own, like) && len(like) > 0 {
		*own = like
	}
}

// Compact returns the named host's inventory in the state if a new one equals it, and else the new one, which it may have changed.
func (s *State) Compact(inventory *host.Inventory, name string) *host.Inventory {
	own := cmp.Or(s.Host(name), &Host{}).Inventory
	like := cmp.Or(own, s.typical, &host.Inventory{})
	borrowList(&inventory.Threads, like.Threads)
	for i := range inventory.GPUs {
		if i > 0 {
			borrowGPU(&inventory.GPUs[i], &inventory.GPUs[i-1])
		}
		if i < len(like.GPUs) {
			borrowGPU(&inventory.GPUs[i], &like.GPUs[i])
		}
	}
	if reflect.DeepEqual(inventory, own) {
		return own
	}
	return inventory
}

func borrowGPU(g, like *host.GPU) {
	borrow(&g.UUID, like.UUID)
	borrow(&g.Model, like.Model)
	borrow(&g.Driver, like.Driver)
	borrowList(&g.CPUs, like.CPUs)
	borrowList(&g.Links, like.Links)
	if mig.SameProfiles(g.Profiles, like.Profiles) {
		g.Profiles = like.Profiles
	}
}

// borrowTexts is for an allocation that nobody else has yet.
func (s *State) borrowTexts(spec *job.Spec, a *job.Allocation) {
	choices := spec.Needs.Alternatives()
	for i := range a.Shares {
		share, h := &a.Shares[i], s.Host(a.Shares[i].Host)
		if h == nil || h.Inventory == nil || a.Choice < 0 || a.Choice >= len(choices) {
			continue
		}
		if want := choices[a.Choice].FirstGPU(); want != nil && share.GPU != nil && *want == *share.GPU {
			share.GPU = want
		}
		share.Host = h.Name
		for k := range share.Grants {
			if grant, g := &share.Grants[k], h.Inventory.GPU(share.Grants[k].GPU); g != nil {
				grant.GPU = g.UUID
				borrow(&grant.Model, g.Model)
			}
		}
		for k := range share.Reserved {
			borrow(&share.Reserved[k].Resource, "mem")
		}
	}
}

func borrowStartTexts(j *job.Job) {
	if j.Start != nil {
		borrow(&j.Start.Dir, j.Spec.Dir)
		borrow(&j.Start.Home, j.Spec.Dir)
	}
}
