// Package state is the replicated state machine. It is pure: it has no clock,
// I/O, randomness or map order, so every master that applies the same entries
// holds the same state.
//
// One goroutine applies entries. Others read a Copy, which costs next to nothing.
// Values are never changed in place.
package state

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

// FormatVersion is the version of entries and snapshots that this build writes.
const FormatVersion = 1

// State is all that the masters agree on.
type State struct {
	Header

	active   *btree.Map[job.ID, *job.Job]
	ended    *btree.Map[job.ID, *job.Job]
	hosts    *btree.Map[string, *Host]
	queues   *btree.Map[string, Queue]
	blobs    *btree.Map[job.Digest, blob]
	receipts *btree.Map[RequestKey, *receipt]

	// Indexes, which a snapshot leaves out.
	waiting    *btree.BTreeG[waiter]
	endedOrder *btree.BTreeG[dated[job.ID]]
	receiptAge *btree.BTreeG[dated[RequestKey]]

	changes Changes
}

// Header is the part of the state that is not a collection.
type Header struct {
	Now    job.Time     `cbor:"1,keyasint,omitempty"` // of the latest entry
	Epoch  uint32       `cbor:"2,keyasint,omitempty"`
	LastID job.ID       `cbor:"3,keyasint,omitempty"`
	Config *conf.Config `cbor:"4,keyasint,omitempty"` // nil until the first leader commits one
}

// Queue is a queue's switches and counters. The counters count slots.
type Queue struct {
	Name     string `cbor:"1,keyasint,omitempty"`
	Inactive bool   `cbor:"2,keyasint,omitempty"` // starts no job
	Closed   bool   `cbor:"3,keyasint,omitempty"` // takes no job

	Waiting, Held, Booked int `cbor:"-"`
	PendingJobs           int `cbor:"-"` // jobs, and not slots
}

type blob struct {
	data  []byte
	users int
}

type dated[K ~uint64 | ~string] struct {
	at  job.Time
	key K
}

func (a dated[K]) less(b dated[K]) bool { return a.at < b.at || a.at == b.at && a.key < b.key }

func newIndex[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: degree})
}

// degree is low because every entry copies the nodes that it touches.
const degree = 12

// New returns the state of a cluster to which nothing has happened.
func New() *State {
	return &State{
		Header:     Header{Epoch: 1},
		active:     btree.NewMap[job.ID, *job.Job](degree),
		ended:      btree.NewMap[job.ID, *job.Job](degree),
		hosts:      btree.NewMap[string, *Host](degree),
		queues:     btree.NewMap[string, Queue](degree),
		blobs:      btree.NewMap[job.Digest, blob](degree),
		receipts:   btree.NewMap[RequestKey, *receipt](degree),
		waiting:    newIndex(waiter.less),
		endedOrder: newIndex(dated[job.ID].less),
		receiptAge: newIndex(dated[RequestKey].less),
	}
}

// Copy returns a view that later entries do not change. Only the applying goroutine may call it.
func (s *State) Copy() *State {
	return &State{
		Header: s.Header, active: s.active.Copy(), ended: s.ended.Copy(), hosts: s.hosts.Copy(),
		queues: s.queues.Copy(), blobs: s.blobs.Copy(), receipts: s.receipts.Copy(),
		waiting: s.waiting.Copy(), endedOrder: s.endedOrder.Copy(), receiptAge: s.receiptAge.Copy(),
	}
}

func values[K ~uint64 | ~string, V any](m *btree.Map[K, V]) iter.Seq[V] {
	return func(yield func(V) bool) { m.Scan(func(_ K, v V) bool { return yield(v) }) }
}

// Job returns the job with that ID, or nil.
func (s *State) Job(id job.ID) *job.Job {
	j, ok := s.active.Get(id)
	if !ok {
		j, _ = s.ended.Get(id)
	}
	return j
}

// Unfinished yields the jobs that have not ended, oldest first.
func (s *State) Unfinished() iter.Seq[*job.Job] { return values(s.active) }

// Ended yields the jobs that ended within CLEAN_PERIOD, oldest first.
func (s *State) Ended() iter.Seq[*job.Job] { return values(s.ended) }

// Host returns the host of that name, or nil.
func (s *State) Host(name string) *Host {
	h, _ := s.hosts.Get(name)
	return h
}

// Hosts yields the hosts by name.
func (s *State) Hosts() iter.Seq[*Host] { return values(s.hosts) }

// Queue returns the switches and counters of a configured queue.
func (s *State) Queue(name string) Queue {
	q, _ := s.queues.Get(name)
	return q
}

// Blob returns a stored script or environment, or nil.
func (s *State) Blob(digest job.Digest) []byte {
	b, _ := s.blobs.Get(digest)
	return b.data
}

// Bucket names a set of waiting jobs that fit in exactly the same places.
type Bucket string

type waiter struct {
	bucket Bucket
	id     job.ID
}

func (a waiter) less(b waiter) bool {
	order := strings.Compare(string(a.bucket), string(b.bucket))
	return order < 0 || order == 0 && a.id < b.id
}

// Buckets yields each bucket with its oldest job.
func (s *State) Buckets() iter.Seq2[Bucket, *job.Job] {
	return func(yield func(Bucket, *job.Job) bool) {
		for w, ok := s.waiting.Min(); ok && yield(w.bucket, s.Job(w.id)); {
			w, ok = s.after(waiter{w.bucket, ^job.ID(0)})
		}
	}
}

// NextInBucket returns the job that waits behind id, or nil.
func (s *State) NextInBucket(bucket Bucket, id job.ID) *job.Job {
	if w, ok := s.after(waiter{bucket, id + 1}); ok && w.bucket == bucket {
		return s.Job(w.id)
	}
	return nil
}

func (s *State) after(pivot waiter) (first waiter, found bool) {
	s.waiting.Ascend(pivot, func(w waiter) bool {
		first, found = w, true
		return false
	})
	return first, found
}
