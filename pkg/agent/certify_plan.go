package agent

import (
	"fmt"
	"slices"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// trial is one step of a certification: some jobs that the scheduler would put on an empty GPU together.
type trial struct {
	name    string
	grants  []job.Grant // one for each job, in the order of their starts
	mode    resreq.Mode
	misfits string // how the scheduler and the driver differ, if that shows without trying
	card    state.Card
}

func newTrial(g *host.GPU, name string) *trial {
	h := state.Host{Inventory: &host.Inventory{GPUs: []host.GPU{*g}}}
	h.Inventory.GPUs[0].Refused = nil // what the driver has refused a job is tried again
	return &trial{name: name, card: h.Cards(true)[0]}
}

// book adds a job with up to that many compute instances, if the scheduler has room for one.
func (t *trial) book(p mig.Profile, start, ci, most int) (booked bool) {
	size, err := mig.ParseSize(fmt.Sprintf("%dc.%s", ci, p.Name))
	if err != nil {
		return false
	}
	claim := state.Claim{Job: &job.Job{ID: job.ID(len(t.grants) + 1), Spec: &job.Spec{}}, Want: &resreq.GPU{MIG: size, Mode: t.mode}}
	at := p.At(start)
	count := min(t.card.Room(claim, at), most)
	if count == 0 {
		return false
	}
	grant := job.Grant{GPU: t.card.UUID, Index: t.card.Index, Place: &at, CI: ci, Count: count}
	t.grants = append(t.grants, grant)
	t.card.Holds = append(t.card.Holds, state.Hold{Grant: &grant, Claim: claim})
	return true
}

// planTrials asks the scheduler's own rules what a GPU holds. The hardware must then bear out each answer.
func planTrials(g *host.GPU) []*trial {
	if !g.MIG {
		return []*trial{{name: "the whole GPU", grants: []job.Grant{{GPU: g.UUID, Index: g.Index, Count: 1}}}}
	}
	var splits, shared, full, pairs []*trial
	for i, p := range g.Profiles {
		splits = append(splits, splitTrials(g, p)...)
		shared = append(shared, sharedTrial(g, p))
		full = append(full, fullTrial(g, p))
		for _, other := range g.Profiles[i+1:] {
			pairs = append(pairs, pairTrial(g, p, other))
		}
	}
	return slices.DeleteFunc(slices.Concat(splits, shared, full, pairs), func(t *trial) bool { return t == nil })
}

// splitTrials has a profile in every placement, filled with compute instances of each size.
func splitTrials(g *host.GPU, p mig.Profile) (trials []*trial) {
	sizes := mig.CISizes(p.Slices)
	if len(sizes) == 0 {
		sizes = []int{p.Slices}
	}
	for _, start := range p.Starts {
		for _, ci := range sizes {
			t := newTrial(g, fmt.Sprintf("%v at %d", mig.Size{GI: p.Slices, CI: ci, Profile: p.Name}, start))
			if !t.book(p, start, ci, p.Slices) {
				t.misfits = "the driver offers it, and no job can have it"
			} else if count := t.grants[0].Count; count > 1 {
				t.name = fmt.Sprintf("%d x %s", count, t.name)
			}
			trials = append(trials, t)
		}
	}
	return trials
}

// sharedTrial has jobs with mode=shared come to one GPU instance one by one. It is nil if only one fits.
func sharedTrial(g *host.GPU, p mig.Profile) *trial {
	t := newTrial(g, "")
	t.mode = resreq.Shared
	for i := 0; i < p.Slices && len(p.Starts) > 0; i++ {
		t.book(p, p.Starts[0], 1, 1)
	}
	if len(t.grants) < 2 {
		return nil
	}
	t.name = fmt.Sprintf("%d jobs share a %s", len(t.grants), p.Name)
	return t
}

// fullTrial has as many instances of a profile as fit. It is nil if all agree that only one does.
func fullTrial(g *host.GPU, p mig.Profile) *trial {
	t := newTrial(g, "")
	for _, start := range p.Starts {
		t.book(p, start, p.Slices, 1)
	}
	t.name = fmt.Sprintf("%d of %s at once", max(len(t.grants), p.MaxCount), p.Name)
	if len(t.grants) != p.MaxCount {
		t.misfits = fmt.Sprintf("the scheduler has room for %d, and the driver says that %d fit", len(t.grants), p.MaxCount)
	} else if len(t.grants) < 2 {
		return nil
	}
	return t
}

// pairTrial has two profiles side by side. It is nil if the scheduler never puts them so.
func pairTrial(g *host.GPU, first, second mig.Profile) *trial {
	for _, here := range first.Starts {
		for _, there := range second.Starts {
			t := newTrial(g, fmt.Sprintf("%s at %d beside %s at %d", second.Name, there, first.Name, here))
			if t.book(first, here, first.Slices, 1) && t.book(second, there, second.Slices, 1) {
				return t
			}
		}
	}
	return nil
}
