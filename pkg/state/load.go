package state

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tidwall/btree"

	"basalt/pkg/codec"
	"basalt/pkg/job"
)

// loader builds a state from a snapshot. The large indexes are sorted once, at the end.
type loader struct {
	*State
	shapes  []*shape
	senders []*sender
	shapes2 []job.Spec
	seen    repeats
	scratch Scratch
}

type unsorted struct {
	waiting []waiter
	owned   []owned
}

// Load reads what Save wrote.
func Load(from io.Reader) (_ *State, err error) {
	defer func() {
		if cause := recover(); cause != nil { // records that do not fit together
			err = fmt.Errorf("the snapshot is damaged: %v", cause)
		}
	}()
	l := loader{State: New()}
	l.unsorted = &unsorted{}
	batches, stop := make(chan decoded, 8), make(chan struct{})
	defer func() {
		close(stop)
		for range batches { // the reader is the caller's again only once that has ended
		}
	}()
	go decode(from, batches, stop)
	for batch := range batches {
		if batch.err != nil {
			return nil, batch.err
		}
		for i := range batch.records {
			if err := l.restore(&batch.records[i]); err != nil {
				return nil, err
			}
			l.changes = Changes{Hosts: l.changes.Hosts[:0], Ordered: l.changes.Ordered[:0]}
		}
	}
	filled := make(chan struct{})
	go func() {
		defer close(filled)
		fill(l.owned, l.unsorted.owned)
	}()
	fill(l.waiting, l.unsorted.waiting)
	<-filled
	l.unsorted, l.changes = nil, Changes{}
	return l.State, nil
}

type decoded struct {
	records []record
	err     error
}

// decode is half of the work of loading, and so runs beside the rest.
func decode(from io.Reader, batches chan<- decoded, stop <-chan struct{}) {
	defer close(batches)
	r := bufio.NewReaderSize(from, 256<<10)
	for first, last := true, false; !last; {
		var batch decoded
		for ; !last && len(batch.records) < 64; first = false {
			var rec record
			switch err := codec.Read(r, codec.Unlimited, &rec); {
			case first && err == nil, rec.Version > FormatVersion:
				batch.err = checkVersion("snapshot", rec.Version)
			case errors.Is(err, io.EOF):
				batch.err = errors.New("the snapshot is cut short")
			case err != nil:
				batch.err = fmt.Errorf("reading a snapshot: %w", err)
			}
			batch.records, last = append(batch.records, rec), rec.Last || batch.err != nil
		}
		select {
		case batches <- batch:
		case <-stop:
			return
		}
	}
}

func fill[T any](tree *btree.BTreeG[T], items []T) {
	slices.SortFunc(items, func(a, b T) int {
		if tree.Less(a, b) {
			return -1
		}
		return 1 // no two are equal
	})
	for _, item := range items {
		tree.Load(item)
	}
}

func (l *loader) restore(r *record) error {
	switch s := l.State; {
	case r.Header != nil:
		if s.Header = *r.Header; s.Config != nil {
			s.adopt(s.Config)
		}
	case r.Host != nil:
		r.Host.Conf = *s.Config.Host(r.Host.Name)
		if r.Host.Inventory != nil {
			l.seen.putBack(r)
			s.typical = s.Compact(r.Host.Inventory, r.Host.Name)
			s.indexRefusals(r.Host.Name, nil, r.Host.Inventory)
		}
		s.setHost(r.Host)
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
	case r.Packed != nil:
		return l.restorePacked(r.Packed)
	case r.Packed2 != nil:
		return l.restorePacked2(r.Packed2)
	case r.Part != nil:
		s.parts = append(s.parts, r.Part)
	case r.Deed != nil:
		s.keepDeed(r.Deed)
	case r.KeysOf != "":
		s.generations.Set(r.KeysOf, r.Generation)
	case r.Receipt != nil:
		s.keepReceipt(r.Receipt)
	}
	return nil
}

func (l *loader) restorePacked(run *packedRun) error {
	for _, encoded := range run.Shapes {
		var spec job.Spec
		if err := codec.Unmarshal(encoded, &spec); err != nil {
			return fmt.Errorf("reading a snapshot: %w", err)
		}
		l.shapes = append(l.shapes, l.shapeOf(&spec, encoded))
	}
	for _, from := range run.Senders {
		l.senders = append(l.senders, l.senderOf(from))
	}
	for _, saved := range run.Jobs {
		p := &packed{l.shapes[saved.Shape], l.senders[saved.Sender], saved.Text, saved.Submitted, saved.Held, saved.Rest != nil}
		entry := keyed{job.Key{ID: saved.ID}, saved.Rest, p}
		if j := saved.Rest; j != nil {
			j.Spec = new(job.Spec)
			if p.unpackSpec(j.Spec, nil); j.Allocation != nil {
				l.borrowTexts(j.Spec, j.Allocation)
				borrowStartTexts(j)
			}
		}
		l.putEntry(nil, entry.stored().Open(&l.scratch), entry)
	}
	return nil
}
