package sched

import (
	"slices"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// gate is what a meter's limit has been found to leave nothing of. It spares each
// of the buckets on that meter the turn in which it would find the same.
type gate struct {
	bars
	until   job.Time // on a large cluster it stays shut between passes, at most until then
	parties int
}

type bars struct {
	features uint16
	memory   bool
}

const (
	allFeatures = 1<<features - 1
	// gateLife bounds how long a gate misses what only time changes, such as the order of fair share.
	gateLife = 2 * time.Second
)

func (b bars) allow(f floor) bool {
	return b.features>>f.feature&1 == 0 && (!b.memory || f.memoryMiB == 0)
}

func (p *party) bars() (all bars) {
	for _, g := range p.gates {
		all = bars{all.features | g.features, all.memory || g.memory}
	}
	return all
}

// shut closes a gate to the jobs that need a gauge's resource, if nothing is left of it.
func (r *round) shut(gauge state.Gauge) {
	g := r.backlog.gates[gauge.Meter]
	if g == nil || r.headroom(gauge) > 0 {
		return
	}
	if !slices.Contains(r.backlog.shut, g) {
		r.backlog.shut = append(r.backlog.shut, g)
	}
	if g.bars == (bars{}) {
		g.until = r.Now.Add(gateLife)
	}
	switch r.config.Limits[gauge.Limit].Caps[gauge.Cap].Resource {
	case conf.Slots, conf.Jobs:
		g.features = allFeatures
	case conf.GPUs:
		g.features |= allFeatures &^ (1<<someGPU - 1)
	case conf.MIGSlices:
		g.features |= allFeatures &^ (2<<migPlace - 1)
	case "mem":
		g.memory = true
	}
}

// reviewGates opens those whose time is up, or all.
func (r *round) reviewGates(all bool) {
	r.backlog.shut = slices.DeleteFunc(r.backlog.shut, func(g *gate) bool {
		if all || !r.atlas.large() || g.until <= r.Now {
			g.bars = bars{}
		}
		return g.bars == bars{}
	})
}

// ease opens the gates of the jobs that have left a host.
func (r *round) ease(old, h *state.Host) {
	for i := 0; len(r.backlog.shut) > 0 && old != h && i < len(old.Bookings); i++ {
		j := old.Bookings[i].Job
		if slices.ContainsFunc(h.Bookings, func(b state.Booking) bool { return b.Job.Key() == j.Key() }) {
			continue
		}
		for _, m := range r.config.Meters(j.Spec) {
			if g := r.backlog.gates[m]; g != nil {
				g.bars = bars{}
			}
		}
	}
}
