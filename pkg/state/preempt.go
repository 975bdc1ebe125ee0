package state

import (
	"iter"
	"slices"

	"basalt/pkg/job"
)

// Eviction ends a run and requeues its job, to free its GPUs for another.
type Eviction struct {
	Run job.RunID `cbor:"1,keyasint,omitempty"`
	For job.Key   `cbor:"2,keyasint,omitempty"`
}

// running returns the job of a run that is on hosts and not on its way out, or nil.
func (s *State) running(run job.RunID) *job.Job {
	if j := s.record(run.Key); j != nil && j.Booked() && j.Run == run.Run && !j.Leaving() {
		return j
	}
	return nil
}

func (s *State) evict(e Eviction) {
	if j, heir := s.running(e.Run), s.Job(e.For); j != nil && heir != nil && heir.Waiting() {
		s.update(j, func(j *job.Job) {
			j.Kill = &job.Kill{By: heir.Spec.User, At: s.Now, Reason: job.TermPreempt, Requeue: true}
			s.note(j, "Preempted by job <%v>, which needs its GPUs", e.For)
		})
	}
}

// Displaced returns the booking as it is while its job is suspended for another: with all but its slots.
func (b Booking) Displaced(by job.Key) Booking {
	j := *b.Job
	j.DisplacedBy = &by
	return Booking{&j, b.Share}
}

// displacing returns a host as it is once those runs are suspended.
func (h *Host) displacing(runs []job.RunID) *Host {
	for _, b := range h.Bookings {
		if slices.Contains(runs, b.Job.RunID()) {
			h = h.With(b, -1).With(b.Displaced(job.Key{}), 1)
		}
	}
	return h
}

func (s *State) displace(run job.RunID, by job.Key) {
	if j := s.running(run); j != nil && j.DisplacedBy == nil {
		s.update(j, func(j *job.Job) {
			j.DisplacedBy = &by
			s.note(j, "Suspended; preempted by job <%v>, which needs its slots", by)
		})
	}
}

// HasSlotsFor reports whether the host could give a displaced job's share its slots back.
func (h *Host) HasSlotsFor(share *job.Share) bool {
	return share.Over || h.UsedSlots+share.Tasks <= h.Slots()
}

func (s *State) resume(run job.RunID) {
	j := s.running(run)
	if j == nil || j.DisplacedBy == nil || slices.ContainsFunc(j.Allocation.Shares, func(share job.Share) bool { return !s.Host(share.Host).HasSlotsFor(&share) }) {
		s.changes.Everywhere = true
		return
	}
	s.update(j, func(j *job.Job) {
		j.DisplacedBy = nil
		s.note(j, "Resumed after preemption")
	})
}

// Displaced yields the jobs that wait to have their slots back, oldest first.
func (s *State) Displaced() iter.Seq[*job.Job] { return jobsOf(s.displaced) }
