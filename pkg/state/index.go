package state

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"basalt/pkg/job"
)

type dated struct {
	at  job.Time
	key job.Key
}

func (a dated) less(b dated) bool { return a.at < b.at || a.at == b.at && a.key.Compare(b.key) < 0 }

// put is the only way in which a record enters, changes or leaves the state, so
// that indexes, counters and bookings always follow. Either job may be nil.
func (s *State) put(old, next *job.Job) {
	entry := keyed{key: cmp.Or(next, old).Key(), job: next}
	if old != nil && next != nil && old.Spec == next.Spec && old.Spec.Array == nil {
		if before := s.entry(entry.key); before.untouched() {
			entry.packed = new(*before.packed)
			entry.packed.changed = true
		} else {
			entry.packed = before.packed
		}
	}
	s.putEntry(old, next, entry)
}

// putEntry is put, given what is to be stored for next.
func (s *State) putEntry(old, next *job.Job, entry keyed) {
	if p := entry.packed; p != nil && (next.Waiting() || old != nil && old.Waiting()) {
		s.memo = memo{spec: next.Spec, id: next.ID, bucket: p.shape.terms.bucket(p.sender.User)}
	}
	s.countUse(old, next)
	s.countElements(old, next)
	s.countMentions(old, next)
	s.indexEnded(old, next, entry)
	if old != nil && old.End != nil {
		old = nil
	}
	if next != nil && next.End != nil {
		next = nil
	}
	if old == nil && next == nil {
		return
	}
	s.indexUnfinished(old, next, entry)
	s.countSlots(old, next)
	s.indexBookings(old, next)
	if old != nil && old.Booked() {
		s.noteFreed(old, next)
		// In another queue it may free a limit, or be a victim.
		s.changes.Everywhere = s.changes.Everywhere || next != nil && next.Booked() && next.Spec != old.Spec
	}
	if old != nil && old.Waiting() && (next == nil || !next.Booked()) {
		s.changes.Waiting = true // what it had reserved is free
	}
}

// noteFreed tells the scheduler of each share that holds less than it did.
func (s *State) noteFreed(old, next *job.Job) {
	for i, share := range old.Allocation.Shares {
		if share.Over {
			continue
		}
		if next != nil && next.Booked() && next.Run == old.Run && (next.DisplacedBy == nil || old.DisplacedBy != nil) {
			if now := next.Allocation.Shares[i]; !now.Over && len(now.Reserved) == len(share.Reserved) {
				continue
			}
		}
		s.changes.Freed = append(s.changes.Freed, share.Host)
		s.changes.Everywhere = s.changes.Everywhere || slices.ContainsFunc(share.Reserved, func(r job.Reservation) bool { return r.Pool != "" })
	}
}

// update applies change to a copy of a record, and keeps its clock.
func (s *State) update(j *job.Job, change func(*job.Job)) {
	next, records := *j, s.LastRecord
	change(&next)
	if j.Status() != next.Status() {
		at := s.Now
		if next.End != nil {
			at = next.End.At
		}
		next.Spent, next.Since = j.SpentBy(at), at
		if j.Booked() && j.Start == nil && next.Queued() && s.LastRecord == records && s.Format() >= Format4 { // given back, so it has only waited
			next.Spent.Pending += next.Spent.Running - j.Spent.Running
			next.Spent.Running = j.Spent.Running
		}
	}
	if j.Booked() != next.Booked() || j.Booked() && j.Spec != next.Spec {
		s.settleAccounts(j, 0)
		s.settleAccounts(&next, 0)
	}
	s.put(j, &next)
	if j.End == nil && next.End != nil {
		s.learn(&next)
		s.keepRecord(&next)
	}
	if j.Status() != next.Status() {
		s.changes.Moved = append(s.changes.Moved, &next)
	}
	if j.Status() != next.Status() || j.Message != next.Message || j.Run != next.Run {
		s.unsettled = append(s.unsettled, j.Key())
		s.changes.Jobs = append(s.changes.Jobs, j.ID)
	}
}

func (s *State) keepRecord(j *job.Job) {
	s.LastRecord++
	s.changes.Records = append(s.changes.Records, job.Record{Serial: s.LastRecord, Job: j})
}

// reindex moves a record's item in an index, and reports whether that changed. item says whether a record has one.
func reindex[T comparable](tree *btree.BTreeG[T], old, next *job.Job, item func(*job.Job) (T, bool)) (changed bool) {
	var before, after T
	var had, has bool
	if old != nil {
		before, had = item(old)
	}
	if next != nil {
		after, has = item(next)
	}
	if had == has && (!has || before == after) {
		return false
	}
	if had && (!has || tree.Less(before, after) || tree.Less(after, before)) {
		tree.Delete(before)
	}
	if has {
		tree.Set(after)
	}
	return true
}

// both yields the record that goes with -1, and the one that comes with 1.
func both(old, next *job.Job) iter.Seq2[*job.Job, int] {
	return func(yield func(*job.Job, int) bool) {
		if (old == nil || yield(old, -1)) && next != nil {
			yield(next, 1)
		}
	}
}

func (s *State) countElements(old, next *job.Job) {
	array := cmp.Or(old, next)
	if array.Spec.Array == nil {
		return
	}
	tally, _ := s.arrays.Get(array.ID)
	for j, sign := range both(old, next) {
		tally = tally.With(j, sign)
	}
	if tally.Total == 0 {
		s.arrays.Delete(array.ID)
	} else {
		s.arrays.Set(array.ID, tally)
	}
}

