// Package sched decides where and when jobs run: state in, plan out. It is pure,
// and the same calls always give the same plans. docs/scheduling.md has the policy.
package sched

import (
	"container/heap"
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// The bounds of one pass.
const (
	maxPlan       = 1000 // shares, which keeps a plan well inside one raft entry
	maxLookAhead  = 128  // records behind the first of a bucket that has to wait
	maxPassedOver = 512  // of those, in all buckets
	maxRetrials   = 128  // of those, that are tried on hosts
)

// Scheduler remembers between passes which buckets did not fit, so that a pass
// costs what changed, and what it has reserved. The zero Scheduler is ready for use.
type Scheduler struct {
	config  *conf.Config // that the buckets were made under
	buckets map[state.Bucket]*bucket
	outlook *Outlook
	weather weather
	cards   map[string]cardsOf
}

// Input is what one pass sees.
type Input struct {
	State    *state.State
	Now      job.Time
	Load     func(host string) *host.Load // nil for a host that is out of touch
	Freed    []string                     // hosts that came up or gained room since the last pass
	Reloaded []string                     // hosts whose load has been read since
	Changed  []string                     // hosts that changed in any way since
	Buckets  []state.Bucket               // those that a record entered or left since
}

// Plan is what one pass decided.
type Plan struct {
	state.Dispatch
	More  bool     // the plan is full, and another pass should follow its commit
	Again job.Time // when a pass is due even if nothing happens, or 0
}

// Reset makes the next pass judge every bucket on every host.
func (s *Scheduler) Reset() { s.buckets, s.cards = nil, nil }

// Outlook returns what the latest pass had in mind for the jobs that it did not start. It may be nil.
func (s *Scheduler) Outlook() *Outlook { return s.outlook }

// WatchesLoad reports whether a change of load could start a job.
func (s *Scheduler) WatchesLoad() bool {
	for _, b := range s.buckets {
		if b.asleep && b.onLoad {
			return true
		}
	}
	return false
}

// Plan considers the waiting jobs by queue priority, fair share, job priority and then age.
func (s *Scheduler) Plan(in Input) Plan {
	r := &round{pass: newPass(in), before: s.outlook, next: &Outlook{}, rivals: map[*account]bool{}}
	if s.config != r.config {
		s.config = r.config
		s.Reset()
	}
	if s.cards == nil {
		s.cards = map[string]cardsOf{}
	}
	r.knownCards = s.cards
	line := s.lineUp(r)
	r.market = newMarket(r.pass, &s.weather, line)
	r.protectPreemptors()
	for heap.Init(&line); len(line) > 0 && r.shares < maxPlan; {
		t, booked := line[0], r.shares
		if r.serve(t) {
			heap.Fix(&line, 0)
		} else {
			heap.Pop(&line)
		}
		if len(t.accounts) > 0 && r.shares > booked {
			heap.Init(&line) // the priorities of others have changed with its own
		}
	}
	for _, t := range line {
		t.asleep = false // it has not seen the hosts that were freed
		if own := r.before.reservation(t.job()); own != nil {
			r.next.Reservations = append(r.next.Reservations, own)
		}
	}
	s.outlook, r.plan.More = r.next, len(line) > 0
	return r.plan
}

// lineUp returns a turn for each displaced job, and for each bucket whose queue starts jobs.
func (s *Scheduler) lineUp(r *round) (line turns) {
	freed, reloaded := r.usable(r.Freed), r.usable(slices.Concat(r.Freed, r.Reloaded))
	buckets := make(map[state.Bucket]*bucket, len(s.buckets))
	for key, first := range r.State.Buckets() {
		if !r.State.Queue(first.Spec.Queue).Starts() {
			continue
		}
		b := s.buckets[key]
		if b == nil {
			b = newBucket(r.config, key, first.Spec)
		}
		t := r.newTurn(b, first)
		if t.woken = freed; b.onLoad {
			t.woken = reloaded
		}
		if len(b.withheld) > 0 {
			t.woken = r.usable(slices.Concat(t.woken, b.withheld))
		}
		if t.hosts = t.woken; !b.asleep || len(t.woken) > 0 && (maySpan(first.Spec) || b.onLoad && len(r.config.Pools) > 0) {
			t.woken, t.hosts = r.allHosts(), r.hostsWithSlots()
		}
		buckets[key], line = b, append(line, t)
	}
	for j := range r.State.Displaced() {
		if !j.Leaving() {
			line = append(line, r.newTurn(newBucket(r.config, "", j.Spec), j))
		}
	}
	for _, t := range line {
		if migSize(t.record.Spec) > 0 && (r.lowest == nil || t.standing().below(*r.lowest)) {
			r.lowest = new(t.standing())
		}
		if migSize(t.record.Spec) > 0 && len(t.accounts) > 0 {
			r.rivals[t.accounts[0]] = true
		}
	}
	s.buckets = buckets
	return line
}

// round is a pass whose outcome is carried out.
type round struct {
	*pass
	plan         Plan
	before, next *Outlook
	shares       int // in the plan
	notFull      []string
	passedOver   int
	retrials     int
	lowest       *standing         // of the MIG jobs that wait
	rivals       map[*account]bool // their accounts at the top of the tree
}

// hostsWithSlots returns those that were not full when the pass began. On a busy cluster they are few.
func (r *round) hostsWithSlots() []string {
	if r.notFull == nil {
		r.notFull = []string{}
		for h := range r.State.Hosts() {
			if h.UsedSlots < h.Slots() && r.Load(h.Name) != nil {
				r.notFull = append(r.notFull, h.Name)
			}
		}
	}
	return r.notFull
}

// serve deals with the job whose turn it is, and reports whether the turn goes on.
func (r *round) serve(t *turn) bool {
	j := t.job()
	if j.DisplacedBy != nil {
		r.resume(j)
		return false
	}
	r.trial = trial{meters: t.meters}
	own := r.before.reservation(j)
	r.unstake(own)
	if r.State.Throttled(j, r.planned[j.ID]) || r.limitOn(j.Spec, t.meters) != "" {
		r.keepLimits(t, j)
		t.asleep = false // an end on one host lets it start on any
		return false
	}
	if t.passed > 0 && !r.worthTrying(t, j) {
		return r.passOver(t, j)
	}
	placement, fits := r.allocate(j, t.queue, &t.hosts)
	switch {
	case fits && own == nil && r.defers(t, j, placement):
		t.restless = true
		return r.passOver(t, j)
	case fits:
		r.start(t, j, placement)
		return t.advance(r.State, 1)
	}
	t.restless = t.restless || r.trial.limited
	t.tried = append(t.tried, r.trial.withheld...)
	if t.sawRoom = t.sawRoom || r.trial.sawRoom; !t.blocked && r.preempt(t, j, own) {
		return t.advance(r.State, 1)
	}
	if !t.blocked {
		t.blocked, t.onLoad = true, r.dependsOnLoad(j.Spec)
		r.keepLimits(t, j)
		r.reserve(t, j, own)
	}
	if t.settle(); len(r.trial.withheld) == 0 {
		return false
	}
	return r.passOver(t, j) // a shorter job may still backfill
}

// worthTrying reports whether a job might start although others of its bucket, ahead of it, wait.
// Jobs of one kind start in order.
func (r *round) worthTrying(t *turn, j *job.Job) bool {
	if r.retrials == maxRetrials || slices.Contains(t.waiting, state.KindsOf(j.Spec).Named) || t.blocked && r.estimate(j).bound == 0 {
		return false
	}
	r.retrials++
	return true
}

func (r *round) passOver(t *turn, j *job.Job) bool {
	t.waiting = append(t.waiting, state.KindsOf(j.Spec).Named)
	t.passed, r.passedOver = t.passed+1, r.passedOver+1
	return t.advance(r.State, t.record.Count()-t.placed) && t.passed < maxLookAhead && r.passedOver < maxPassedOver
}

func (r *round) start(t *turn, j *job.Job, placement state.Placement) {
	r.book(j, placement)
	r.charge(t.meters, placement.Shares)
	for _, a := range t.accounts {
		a.charge(placement.Shares)
	}
	r.market.started(j, placement.Shares)
	r.plan.Placements, r.shares = append(r.plan.Placements, placement), r.shares+len(placement.Shares)
	t.sawRoom, t.planAt = false, 0
}

// wakeAt asks for a pass no later than that.
func (r *round) wakeAt(at job.Time) {
	if at > r.Now && (r.plan.Again == 0 || at < r.plan.Again) {
		r.plan.Again = at
	}
}

// Outlook is what the scheduler has in mind for jobs that wait. It lives on the
// leader alone, and is never changed once a pass has returned. A nil Outlook is empty.
type Outlook struct {
	Reservations []*Reservation // in the order of their jobs
	keptLimits   []keptLimit
	deferred     map[state.Kind]job.Time
}

// Current returns the outlook less the reservations of jobs that no longer wait.
func (o *Outlook) Current(s *state.State) *Outlook {
	if o == nil {
		return &Outlook{}
	}
	return &Outlook{slices.DeleteFunc(slices.Clone(o.Reservations), func(r *Reservation) bool {
		j := s.Job(r.Job.Key())
		return j == nil || !j.Waiting() || j.Revision != r.Revision
	}), o.keptLimits, o.deferred}
}

// Defers reports whether a job that fits may be waiting, for a better place or behind one that waits for a limit.
func (o *Outlook) Defers() bool { return o != nil && len(o.deferred)+len(o.keptLimits) > 0 }

func (o *Outlook) reservation(j *job.Job) *Reservation {
	for i := 0; o != nil && i < len(o.Reservations); i++ {
		if r := o.Reservations[i]; r.Job.Key() == j.Key() && r.Job.Revision == j.Revision && r.Job.Run == j.Run {
			return r
		}
	}
	return nil
}
