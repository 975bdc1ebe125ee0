package sched

import (
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
	"basalt/pkg/state"
)

// Reservation keeps a place for a job that waits. Jobs behind it may use the place only if they end in time.
type Reservation struct {
	state.Placement
	Job      *job.Job
	Start    job.Time    // when the place is expected to be free, or 0 if that is not known
	Held     []job.Share // for each share, the slots and memory that are free and kept for it
	Blockers []job.Key   // the jobs that must end first

	bucket   state.Bucket
	made     job.Time // jobs that began later never put off Start for those that backfill
	review   job.Time // when another place is looked for
	backfill job.Time // by when a job must end to use the place
	preempts bool
	awaited  []job.Key // victims, on any host, that hold a shared resource which it needs
}

// Where says in words where the place is.
func (r *Reservation) Where() string {
	const most = 16
	var hosts []string
	for _, share := range r.Shares[:min(len(r.Shares), most)] {
		text := "<" + job.SlotsOn(share.Host, share.Tasks) + ">"
		for _, g := range share.Grants {
			if text += fmt.Sprintf(" GPU %d", g.Index); g.Place != nil && g.Place.Span == 1 {
				text += fmt.Sprintf(" slice %d", g.Place.Start)
			} else if g.Place != nil {
				text += fmt.Sprintf(" slices %d-%d", g.Place.Start, g.Place.Start+g.Place.Span-1)
			}
		}
		hosts = append(hosts, text)
	}
	if len(r.Shares) > most {
		hosts = append(hosts, "and "+countOf(len(r.Shares)-most, "more host"))
	}
	return strings.Join(hosts, " ")
}

// claim is a reservation's part on one host, in one pass.
type claim struct {
	*Reservation
	state.Booking
	blockers []leaver
	held     *job.Share
	part     *resreq.Part
}

const (
	// maxReservations bounds a pass's work, and the room that stands idle. Those that preempt may be more.
	maxReservations = 8
	// maxSurveyed bounds the running jobs whose ends are estimated to find one host.
	maxSurveyed = 512
	// On a large cluster a millisecond pays for surveying so many jobs, and a pass may borrow so much time.
	surveyedPerMillisecond, surveyCredit = 4, 250 * time.Millisecond
	// maxLooks is how many buckets of each kind that have no room, from the head of the line, are considered for a reservation.
	maxLooks = 64
	// maxWithheld is how many jobs that would delay a reservation a pass tries, before it leaves the reserved room alone.
	maxWithheld = 192
)

// future returns a host as it is once the reservations made so far have started.
func (p *pass) future(name string) *state.Host {
	h := p.host(name)
	for _, c := range p.claims[name] {
		h = vacate(h, c.blockers).host.With(c.Booking, 1)
	}
	return h
}

// present returns a host with its reservations in force. Only the blockers that have been preempted are gone.
func (p *pass) present(name string) *state.Host {
	h := p.host(name)
	for _, c := range p.claims[name] {
		if c.preempts {
			h = vacate(h, c.blockers).host.With(c.Booking, 1)
		} else {
			h = withClaims(h, []*claim{c})
		}
	}
	return h
}

// ending returns the jobs that will leave a host by themselves. Each toll is the milliseconds until then.
func (p *pass) ending(h *state.Host) (leavers []leaver) {
	for _, b := range h.Bookings {
		// A displaced job could not end while its slots were reserved.
		if b.Job.DisplacedBy == nil && !slices.ContainsFunc(p.claims[h.Name], func(c *claim) bool { return c.Share == b.Share }) {
			at, _ := p.end(b.Job)
			leavers = append(leavers, leaver{Booking: b, toll: int(at - p.Now)})
		}
	}
	return leavers
}

