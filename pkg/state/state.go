// Package state is the replicated state machine. It is pure: it has no clock,
// I/O, randomness or map order, so every master that applies the same entries
// holds the same state.
//
// One goroutine applies entries. Others read a Copy, which costs next to nothing.
// Values are never changed in place.
package state

import (
	"iter"

	"github.com/tidwall/btree"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// State is all that the masters agree on.
type State struct {
	Header

	active      *btree.BTreeG[keyed]
	ended       *btree.BTreeG[keyed]
	hosts       *btree.Map[int, *Host] // by their places in the configuration, which has them by name
	queues      *btree.Map[string, Queue]
	blobs       *btree.Map[job.Digest, blob]
	receipts    *btree.Map[RequestKey, *receipt]
	runTimes    *btree.Map[uint32, RunTimes]
	accounts    *btree.Map[string, Account]
	deeds       *btree.Map[uint64, *Deed]
	generations *btree.Map[string, Generation]

	parts [][]byte // of a Replace

	// Indexes, which a snapshot leaves out.
	waiting    *btree.BTreeG[waiter]
	endedOrder *btree.BTreeG[dated]
	timers     *btree.BTreeG[dated]
	dependents *btree.BTreeG[edge]
	receiptAge *btree.BTreeG[*receipt]
	arrays     *btree.Map[job.ID, job.Tally]
	pools      *btree.Map[string, int64]
	gauges     *btree.BTreeG[reading]
	placed     *btree.BTreeG[job.Key]
	apps       *btree.Map[string, App]
	displaced  *btree.BTreeG[keyed]
	unusual    *btree.BTreeG[keyed] // on no host, and not plain
	lines      *btree.BTreeG[line]
	owned      *btree.BTreeG[owned]
	users      *btree.Map[string, *userRecord]
	blobUses   *btree.BTreeG[blobUse]
	refusing   *btree.BTreeG[refusing]
	mentions   *btree.BTreeG[mention]
	hostPlaces map[string]int  // never changed in place
	typical    *host.Inventory // the latest, whose memory the next may share
	hardware   uint64
	refusals   uint64
	deedBytes  int

	// Only the applying goroutine has these.
	shapes     map[string]*shape
	senders    map[sender]*sender
	memo       memo
	lastQueues []string  // of the latest batch
	unsorted   *unsorted // while a snapshot loads
	edition    *edition
	unsettled  []job.Key // jobs whose dependents must be judged again
	requeued   []job.Key // jobs whose own dependencies must be
	splits     map[job.ID]*split
	changes    Changes
}

// Header is the part of the state that is not a collection.
type Header struct {
	Now        job.Time     `cbor:"1,keyasint,omitempty"` // of the latest entry
	Epoch      uint32       `cbor:"2,keyasint,omitempty"`
	LastID     job.ID       `cbor:"3,keyasint,omitempty"`
	Config     *conf.Config `cbor:"4,keyasint,omitempty"` // nil until the first leader commits one
	LastRecord uint64       `cbor:"5,keyasint,omitempty"` // the serial number of history's latest
	RestoredAt job.Time     `cbor:"6,keyasint,omitempty"` // runs that were booked until then may have run unseen
	RunFloor   uint32       `cbor:"7,keyasint,omitempty"` // new runs are numbered above it, and so unlike any before a restore
	Unjudged   bool         `cbor:"8,keyasint,omitempty"` // dependencies have not been judged since a restore
	Formats    Formats      `cbor:"9,keyasint,omitzero"`
	Tokens     Tokens       `cbor:"10,keyasint,omitzero"`
}

// Queue is a queue's switches and counters.
type Queue struct {
	Name          string `cbor:"1,keyasint,omitempty"`
	Inactive      bool   `cbor:"2,keyasint,omitempty"` // starts no job
	Closed        bool   `cbor:"3,keyasint,omitempty"` // takes no job
	OutsideWindow bool   `cbor:"4,keyasint,omitempty"` // starts no job
	Paused        bool   `cbor:"5,keyasint,omitempty"` // its jobs are suspended

	Slots       job.Tally `cbor:"-"` // of its unfinished jobs
	PendingJobs int       `cbor:"-"`
}

// Starts reports whether the queue's jobs may be dispatched.
func (q Queue) Starts() bool { return !q.Inactive && !q.OutsideWindow }

type blob struct {
	data  []byte
	users int // who have a job with it
}

// degree is low because every entry copies the nodes that it touches.
const degree = 8

func newIndex[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: degree})
}

