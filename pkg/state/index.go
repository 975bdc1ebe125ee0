package state

import (
	"unique"

	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// BucketOf returns the bucket in which a job waits.
func BucketOf(spec *job.Spec) Bucket {
	key := struct {
		_           struct{} `cbor:",toarray"`
		Queue, User string
		Tasks       int
		Needs       resreq.Request
	}{Queue: spec.Queue, Tasks: spec.Tasks, Needs: spec.Needs}
	if gpu := spec.Needs.GPU; gpu != nil && gpu.Shares() {
		key.User = spec.User // only one user's jobs share a GPU instance
	}
	return unique.Make(Bucket(codec.Marshal(key))).Value()
}

// put is the only way in which a job enters, changes or leaves the state, so
// that indexes, counters and bookings always follow. Either job may be nil.
func (s *State) put(old, next *job.Job) {
	if next != nil {
		s.countBlobs(next.Spec, 1)
	}
	if old != nil {
		s.unindex(old)
		s.countBlobs(old.Spec, -1)
	}
	if next != nil {
		s.index(next)
	}
	if old != nil && old.Booked() && (next == nil || !next.Booked()) {
		s.changes.Freed = append(s.changes.Freed, old.Allocation.Host)
	}
}

// update applies change to a copy of the job.
func (s *State) update(j *job.Job, change func(*job.Job)) {
	next := *j
	change(&next)
	s.put(j, &next)
}

func (s *State) index(j *job.Job) {
	s.countSlots(j, j.Spec.Tasks)
	if j.End != nil {
		s.ended.Set(j.ID, j)
		s.endedOrder.Set(dated[job.ID]{j.End.Noted, j.ID})
		s.changes.Ended = append(s.changes.Ended, j.ID)
		return
	}
	s.active.Set(j.ID, j)
	if j.Waiting() {
		s.waiting.Set(waiter{BucketOf(j.Spec), j.ID})
		s.changes.Waiting = true
	} else if j.Booked() {
		s.setHost(s.Host(j.Allocation.Host).With(j))
	}
}

func (s *State) unindex(j *job.Job) {
	s.countSlots(j, -j.Spec.Tasks)
	if j.End != nil {
		s.ended.Delete(j.ID)
		s.endedOrder.Delete(dated[job.ID]{j.End.Noted, j.ID})
		return
	}
	s.active.Delete(j.ID)
	if j.Waiting() {
		s.waiting.Delete(waiter{BucketOf(j.Spec), j.ID})
	} else if j.Booked() {
		s.setHost(s.Host(j.Allocation.Host).without(j))
	}
}

func (s *State) setHost(h *Host) {
	s.hosts.Set(h.Name, h)
	s.changes.Hosts = append(s.changes.Hosts, h.Name)
}

func (s *State) countSlots(j *job.Job, slots int) {
	q := s.Queue(j.Spec.Queue)
	switch {
	case j.End != nil:
		return
	case j.Booked():
		q.Booked += slots
	case j.Held:
		q.Held += slots
	default:
		q.Waiting += slots
	}
	if !j.Booked() {
		q.PendingJobs += slots / j.Spec.Tasks
	}
	s.queues.Set(q.Name, q)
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
