package sched

import (
	"cmp"
	"fmt"
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// poolHold is an amount of a shared resource that is kept for a job which waits.
type poolHold struct {
	pool     string
	amount   int64
	job      *job.Job
	backfill job.Time     // by when another job must end to use it
	bucket   state.Bucket // set if the job has too little of the pool, and so no reservation
}

func reservedFor(key job.Key) state.Obstacle {
	return state.Obstacle(fmt.Sprintf("Free resources are reserved for job <%v>", key))
}

// drawnOn returns what some shares take from each pool together.
func drawnOn(shares ...job.Share) (totals []job.Reservation) {
	for _, share := range shares {
		for _, r := range share.Reserved {
			if r.Pool == "" {
				continue
			}
			if i := slices.IndexFunc(totals, func(total job.Reservation) bool { return total.Pool == r.Pool }); i >= 0 {
				totals[i].Amount += r.Amount
			} else {
				totals = append(totals, r)
			}
		}
	}
	return totals
}

// holdPools keeps the shared resources of a reservation from the jobs that would delay it.
func (p *pass) holdPools(res *Reservation) {
	for _, r := range drawnOn(res.Shares...) {
		p.holds = append(p.holds, poolHold{pool: r.Pool, amount: r.Amount, job: res.Job, backfill: res.backfill})
	}
}

// poolLeft returns how much of a pool a job may take, and the first hold that lessens that, if any does.
func (p *pass) poolLeft(j *job.Job, pool string) (left int64, first *poolHold) {
	left = p.poolFree(pool)
	for i := range p.holds {
		hold := &p.holds[i]
		if hold.pool == pool && hold.job.Key() != j.Key() && !p.endsBy(j, hold.backfill) {
			left, first = left-hold.amount, cmp.Or(first, hold)
		}
	}
	return left, first
}

// poolObstacle says why a job cannot take an amount from a pool, or returns "".
func (p *pass) poolObstacle(j *job.Job, r job.Reservation) state.Obstacle {
	left, hold := p.poolLeft(j, r.Pool)
	switch {
	case r.Amount <= left:
		return ""
	case r.Amount > p.poolFree(r.Pool):
		return cannotReserve(r.Resource)
	}
	p.trial.limited = true // the hold may go while no host changes
	p.trial.withheld = p.trial.withheld || hold.backfill > p.Now
	return reservedFor(hold.job.Key())
}

// poolsHold checks what the shares of a job take from one pool together.
func (p *pass) poolsHold(j *job.Job, shares []job.Share) bool {
	for _, r := range drawnOn(shares...) {
		if obstacle := p.poolObstacle(j, r); obstacle != "" {
			p.trial.together = obstacle
			return false
		}
	}
	return true
}

// poolsLack reports whether too little is left of a resource that all hosts share, so that none need be asked.
func (p *pass) poolsLack(n need) bool {
	return len(p.config.Pools) > 0 && slices.ContainsFunc(n.part.Usage, func(u resreq.Usage) bool {
		first := slices.IndexFunc(p.config.Pools, func(pool conf.Pool) bool { return pool.Resource == u.Resource })
		if first < 0 || len(p.config.Pools[first].Hosts) > 0 {
			return false
		}
		least := job.Reservation{Resource: u.Resource, Pool: p.config.Pools[first].Name, Amount: u.On(1, n.first)}
		return least.Amount > 0 && p.poolObstacle(n.job, least) != ""
	})
}

// leastUsage returns the least of a resource that a job's first choice takes on all its hosts.
func leastUsage(spec *job.Spec, resource string) (total int64) {
	choice := spec.Needs.Alternatives()[0]
	fixed, _ := choice.FixedTasks()
	for k, part := range choice.Parts {
		tasks := cmp.Or(part.Tasks, max(spec.Tasks-fixed, 1))
		for _, u := range part.Usage {
			switch {
			case u.Resource != resource:
			case u.Per == resreq.PerHost:
				total += u.Amount * int64(max(part.Span.FewestHosts(tasks), spec.WholeHosts))
			default:
				total += u.On(tasks, k == 0)
			}
		}
	}
	return total
}

// keepPools stops smaller jobs from taking what is left of a shared resource, again and again, while a job
// waits for more of it. It reports whether the job is short of any.
func (r *round) keepPools(t *turn, j *job.Job) (short bool) {
	for i := range r.config.Pools {
		pool := &r.config.Pools[i]
		wanted := leastUsage(j.Spec, pool.Resource)
		if wanted == 0 || r.fullestPool(t, j, pool.Resource) != pool {
			continue
		}
		left, _ := r.poolLeft(j, pool.Name)
		if left >= wanted || wanted > r.poolTotal(pool) {
			continue
		}
		short = true
		if left > 0 && r.possible(j) {
			hold := poolHold{pool: pool.Name, amount: wanted, job: j, bucket: t.bucket.key}
			r.holds, r.next.keptPools = append(r.holds, hold), append(r.next.keptPools, hold)
		}
	}
	return short && len(j.Spec.Needs.Choices) == 1
}

// fullestPool returns, of a resource's pools that a job's hosts draw on, the one that has most left for it. It may be nil.
func (r *round) fullestPool(t *turn, j *job.Job, resource string) (fullest *conf.Pool) {
	usable := func(name string) bool {
		i, known := r.atlas.numbers[name]
		return known && t.request.scope.hosts.has(i)
	}
	var most int64
	for i := range r.config.Pools {
		pool := &r.config.Pools[i]
		if pool.Resource != resource || len(pool.Hosts) > 0 && !slices.ContainsFunc(pool.Hosts, usable) {
			continue
		}
		if left, _ := r.poolLeft(j, pool.Name); fullest == nil || left > most {
			fullest, most = pool, left
		}
	}
	return fullest
}

// poolHolders returns the victims, on any host, whose end would give back a shared resource that a job asks for. The cheapest come first.
func (r *round) poolHolders(j *job.Job, queue *conf.Queue) (holders []leaver) {
	asked := func(resource string) bool {
		return anyPart(j.Spec, func(p *resreq.Part) bool {
			return slices.ContainsFunc(p.Usage, func(u resreq.Usage) bool { return u.Resource == resource })
		})
	}
	if !wantsGPUs(j.Spec) || !slices.ContainsFunc(r.config.Pools, func(pool conf.Pool) bool { return asked(pool.Resource) }) {
		return nil
	}
	holds := func(b state.Booking) bool {
		return slices.ContainsFunc(b.Reserved, func(res job.Reservation) bool { return res.Pool != "" && asked(res.Resource) })
	}
	for i := range r.atlas.sites {
		h := r.host(r.atlas.sites[i].name)
		if r.Load(h.Name) == nil || !slices.ContainsFunc(h.Bookings, holds) {
			continue
		}
		for _, l := range r.victims(h, j, queue) {
			if !l.displaced && holds(l.Booking) {
				holders = append(holders, l)
			}
		}
	}
	slices.SortStableFunc(holders, func(a, b leaver) int { return cmp.Compare(a.toll, b.toll) })
	return holders
}

// evictHolders evicts as many holders as it takes to free a placement's shared resources, and returns all whose end it needs.
func (r *round) evictHolders(j *job.Job, placement state.Placement, holders []leaver) (awaited []job.Key) {
	for _, wanted := range drawnOn(placement.Shares...) {
		left, _ := r.poolLeft(j, wanted.Pool)
		leavingFirst := func(a, b leaver) int { return trueFirst(r.leaving(a.Job), r.leaving(b.Job)) }
		for _, l := range slices.SortedStableFunc(slices.Values(holders), leavingFirst) {
			for _, held := range l.Reserved {
				if held.Pool == wanted.Pool && left < wanted.Amount {
					r.evict(l.Job, j)
					left, awaited = left+held.Amount, append(awaited, l.Job.Key())
				}
			}
		}
	}
	return awaited
}