// New returns the state of a cluster to which nothing has happened.
func New() *State {
	return &State{
		Header: Header{Epoch: 1},
		active: newIndex(keyed.less), ended: newIndex(keyed.less),
		hosts: btree.NewMap[int, *Host](degree), queues: btree.NewMap[string, Queue](degree),
		blobs: btree.NewMap[job.Digest, blob](degree), receipts: btree.NewMap[RequestKey, *receipt](degree),
		waiting: newIndex(waiter.less), endedOrder: newIndex(dated.less), timers: newIndex(dated.less),
		dependents: newIndex(edge.less), receiptAge: newIndex((*receipt).less),
		arrays: btree.NewMap[job.ID, job.Tally](degree), pools: btree.NewMap[string, int64](degree),
		runTimes: btree.NewMap[uint32, RunTimes](degree), accounts: btree.NewMap[string, Account](degree),
		gauges: newIndex(reading.less), displaced: newIndex(keyed.less), placed: newIndex(func(a, b job.Key) bool { return a.Compare(b) < 0 }), apps: btree.NewMap[string, App](degree),
		unusual: newIndex(keyed.less), lines: newIndex(line.less),
		owned: newIndex(owned.less), users: btree.NewMap[string, *userRecord](degree), blobUses: newIndex(blobUse.less),
		refusing: newIndex(refusing.less), mentions: newIndex(mention.less),
		deeds: btree.NewMap[uint64, *Deed](degree), generations: btree.NewMap[string, Generation](degree),
	}
}

// Copy returns a view that later entries do not change. Only the applying goroutine may call it.
func (s *State) Copy() *State {
	s.edition = nil
	return &State{
		Header: s.Header, active: s.active.Copy(), ended: s.ended.Copy(), hosts: s.hosts.Copy(),
		queues: s.queues.Copy(), blobs: s.blobs.Copy(), receipts: s.receipts.Copy(),
		waiting: s.waiting.Copy(), endedOrder: s.endedOrder.Copy(), timers: s.timers.Copy(), dependents: s.dependents.Copy(),
		receiptAge: s.receiptAge.Copy(), arrays: s.arrays.Copy(), pools: s.pools.Copy(),
		runTimes: s.runTimes.Copy(), accounts: s.accounts.Copy(), gauges: s.gauges.Copy(), displaced: s.displaced.Copy(), placed: s.placed.Copy(), apps: s.apps.Copy(),
		unusual: s.unusual.Copy(), lines: s.lines.Copy(), owned: s.owned.Copy(), users: s.users.Copy(), blobUses: s.blobUses.Copy(),
		refusing: s.refusing.Copy(), refusals: s.refusals, mentions: s.mentions.Copy(),
		deeds: s.deeds.Copy(), deedBytes: s.deedBytes, hostPlaces: s.hostPlaces, typical: s.typical, hardware: s.hardware, parts: s.parts, generations: s.generations.Copy(),
	}
}

// Hardware changes whenever the configuration or an inventory does. It is no part of what the masters agree on.
func (s *State) Hardware() uint64 { return s.hardware }

// Host returns the host of that name, or nil.
func (s *State) Host(name string) *Host {
	place, known := s.hostPlaces[name]
	if !known {
		return nil
	}
	h, _ := s.hosts.Get(place)
	return h
}

// Hosts yields the hosts by name.
func (s *State) Hosts() iter.Seq[*Host] {
	return func(yield func(*Host) bool) { s.hosts.Scan(func(_ int, h *Host) bool { return yield(h) }) }
}

// Queue returns the switches and counters of a configured queue.
func (s *State) Queue(name string) Queue {
	q, _ := s.queues.Get(name)
	return q
}

// App counts the unfinished jobs of an application profile.
type App struct{ Slots, Jobs job.Tally }

// Apps yields those that have any, by name.
func (s *State) Apps() iter.Seq2[string, App] { return s.apps.Scan }

// Blob returns a stored script or environment, or nil.
func (s *State) Blob(digest job.Digest) []byte {
	b, _ := s.blobs.Get(digest)
	return b.data
}

// PoolUse returns how much of a shared resource is reserved.
func (s *State) PoolUse(pool string) int64 {
	used, _ := s.pools.Get(pool)
	return used
}
