package state

import (
	"slices"

	"basalt/pkg/job"
)

// Submit adds a job.
type Submit struct {
	Spec  *job.Spec `cbor:"1,keyasint,omitempty"`
	Held  bool      `cbor:"2,keyasint,omitempty"`
	Blobs []Blob    `cbor:"3,keyasint,omitempty"` // those that the state did not hold when this was proposed
}

// Blob is a script or an environment.
type Blob struct {
	Digest job.Digest `cbor:"1,keyasint,omitempty"`
	Data   []byte     `cbor:"2,keyasint,omitempty"`
}

func (s *State) submit(c *Submit) Result {
	switch {
	case s.Config.Queue(c.Spec.Queue) == nil:
		return Result{Refusal: c.Spec.Queue + ": No such queue"}
	case s.Queue(c.Spec.Queue).Closed:
		return Result{Refusal: c.Spec.Queue + ": Queue has been closed"}
	}
	var fresh []Blob
	for _, digest := range []job.Digest{c.Spec.Script, c.Spec.Env} {
		if digest == "" || s.Blob(digest) != nil {
			continue
		}
		i := slices.IndexFunc(c.Blobs, func(b Blob) bool { return b.Digest == digest })
		if i < 0 {
			return Result{NeedsBlobs: true}
		}
		fresh = append(fresh, c.Blobs[i])
	}
	for _, b := range fresh {
		s.blobs.Set(b.Digest, blob{data: b.Data})
	}
	s.LastID++
	s.put(nil, &job.Job{ID: s.LastID, Spec: c.Spec, SubmittedAt: s.Now, Held: c.Held})
	return Result{Job: s.LastID, Queue: c.Spec.Queue}
}
