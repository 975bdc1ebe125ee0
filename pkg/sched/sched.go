// Package sched decides where and when jobs run: state in, plan out. It is pure,
// and the same calls always give the same plans. docs/scheduling.md has the policy.
package sched

import (
	"slices"
	"time"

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

// Scheduler keeps indexes of the hosts' free room and of the waiting jobs, so that a pass costs
// what changed. It must be told of every change. The zero Scheduler is ready for use.
type Scheduler struct {
	config     *conf.Config // that the indexes were made under
	refusals   uint64       // the same of the state's Refusals
	atlas      *atlas
	backlog    *backlog
	serial     serial
	everywhere bool
	outlook    *Outlook
	weather    weather
	prospects  Prospects
	market     *market
	scratch    state.Scratch
	thoroughAt job.Time // of the latest pass that was not quick
	restedAt   job.Time // when the surveys made so far are paid for
}

// Input is what one pass sees.
type Input struct {
	State     *state.State
	Now       job.Time
	Load      func(host string) *host.Load // nil for a host that is out of touch
	WholeLoad func(host string) *host.Load // with the GPUs' readings, which cost more to get; nil if none are known
	Freed     []string                     // hosts that came up or gained room since the last pass
	Reloaded  []string                     // hosts whose load has been read since
	Changed   []string                     // hosts that changed in any way since
	Buckets   []state.Bucket               // those that a record entered or left since
}

// Plan is what one pass decided.
type Plan struct {
	state.Dispatch
	More  bool     // the plan is full, and another pass should follow its commit
	Again job.Time // when a pass is due even if nothing happens, or 0
}

// Reset makes the next pass take every host as freed.
func (s *Scheduler) Reset() { s.everywhere = true }

// Outlook returns what the latest pass had in mind for the jobs that it did not start. It may be nil.
func (s *Scheduler) Outlook() *Outlook { return s.outlook }

// WatchesLoad reports whether a change of load could start a job.
func (s *Scheduler) WatchesLoad() bool { return s.backlog != nil && s.backlog.onLoad > 0 }

// Plan considers the waiting jobs by queue priority, fair share, job priority and then age.
func (s *Scheduler) Plan(in Input) Plan {
	r := s.newRound(in)
	r.protectPreemptors()
	turns := r.standingTurns()
	for _, level := range s.backlog.levels {
		r.serveLevel(level, turns[level])
	}
	if s.outlook = r.next; r.surveysSpent() {
		r.wakeAt(s.restedAt)
	}
	for i := 0; s.atlas.large() && i < len(s.backlog.shut); i++ {
		r.wakeAt(s.backlog.shut[i].until)
	}
	return r.plan
}

// round is a pass whose outcome is carried out.
type round struct {
	*pass
	scheduler    *Scheduler
	backlog      *backlog
	serial       serial
	quick        bool // it leaves the reservations, and their hosts, as they are
	plan         Plan
	before, next *Outlook
	shares       int // in the plan
	passedOver   int
	retrials     int
	withheld     int             // jobs that only a reservation has kept waiting
	looks        [reservings]int // how many more buckets that have no room get a turn, so as to reserve
	reserved     [reservings]int
	refusing     map[*request]hostSet
	rankings     map[rankingKey]*ranking
	carvings     carvings
	words        []hostWord
	requests     map[state.Shape]*request // of the buckets filed so far, unless their owners matter
	rivals       map[*level][]*account    // at the top of the tree, of the MIG jobs that wait; nil until that matters
}

// newRound brings the indexes up to date.
func (s *Scheduler) newRound(in Input) *round {
	s.serial++
	r := &round{
		pass: newPass(in), scheduler: s, serial: s.serial, before: s.outlook, next: &Outlook{},
		refusing: map[*request]hostSet{}, requests: map[state.Shape]*request{},
	}
	anew := s.config != r.config || s.refusals != r.State.Refusals()
	if anew {
		s.config, s.refusals = r.config, r.State.Refusals()
		s.atlas, s.backlog = newAtlas(r.pass), newBacklog(r.config)
	}
	r.atlas, r.backlog = s.atlas, s.backlog
	if r.quick = !anew && s.mayHurry(r); r.quick {
		r.wakeAt(s.thoroughAt.Add(thoroughEvery))
	} else {
		s.thoroughAt, s.market = r.Now, newMarket(r.pass, &s.weather, s.backlog)
	}
	r.market, s.market.pass = s.market, r.pass
	everywhere := anew || s.everywhere
	r.catchUp(everywhere)
	if s.everywhere = false; anew {
		r.fileAll()
	}
	for i, key := range in.Buckets {
		if !anew && (i == 0 || key != in.Buckets[i-1]) {
			rank, _ := r.State.FirstRank(key)
			r.file(key, rank)
		}
	}
	r.reviewGates(everywhere)
	if r.maySurvey() || len(r.config.Limits) > 0 && !r.quick {
		r.looks = [reservings]int{withoutGPUs: maxLooks, withGPUs: maxLooks}
	}
	return r
}

// thoroughEvery is how often a large cluster's reservations, backfill and supply of MIG places are looked into.
const thoroughEvery = 100 * time.Millisecond

// mayHurry reports whether nothing that is reserved needs looking into.
func (s *Scheduler) mayHurry(r *round) bool {
	if !r.atlas.large() || r.Now < s.thoroughAt || r.Now >= s.thoroughAt.Add(thoroughEvery) || r.mayPreempt() {
		return false
	}
	return !slices.ContainsFunc(r.before.reservations(), func(res *Reservation) bool {
		return res.preempts || slices.ContainsFunc(res.Shares, func(share job.Share) bool { return slices.Contains(r.Freed, share.Host) })
	})
}

// standingTurns returns those of the displaced jobs, and of the buckets that have reserved a place or what is left of a limit or pool.
func (r *round) standingTurns() map[*level][]*node {
	turns := map[*level][]*node{}
	give := func(key state.Bucket, known *job.Job) {
		b := r.backlog.buckets[key]
		if b == nil || b.turnIn == r.serial || !r.State.Queue(b.party.queue.Name).Starts() {
			return
		}
		if t := r.newTurn(b); t != nil {
			if known != nil && known.Key() == t.rank.Key {
				t.record = r.State.Latest(known)
			}
			t.reserves = len(b.party.accounts) > 0 && r.before.reservation(t.job(r.State)) != nil
			turns[b.party.level] = append(turns[b.party.level], &t.node)
		}
	}
	for _, res := range r.before.reservations() {
		give(res.bucket, res.Job)
	}
	for i := 0; r.before != nil && i < len(r.before.keptLimits); i++ {
		if kept := r.before.keptLimits[i]; kept.gate == nil || kept.gate.bars == (bars{}) {
			give(kept.bucket, nil)
		} else if !slices.ContainsFunc(r.before.Reservations, func(res *Reservation) bool { return res.bucket == kept.bucket }) {
			r.next.keptLimits = append(r.next.keptLimits, kept) // one that has a turn keeps it anew
		}
	}
	for i := 0; r.before != nil && i < len(r.before.keptPools); i++ {
		give(r.before.keptPools[i].bucket, nil)
	}
	for j := range r.State.Displaced() {
		if t, queue := (&turn{record: j}), r.config.Queue(j.Spec.Queue); !j.Leaving() {
			t.node = node{position: position{party: r.partyAlone(j.Spec, queue), rank: j.Rank(), booked: true}, turn: t}
			turns[t.party.level] = append(turns[t.party.level], &t.node)
		}
	}
	return turns
}

// serveLevel gives those turns, and one to each other bucket of the level that is worth it, in their order.
func (r *round) serveLevel(level *level, standing []*node) {
	for _, q := range level.queues {
		q.starts = r.State.Queue(q.name).Starts()
	}
	if len(level.parties) > manyParties && r.Now >= level.summedAt.Add(time.Second) {
		level.summedAt = r.Now
		level.summarize()
	}
	l, spent := &level.line, r.spent(level)
	leaves := l.leaves[:0]
	leaves = append(leaves, standing...)
	for i := 0; i < len(level.parties) && r.shares < maxPlan; i++ {
		if p := level.parties[i]; p.switches.starts && r.sendScout(p, spent) {
			leaves = append(leaves, &p.scout.node)
		}
	}
	for _, leaf := range leaves {
		for _, a := range leaf.party.accounts {
			r.reckon(a)
		}
	}
	l.arrange(leaves)
	for idle := 0; r.shares < maxPlan && l.first() != nil; {
		if r.serveFirst(l) {
			idle = 0
			continue
		}
		if idle++; idle > len(leaves)/32+8 || idle == 1 && !spent && r.spent(level) {
			// The room has run out. It is quicker to ask all scouts at once than each in its turn.
			spent = r.spent(level)
			done := func(n *node) bool { return n.scout != nil && (spent && !n.scout.stopAt || !r.seek(n.scout)) }
			leaves, idle = slices.DeleteFunc(l.root.leaves(leaves[:0]), done), 0
			l.arrange(leaves)
		}
	}
	r.plan.More = r.shares >= maxPlan
	l.leaves = l.root.leaves(leaves[:0])
	for _, leaf := range l.leaves {
		if leaf.turn == nil || !r.before.reservesFor(leaf.rank.Key.ID) {
			continue
		} else if own := r.before.reservation(leaf.turn.job(r.State)); own != nil {
			r.next.Reservations = append(r.next.Reservations, own)
		}
	}
}

// serveFirst reports whether the first of the line had a job for it.
func (r *round) serveFirst(l *line) bool {
	first := l.path[len(l.path)-1].below[0]
	if first.turn != nil {
		l.moved(r.serve(first.turn), nil)
		return true
	}
	s, expected := first.scout, first.rank
	if more := r.seek(s); !more || s.rank != expected {
		l.moved(more, nil)
		return false
	}
	t, more := r.newTurn(s.bucket()), s.step()
	if t != nil && r.serve(t) {
		l.moved(more, &t.node)
	} else {
		l.moved(more, nil)
	}
	return true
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
	keptLimits   []*keptLimit
	keptPools    []poolHold
	deferred     map[state.Kind]job.Time
}

// Current returns the outlook less the reservations of jobs that no longer wait.
func (o *Outlook) Current(s *state.State) *Outlook {
	if o == nil {
		return &Outlook{}
	}
	return &Outlook{slices.DeleteFunc(slices.Clone(o.Reservations), func(r *Reservation) bool {
		j := s.Latest(r.Job)
		return j == nil || !j.Waiting() || j.Revision != r.Revision
	}), o.keptLimits, o.keptPools, o.deferred}
}

// Defers reports whether a job that fits may be waiting, for a better place or behind one that waits for a limit or pool.
func (o *Outlook) Defers() bool {
	return o != nil && len(o.deferred)+len(o.keptLimits)+len(o.keptPools) > 0
}

func (o *Outlook) reservations() []*Reservation {
	if o == nil {
		return nil
	}
	return o.Reservations
}

// reservesFor spares a look at most jobs' records.
func (o *Outlook) reservesFor(id job.ID) bool {
	return slices.ContainsFunc(o.reservations(), func(r *Reservation) bool { return r.Job.ID == id })
}

func (o *Outlook) reservation(j *job.Job) *Reservation {
	for _, r := range o.reservations() {
		if r.Job.Key() == j.Key() && r.Job.Revision == j.Revision && r.Job.Run == j.Run {
			return r
		}
	}
	return nil
}
