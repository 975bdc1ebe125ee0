package sched

import (
	"slices"

	"basalt/pkg/job"
	"basalt/pkg/state"
)

// turn is a bucket's next job in one pass, or a displaced job, which has no bucket.
type turn struct {
	node
	bucket  *bucket
	request *request
	record  *job.Job // of its rank; nil until that is needed
	placed  int      // of the record's elements
	count   int      // those, or 0 until that is needed

	asleep bool   // nothing has changed for it on any host
	since  serial // only the hosts that have changed since then are tried

	passed  int          // records that have been passed over
	waiting []state.Kind // theirs
	blocked bool         // one of them did not fit
}

// newTurn returns nil if the bucket has just been emptied. The state may be ahead of the news.
func (r *round) newTurn(b *bucket) *turn {
	b.turnIn = r.serial
	first, found := r.State.FirstRank(b.key)
	if !found {
		return nil
	}
	t := &turn{bucket: b, request: b.request}
	t.node = node{position: position{party: b.party, rank: first}, turn: t}
	return t
}

func (t *turn) job(s *state.State) *job.Job {
	if t.record == nil {
		t.record = s.Job(t.rank.Key)
	}
	if len(t.record.Indices) > 0 {
		return t.record.Element(t.record.Indices.At(t.placed))
	}
	return t.record
}

// elements counts the record's once, since an array may be in very many pieces.
func (t *turn) elements() int {
	if t.count == 0 {
		t.count = t.record.Count()
	}
	return t.count
}

// advance moves on by so many elements, and reports whether any job is left.
func (t *turn) advance(s *state.State, elements int) bool {
	if t.placed, t.reserves = t.placed+elements, false; t.placed < t.elements() {
		return true
	}
	next, found := s.NextRank(t.bucket.key, t.rank)
	t.record, t.placed, t.count = nil, 0, 0
	if found {
		t.rank = next
	}
	return found
}

// serve deals with the job whose turn it is, and reports whether the turn goes on.
func (r *round) serve(t *turn) bool {
	j, q := t.job(r.State), t.request
	if j.DisplacedBy != nil {
		r.resume(j)
		return false
	}
	r.trial = trial{meters: t.party.meters, breadth: r.breadth(), refusing: r.trial.refusing[:0]}
	own := r.before.reservation(j)
	r.unstake(own)
	if r.State.Throttled(j, r.planned[j.ID]) {
		return false
	} else if g, over := r.limitOn(j.Spec, t.party.meters); over {
		r.keepLimits(t, j)
		r.shut(g)
		return false
	}
	if t.passed > 0 && !r.worthTrying(t, j) {
		return r.passOver(t, j)
	}
	if t.asleep, t.since = !r.woken(q), q.failed; q.spans || q.onLoad && len(r.config.Pools) > 0 {
		t.since = 0 // one host's change may let it use others
	}
	placement, fits := r.allocate(j, t.party.queue, r.hostsFor(t, r.atlas.free))
	switch {
	case fits && own == nil && r.defers(t, j, placement):
		return r.passOver(t, j)
	case fits:
		r.noteRefusals(t, j)
		r.start(t, j, placement)
		return t.advance(r.State, 1)
	case r.regroup(t, j), !t.blocked && r.preempt(t, j, own):
		return t.advance(r.State, 1)
	}
	return r.wait(t, j, own)
}

// wait deals with a job that does not fit, and reports whether its turn goes on.
func (r *round) wait(t *turn, j *job.Job, own *Reservation) bool {
	withheld := r.trial.withheld && !r.backfillClosed()
	if !t.blocked {
		t.blocked = true
		r.keepLimits(t, j)
		r.trial.shortOfPool = r.keepPools(t, j)
		r.reserve(t, j, own)
	}
	if !withheld {
		if !r.trial.limited {
			t.request.failed = r.serial
		}
		return false
	}
	r.noteWithheld()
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
	return t.advance(r.State, t.elements()-t.placed) && t.passed < maxLookAhead && r.passedOver < maxPassedOver
}

func (r *round) start(t *turn, j *job.Job, placement state.Placement) {
	r.book(j, placement)
	for i := range placement.Shares {
		r.rechart(placement.Shares[i].Host)
		r.noteCarved(&placement.Shares[i])
	}
	r.charge(t.party.meters, placement.Shares)
	for _, a := range t.party.accounts {
		a.charge(placement.Shares)
	}
	r.market.started(j, placement.Shares)
	r.plan.Placements, r.shares = append(r.plan.Placements, placement), r.shares+len(placement.Shares)
	t.bucket.sawRoom, t.bucket.planAt = false, 0
}
