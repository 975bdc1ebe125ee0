package state

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

// Restart is what is known beside a state that may lack the cluster's latest changes: a backup's, or a lone survivor's.
type Restart struct {
	Now     job.Time
	Config  *conf.Config // in force now
	Earlier *State       // that this one replaces, if there is any
	Current bool         // Earlier lacks nothing
	Skip    job.ID       // more IDs than can have been given out unseen
	Deed    Deed
}

// runsUnseen is more runs than one job can have had unseen.
const runsUnseen = 1 << 16

// Resume begins a new epoch in which no ID is given out again, and no job runs twice
// unless it is rerunnable or is let go. It returns how many pending jobs it has held.
func (s *State) Resume(r Restart) (held int, err error) {
	s.shrinkAll(0)
	s.Now = max(s.Now, r.Now)
	if r.Earlier != nil {
		if err := s.keepFormat(r.Earlier, r.Current); err != nil {
			return 0, err
		}
		s.inherit(r.Earlier)
	}
	var kept []job.ID
	if r.Current {
		kept = s.giveWay(r.Earlier)
	}
	if refusal := s.configure(r.Config).Refusal; refusal != "" {
		return 0, errors.New("the configuration lacks what the jobs need: " + refusal)
	}
	if r.Current {
		s.keepReboots(r.Earlier)
	} else {
		s.haltReboots()
	}
	for j := range s.Copy().Unfinished() {
		switch {
		case j.Spec.Rerunnable:
		case j.Queued() && !j.Held:
			held += j.Count()
			s.update(j, func(j *job.Job) {
				j.Held = true
				s.note(j, "Held after a restore, since it may have run already; bresume lets it go")
			})
		case j.Kill != nil && j.Kill.Requeue:
			s.update(j, func(j *job.Job) {
				j.Kill = new(*j.Kill)
				j.Kill.Hold = true
			})
		}
	}
	s.audit(r.Deed)
	// Going by the time keeps the epoch above any that this state has not seen.
	s.Epoch, s.RunFloor, s.LastID = max(s.Epoch+1, uint32(s.Now/1000)), s.RunFloor+runsUnseen, s.LastID+r.Skip
	s.RestoredAt, s.Now, s.unsettled, s.Unjudged = s.Now, s.Now+1, nil, true
	for _, id := range kept {
		s.takeOver(r.Earlier, id)
	}
	return held, nil
}

// inherit keeps what a restore must not undo.
func (s *State) inherit(earlier *State) {
	s.Now, s.Epoch, s.RunFloor = max(s.Now, earlier.Now), max(s.Epoch, earlier.Epoch), max(s.RunFloor, earlier.RunFloor)
	s.LastID, s.LastRecord = max(s.LastID, earlier.LastID), max(s.LastRecord, earlier.LastRecord)
	if earlier.latestDeed() >= s.latestDeed() {
		s.deeds, s.deedBytes = btree.NewMap[uint64, *Deed](degree), 0
		for d := range earlier.Deeds() {
			s.keepDeed(d)
		}
	}
	earlier.generations.Scan(func(name string, g Generation) bool {
		s.generations.Set(name, max(g, s.Generation(name)))
		return true
	})
}

func (s *State) latestDeed() job.Time {
	if _, d, found := s.deeds.Max(); found {
		return d.At
	}
	return 0
}

// giveWay drops the jobs that the current state has unfinished, and returns those with all that only it has.
func (s *State) giveWay(current *State) (kept []job.ID) {
	for _, tree := range []*btree.BTreeG[keyed]{current.active, current.ended} {
		tree.Scan(func(k keyed) bool {
			if id := k.key.ID; (len(kept) == 0 || kept[len(kept)-1] != id) && (tree == current.active || s.Tally(job.Key{ID: id}).Total == 0) {
				kept = append(kept, id)
			}
			return true
		})
	}
	kept = slices.Compact(slices.Sorted(slices.Values(kept)))
	for _, id := range kept {
		for _, j := range s.Family(id) {
			s.put(j, nil)
		}
	}
	s.dropReceipts(math.MaxInt64)
	current.receiptAge.Scan(func(r *receipt) bool {
		s.keepReceipt(r)
		return true
	})
	return kept
}

func (s *State) takeOver(current *State, id job.ID) {
	for _, j := range current.Family(id) {
		for _, digest := range []job.Digest{j.Spec.Script, j.Spec.Env} {
			if data := current.Blob(digest); data != nil && s.Blob(digest) == nil {
				s.blobs.Set(digest, blob{data: data})
			}
		}
		if j.Booked() {
			s.settleAccounts(j, 0)
		}
		if j.Booked() && j.Start == nil && j.Allocation.At > current.RestoredAt { // its order may still have to be sent
			j = new(*j)
			j.Allocation = j.Allocation.Edit()
			j.Allocation.At = s.Now
		}
		if stored, _ := current.active.Get(keyed{key: j.Key()}); stored.untouched() {
			s.putEntry(nil, j, stored)
		} else {
			s.put(nil, j)
		}
	}
}

// CatchUp takes a record from beyond the state's last, before Resume, and gives its job the end that it came to.
// One that was only killed while pending comes back, even if the state still has an earlier run of it on a host.
func (s *State) CatchUp(r job.Record) {
	ended := r.Job
	s.LastRecord, s.LastID = max(s.LastRecord, r.Serial), max(s.LastID, ended.ID)
	j := s.Job(ended.Key())
	if j == nil {
		return
	}
	if ended.Allocation != nil && !ended.End.Requeued {
		s.put(s.own(j.Key()), ended)
		return
	}
	if j.End != nil {
		return
	}
	s.update(s.own(j.Key()), func(j *job.Job) {
		if j.Booked() {
			s.toPending(j, false)
		}
		j.Revived = j.Revived || !ended.End.Requeued
	})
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
	next.refusals = s.refusals + 1
	*s = *next
	return Result{}
}
