package state

import (
	"encoding/binary"
	"slices"

	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// packed is a job as it was submitted, in a tenth of the memory: what is its own, and what it
// has in common with others. It stays with the job's record for as long as the spec does.
type packed struct {
	shape     *shape
	sender    *sender
	text      string // each of textsOf with its length, and then the values of its own options
	submitted job.Time
	held      bool
	changed   bool // something has happened to the job, so only its spec is still true
}

// shape is a spec without its sender, its texts and the values of its own options. Many jobs have the same.
type shape struct {
	spec       job.Spec
	encoded    string
	terms      terms
	ownOptions bool
}

// sender is who submitted a job, and with what.
type sender struct {
	_          struct{} `cbor:",toarray"`
	User, Host string
	UID        uint32
	Env        job.Digest
}

// textsOf is part of the snapshot's format, as is ownOption.
func textsOf(spec *job.Spec) [8]*string {
	return [...]*string{&spec.Name, &spec.Command, (*string)(&spec.Script), &spec.Dir, &spec.Stdout.Path, &spec.Stderr.Path, &spec.Arguments, &spec.Origin}
}

// ownOption reports whether an option's value tends to differ from job to job, and goes into nothing but textsOf.
func ownOption(o job.Option) bool {
	return o.Name == "J" || o.Name == "o" || o.Name == "oo" || o.Name == "e" || o.Name == "eo" || o.Name == "dialect"
}

// pack returns nil for a job that has more to it.
func (s *State) pack(j *job.Job) *packed {
	spec := *j.Spec
	if spec.Array != nil || spec.Depend != nil || spec.Begin != 0 {
		return nil
	}
	text := make([]byte, 0, 512)
	take := func(field *string) {
		text, *field = append(binary.AppendUvarint(text, uint64(len(*field))), *field...), ""
	}
	for _, field := range textsOf(&spec) {
		take(field)
	}
	if slices.ContainsFunc(spec.Options, ownOption) {
		spec.Options = slices.Clone(spec.Options)
	}
	for i, o := range spec.Options {
		if ownOption(o) {
			take(&spec.Options[i].Value)
		}
	}
	from := s.senderOf(sender{User: spec.User, Host: spec.FromHost, UID: spec.UID, Env: spec.Env})
	spec.User, spec.FromHost, spec.UID, spec.Env = "", "", 0, ""
	return &packed{shape: s.shapeOf(&spec, codec.Marshal(&spec)), sender: from, text: string(text), submitted: j.SubmittedAt, held: j.Held}
}

// maxShapes bounds the shapes and the senders that are remembered. One that has been forgotten is only stored again.
const maxShapes = 1 << 15

func (s *State) shapeOf(spec *job.Spec, encoded []byte) *shape {
	if known := s.shapes[string(encoded)]; known != nil {
		return known
	} else if s.shapes == nil || len(s.shapes) == maxShapes {
		s.shapes = map[string]*shape{}
	}
	fresh := &shape{*spec, string(encoded), terms{}, slices.ContainsFunc(spec.Options, ownOption)}
	fresh.spec.Options, fresh.terms = slices.Clip(spec.Options), termsOf(&fresh.spec, 0, nil)
	s.shapes[fresh.encoded] = fresh
	return fresh
}

func (s *State) senderOf(from sender) *sender {
	if known := s.senders[from]; known != nil {
		return known
	} else if s.senders == nil || len(s.senders) == maxShapes {
		s.senders = map[sender]*sender{}
	}
	fresh := new(from)
	s.senders[from] = fresh
	return fresh
}

func (p *packed) unpack(id job.ID) *job.Job {
	j := &job.Job{ID: id, Spec: new(job.Spec), SubmittedAt: p.submitted, Held: p.held}
	p.unpackSpec(j.Spec, nil)
	return j
}

// unpackSpec may overwrite the memory of room, and returns what the next call may.
func (p *packed) unpackSpec(spec *job.Spec, room []job.Option) []job.Option {
	rest := fields(p.text)
	*spec = p.shape.spec
	spec.User, spec.FromHost, spec.UID, spec.Env = p.sender.User, p.sender.Host, p.sender.UID, p.sender.Env
	for _, field := range textsOf(spec) {
		*field = rest.next()
	}
	if !p.shape.ownOptions {
		return room
	}
	spec.Options = append(room[:0], spec.Options...)
	for i, o := range spec.Options {
		if ownOption(o) {
			spec.Options[i].Value = rest.next()
		}
	}
	return spec.Options
}

// fields is texts, each after its length.
type fields string

func (f *fields) number() int {
	n, size := binary.Uvarint([]byte((*f)[:min(len(*f), binary.MaxVarintLen64)]))
	*f = (*f)[size:]
	return int(n)
}

func (f *fields) next() string {
	n := f.number()
	field := (*f)[:n]
	*f = (*f)[n:]
	return string(field)
}

// putSubmitted adds a job to which nothing has happened.
func (s *State) putSubmitted(j *job.Job) {
	if p := s.pack(j); p == nil {
		s.put(nil, j)
	} else {
		s.putEntry(nil, j, keyed{key: j.Key(), packed: p})
	}
}
