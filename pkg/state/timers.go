package state

import (
	"slices"

	"basalt/pkg/job"
)

// Tick lets time pass: it fires the timers that are due, and forgets what ended before the given times.
type Tick struct {
	Jobs     job.Time `cbor:"1,keyasint,omitempty"`
	Receipts job.Time `cbor:"2,keyasint,omitempty"`
}

// nextTimer returns when time alone will next change an unfinished job, or 0. A host keeps a running job's limits.
func nextTimer(j *job.Job) (next job.Time) {
	consider := func(at job.Time) {
		if at != 0 && (next == 0 || at < next) {
			next = at
		}
	}
	if j.Queued() {
		consider(j.NotBefore)
		consider(j.Spec.Deadline)
		return next
	}
	for _, share := range j.Allocation.Shares {
		for _, r := range share.Reserved {
			consider(r.Until)
		}
	}
	return next
}

// NextTimer returns when a Tick will next have a timer to fire.
func (s *State) NextTimer() (at job.Time, set bool) {
	first, set := s.timers.Min()
	return first.at, set
}

// Due returns the Tick for now, or nil if it would do nothing. It leaves receipts alone.
func (s *State) Due(now job.Time) *Tick {
	c := &Tick{Jobs: now.Add(-s.Config.Params.CleanPeriod)}
	timer, anyTimer := s.NextTimer()
	if anyTimer && timer <= now || len(s.expired(c.Jobs, 1)) > 0 {
		return c
	}
	return nil
}

func (s *State) tick(c *Tick) {
	for timer, ok := s.timers.Min(); ok && timer.at <= s.Now; timer, ok = s.timers.Min() {
		s.update(s.record(timer.key), s.fire)
	}
	for _, id := range s.expired(c.Jobs, maxExpired) {
		for _, j := range s.Family(id) {
			s.put(j, nil)
		}
	}
	s.dropReceipts(c.Receipts)
}

func (s *State) fire(j *job.Job) {
	due := func(at job.Time) bool { return at != 0 && at <= s.Now }
	switch {
	case j.Booked():
		j.Allocation = j.Allocation.Edit()
		for i := range j.Allocation.Shares {
			share := &j.Allocation.Shares[i]
			share.Reserved = slices.DeleteFunc(slices.Clone(share.Reserved), func(r job.Reservation) bool { return due(r.Until) })
		}
	case due(j.Spec.Deadline):
		s.endUnplaced(j, job.TermDeadline)
	default:
		j.NotBefore = 0
	}
}

// holdUntil keeps a pending job back, unless that time has passed.
func (s *State) holdUntil(j *job.Job, at job.Time) {
	if j.NotBefore = 0; at > s.Now {
		j.NotBefore = at
	}
}
