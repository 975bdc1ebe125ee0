package state

import (
	"cmp"
	"fmt"
	"slices"

	"basalt/pkg/job"
)

// Submit adds a job.
type Submit struct {
	Spec    *job.Spec `cbor:"1,keyasint,omitempty"`
	Held    bool      `cbor:"2,keyasint,omitempty"`
	Blobs   []Blob    `cbor:"3,keyasint,omitempty"` // those that the state did not hold when this was proposed
	Bounded bool      `cbor:"4,keyasint,omitempty"` // by the limits on what users keep pending, which format 1 did not have
}

// Blob is a script or an environment.
type Blob struct {
	Digest job.Digest `cbor:"1,keyasint,omitempty"`
	Data   []byte     `cbor:"2,keyasint,omitempty"`
}

// vet refuses a spec that the state has changed under since the leader checked it.
func (s *State) vet(spec *job.Spec, entering bool) (refusal string) {
	switch {
	case s.Config.Queue(spec.Queue) == nil:
		return spec.Queue + ": No such queue"
	case entering && s.Queue(spec.Queue).Closed:
		return spec.Queue + ": Queue has been closed"
	}
	return ""
}

// lacksTarget reports whether a job that a dependency names has just expired.
func (s *State) lacksTarget(spec *job.Spec) bool {
	return spec.Depend != nil && slices.ContainsFunc(spec.Depend.Steps, func(step job.DependStep) bool {
		return step.Job.ID != 0 && s.Tally(step.Job).Total == 0
	})
}

func (s *State) submit(c *Submit) Result {
	if refusal := s.vet(c.Spec, true); refusal != "" {
		return Result{Refusal: refusal}
	}
	var fresh []Blob
	for _, digest := range []job.Digest{c.Spec.Script, c.Spec.Env} {
		if digest == "" || s.Blob(digest) != nil {
			continue
		}
		i := slices.IndexFunc(c.Blobs, func(b Blob) bool { return b.Digest == digest })
		if i < 0 {
			return Result{Stale: true}
		}
		fresh = append(fresh, c.Blobs[i])
	}
	if s.lacksTarget(c.Spec) {
		return Result{Stale: true}
	}
	if refusal := s.Overflow(c.Spec, c.Blobs); c.Bounded && refusal != "" {
		return Result{Refusal: refusal}
	}
	for _, b := range fresh {
		s.blobs.Set(b.Digest, blob{data: b.Data})
	}
	s.LastID++
	j := &job.Job{ID: s.LastID, Spec: c.Spec, SubmittedAt: s.Now, Held: c.Held}
	if s.holdUntil(j, c.Spec.Begin); c.Spec.Array != nil {
		j.Indices = c.Spec.Array.Indices
	}
	s.changes.Moved = append(s.changes.Moved, j)
	s.putSubmitted(j)
	if c.Spec.Depend != nil {
		s.rejudge(j)
	}
	return Result{Job: s.LastID, Queue: c.Spec.Queue}
}

func (s *State) submitBatch(batch []Submit) (result Result) {
	result.Queues = make([]string, 0, len(batch))
	for i := range batch {
		one := s.submit(&batch[i])
		if one.Job == 0 && i == 0 {
			return one
		} else if one.Job == 0 {
			break
		}
		result.Job, result.Queues = cmp.Or(result.Job, one.Job), append(result.Queues, s.Queue(one.Queue).Name)
	}
	borrowList(&result.Queues, s.lastQueues) // its receipt keeps it
	s.lastQueues = result.Queues
	return result
}

// rejudge sets the gate of a record whose dependency is new. Elements that are
// paired with another array's wait on different jobs, so each needs its own record.
func (s *State) rejudge(j *job.Job) {
	if j.Spec.Depend != nil {
		s.shrinkAll(j.ID) // so that the arrays which it names are counted truly
	}
	if len(j.Indices) == 0 || !j.Spec.Depend.Paired() {
		s.update(j, s.judge)
		return
	}
	for index := range j.Indices.All() {
		s.update(s.own(job.Key{ID: j.ID, Index: index}), s.judge)
	}
}

// Modify gives jobs new specs: bmod and bswitch.
type Modify struct {
	Changes []Change      `cbor:"1,keyasint,omitempty"`
	Refused []job.Outcome `cbor:"2,keyasint,omitempty"` // by the leader, to be reported with the rest
}

// Change is one job's new spec.
type Change struct {
	Job      job.Key   `cbor:"1,keyasint,omitempty"`
	Revision uint32    `cbor:"2,keyasint,omitempty"` // of the spec that it was made from
	Queued   bool      `cbor:"3,keyasint,omitempty"` // the job was on no host then
	Spec     *job.Spec `cbor:"4,keyasint,omitempty"`
	Event    string    `cbor:"5,keyasint,omitempty"`
	Report   job.Key   `cbor:"6,keyasint,omitempty"` // the job or whole array that the outcome names
}

func (s *State) modify(c *Modify) Result {
	for _, change := range c.Changes {
		j := s.Job(change.Job)
		if j == nil || j.End != nil || j.Revision != change.Revision || j.Queued() != change.Queued || j.HeedsDependency() && s.lacksTarget(change.Spec) {
			return Result{Stale: true}
		}
		if refusal := s.vet(change.Spec, change.Spec.Queue != j.Spec.Queue); refusal != "" {
			return Result{Refusal: refusal}
		}
	}
	var outcomes []job.Outcome
	for _, change := range c.Changes {
		outcomes = append(outcomes, job.Outcome{Job: change.Report})
		if j := s.Job(change.Job); j == nil || j.End != nil || j.Revision != change.Revision {
			continue // it was named twice, and has had its change
		}
		s.update(s.own(change.Job), func(j *job.Job) {
			j.Spec, j.Revision = change.Spec, j.Revision+1
			if s.note(j, "%s", change.Event); j.Queued() {
				s.holdUntil(j, j.Spec.Begin)
			} else {
				j.Paused = s.Queue(j.Spec.Queue).Paused
			}
		})
		s.rejudge(s.record(change.Job))
	}
	return Result{Outcomes: append(slices.CompactFunc(outcomes, func(a, b job.Outcome) bool { return a.Job == b.Job }), c.Refused...)}
}

// maxEvents bounds a job that is requeued or changed without end. History still has each of its runs.
const maxEvents = 100

func (s *State) note(j *job.Job, format string, args ...any) {
	j.Events = append(slices.Clip(j.Events[max(len(j.Events)-maxEvents+1, 0):]), job.Event{At: s.Now, Text: fmt.Sprintf(format, args...)})
}

// noteOnce does not repeat the job's latest event, so that a loop does not push out the others.
func (s *State) noteOnce(j *job.Job, event string) {
	if len(j.Events) == 0 || j.Events[len(j.Events)-1].Text != event {
		s.note(j, "%s", event)
	}
}