func (s *State) indexEnded(old, next *job.Job, entry keyed) {
	if next != nil && next.End != nil {
		s.ended.Set(entry)
	} else if old != nil && old.End != nil {
		s.ended.Delete(entry)
	}
	reindex(s.endedOrder, old, next, func(j *job.Job) (dated, bool) {
		if j.End == nil {
			return dated{}, false
		}
		return dated{j.End.Noted, j.Key()}, true
	})
}

func (s *State) indexUnfinished(old, next *job.Job, entry keyed) {
	var before keyed
	switch {
	case next == nil:
		before, _ = s.active.Delete(entry)
	case old == nil:
		s.active.Load(entry) // most come last
	default:
		before, _ = s.active.Set(entry)
	}
	if s.countInLine(before, -1); next != nil {
		s.countInLine(entry, 1)
	}
	if next != nil && next.Queued() && !entry.plain() {
		s.unusual.Set(entry)
	} else if old != nil && old.Queued() && !before.plain() {
		s.unusual.Delete(before)
	}
	reindex(s.displaced, old, next, func(j *job.Job) (keyed, bool) { return keyed{key: j.Key(), job: j}, j.DisplacedBy != nil })
	reindex(s.placed, old, next, func(j *job.Job) (job.Key, bool) { return j.Key(), j.Booked() })
	s.indexWaiting(old, next)
	s.changes.Waiting = s.changes.Waiting || next != nil && next.Waiting()
	if reindex(s.timers, old, next, func(j *job.Job) (dated, bool) {
		at := nextTimer(j)
		return dated{at, j.Key()}, at != 0
	}) {
		s.changes.Timers = true
	}
	if old != nil && next != nil && old.Spec == next.Spec && old.Gated() == next.Gated() {
		return
	}
	for j, sign := range both(old, next) {
		for _, target := range targetsOf(j) {
			if sign > 0 {
				s.dependents.Set(edge{target, j.Key()})
			} else {
				s.dependents.Delete(edge{target, j.Key()})
			}
		}
	}
}

func (s *State) indexWaiting(old, next *job.Job) {
	ownedOf := func(j *job.Job) (owned, bool) { return owned{ownerOf(j.Spec.User), int32(j.Index), j.ID}, true }
	if loading := s.unsorted; loading != nil {
		o, _ := ownedOf(next)
		if loading.owned = append(loading.owned, o); next.Waiting() {
			loading.waiting = append(loading.waiting, waiterAt(s.bucketOf(next), next.Rank()))
		}
		return
	}
	if old == nil || next == nil {
		reindex(s.owned, old, next, ownedOf)
	}
	reindex(s.waiting, old, next, func(j *job.Job) (waiter, bool) {
		if !j.Waiting() {
			return waiter{}, false
		}
		bucket := s.bucketOf(j)
		s.changes.Buckets = append(s.changes.Buckets, bucket)
		return waiterAt(bucket, j.Rank()), true
	})
}

func (s *State) countSlots(old, next *job.Job) {
	for j, sign := range both(old, next) {
		q := s.Queue(j.Spec.Queue)
		if q.Slots = q.Slots.With(j, sign*j.Tasks()); j.Queued() {
			q.PendingJobs += sign * j.Count()
		}
		s.queues.Set(q.Name, q)
		if name := j.Spec.App; name != "" {
			app, _ := s.apps.Get(name)
			if app = (App{app.Slots.With(j, sign*j.Tasks()), app.Jobs.With(j, sign)}); app.Jobs.Total == 0 {
				s.apps.Delete(name)
			} else {
				s.apps.Set(name, app)
			}
		}
	}
}

func (s *State) indexBookings(old, next *job.Job) {
	if holdsTheSame(old, next) {
		for i := range next.Allocation.Shares {
			if b := (Booking{next, &next.Allocation.Shares[i]}); !b.Over {
				s.setHost(s.Host(b.Host).replacing(b))
			}
		}
		return
	}
	for j, sign := range both(old, next) {
		if j.Booked() {
			s.indexShares(j, sign)
			s.meter(j, sign)
			s.hold(j, sign)
		}
	}
}

// holdsTheSame reports whether a change to a job on hosts leaves what it counts for as it was.
func holdsTheSame(old, next *job.Job) bool {
	return old != nil && next != nil && old.Booked() && next.Booked() && old.Run == next.Run && old.Spec == next.Spec &&
		slices.EqualFunc(old.Allocation.Shares, next.Allocation.Shares, func(a, b job.Share) bool {
			return a.Over == b.Over && len(a.Reserved) == len(b.Reserved)
		})
}

func (s *State) indexShares(j *job.Job, sign int) {
	for i := range j.Allocation.Shares {
		b := Booking{j, &j.Allocation.Shares[i]}
		if b.Over {
			continue
		}
		s.setHost(s.Host(b.Host).With(b, sign))
		for _, r := range b.Reserved {
			if r.Pool != "" {
				s.pools.Set(r.Pool, s.PoolUse(r.Pool)+int64(sign)*r.Amount)
			}
		}
	}
}

func (s *State) setHost(h *Host) {
	s.hosts.Set(s.hostPlaces[h.Name], h)
	s.changes.noteHost(h.Name)
}
