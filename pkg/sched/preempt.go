package sched

import (
	"maps"
	"slices"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// maxPreemptors bounds the jobs that wait at one time for their victims to end.
const maxPreemptors = 64

// A victim's toll goes by its queue first, then by its size, and then by the work that would be lost.
const (
	queueToll = 1 << 44
	sizeToll  = 1 << 26
	// maxPreference is the most that PREEMPTIVE[queue+N] can give.
	maxPreference = 1000
)

func wantsGPUs(spec *job.Spec) bool {
	return anyPart(spec, func(p *resreq.Part) bool { return p.GPU != nil })
}

// victims returns the jobs that a queue's job may remove from a host, and those that are leaving anyway.
func (p *pass) victims(h *state.Host, j *job.Job, queue *conf.Queue) (leavers []leaver) {
	for _, b := range h.Bookings {
		other := p.config.Queue(b.Job.Spec.Queue)
		preference, may := queue.Preempts(other)
		slices := 0
		if b.Job.Booked() {
			slices = state.SlicesOf(b.Job.Allocation.Shares)
		}
		switch {
		case p.leaving(b.Job):
			leavers = append(leavers, leaver{Booking: b})
		case !may, !b.Job.Booked(), b.Job.DisplacedBy != nil, b.Exclusive && slices == 0:
		case slices > 0 && (!wantsGPUs(j.Spec) || p.config.Params.SpareGPUJobs || b.Job.Spec.Extras().Terminal != ""):
		default:
			toll, size := queueToll/maxPreference*(maxPreference-preference+p.rankOf(other)), b.Job.Tasks()
			if slices > 0 {
				toll, size = toll+slices*int(p.age(b.Job)), slices
			}
			leavers = append(leavers, leaver{b, toll + sizeToll*size, slices == 0})
		}
	}
	return leavers
}

// mayPreempt reports whether a queue that preempts has jobs pending.
func (r *round) mayPreempt() bool {
	for queue := range r.atlas.cleared {
		if r.State.Queue(queue.Name).PendingJobs > 0 {
			return true
		}
	}
	return false
}

// preempt makes room for a job at the cost of others, if its queue may. It reports
// whether the job has started, or has a place that its victims are leaving.
func (r *round) preempt(t *turn, j *job.Job, own *Reservation) bool {
	if t.request.scope.cleared == nil {
		return false
	} else if len(r.next.Reservations) >= maxPreemptors {
		r.trial.limited = true
		return false
	}
	var holders []leaver
	if own != nil || !t.asleep {
		holders = r.poolHolders(j, t.party.queue)
	}
	earlier := len(r.plan.Evictions)
	cleared, placement, fits := r.clearPlace(t, j, own, holders)
	if fits && len(r.evictHolders(j, placement, holders)) > 0 {
		// Those must go wherever the job runs, so their places cost nothing more.
		cleared, placement, fits = r.clearPlace(t, j, own, holders)
		r.pardon(earlier)
	}
	if !fits {
		return false
	}
	suspended, mustWait := r.evictInTheWay(j, placement, cleared)
	awaited := r.evictHolders(j, placement, holders)
	if mustWait || len(awaited) > 0 || !r.fitsOnceSuspended(j, placement, suspended) {
		// The slots are taken only once the GPUs are free.
		if !r.keep(t, Reservation{Placement: placement, Job: j, made: r.Now, preempts: true, awaited: awaited}) {
			r.trial.limited = true
			r.pardon(earlier)
			return false
		}
		// Those behind it must not kill for a start that a limit would then forbid.
		r.planned[j.ID]++
		r.charge(t.party.meters, placement.Shares)
		return true
	}
	for _, victim := range suspended {
		placement.Displaces = append(placement.Displaces, victim.RunID())
		r.rebook(victim, func(b state.Booking) state.Booking { return b.Displaced(j.Key()) })
	}
	r.start(t, j, placement)
	return true
}

// clearPlace finds a job's cheapest place among the hosts as they would be without its victims. It keeps to its own hosts if it can.
func (r *round) clearPlace(t *turn, j *job.Job, own *Reservation, holders []leaver) (cleared *pass, placement state.Placement, fits bool) {
	queue := t.party.queue
	cleared = r.suppose(true, func(h *state.Host) []leaver { return r.victims(h, j, queue) })
	cleared.whatIf.before = r.present
	if len(holders) > 0 {
		cleared.pools = maps.Clone(r.pools)
	}
	for _, l := range holders {
		for _, held := range drawnOn(*l.Share) {
			cleared.pools[held.Pool] -= held.Amount
		}
	}
	if own != nil {
		var hosts []string
		for _, share := range own.Shares {
			if r.State.Host(share.Host) != nil {
				hosts = append(hosts, share.Host)
			}
		}
		placement, fits = cleared.allocate(j, queue, listed(hosts))
	}
	if !fits {
		placement, fits = cleared.allocate(j, queue, r.hostsFor(t, t.request.scope.cleared))
	}
	r.trial.limited = r.trial.limited || !fits && cleared.trial.limited
	return cleared, placement, fits
}

// evictInTheWay evicts the jobs that must leave a place, and returns those that need only be suspended.
func (r *round) evictInTheWay(j *job.Job, placement state.Placement, cleared *pass) (suspended []*job.Job, mustWait bool) {
	for i := range placement.Shares {
		b := state.Booking{Job: j, Share: &placement.Shares[i]}
		mustWait = mustWait || slices.ContainsFunc(r.claims[b.Host], func(c *claim) bool { return c.preempts })
		for _, l := range r.inTheWay(cleared.whatIf.hosts[b.Host], b, partOf(j, placement, i)) {
			if !l.displaced {
				mustWait = true
				r.evict(l.Job, j)
			} else if !slices.Contains(suspended, l.Job) {
				suspended = append(suspended, l.Job)
			}
		}
	}
	return suspended, mustWait
}

func (r *round) evict(victim, heir *job.Job) {
	if !r.leaving(victim) {
		r.evicted[victim.Key()] = true
		r.plan.Evictions = append(r.plan.Evictions, state.Eviction{Run: victim.RunID(), For: heir.Key()})
	}
}

// pardon takes back all but the plan's first so many evictions.
func (r *round) pardon(kept int) {
	for _, e := range r.plan.Evictions[kept:] {
		delete(r.evicted, e.Run.Key)
	}
	r.plan.Evictions = r.plan.Evictions[:kept]
}

// protectPreemptors keeps the room that victims are leaving from every other job, even one that is ahead.
func (r *round) protectPreemptors() {
	for _, res := range r.before.Current(r.State).Reservations {
		if queue := r.config.Queue(res.Job.Spec.Queue); res.preempts && r.State.Queue(queue.Name).Starts() && r.stake(new(*res), queue) {
			r.holdPools(res)
			r.wakeAt(r.Now.Add(time.Second)) // it may turn out to have no use for the room
		}
	}
}

// unstake undoes that for a job whose turn has come. own may be nil.
func (r *round) unstake(own *Reservation) {
	if own == nil || !own.preempts {
		return
	}
	r.holds = slices.DeleteFunc(r.holds, func(hold poolHold) bool { return hold.job.Key() == own.Job.Key() })
	for i := range own.Shares {
		name := own.Shares[i].Host
		r.claims[name] = slices.DeleteFunc(r.claims[name], func(c *claim) bool { return c.Booking.Job.Key() == own.Job.Key() })
	}
}

// fitsOnceSuspended reports whether a place that was found among the future's hosts is there at present.
func (r *round) fitsOnceSuspended(j *job.Job, placement state.Placement, suspended []*job.Job) bool {
	for i := range placement.Shares {
		b := state.Booking{Job: j, Share: &placement.Shares[i]}
		h := r.host(b.Host)
		var leavers []leaver
		for _, other := range h.Bookings {
			if slices.Contains(suspended, other.Job) {
				leavers = append(leavers, leaver{Booking: other, displaced: true})
			}
		}
		h = vacate(h, leavers).host
		if !r.hasRoom(h, b) || !h.AdmitsGrants(b, r.config.Policy.ManageMIG) || !r.selects(h, partOf(j, placement, i).Select) {
			return false
		}
	}
	return true
}

// rebook changes a running job's bookings on all its hosts.
func (r *round) rebook(j *job.Job, change func(state.Booking) state.Booking) {
	for i := range j.Allocation.Shares {
		if share := &j.Allocation.Shares[i]; !share.Over {
			h := r.host(share.Host)
			b := h.Bookings[slices.IndexFunc(h.Bookings, func(b state.Booking) bool { return b.Share == share })]
			r.booked[share.Host] = h.With(b, -1).With(change(b), 1)
			r.rechart(share.Host)
		}
	}
}

// resume gives a displaced job its slots back if they are all free. Either way, no job behind it can have them.
func (r *round) resume(j *job.Job) {
	if !slices.ContainsFunc(j.Allocation.Shares, func(share job.Share) bool { return !r.host(share.Host).HasSlotsFor(&share) }) {
		r.plan.Resumes = append(r.plan.Resumes, j.RunID())
	}
	resumed := *j
	resumed.DisplacedBy = nil
	r.rebook(j, func(b state.Booking) state.Booking { return state.Booking{Job: &resumed, Share: b.Share} })
}

// rankOf counts the queues below one.
func (p *pass) rankOf(queue *conf.Queue) (below int) {
	for i := range p.config.Queues {
		if p.config.Queues[i].Priority < queue.Priority {
			below++
		}
	}
	return below
}