// foresee returns the place on those hosts that is expected to be free first.
func (p *pass) foresee(j *job.Job, queue *conf.Queue, hosts []string) (state.Placement, bool) {
	leavers := map[string][]leaver{}
	within := func(wait int, priced bool) *pass {
		return p.suppose(priced, func(h *state.Host) []leaver {
			if _, known := leavers[h.Name]; !known {
				leavers[h.Name] = p.ending(h)
			}
			return slices.DeleteFunc(slices.Clone(leavers[h.Name]), func(l leaver) bool { return l.toll > wait })
		})
	}
	waits := []int{0}
	for _, name := range hosts {
		leavers[name] = p.ending(p.future(name))
		for _, l := range leavers[name] {
			waits = append(waits, l.toll)
		}
	}
	slices.Sort(waits)
	waits = slices.Compact(waits)
	first := sort.Search(len(waits)-1, func(i int) bool {
		_, fits := within(waits[i], false).allocate(j, queue, listed(hosts))
		return fits
	})
	return within(waits[first], true).allocate(j, queue, listed(hosts))
}

// candidates returns those of the hosts among which a place is looked for. Of a large
// cluster a job sees a part, and another part at each review.
func (p *pass) candidates(j *job.Job, queue *conf.Queue, all []string) (hosts []string) {
	emptied := p.suppose(false, func(h *state.Host) (leavers []leaver) {
		for _, b := range h.Bookings {
			leavers = append(leavers, leaver{Booking: b})
		}
		return leavers
	})
	enough := func(hosts ...string) bool {
		_, fits := emptied.allocate(j, queue, listed(hosts))
		return fits
	}
	if len(all) == 0 {
		return nil
	}
	from := (int(j.ID%job.ID(len(all))) + int(p.Now/1000)) % len(all)
	if maySpan(j.Spec) {
		all = slices.Concat(all[from:], all[:from])
		for count := maxVacancies / 2; hosts == nil && count < 2*max(len(all), maxVacancies); count *= 2 {
			if enough(all[:min(count, len(all))]...) {
				hosts = all[:min(2*count, len(all))] // so that it has a choice
			}
		}
	} else {
		for i, jobs := 0, 0; i < len(all) && len(hosts) < maxVacancies && jobs < maxSurveyed; i++ {
			if name := all[(from+i)%len(all)]; enough(name) {
				hosts, jobs = append(hosts, name), jobs+len(p.host(name).Bookings)
			}
		}
	}
	slices.Sort(hosts)
	return hosts
}

// reserving is a kind of reservation. GPU jobs and others are counted apart, so that neither kind uses up the other's.
type reserving uint8

const (
	never reserving = iota // any freed slot serves a job that wants nothing else
	withoutGPUs
	withGPUs
	reservings
)

func reservingOf(spec *job.Spec) reserving {
	switch {
	case wantsGPUs(spec):
		return withGPUs
	case spec.Tasks > 1 || spec.Exclusive || anyPart(spec, func(p *resreq.Part) bool { return p.Affinity != nil || len(p.Usage) > 0 }):
		return withoutGPUs
	}
	return never
}

// hasReserved reports whether a party's account has its one reservation of a kind. It gets no more, since jobs that have reserved have a lead.
func (r *round) hasReserved(p *party, kind reserving) bool {
	return len(p.accounts) > 0 && p.accounts[len(p.accounts)-1].reserved[kind] == r.serial
}

// planDue reports whether a place may be looked for, and else asks for a pass when one may.
func (r *round) planDue(b *bucket) bool {
	r.wakeAt(b.planAt)
	return b.planAt <= r.Now
}

func (r *round) surveysSpent() bool { return r.scheduler.restedAt > r.Now.Add(surveyCredit) }

func (r *round) maySurvey() bool { return !r.quick && !r.surveysSpent() }

func (r *round) possible(j *job.Job) bool {
	return r.scheduler.prospects.judge(r.State, j.Spec).impossible == ""
}

