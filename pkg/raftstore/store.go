// Package raftstore keeps one master's raft log, vote and snapshots. It gives raft nothing that fails
// its checksum, reports damage instead of panicking, and rewrites a store of which enough is left.
package raftstore

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"basalt/pkg/disk"
)

// What a store's directory holds.
const (
	logFile      = "log.db"
	markFile     = "mark"
	snapshotsDir = "snapshots"
	stateFile    = "state.bin" // in a snapshot
)

// Store is raft's log store, stable store and snapshot store.
type Store struct {
	dir       string
	snapshots *raft.FileSnapshotStore
	snapshot  atomic.Pointer[raft.SnapshotMeta] // the latest
	damage    atomic.Pointer[error]
	damaged   chan struct{}

	terms sync.Mutex // held while a term is stored, and taken before files

	files    sync.Mutex // held while the disk is used, and taken before memory
	bolt     *raftboltdb.BoltStore
	logFile  *os.File // bbolt's
	markFile *os.File
	mark     mark
	failure  error // of the latest append

	// Raft panics if it cannot read an entry that it must apply, so those never come from the disk.
	memory sync.Mutex
	recent []*raft.Log // with no gap: all that are yet to be applied, and a few more
	votes  votes
}

// keptApplied entries stay in memory for a master that is a little behind.
const keptApplied = 64

// Open opens or creates a store in which Inspect has found no damage.
func Open(c *Contents, logger hclog.Logger) (*Store, error) {
	s := &Store{dir: c.dir, damaged: make(chan struct{}), recent: c.Entries, votes: c.votes}
	s.snapshot.Store(c.snapshot)
	s.mark = mark{VoteTerm: c.votes.number(voteTermKey), Snapshot: positionOf(c.snapshot).Index}
	if err := s.openFiles(logger); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the raft log in %s: %w", c.dir, err), s.Close())
	}
	s.sealOldEntries()
	s.Applied(s.mark.Snapshot)
	return s, nil
}

func openBolt(path string) (bolt *raftboltdb.BoltStore, file *os.File, err error) {
	options := &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
	options.OpenFile = func(name string, flags int, mode os.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flags, mode)
		return file, err
	}
	bolt, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: options})
	return bolt, file, err
}

func (s *Store) openFiles(logger hclog.Logger) error {
	// Raft leaves a snapshot that a crash has cut short.
	unfinished, _ := fs.Glob(os.DirFS(s.dir), snapshotsDir+"/*.tmp")
	for _, name := range unfinished {
		_ = os.RemoveAll(filepath.Join(s.dir, name)) // raft warns of any that stays
	}
	err := s.use(func() (err error) {
		s.bolt, s.logFile, err = openBolt(filepath.Join(s.dir, logFile))
		if err != nil {
			return err
		}
		h, err := readHeader(s.logFile)
		if err != nil {
			return err
		}
		s.mark.Transaction = h.Transaction
		s.mark.LastIndex, err = s.bolt.LastIndex()
		return err
	})
	if err != nil {
		return err
	}
	if s.markFile, err = os.OpenFile(filepath.Join(s.dir, markFile), os.O_CREATE|os.O_WRONLY, 0o600); err != nil {
		return err
	}
	s.writeMark()
	if s.snapshots, err = raft.NewFileSnapshotStoreWithLogger(s.dir, 2, logger); err != nil {
		return err
	}
	return errors.Join(disk.Sync(s.dir), disk.Sync(filepath.Dir(s.dir)))
}

// sealOldEntries protects those that were stored without a checksum from now on.
func (s *Store) sealOldEntries() {
	var unsealed []*raft.Log
	for _, entry := range s.recent {
		if len(entry.Extensions) == 0 {
			sealEntry(entry)
			unsealed = append(unsealed, entry)
		}
	}
	if len(unsealed) > 0 {
		_ = s.use(func() error { return s.committed(s.bolt.StoreLogs(unsealed)) }) // on a full disk they stay as they are
	}
}

// Close may be called again.
func (s *Store) Close() error {
	s.files.Lock()
	defer s.files.Unlock()
	_ = s.markFile.Close() // it may be behind
	switch {
	case s.bolt == nil:
		return nil
	case s.Damage() != nil:
		go s.bolt.Close() // a panic may have left one of its locks held
		return nil
	}
	return s.bolt.Close()
}

// Damaged is closed once damage has been found. The store then refuses all use of its log's file.
func (s *Store) Damaged() <-chan struct{} { return s.damaged }

// Damage returns the first that was found, or nil.
func (s *Store) Damage() error { return *cmp.Or(s.damage.Load(), new(error)) }

func (s *Store) fail(damage error) error {
	if s.damage.CompareAndSwap(nil, &damage) {
		close(s.damaged)
	}
	return damage
}

// isDamage tells a fault of a file from one of the process, such as a lack of descriptors or of permission.
func isDamage(err error) bool {
	errno, fromKernel := errors.AsType[syscall.Errno](err)
	return !fromKernel || slices.Contains([]syscall.Errno{syscall.ENOENT, syscall.EIO, syscall.EBADMSG, syscall.EUCLEAN}, errno)
}

