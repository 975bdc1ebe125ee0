package state

import (
	"bufio"
	"io"
	"slices"

	"basalt/pkg/codec"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/mig"
)

// record is one frame of a snapshot. The first holds the version and header,
// and the last says that it is the last.
type record struct {
	Version    int         `cbor:"1,keyasint,omitempty"`
	Header     *Header     `cbor:"2,keyasint,omitempty"`
	Host       *Host       `cbor:"3,keyasint,omitempty"`
	Queue      *Queue      `cbor:"4,keyasint,omitempty"`
	Blob       *Blob       `cbor:"5,keyasint,omitempty"`
	Job        *job.Job    `cbor:"6,keyasint,omitempty"`
	Receipt    *receipt    `cbor:"7,keyasint,omitempty"`
	Last       bool        `cbor:"8,keyasint,omitempty"`
	Cell       uint32      `cbor:"9,keyasint,omitempty"` // of RunTimes
	RunTimes   *RunTimes   `cbor:"10,keyasint,omitempty"`
	Account    *Account    `cbor:"11,keyasint,omitempty"`
	Deed       *Deed       `cbor:"12,keyasint,omitempty"`
	KeysOf     string      `cbor:"13,keyasint,omitempty"`
	Generation Generation  `cbor:"14,keyasint,omitempty"` // of those
	Part       []byte      `cbor:"15,keyasint,omitempty"`
	Packed2    *packedRun2 `cbor:"16,keyasint,omitempty"`
	Packed     *packedRun  `cbor:"17,keyasint,omitempty"`
	// These say what a Host leaves out, since the GPU or the host before it had the same.
	SameProfiles []int `cbor:"18,keyasint,omitempty"` // by the GPU's place in the inventory
	SameThreads  bool  `cbor:"19,keyasint,omitempty"`
}

// Save writes the state. States that the same entries have made give equal bytes.
func (s *State) Save(to io.Writer) error {
	// A bufio.Writer keeps its first error for Flush.
	w := bufio.NewWriterSize(to, 64<<10)
	write := func(r record) bool { return codec.Write(w, &r) == nil }
	write(record{Version: s.Format(), Header: &s.Header})
	var seen repeats
	s.hosts.Scan(func(_ int, h *Host) bool { return write(seen.leaveOut(h)) })
	s.queues.Scan(func(_ string, q Queue) bool { return write(record{Queue: &q}) })
	s.blobs.Scan(func(d job.Digest, b blob) bool { return write(record{Blob: &Blob{d, b.data}}) })
	s.runTimes.Scan(func(cell uint32, r RunTimes) bool { return write(record{Cell: cell, RunTimes: &r}) })
	s.accounts.Scan(func(_ string, a Account) bool { return write(record{Account: &a}) })
	s.saveJobs(write)
	s.receipts.Scan(func(_ RequestKey, r *receipt) bool { return write(record{Receipt: r}) })
	s.deeds.Scan(func(_ uint64, d *Deed) bool { return write(record{Deed: d}) })
	s.generations.Scan(func(name string, g Generation) bool { return write(record{KeysOf: name, Generation: g}) })
	for _, part := range s.parts {
		write(record{Part: part})
	}
	write(record{Last: true})
	return w.Flush()
}

// repeats is the latest of the long lists that many hosts have alike.
type repeats struct {
	profiles []mig.Profile
	threads  []host.Thread
	gpus     []host.GPU // of the latest record
}

func (seen *repeats) leaveOut(h *Host) record {
	if h.Inventory == nil {
		return record{Host: h}
	}
	r, inv := record{Host: new(*h)}, new(*h.Inventory)
	seen.gpus = append(seen.gpus[:0], inv.GPUs...)
	if r.Host.Inventory = inv; len(inv.GPUs) > 0 {
		inv.GPUs = seen.gpus
	}
	if r.SameThreads = slices.Equal(inv.Threads, seen.threads); r.SameThreads {
		inv.Threads = nil
	} else {
		seen.threads = inv.Threads
	}
	for i, g := range inv.GPUs {
		if len(g.Profiles) > 0 && mig.SameProfiles(g.Profiles, seen.profiles) {
			r.SameProfiles, inv.GPUs[i].Profiles = append(r.SameProfiles, i), nil
		} else if len(g.Profiles) > 0 {
			seen.profiles = g.Profiles
		}
	}
	return r
}

func (seen *repeats) putBack(r *record) {
	inv := r.Host.Inventory
	if r.SameThreads {
		inv.Threads = seen.threads
	}
	seen.threads = inv.Threads
	for i := range inv.GPUs {
		if g := &inv.GPUs[i]; slices.Contains(r.SameProfiles, i) {
			g.Profiles = seen.profiles
		} else if len(g.Profiles) > 0 {
			seen.profiles = g.Profiles
		}
	}
}

// packedRun is packed jobs that follow each other, with the shapes and senders that no earlier one had.
type packedRun struct {
	Shapes  []codec.Raw `cbor:"1,keyasint,omitempty"`
	Jobs    []packedJob `cbor:"2,keyasint,omitempty"`
	Senders []sender    `cbor:"3,keyasint,omitempty"`
}

type packedJob struct {
	_             struct{} `cbor:",toarray"`
	ID            job.ID
	Shape, Sender int // numbered through the whole snapshot
	Text          string
	Submitted     job.Time
	Held          bool
	Rest          *job.Job // without its spec; nil if nothing has happened to it
}

// numbering gives equal values one number. Most are also the same in memory, which is quicker to see.
type numbering[P comparable, V comparable] struct {
	byPointer map[P]int
	byValue   map[V]int
}

func (n *numbering[P, V]) of(pointer P, value V) (number int, fresh bool) {
	number, known := n.byPointer[pointer]
	if known {
		return number, false
	} else if n.byPointer == nil {
		n.byPointer, n.byValue = map[P]int{}, map[V]int{}
	}
	if number, known = n.byValue[value]; !known {
		number = len(n.byValue)
		n.byValue[value] = number
	}
	n.byPointer[pointer] = number
	return number, !known
}

func (s *State) saveJobs(write func(record) bool) {
	var run packedRun
	var shapes numbering[*shape, string]
	var senders numbering[*sender, sender]
	flush := func() bool {
		defer func() { run = packedRun{Jobs: run.Jobs[:0]} }()
		return len(run.Jobs) == 0 || write(record{Packed: &run})
	}
	rests := make([]job.Job, 128)
	save := func(k keyed) bool {
		p := k.packed
		if p == nil {
			return flush() && write(record{Job: k.job})
		}
		saved := packedJob{ID: k.key.ID, Text: p.text, Submitted: p.submitted, Held: p.held}
		var fresh bool
		if saved.Shape, fresh = shapes.of(p.shape, p.shape.encoded); fresh {
			run.Shapes = append(run.Shapes, codec.Raw(p.shape.encoded))
		}
		if saved.Sender, fresh = senders.of(p.sender, *p.sender); fresh {
			run.Senders = append(run.Senders, *p.sender)
		}
		if p.changed {
			saved.Rest = &rests[len(run.Jobs)]
			*saved.Rest = *k.job
			saved.Rest.Spec = nil
		}
		run.Jobs = append(run.Jobs, saved)
		return len(run.Jobs) < len(rests) || flush()
	}
	s.active.Scan(save)
	s.ended.Scan(save)
	flush()
}
