package state

import (
	"encoding/binary"
	"iter"
	"slices"

	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// packed is a pending job to which nothing has happened, in a fifth of the memory. It has no
// pointer but to its shape, so a million cost the collector little, and a snapshot less.
type packed struct {
	shape     *shape
	text      string // each of textsOf with its length, and then the options
	submitted job.Time
	uid       uint32
	held      bool
}

// shape is a spec without its texts, options and user ID. Many jobs have the same.
type shape struct {
	spec    job.Spec
	encoded string
	terms   terms
}

// textsOf is part of the snapshot's format.
func textsOf(spec *job.Spec) [11]*string {
	return [...]*string{
		&spec.User, &spec.FromHost, &spec.Name, &spec.Command, (*string)(&spec.Script), (*string)(&spec.Env), &spec.Dir,
		&spec.Stdout.Path, &spec.Stderr.Path, &spec.Arguments, &spec.Origin,
	}
}

// keepsPacked spares a small cluster the unpacking. Some jobs are always packed, so that it is never untried.
func (s *State) keepsPacked(id job.ID) bool { return s.active.Len() > 1<<15 || id%8 == 0 }

// pack returns nil for a job that has more to it.
func (s *State) pack(j *job.Job) *packed {
	spec := *j.Spec
	if spec.Array != nil || spec.Depend != nil || spec.Begin != 0 {
		return nil
	}
	text := make([]byte, 0, 512)
	add := func(field string) { text = append(binary.AppendUvarint(text, uint64(len(field))), field...) }
	for _, field := range textsOf(&spec) {
		add(*field)
		*field = ""
	}
	text = binary.AppendUvarint(text, uint64(len(spec.Options)))
	for _, o := range spec.Options {
		add(o.Name)
		add(o.Value)
	}
	spec.Options, spec.UID = nil, 0
	return &packed{s.shapeOf(&spec), string(text), j.SubmittedAt, j.Spec.UID, j.Held}
}

// maxShapes bounds those that are remembered. One that has been forgotten is only stored again.
const maxShapes = 1 << 15

func (s *State) shapeOf(spec *job.Spec) *shape {
	encoded := codec.Marshal(spec)
	if known := s.shapes[string(encoded)]; known != nil {
		return known
	} else if s.shapes == nil || len(s.shapes) == maxShapes {
		s.shapes = map[string]*shape{}
	}
	fresh := &shape{*spec, string(encoded), termsOf(spec, 0, nil)}
	s.shapes[fresh.encoded] = fresh
	return fresh
}

func (p *packed) unpack(id job.ID) *job.Job {
	j := &job.Job{Spec: new(job.Spec)}
	p.unpackInto(j, id)
	return j
}

// unpackInto reuses a job's spec and options.
func (p *packed) unpackInto(j *job.Job, id job.ID) {
	spec, options, rest := j.Spec, j.Spec.Options[:0], p.text
	number := func() int {
		n, size := binary.Uvarint([]byte(rest[:min(len(rest), binary.MaxVarintLen64)]))
		rest = rest[size:]
		return int(n)
	}
	next := func() (field string) {
		n := number()
		field, rest = rest[:n], rest[n:]
		return field
	}
	*spec = p.shape.spec
	for _, field := range textsOf(spec) {
		*field = next()
	}
	if count := number(); count > 0 {
		spec.Options = slices.Grow(options, min(count, len(rest)))
		for len(rest) > 0 && len(spec.Options) < count {
			spec.Options = append(spec.Options, job.Option{Name: next(), Value: next()})
		}
	}
	spec.UID, j.ID, j.SubmittedAt, j.Held = p.uid, id, p.submitted, p.held
}

// putPacked adds a job that j is the unpacked form of. The state keeps j only if keep is set.
func (s *State) putPacked(j *job.Job, p *packed, keep bool) {
	s.memo = memo{spec: j.Spec, id: j.ID, bucket: p.shape.terms.bucket(j.Spec.User)}
	if !keep {
		s.memo.packed = p
	}
	s.put(nil, j)
	s.memo = memo{}
}

// glance is Unfinished for a caller that keeps no record beyond the next, which saves unpacking each into new memory.
func (s *State) glance() iter.Seq[*job.Job] {
	return func(yield func(*job.Job) bool) {
		scratch := &job.Job{Spec: &job.Spec{}}
		s.active.Scan(func(k keyed) bool {
			if k.packed == nil {
				return yield(k.job)
			}
			k.packed.unpackInto(scratch, k.key.ID)
			return yield(scratch)
		})
	}
}
