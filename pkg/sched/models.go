package sched

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// modelsOf returns the models of the GPUs that some shares are given, in the order of the grants.
func modelsOf(shares []job.Share) (models []string) {
	for _, share := range shares {
		for _, g := range share.Grants {
			if !slices.Contains(models, g.Model) {
				models = append(models, g.Model)
			}
		}
	}
	return models
}

// comparesGrants reports whether an item of same[] is about the GPUs that a part is given, and not about its hosts.
func (p *pass) comparesGrants(part *resreq.Part, resource string) bool {
	return resource == resreq.GPUModel && part.GPU != nil && p.config.Resource(resource) == nil
}

func (p *pass) demandsOneModel(part *resreq.Part) bool {
	return slices.ContainsFunc(part.Same, func(resource string) bool { return p.comparesGrants(part, resource) })
}

// allocatePart finds shares for a need. Their GPUs are of one model if same[] demands that,
// and otherwise too if it costs the job neither tasks nor the hosts that it prefers.
func (p *pass) allocatePart(n need, hosts finder, taken []job.Share) []job.Share {
	mixed := p.gather(n, hosts, taken)
	if n.part.GPU == nil || len(mixed) == 0 || len(mixed) == 1 && len(mixed[0].Grants) == 1 {
		return mixed
	}
	models := modelsOf(mixed)
	switch {
	case len(models) == 1:
		return mixed
	case p.demandsOneModel(n.part):
		shares := p.gatherOneModel(n, hosts, taken, p.withOtherModels(models, n, hosts))
		if shares == nil {
			p.trial.together = notAlike
		}
		return shares
	case p.ideal, p.whatIf != nil, len(n.part.Order) > 0, prefersHosts(n.job.Spec, n.queue):
		return mixed
	}
	n.least = tasksOf(mixed)
	if shares := p.gatherOneModel(n, hosts, taken, models); shares != nil {
		return shares
	}
	return mixed
}

// withOtherModels adds to some models all others that a need's hosts have.
func (p *pass) withOtherModels(models []string, n need, hosts finder) []string {
	for name := range hosts(n) {
		inventory := p.State.Host(name).Inventory
		for i := 0; inventory != nil && i < len(inventory.GPUs); i++ {
			if model := inventory.GPUs[i].Model; !slices.Contains(models, model) {
				models = append(models, model)
			}
		}
	}
	return models
}

// gatherOneModel tries each model in turn. That a host lacks one is not its answer to the request, so nobody hears of it.
func (p *pass) gatherOneModel(n need, hosts finder, taken []job.Share, models []string) (shares []job.Share) {
	refused, refusing := p.refused, len(p.trial.refusing)
	p.refused = nil
	for i := 0; i < len(models) && shares == nil; i++ {
		n.model = models[i]
		shares = p.gather(n, hosts, taken)
	}
	p.refused, p.trial.refusing = refused, p.trial.refusing[:refusing]
	return shares
}

// hostsByModel lists the hosts that have a GPU of each model.
func hostsByModel(s *state.State) map[string][]string {
	hosts := map[string][]string{}
	for h := range s.Hosts() {
		for i := 0; h.Conf.Server && h.Inventory != nil && i < len(h.Inventory.GPUs); i++ {
			model := h.Inventory.GPUs[i].Model
			if known := hosts[model]; len(known) == 0 || known[len(known)-1] != h.Name {
				hosts[model] = append(known, h.Name)
			}
		}
	}
	return hosts
}

// mixedModels warns of a job that could be given GPUs of several models, or returns "". placement is its place on the idle cluster.
func (ps *Prospects) mixedModels(s *state.State, spec *job.Spec, placement state.Placement) string {
	if !wantsGPUs(spec) {
		return ""
	}
	if ps.models == nil {
		ps.models = hostsByModel(s)
	}
	if len(ps.models) < 2 {
		return ""
	}
	p, j := idealPass(s, spec), &job.Job{Spec: spec}
	for _, choice := range spec.Needs.Choices {
		for k := range choice.Parts {
			n := needOf(j, s.Config.Queue(spec.Queue), choice, k, max(spec.Tasks, spec.MaxTasks))
			if n.part.GPU == nil || p.demandsOneModel(n.part) {
				continue
			}
			var models []string
			if len(choice.Parts) == 1 && len(spec.Needs.Choices[placement.Choice].Parts) == 1 {
				models = modelsOf(placement.Shares)
			}
			if len(models) < 2 {
				models = ps.modelsThatMayMix(p, n)
			}
			if len(models) > 1 {
				return fmt.Sprintf(`The job may get GPUs of different models (%s); for one model, add -R "same[gpu_model]" or gmodel=`,
					strings.Join(models, ", "))
			}
		}
	}
	return ""
}

// modelsThatMayMix asks each model's hosts until one could serve a need, and returns two models that could come together.
func (ps *Prospects) modelsThatMayMix(p *pass, n need) []string {
	spans := maySpan(n.job.Spec) && n.queue.HostsPerJob != 1 && n.part.Span.Hosts != 1 &&
		(n.job.Spec.WholeHosts > 1 || n.most > max(n.part.Span.Tile, 1))
	if !spans && n.part.GPU.Devices(n.most) == 1 {
		return nil
	}
	var found []offer
	n.most = n.least
	for _, model := range slices.Sorted(maps.Keys(ps.models)) {
		n.model = model
		offers, _ := p.offers(n, p.likelyHosts(ps.models[model]), nil, 1)
		if len(offers) == 0 {
			continue
		}
		for _, other := range found {
			if (spans || other.Host == offers[0].Host) && len(p.alike(n, []offer{other, offers[0]})) == 1 {
				return modelsOf([]job.Share{other.Share, offers[0].Share})
			}
		}
		found = append(found, offers[0])
	}
	return nil
}

// likelyHosts passes over those that a need can be seen not to use without making an idle copy of them.
func (p *pass) likelyHosts(names []string) finder {
	return func(n need) iter.Seq[string] {
		return func(yield func(string) bool) {
			for _, name := range names {
				_, asked := job.FindHost(n.job.Spec.Hosts, name)
				suits := func(g host.GPU) bool {
					return g.Model == n.model && g.MIG != n.part.GPU.MIG.Whole() && n.part.GPU.AcceptsModel(g.Model, g.MemoryMiB)
				}
				if asked && n.queue.UsesHost(name) && slices.ContainsFunc(p.State.Host(name).Inventory.GPUs, suits) && !yield(name) {
					return
				}
			}
		}
	}
}
