package state

import (
	"iter"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

// Gauge is one resource on one of a limit's meters.
type Gauge struct {
	conf.Meter
	Cap int // index into the limit's Caps
}

type reading struct {
	Gauge
	used int64
}

func (a reading) less(b reading) bool {
	order := a.Compare(b.Meter)
	return order < 0 || order == 0 && a.Cap < b.Cap
}

// Used returns what the jobs on hosts hold against a gauge.
func (s *State) Used(g Gauge) int64 {
	r, _ := s.gauges.Get(reading{Gauge: g})
	return r.used
}

// Gauges yields those that are not at zero, in order.
func (s *State) Gauges() iter.Seq2[Gauge, int64] {
	return func(yield func(Gauge, int64) bool) {
		s.gauges.Scan(func(r reading) bool { return yield(r.Gauge, r.used) })
	}
}

// Most returns the most that a gauge may read.
func (s *State) Most(g Gauge) int64 {
	limit := s.Config.Limits[g.Limit].Caps[g.Cap]
	if !limit.Relative {
		return limit.Most
	}
	h := s.Host(g.Host)
	if h == nil || h.Inventory == nil {
		return 0
	}
	has := map[string]int64{conf.Slots: int64(h.Inventory.CPUs), "mem": h.Inventory.MemoryMiB, "swp": h.Inventory.SwapMiB, "tmp": h.Inventory.TmpMiB}
	return (limit.Most*has[limit.Resource] + 999) / 1000
}

// Charges yields what a job's shares add to each gauge of its meters. A gauge may come several times.
func Charges(c *conf.Config, meters []conf.Meter, shares []job.Share) iter.Seq2[Gauge, int64] {
	return func(yield func(Gauge, int64) bool) {
		for _, meter := range meters {
			limit, counted := &c.Limits[meter.Limit], false
			for i := range shares {
				m, counts := meter.On(c, shares[i].Host)
				if !counts || shares[i].Over {
					continue
				}
				for k, bound := range limit.Caps {
					if amount := holding(&shares[i], bound.Resource, counted); amount > 0 && !yield(Gauge{m, k}, amount) {
						return
					}
				}
				counted = !limit.Hosts.Each
			}
		}
	}
}

// holding returns how much of a resource a share holds. counted says that the job has been counted on another host.
func holding(share *job.Share, resource string, counted bool) (amount int64) {
	switch {
	case resource == conf.Slots:
		return int64(share.Tasks)
	case resource == conf.Jobs && !counted:
		return 1
	case resource == conf.GPUs && share.GPU != nil:
		return 1000 * int64(share.GPU.Devices(share.Tasks))
	case resource == conf.MIGSlices:
		_, slices := share.GPUUse()
		return 1000 * int64(slices)
	}
	for _, r := range share.Reserved {
		if r.Resource == resource {
			amount += r.Amount
		}
	}
	return amount
}

// meter counts a job that is on hosts against its limits, or with sign -1 takes it off.
func (s *State) meter(j *job.Job, sign int) {
	for g, amount := range Charges(s.Config, s.Config.Meters(j.Spec), j.Allocation.Shares) {
		if used := s.Used(g) + int64(sign)*amount; used == 0 {
			s.gauges.Delete(reading{Gauge: g})
		} else {
			s.gauges.Set(reading{g, used})
		}
	}
}

// Overdraw returns a gauge that would pass its limit if shares were counted under one spec, and no longer
// under another, which may be nil. If there is none, it adds the difference to moved, which may be nil too.
func (s *State) Overdraw(moved map[Gauge]int64, from, to *job.Spec, shares []job.Share) *Gauge {
	meters := s.Config.Meters(to)
	if len(meters) == 0 && moved == nil {
		return nil
	}
	change := map[Gauge]int64{}
	if from != nil {
		for g, amount := range Charges(s.Config, s.Config.Meters(from), shares) {
			change[g] -= amount
		}
	}
	for g, amount := range Charges(s.Config, meters, shares) {
		change[g] += amount
		if change[g] > 0 && s.Used(g)+moved[g]+change[g] > s.Most(g) {
			return &g
		}
	}
	if moved != nil {
		for g, amount := range change {
			moved[g] += amount
		}
	}
	return nil
}

// recount changes the configuration under the jobs that are on hosts, whose limits and accounts may be others afterwards.
func (s *State) recount(config *conf.Config) {
	count := func(sign int) {
		for j := range s.Placed() {
			s.settleAccounts(j, 0)
			s.meter(j, sign)
			s.hold(j, sign)
		}
	}
	count(-1)
	s.adopt(config)
	count(1)
}
