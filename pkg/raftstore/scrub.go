package raftstore

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"basalt/pkg/disk"
)

// Probe returns once the disk has taken a write, so it hangs while the disk does. It also notices files that have been deleted.
func (s *Store) Probe() error {
	if latest := s.snapshot.Load(); latest != nil {
		if _, err := os.Stat(snapshotPath(s.dir, latest.ID, stateFile)); err != nil {
			_ = s.blameSnapshot(latest.ID, err) // use returns any damage
		}
	}
	err := s.use(func() error {
		opened, err := s.logFile.Stat()
		if err == nil && disk.Replaced(filepath.Join(s.dir, logFile), opened) {
			return s.fail(fmt.Errorf("%s is gone", logFile))
		}
		s.writeMark()
		return s.failure
	})
	return cmp.Or(err, s.markFile.Sync())
}

// Scrub reads back all that a restart would need, while memory still has what could replace it. It returns any damage.
func (s *Store) Scrub() error {
	latest := s.snapshot.Load()
	if latest != nil {
		if _, err := checkSnapshot(s.dir, latest.ID); err != nil {
			_ = s.blameSnapshot(latest.ID, err) // it is returned below
		}
	}
	_ = s.use(s.scrubVotes) // likewise
	last, _ := s.LastIndex()
	for index := positionOf(latest).Index + 1; index <= last && s.Damage() == nil; index++ {
		_ = s.use(func() error { return s.scrubEntry(index) }) // likewise
	}
	return s.Damage()
}

func (s *Store) scrubVotes() error {
	h, err := readHeader(s.logFile)
	if err != nil || h.Transaction < s.mark.Transaction {
		return s.fail(fmt.Errorf("%s has a malformed header", logFile))
	}
	s.memory.Lock()
	votes := maps.Clone(s.votes)
	s.memory.Unlock()
	for key, want := range votes {
		stored, _ := s.bolt.Get([]byte(key)) // one that is gone differs
		if value, _ := unsealValue(key, stored); !bytes.Equal(value, want) {
			return s.fail(fmt.Errorf("%s: the value %q fails its checksum", logFile, key))
		}
	}
	return nil
}

func (s *Store) scrubEntry(index uint64) error {
	if index <= s.mark.Snapshot || index > s.mark.LastIndex {
		return nil // raft may have removed it since
	}
	err := s.read(index, &raft.Log{})
	if errors.Is(err, raft.ErrLogNotFound) {
		return s.fail(fmt.Errorf("%s lacks entry %d", logFile, index))
	}
	return err
}