// reserve keeps or finds a place for the first job of a bucket that does not fit.
func (r *round) reserve(t *turn, j *job.Job, own *Reservation) {
	b, kind := t.bucket, t.request.reserving
	if r.looks[kind]--; kind == never || r.reserved[kind] >= maxReservations || r.hasReserved(t.party, kind) {
		return
	}
	if own != nil && !own.preempts && (r.Now < own.review || !r.maySurvey()) && r.keep(t, *own) {
		return
	}
	if r.trial.shortOfPool {
		return
	}
	b.sawRoom = b.sawRoom || r.atlas.free.suffice(lowestFloor, t.request.scope.hosts)
	if own == nil && (!r.planDue(b) || !b.sawRoom) || !r.maySurvey() {
		return
	}
	if until := r.patientUntil(t, j); own == nil && r.Now < until && !r.owed(t) {
		r.wakeAt(until)
		return
	}
	// Each place is kept for as long as the job has waited so far. So one is, in the
	// end, kept for longer than the jobs on it run, however wrong their estimates are.
	review := r.Now.Add(max(r.Now.Sub(j.SubmittedAt), time.Second))
	placement, found := r.survey(t, j)
	if !found || !r.keep(t, Reservation{Placement: placement, Job: j, made: r.Now, review: review}) {
		b.planAt = min(review, r.Now.Add(time.Minute))
	}
}

// survey is foresee, paid for in time.
func (r *round) survey(t *turn, j *job.Job) (state.Placement, bool) {
	if !r.possible(j) {
		return state.Placement{}, false
	}
	hosts := r.candidates(j, t.party.queue, r.atlas.names(t.request.scope.hosts))
	if s, jobs := r.scheduler, 0; r.atlas.large() {
		for _, name := range hosts {
			jobs += len(r.host(name).Bookings)
		}
		s.restedAt = max(s.restedAt, r.Now) + job.Time(max(jobs, maxSurveyed/2)/surveyedPerMillisecond)
	}
	return r.foresee(j, t.party.queue, hosts)
}

func (r *round) keep(t *turn, res Reservation) bool {
	if res.bucket = t.bucket.key; !r.quick && !r.stake(&res, t.party.queue) {
		return false
	}
	r.next.Reservations = append(r.next.Reservations, &res)
	r.holdPools(&res)
	kind := max(t.request.reserving, withoutGPUs)
	if accounts := t.party.accounts; len(accounts) > 0 {
		accounts[len(accounts)-1].reserved[kind] = r.serial
	}
	if r.reserved[kind]++; r.reserved[kind] >= maxReservations && len(r.config.Limits) == 0 {
		r.looks[kind] = 0
	}
	if r.backfillClosed() {
		r.closeReserved(&res)
	}
	r.wakeAt(res.review)
	return true
}

func (r *round) backfillClosed() bool { return r.withheld >= maxWithheld }

func (r *round) noteWithheld() {
	if r.withheld++; r.backfillClosed() {
		for _, res := range r.next.Reservations {
			r.closeReserved(res)
		}
	}
}

func (r *round) closeReserved(res *Reservation) {
	for _, share := range res.Shares {
		r.rechart(share.Host)
	}
}

