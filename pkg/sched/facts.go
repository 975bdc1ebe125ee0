package sched

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// Facts returns the values of a host's resources, as select[] sees them: less what is reserved.
func Facts(in Input, h *state.Host) func(resource string) resreq.Value { return newPass(in).facts(h) }

func number[N int | int64 | float64](n N) resreq.Value { return resreq.Value{Number: float64(n)} }

func (p *pass) facts(h *state.Host) func(resource string) resreq.Value {
	return func(resource string) resreq.Value {
		inv := cmp.Or(h.Inventory, &host.Inventory{})
		switch resource {
		case "hname":
			return resreq.Value{Text: h.Name}
		case "type":
			return resreq.Value{Text: cmp.Or(h.Conf.Type, inv.Type)}
		case "model":
			return resreq.Value{Text: cmp.Or(h.Conf.Model, inv.Model)}
		case "server":
			return resreq.Truth(h.Conf.Server)
		case "mg":
			return resreq.Truth(slices.Contains(p.config.Policy.Masters, h.Name))
		case "cpuf":
			return number(h.Conf.CPUFactor)
		case "slots":
			return number(h.Slots() - h.UsedSlots)
		case "maxslots":
			return number(h.Slots())
		case "ncpus":
			return number(inv.CPUs)
		case "maxmem":
			return number(inv.MemoryMiB)
		case "maxswp":
			return number(inv.SwapMiB)
		case "maxtmp":
			return number(inv.TmpMiB)
		case "ngpus", "ngpus_physical", "gpu_maxfactor":
			return gpuFact(inv, resource)
		}
		each, gpu, perGPU := resreq.PerGPU(resource)
		if r := p.config.Resource(resource); r != nil {
			// LSF's own files define such as gpu_model0, for an elim that a site no longer needs.
			if v := p.siteFact(h, r); !perGPU || r.Kind != each.Kind || v.String() != "" {
				return v
			}
		}
		if perGPU {
			return p.factOfGPU(h, gpu, each)
		}
		switch resource {
		case "gpu_driver", "cuda":
			return versionFact(inv, resource)
		case "nprocs":
			return number(inv.Topology().Sockets)
		case "ncores":
			return number(inv.Topology().CoresPerSocket)
		case "nthreads":
			return number(inv.Topology().ThreadsPerCore)
		}
		if p.ideal {
			return loadFact(h, &host.Load{MemoryMiB: inv.MemoryMiB, SwapMiB: inv.SwapMiB, TmpMiB: inv.TmpMiB}, resource)
		}
		return loadFact(h, p.Load(h.Name), resource)
	}
}

func gpuFact(inv *host.Inventory, resource string) (v resreq.Value) {
	for _, g := range inv.GPUs {
		switch factor, _ := strconv.ParseFloat(g.Capability, 64); {
		case resource == "gpu_maxfactor":
			v.Number = max(v.Number, factor)
		case resource == "ngpus" || g.Fault == "":
			v.Number++
		}
	}
	return v
}

// factOfGPU returns one of the resources that each GPU has, for the GPU with that index.
func (p *pass) factOfGPU(h *state.Host, index int, r resreq.Resource) resreq.Value {
	for i := 0; h.Inventory != nil && i < len(h.Inventory.GPUs); i++ {
		g := &h.Inventory.GPUs[i]
		switch {
		case g.Index != index:
		case !r.Dynamic:
			return staticGPUFact(g, r.Name)
		case p.WholeLoad != nil:
			return gpuReading(p.WholeLoad(h.Name).GPU(g.UUID), r.Name)
		}
	}
	return resreq.Undefined()
}

func staticGPUFact(g *host.GPU, resource string) resreq.Value {
	switch resource {
	case resreq.GPUModel:
		return resreq.Value{Text: g.Model}
	case "gpu_mtotal":
		return number(g.MemoryMiB)
	case "gpu_status":
		if g.Fault != "" {
			return resreq.Value{Text: "error"}
		}
		return resreq.Value{Text: "ok"}
	}
	factor, err := strconv.ParseFloat(g.Capability, 64)
	if err != nil {
		return resreq.Undefined()
	}
	return number(factor)
}

