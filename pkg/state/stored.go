package state

import (
	"iter"

	"basalt/pkg/job"
)

// Stored is a record that may be packed. It lets a reader of very many look at each without keeping it.
type Stored struct {
	id     job.ID
	job    *job.Job
	packed *packed
}

// Unpacked returns the Stored of any record.
func Unpacked(j *job.Job) Stored { return Stored{job: j} }

func (a keyed) stored() Stored { return Stored{a.key.ID, a.job, a.packed} }

// Stored returns the record under exactly that key, which must exist.
func (s *State) Stored(key job.Key) Stored { return s.entry(key).stored() }

// AllStored yields a user's unfinished records, or with "" everybody's, oldest first.
func (s *State) AllStored(user string) iter.Seq[Stored] {
	return func(yield func(Stored) bool) { s.scanUnfinished(user, func(k keyed) bool { return yield(k.stored()) }) }
}

// Scratch is room for one record. The zero Scratch is ready for use.
type Scratch struct {
	job     job.Job
	spec    job.Spec
	options []job.Option
}

// Open returns the record. With a scratch, it and its spec and options last only until that is next used.
func (r Stored) Open(scratch *Scratch) *job.Job {
	switch {
	case r.job != nil:
		return r.job
	case scratch == nil:
		return r.packed.unpack(r.id)
	}
	j := &scratch.job
	j.ID, j.Spec, j.SubmittedAt, j.Held = r.id, &scratch.spec, r.packed.submitted, r.packed.held
	scratch.options = r.packed.unpackSpec(j.Spec, scratch.options)
	return j
}

// Shape is equal for jobs that differ only in their IDs, times, owners, environments and texts. It is zero if that is not known.
type Shape struct{ of *shape }

// Shape returns the record's.
func (r Stored) Shape() Shape {
	if r.job != nil {
		return Shape{}
	}
	return Shape{r.packed.shape}
}
