package state

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/tidwall/btree"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

// Restart is what is known beside a state that may lack the cluster's latest changes: a backup's, or a lone survivor's.
type Restart struct {
	Now    job.Time
	Config *conf.Config // in force now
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
		s.deeds, s.deedBytes, s.generations = btree.NewMap[uint64, *Deed](degree), 0, btree.NewMap[string, Generation](degree)
		for d := range live.Deeds() {
			s.keepDeed(d)
		}
		live.generations.Scan(func(name string, g Generation) bool {
			s.generations.Set(name, g)
			return true
		})
	}
	s.Now = max(s.Now, r.Now)
	if refusal := s.configure(r.Config).Refusal; refusal != "" {
		return 0, errors.New("the configuration lacks what the jobs need: " + refusal)
	}
	for j := range s.Copy().Unfinished() {
		if j.Queued() && !j.Spec.Rerunnable && !j.Held {
			held += j.Count()
			s.update(j, func(j *job.Job) {
				j.Held = true
				s.note(j, "Held after a restore, since it may have run already; bresume lets it go")
			})
		}
	}
	s.unsettled, s.Unjudged = nil, true
	s.audit(r.Deed)
	// Going by the time keeps the epoch above any that this state has not seen.
	s.Epoch, s.RunFloor, s.LastID = max(s.Epoch+1, uint32(s.Now/1000)), s.RunFloor+runsUnseen, s.LastID+r.Skip
	s.RestoredAt, s.Now = s.Now, s.Now+1
	return held, nil
}

// CatchUp takes a record from beyond the state's last, before Resume, and gives its job the end that it came to.
// One that was only killed while pending comes back.
func (s *State) CatchUp(r job.Record) {
	ended := r.Job
	s.LastRecord, s.LastID = max(s.LastRecord, r.Serial), max(s.LastID, ended.ID)
	j := s.Job(ended.Key())
	switch {
	case j == nil || ended.End.Requeued:
	case ended.Allocation != nil:
		s.put(s.own(j.Key()), ended)
	case j.End == nil:
		s.update(s.own(j.Key()), func(j *job.Job) { j.Revived = true })
	}
}

// judgeAll is left to the first entry after Resume, since the jobs that it ends must reach every master's history.
func (s *State) judgeAll() {
	for j := range s.Copy().Unfinished() {
		if j.Spec.Depend != nil && j.Queued() {
			s.update(j, s.judge)
		}
	}
	s.Unjudged = false
	s.settle()
}

// Replace is one part of a snapshot that takes the state's place once it is whole. Any other command drops the parts so far.
type Replace struct {
	First bool   `cbor:"1,keyasint,omitempty"`
	Size  int    `cbor:"2,keyasint,omitempty"` // of the whole
	Data  []byte `cbor:"3,keyasint,omitempty"`
}

func (s *State) replace(c *Replace) Result {
	if c.First {
		s.parts = nil
	}
	s.parts = append(slices.Clip(s.parts), c.Data)
	size, readers := 0, []io.Reader{}
	for _, part := range s.parts {
		size, readers = size+len(part), append(readers, bytes.NewReader(part))
	}
	if size < c.Size {
		return Result{}
	}
	next, err := Load(io.MultiReader(readers...))
	if s.parts = nil; err != nil {
		return Result{Refusal: err.Error()}
	}
	next.changes, next.hardware = Changes{Everywhere: true, Replaced: true, Records: s.changes.Records}, s.hardware+1
	*s = *next
	return Result{}
}