// stake puts a reservation in force for the rest of the pass, and brings its times up to date.
// It fails if the place would not be free even once the jobs on it had ended.
func (p *pass) stake(r *Reservation, queue *conf.Queue) bool {
	if queue.HostsPerJob > 0 && len(r.Shares) > queue.HostsPerJob {
		return false
	}
	claims, managed := make([]*claim, len(r.Shares)), p.config.Policy.ManageMIG
	r.Held, r.Start, r.backfill = make([]job.Share, len(r.Shares)), p.Now, p.Now
	r.Blockers = slices.Clone(r.awaited)
	guessed := false
	for i := range r.Shares {
		b := state.Booking{Job: r.Job, Share: &r.Shares[i]}
		if p.State.Host(b.Host) == nil || p.Load(b.Host) == nil {
			return false
		}
		future := p.future(b.Host)
		v := vacate(future, p.ending(future))
		if v.host.Obstacle(r.Job, queue, b.Tasks) != "" || !p.hasRoom(v.host, b) || !v.host.AdmitsGrants(b, managed) {
			return false
		}
		part := partOf(r.Job, r.Placement, i)
		c := &claim{Reservation: r, Booking: b, blockers: p.inTheWay(v, b, part), part: part}
		c.held = new(p.earmark(c, withClaims(p.host(b.Host), p.claims[b.Host])))
		claims[i], r.Held[i] = c, *c.held
		r.Held[i].Reserved = []job.Reservation{{Resource: "mem", Amount: reservedOf(c.held, "mem")}}
		for _, l := range c.blockers {
			at, known := p.end(l.Job)
			r.Blockers = append(r.Blockers, l.Job.Key())
			if r.Start, guessed = max(r.Start, at), guessed || !known; known && l.Job.Booked() && l.Job.Allocation.At <= r.made {
				r.backfill = max(r.backfill, at)
			}
		}
		if earlier := p.claims[b.Host]; len(c.blockers) == 0 && len(earlier) > 0 {
			ahead := earlier[len(earlier)-1] // it takes what that one's blockers leave over
			r.Start, guessed = max(r.Start, ahead.Start), guessed || ahead.Start == 0
		}
	}
	if r.Blockers = slices.Compact(slices.SortedFunc(slices.Values(r.Blockers), job.Key.Compare)); guessed {
		r.Start = 0
	}
	for _, c := range claims {
		p.claims[c.Host] = append(p.claims[c.Host], c)
	}
	return true
}

// earmark returns what must be kept of all that is free on a host: what the blockers will not give back.
func (p *pass) earmark(c *claim, h *state.Host) job.Share {
	held := *c.Share
	for _, l := range c.blockers {
		held.Tasks -= l.Slots()
	}
	if free := max(h.Slots()-h.UsedSlots, 0); held.Exclusive || held.Tasks > free {
		held.Tasks = free
	}
	held.Tasks, held.Exclusive = max(held.Tasks, 0), false
	held.Reserved = nil
	for _, r := range c.Reserved {
		for _, l := range c.blockers {
			r.Amount -= reservedOf(l.Share, r.Resource)
		}
		r.Amount = min(r.Amount, p.freeOn(h, r.Resource))
		if r.Pool == "" && r.Amount > 0 {
			held.Reserved = append(held.Reserved, r)
		}
	}
	return held
}

func withClaims(h *state.Host, claims []*claim) *state.Host {
	for _, c := range claims {
		h = h.With(state.Booking{Job: c.Booking.Job, Share: c.held}, 1)
	}
	return h
}

// fitAround is fit for a job that must keep clear of the reservations that it would delay.
func (p *pass) fitAround(h *state.Host, n need, tasks int, first bool) (offer, state.Obstacle) {
	o, obstacle := p.fit(h, n, tasks, first)
	if obstacle != "" || len(p.claims[h.Name]) == 0 {
		return o, obstacle
	}
	delayed := slices.DeleteFunc(slices.Clone(p.claims[h.Name]), func(c *claim) bool { return p.endsBy(n.job, c.backfill) })
	if len(delayed) == 0 {
		return o, ""
	}
	around, obstacle := p.fit(withClaims(h, delayed), n, tasks, first)
	spoiled := func(c *claim) bool { return c.Exclusive || p.spoilsSelect(c, h, n.job, around.Share) }
	if obstacle == "" && !slices.ContainsFunc(delayed, spoiled) {
		around.host = h
		return around, ""
	}
	p.trial.withheld = true
	blamed := max(slices.IndexFunc(delayed, func(c *claim) bool { return sameGPU(c.Share, &o.Share) }), 0)
	return offer{}, reservedFor(delayed[blamed].Booking.Job.Key())
}

// spoilsSelect reports whether a job's share would make the select[] of a reservation fail once its blockers have gone.
func (p *pass) spoilsSelect(c *claim, h *state.Host, j *job.Job, share job.Share) bool {
	if !slices.ContainsFunc(c.part.Select, p.fickle) {
		return false
	}
	h = vacate(h, c.blockers).host
	return !p.selects(h.With(state.Booking{Job: j, Share: new(share)}, 1), p.conditionsThatHold(h, c.part))
}
