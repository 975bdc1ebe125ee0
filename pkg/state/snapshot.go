package state

import (
	"bufio"
	"errors"
	"fmt"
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
}

// Save writes the state. Equal states give equal bytes.
func (s *State) Save(to io.Writer) error {
	// A bufio.Writer keeps its first error for Flush.
	w := bufio.NewWriterSize(to, 64<<10)
	write := func(r record) bool { return codec.Write(w, r) == nil }
	write(record{Version: FormatVersion, Header: &s.Header})
	s.hosts.Scan(func(_ string, h *Host) bool { return write(record{Host: h}) })
	s.queues.Scan(func(_ string, q Queue) bool { return write(record{Queue: &q}) })
	s.blobs.Scan(func(d job.Digest, b blob) bool { return write(record{Blob: &Blob{d, b.data}}) })
	s.runTimes.Scan(func(cell uint32, r RunTimes) bool { return write(record{Cell: cell, RunTimes: &r}) })
	s.accounts.Scan(func(_ string, a Account) bool { return write(record{Account: &a}) })
	s.active.Scan(func(k keyed) bool { return write(record{Job: k.job}) })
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

// Load reads what Save wrote.
func Load(from io.Reader) (_ *State, err error) {
	defer func() {
		if cause := recover(); cause != nil { // records that do not fit together
			err = fmt.Errorf("the snapshot is damaged: %v", cause)
		}
	}()
	s, r := New(), bufio.NewReaderSize(from, 64<<10)
	for first := true; ; first = false {
		var rec record
		if err := codec.Read(r, codec.Unlimited, &rec); errors.Is(err, io.EOF) {
			return nil, errors.New("the snapshot is cut short")
		} else if err != nil && rec.Version <= FormatVersion {
			return nil, fmt.Errorf("reading a snapshot: %w", err)
		}
		if first || rec.Version > FormatVersion {
			if err := checkVersion("snapshot", rec.Version); err != nil {
				return nil, err
			}
		}
		if rec.Last {
			return s, nil
		}
		s.restore(rec)
		s.changes = Changes{Buckets: s.changes.Buckets[:0], Hosts: s.changes.Hosts[:0]}
	}
}

func (s *State) restore(r record) {
	switch {
	case r.Header != nil:
		if s.Header = *r.Header; s.Config != nil {
			s.adopt(s.Config)
		}
	case r.Host != nil:
		r.Host.Conf = *s.Config.Host(r.Host.Name)
		s.hosts.Set(r.Host.Name, r.Host)
	case r.Queue != nil:
		s.queues.Set(r.Queue.Name, *r.Queue)
	case r.Blob != nil:
		s.blobs.Set(r.Blob.Digest, blob{data: r.Blob.Data})
	case r.RunTimes != nil:
		s.runTimes.Set(r.Cell, *r.RunTimes)
	case r.Account != nil:
		s.accounts.Set(accountKey(r.Account.Queue, r.Account.Name), *r.Account)
	case r.Job != nil:
		s.put(nil, r.Job)
	case r.Part != nil:
		s.parts = append(s.parts, r.Part)
	case r.Deed != nil:
		s.keepDeed(r.Deed)
	case r.KeysOf != "":
		s.generations.Set(r.KeysOf, r.Generation)
	case r.Receipt != nil:
		s.keepReceipt(r.Receipt)
	}
}