func gpuReading(load host.GPULoad, resource string) resreq.Value {
	reading, unit := int64(host.Unknown), 1.0
	switch resource {
	case "gpu_mused":
		reading = load.UsedMiB
	case "gpu_ut":
		reading, unit = load.Percent, 100
	case "gpu_mut":
		reading, unit = load.MemoryPercent, 100
	case "gpu_temp":
		reading = load.Celsius
	case "gpu_ecc":
		reading = load.ECCErrors
	case "gpu_mode":
		reading = load.ComputeMode
	case "gpu_pstate":
		reading = load.PowerState
	}
	if reading == host.Unknown {
		return resreq.Undefined()
	}
	return number(float64(reading) / unit)
}

// ranges returns what the resources of an idle host can ever become, under any load and with any jobs.
func (p *pass) ranges(h *state.Host) func(resource string) resreq.Range {
	return func(resource string) resreq.Range {
		r, _ := p.config.Site().Find(resource)
		if r.Dynamic && resource != "mem" {
			return resreq.Unbounded()
		}
		idle := p.facts(h)(resource)
		reservable := resource == "mem" || resource == "slots" || p.config.Resource(resource) != nil && r.Kind == resreq.Numeric
		if reservable && idle.Number > 0 {
			return resreq.Between(0, idle.Number)
		}
		return resreq.Exactly(idle)
	}
}

func versionFact(inv *host.Inventory, resource string) resreq.Value {
	v := resreq.Undefined()
	for i := 0; i < len(inv.GPUs) && v.Text == ""; i++ {
		if v.Text = inv.GPUs[i].Driver; resource == "cuda" {
			v.Text = inv.GPUs[i].CUDA
		}
	}
	return v
}

func loadFact(h *state.Host, load *host.Load, resource string) resreq.Value {
	if load == nil || h.Inventory == nil {
		return resreq.Undefined()
	}
	switch resource {
	case "mem":
		return number(min(load.MemoryMiB, h.Inventory.MemoryMiB-h.Reserved(resource)))
	case "swp":
		return number(min(load.SwapMiB, h.Inventory.SwapMiB-h.Reserved(resource)))
	case "tmp":
		return number(load.TmpMiB - h.Reserved(resource))
	case "r15s":
		return number(load.Run15s)
	case "r1m":
		return number(load.Run1m)
	case "r15m":
		return number(load.Run15m)
	case "ut":
		return number(load.Utilization)
	case "pg":
		return number(load.Paging)
	case "io":
		return number(load.IO)
	case "ls":
		return number(load.Logins)
	case "it":
		return number(load.IdleMinutes)
	}
	return resreq.Undefined()
}

func (p *pass) siteFact(h *state.Host, r *resreq.Resource) resreq.Value {
	if pool := p.config.Pool(r.Name, h.Name); pool != nil {
		return number(float64(p.poolFree(pool.Name)) / 1000)
	}
	written, has := h.Conf.Resources[r.Name]
	if r.Dynamic && !p.ideal {
		written, has = p.reported(h.Name, r.Name)
	}
	value, err := strconv.ParseFloat(written, 64)
	switch {
	case r.Kind == resreq.String && has:
		return resreq.Value{Text: written}
	case err != nil:
		return resreq.Undefined()
	}
	return number(value - float64(h.Reserved(r.Name))/1000)
}

func (p *pass) reported(name, resource string) (value string, ok bool) {
	if load := p.Load(name); load != nil {
		value, ok = load.Site[resource]
	}
	return value, ok
}

// PoolTotal returns a shared resource's amount in thousandths, before reservations.
func PoolTotal(in Input, pool *conf.Pool) int64 { return newPass(in).poolTotal(pool) }

func (p *pass) poolTotal(pool *conf.Pool) int64 {
	if !p.config.Resource(pool.Resource).Dynamic {
		return pool.Amount
	} else if p.ideal {
		return math.MaxInt64
	}
	// Any of its hosts may run the elim.
	for _, h := range p.config.Hosts {
		if written, ok := p.reported(h.Name, pool.Resource); ok && p.config.Pool(pool.Resource, h.Name) == pool {
			amount, _ := resreq.ParseThousandths(written)
			return amount
		}
	}
	return 0
}

func (p *pass) poolFree(name string) int64 {
	pool := &p.config.Pools[slices.IndexFunc(p.config.Pools, func(pool conf.Pool) bool { return pool.Name == name })]
	if p.ideal {
		return p.poolTotal(pool)
	}
	return p.poolTotal(pool) - p.State.PoolUse(name) - p.pools[name]
}
