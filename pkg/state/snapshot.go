package state

import (
	"bufio"
	"io"

	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// record is one frame of a snapshot. The first holds the version and header,
// and the last says that it is the last.
type record struct {
	Version    int        `cbor:"1,keyasint,omitempty"`
	Header     *Header    `cbor:"2,keyasint,omitempty"`
	Host       *Host      `cbor:"3,keyasint,omitempty"`
	Queue      *Queue     `cbor:"4,keyasint,omitempty"`
	Blob       *Blob      `cbor:"5,keyasint,omitempty"`
	Job        *job.Job   `cbor:"6,keyasint,omitempty"`
	Receipt    *receipt   `cbor:"7,keyasint,omitempty"`
	Last       bool       `cbor:"8,keyasint,omitempty"`
	Cell       uint32     `cbor:"9,keyasint,omitempty"` // of RunTimes
	RunTimes   *RunTimes  `cbor:"10,keyasint,omitempty"`
	Account    *Account   `cbor:"11,keyasint,omitempty"`
	Deed       *Deed      `cbor:"12,keyasint,omitempty"`
	KeysOf     string     `cbor:"13,keyasint,omitempty"`
	Generation Generation `cbor:"14,keyasint,omitempty"` // of those
	Part       []byte     `cbor:"15,keyasint,omitempty"`
	Packed     *packedRun `cbor:"16,keyasint,omitempty"`
}

// Save writes the state. Equal states give equal bytes.
func (s *State) Save(to io.Writer) error {
	// A bufio.Writer keeps its first error for Flush.
	w := bufio.NewWriterSize(to, 64<<10)
	write := func(r record) bool { return codec.Write(w, &r) == nil }
	write(record{Version: s.Format(), Header: &s.Header})
	s.hosts.Scan(func(_ string, h *Host) bool { return write(record{Host: h}) })
	s.queues.Scan(func(_ string, q Queue) bool { return write(record{Queue: &q}) })
	s.blobs.Scan(func(d job.Digest, b blob) bool { return write(record{Blob: &Blob{d, b.data}}) })
	s.runTimes.Scan(func(cell uint32, r RunTimes) bool { return write(record{Cell: cell, RunTimes: &r}) })
	s.accounts.Scan(func(_ string, a Account) bool { return write(record{Account: &a}) })
	s.saveUnfinished(write)
	s.ended.Scan(func(k keyed) bool { return write(record{Job: k.job}) })
	s.receipts.Scan(func(_ RequestKey, r *receipt) bool { return write(record{Receipt: r}) })
	s.deeds.Scan(func(_ uint64, d *Deed) bool { return write(record{Deed: d}) })
	s.generations.Scan(func(name string, g Generation) bool { return write(record{KeysOf: name, Generation: g}) })
	for _, part := range s.parts {
		write(record{Part: part})
	}
	write(record{Last: true})
	return w.Flush()
}

// packedRun is packed jobs that follow each other, with the shapes that no earlier one had.
type packedRun struct {
	Shapes []codec.Raw `cbor:"1,keyasint,omitempty"`
	Jobs   []packedJob `cbor:"2,keyasint,omitempty"`
}

type packedJob struct {
	_         struct{} `cbor:",toarray"`
	ID        job.ID
	Shape     int // numbered through the whole snapshot
	Text      string
	Submitted job.Time
	UID       uint32
	Held      bool
}

func (s *State) saveUnfinished(write func(record) bool) {
	var run packedRun
	numbers := map[string]int{}
	flush := func() bool {
		defer func() { run.Shapes, run.Jobs = nil, run.Jobs[:0] }()
		return len(run.Jobs) == 0 || write(record{Packed: &run})
	}
	s.active.Scan(func(k keyed) bool {
		p := k.packed
		if p == nil {
			return flush() && write(record{Job: k.job})
		}
		number, known := numbers[p.shape.encoded]
		if !known {
			number, run.Shapes = len(numbers), append(run.Shapes, codec.Raw(p.shape.encoded))
			numbers[p.shape.encoded] = number
		}
		run.Jobs = append(run.Jobs, packedJob{ID: k.key.ID, Shape: number, Text: p.text, Submitted: p.submitted, UID: p.uid, Held: p.held})
		return len(run.Jobs) < 128 || flush()
	})
	flush()
}
