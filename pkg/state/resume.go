package state

import (
	"errors"
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

// Restart is what is known beside a state that may lack the cluster's latest changes: a backup's, or a lone survivor's.
type Restart struct {
	Now    job.Time
	Config *conf.Config // in force now
	Later  []job.Record // what history has beyond the state's last record, in order
	Live   *State       // the state that this one replaces, if there is any
	Skip   job.ID       // more IDs than can have been given out unseen
	Deed   Deed
}

// runsUnseen is more runs than one job can have had unseen.
const runsUnseen = 1 << 16

// Resume begins a new epoch in which no ID is given out again, and no job runs twice
// unless it is rerunnable or is let go. It returns how many pending jobs it has held.
func (s *State) Resume(r Restart) (held int, err error) {
	if live := r.Live; live != nil {
		s.Now, s.Epoch, s.RunFloor = max(s.Now, live.Now), max(s.Epoch, live.Epoch), max(s.RunFloor, live.RunFloor)
		s.LastID, s.LastRecord = max(s.LastID, live.LastID), max(s.LastRecord, live.LastRecord)
		s.deeds, s.deedBytes, s.generations = live.deeds, live.deedBytes, live.generations
		*s = *s.Copy()
	}
	s.Now = max(s.Now, r.Now)
	for _, record := range r.Later {
		s.catchUp(record)
	}
	if refusal := s.configure(r.Config).Refusal; refusal != "" {
		return 0, errors.New("the configuration lacks what the jobs need: " + refusal)
	}
	for _, j := range slices.Collect(s.Unfinished()) {
		if j = s.record(j.Key()); j.Queued() && !j.Spec.Rerunnable && !j.Held {
			held += j.Count()
			s.update(j, func(j *job.Job) {
				j.Held = true
				s.note(j, "Held after a restore, since it may have run already; bresume lets it go")
			})
		}
	}
	s.settle()
	s.audit(r.Deed)
	// Going by the time keeps the epoch above any that this state has not seen.
	s.Epoch, s.RunFloor, s.LastID = max(s.Epoch+1, uint32(s.Now/1000)), s.RunFloor+runsUnseen, s.LastID+r.Skip
	s.RestoredAt, s.Now = s.Now, s.Now+1
	return held, nil
}

// catchUp gives a job the end that history knows it came to. One that was only killed while pending comes back.
func (s *State) catchUp(r job.Record) {
	ended := r.Job
	s.LastRecord, s.LastID = max(s.LastRecord, r.Serial), max(s.LastID, ended.ID)
	j := s.Job(ended.Key())
	switch {
	case j == nil || ended.End.Requeued:
	case ended.Allocation != nil:
		s.put(s.own(j.Key()), ended)
		s.unsettled = append(s.unsettled, j.Key())
	case j.End == nil:
		s.update(s.own(j.Key()), func(j *job.Job) { j.Revived = true })
	}
}
