package state

import (
	"slices"
	"unique"

	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// BucketOf returns the bucket in which a job waits.
func BucketOf(j *job.Job) Bucket {
	spec := j.Spec
	key := struct {
		_                                    struct{} `cbor:",toarray"`
		Queue, User, UserGroup, Project, App string
		UnixGroups                           []string
		RunLimit                             int64
		Tasks, MaxTasks, WholeHosts          int
		Exclusive                            bool
		Needs                                resreq.Request
		Hosts                                []job.HostChoice
		Avoid                                []string
		Throttled                            job.ID
	}{
		Queue: spec.Queue, User: spec.User, UserGroup: spec.UserGroup, Project: spec.Project, App: spec.App, UnixGroups: spec.UnixGroups,
		RunLimit: spec.Limits[job.RunLimit], Tasks: spec.Tasks, MaxTasks: spec.MaxTasks, WholeHosts: spec.WholeHosts,
		Exclusive: spec.Exclusive, Needs: spec.Needs, Hosts: spec.Hosts, Avoid: j.Avoid,
	}
	if spec.Array != nil && spec.Array.Throttle > 0 {
		key.Throttled = j.ID
	}
	return unique.Make(Bucket(codec.Marshal(key))).Value()
}

type dated struct {
	at  job.Time
	key job.Key
}

func (a dated) less(b dated) bool { return a.at < b.at || a.at == b.at && a.key.Compare(b.key) < 0 }

// put is the only way in which a record enters, changes or leaves the state, so
// that indexes, counters and bookings always follow. Either job may be nil.
func (s *State) put(old, next *job.Job) {
	if next != nil {
		s.countBlobs(next.Spec, 1)
	}
	if old != nil {
		s.index(old, -1)
		s.countBlobs(old.Spec, -1)
	}
	if next != nil {
		s.index(next, 1)
	}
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
	next := *j
	change(&next)
	if j.Status() != next.Status() {
		at := s.Now
		if next.End != nil {
			at = next.End.At
		}
		next.Spent, next.Since = j.SpentBy(at), at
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
	if j.Status() != next.Status() || j.Message != next.Message || j.Run != next.Run {
		s.unsettled = append(s.unsettled, j.Key())
		s.changes.Jobs = append(s.changes.Jobs, j.ID)
	}
}

func (s *State) keepRecord(j *job.Job) {
	s.LastRecord++
	s.changes.Records = append(s.changes.Records, job.Record{Serial: s.LastRecord, Job: j})
}

func toggle[T any](tree interface {
	Set(T) (T, bool)
	Delete(T) (T, bool)
}, item T, sign int) {
	if sign > 0 {
		tree.Set(item)
	} else {
		tree.Delete(item)
	}
}

// index adds a record to all that follows from it, or with sign -1 takes it out.
func (s *State) index(j *job.Job, sign int) {
	key := j.Key()
	if j.Spec.Array != nil {
		tally, _ := s.arrays.Get(j.ID)
		if tally = tally.With(j, sign); tally.Total == 0 {
			s.arrays.Delete(j.ID)
		} else {
			s.arrays.Set(j.ID, tally)
		}
	}
	if j.End != nil {
		toggle(s.ended, keyed{key, j}, sign)
		toggle(s.endedOrder, dated{j.End.Noted, key}, sign)
		return
	}
	toggle(s.active, keyed{key, j}, sign)
	q := s.Queue(j.Spec.Queue)
	if q.Slots = q.Slots.With(j, sign*j.Tasks()); j.Queued() {
		q.PendingJobs += sign * j.Count()
	}
	s.queues.Set(q.Name, q)
	if j.Waiting() {
		toggle(s.waiting, waiter{BucketOf(j), j.Rank()}, sign)
		s.changes.Waiting = s.changes.Waiting || sign > 0
	}
	if at := nextTimer(j); at != 0 {
		toggle(s.timers, dated{at, key}, sign)
		s.changes.Timers = true
	}
	for _, target := range targetsOf(j) {
		toggle(s.dependents, edge{target, key}, sign)
	}
	if j.Booked() {
		s.indexShares(j, sign)
		s.meter(j, sign)
		s.hold(j, sign)
	}
	if j.DisplacedBy != nil {
		toggle(s.displaced, keyed{key, j}, sign)
	}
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
	s.hosts.Set(h.Name, h)
	s.changes.Hosts = append(s.changes.Hosts, h.Name)
}

func (s *State) countBlobs(spec *job.Spec, users int) {
	for _, digest := range []job.Digest{spec.Script, spec.Env} {
		if b, ok := s.blobs.Get(digest); ok && b.users+users == 0 {
			s.blobs.Delete(digest)
		} else if ok {
			s.blobs.Set(digest, blob{b.data, b.users + users})
		}
	}
}
