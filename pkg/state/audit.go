package state

import (
	"iter"

	"basalt/pkg/job"
)

// Deed is one line of the audit trail: what an administrator or a master did.
type Deed struct {
	At      job.Time `cbor:"1,keyasint,omitempty"` // the state sets it
	User    string   `cbor:"2,keyasint,omitempty"` // empty for a master
	From    string   `cbor:"3,keyasint,omitempty"`
	Subject Subject  `cbor:"4,keyasint,omitempty"`
	Names   []string `cbor:"5,keyasint,omitempty"`
	Action  string   `cbor:"6,keyasint,omitempty"` // follows the subject's name, as in "closed"
	Comment string   `cbor:"7,keyasint,omitempty"`
}

// Subject is what a deed was done to, as badmin hist writes it.
type Subject string

// The subjects.
const (
	OfHost   Subject = "Host"
	OfQueue  Subject = "Queue"
	OfJob    Subject = "Job"
	OfMaster Subject = "mbatchd"
)

// maxDeedBytes is some 200,000 ordinary deeds. The oldest go first.
const maxDeedBytes = 32 << 20

func (d *Deed) size() int {
	size := 128 + len(d.Action) + len(d.Comment)
	for _, name := range d.Names {
		size += 16 + len(name)
	}
	return size
}

func (s *State) audit(d Deed) {
	d.At = s.Now
	s.keepDeed(&d)
	s.changes.Deeds = append(s.changes.Deeds, &d)
}

func (s *State) keepDeed(d *Deed) {
	last, _, _ := s.deeds.Max()
	s.deeds.Set(last+1, d)
	for s.deedBytes += d.size(); s.deedBytes > maxDeedBytes && s.deeds.Len() > 1; {
		_, oldest, _ := s.deeds.PopMin()
		s.deedBytes -= oldest.size()
	}
}

// Deeds yields the audit trail, oldest first.
func (s *State) Deeds() iter.Seq[*Deed] {
	return func(yield func(*Deed) bool) { s.deeds.Scan(func(_ uint64, d *Deed) bool { return yield(d) }) }
}