// use runs work on the log's file. bbolt panics on a bad page, and faults on a file that has been cut short.
func (s *Store) use(work func() error) (err error) {
	s.files.Lock()
	defer s.files.Unlock()
	if err := s.Damage(); err != nil {
		return err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = s.fail(fmt.Errorf("%s has a malformed page: %v", logFile, cause))
		}
	}()
	return work()
}

// committed takes the outcome of one transaction, and moves the mark.
func (s *Store) committed(err error) error {
	if err != nil {
		return err
	}
	s.mark.Transaction++
	s.mark.LastIndex, err = s.bolt.LastIndex()
	s.writeMark()
	return err
}

func (s *Store) writeMark() {
	_, _ = s.markFile.WriteAt(s.mark.encode(), 0) // it may be behind
}

// FirstIndex returns 0 for an empty log.
func (s *Store) FirstIndex() (index uint64, err error) {
	err = s.use(func() (err error) {
		index, err = s.bolt.FirstIndex()
		return err
	})
	return index, err
}

// LastIndex returns 0 for an empty log.
func (s *Store) LastIndex() (uint64, error) {
	s.files.Lock()
	defer s.files.Unlock()
	return s.mark.LastIndex, nil
}

// GetLog returns an entry that is sound.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	if recent := s.recall(index); recent != nil {
		*entry = *recent
		return nil
	}
	return s.use(func() error { return s.read(index, entry) })
}

func (s *Store) recall(index uint64) *raft.Log {
	s.memory.Lock()
	defer s.memory.Unlock()
	if len(s.recent) == 0 || index < s.recent[0].Index || index > s.recent[len(s.recent)-1].Index {
		return nil
	}
	return s.recent[index-s.recent[0].Index]
}

func (s *Store) read(index uint64, entry *raft.Log) error {
	*entry = raft.Log{}
	err := s.bolt.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return err
	}
	if err = cmp.Or(err, checkEntry(index, entry)); err != nil {
		return s.fail(fmt.Errorf("%s: %w", logFile, err))
	}
	return nil
}

// StoreLog is StoreLogs for one entry.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs seals the entries that are new, and refuses one that another master has sent damaged.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	for i, entry := range entries {
		if err := checkEntry(entries[0].Index+uint64(i), entry); err != nil {
			return fmt.Errorf("the leader's log is damaged, so stop its mbatchd: %w", err)
		}
		sealEntry(entry)
	}
	return s.use(func() error {
		s.failure = s.committed(s.bolt.StoreLogs(entries))
		if s.failure == nil {
			s.remember(entries)
		}
		return s.failure
	})
}

func (s *Store) remember(entries []*raft.Log) {
	s.memory.Lock()
	defer s.memory.Unlock()
	if n := len(s.recent); n > 0 && s.recent[n-1].Index+1 != entries[0].Index {
		s.recent = nil // a snapshot has replaced them
	}
	s.recent = append(s.recent, entries...)
}

// Applied lets the entries up to an index leave memory.
func (s *Store) Applied(index uint64) {
	s.memory.Lock()
	defer s.memory.Unlock()
	for len(s.recent) > 0 && s.recent[0].Index+keptApplied <= index {
		s.recent[0] = nil
		s.recent = s.recent[1:]
	}
}

// DeleteRange removes entries from the log's beginning or its end.
func (s *Store) DeleteRange(first, last uint64) error {
	return s.use(func() error {
		if err := s.committed(s.bolt.DeleteRange(first, last)); err != nil {
			return err
		}
		s.memory.Lock()
		defer s.memory.Unlock()
		s.recent = slices.DeleteFunc(s.recent, func(entry *raft.Log) bool { return first <= entry.Index && entry.Index <= last })
		return nil
	})
}

// Get returns nil for a key that has no value.
func (s *Store) Get(key []byte) ([]byte, error) {
	s.memory.Lock()
	defer s.memory.Unlock()
	return s.votes[string(key)], nil
}

// GetUint64 returns 0 for a key that has no value.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	s.memory.Lock()
	defer s.memory.Unlock()
	return s.votes.number(string(key)), nil
}

// Set stores a term or a vote.
func (s *Store) Set(key, value []byte) error {
	return s.use(func() error {
		if err := s.bolt.Set(key, sealValue(string(key), value)); err != nil {
			return err
		}
		s.memory.Lock()
		s.votes[string(key)] = bytes.Clone(value)
		s.mark.VoteTerm = s.votes.number(voteTermKey)
		s.memory.Unlock()
		return s.committed(nil)
	})
}

// SetUint64 stores a term, unless it has that one or a later. Raft's writes of it may overtake each other on a slow disk.
func (s *Store) SetUint64(key []byte, term uint64) error {
	s.terms.Lock()
	defer s.terms.Unlock()
	if stored, _ := s.GetUint64(key); term <= stored {
		return nil
	}
	return s.Set(key, binary.BigEndian.AppendUint64(nil, term))
}
