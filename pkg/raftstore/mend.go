package raftstore

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"basalt/pkg/disk"
)

// Rewrite replaces the store with what is sound in it. Files are replaced one by one, since the directory may be a mount point.
// Unless the contents are complete, the master must not vote on the strength of it.
func (c *Contents) Rewrite() error {
	if err := c.writeLog(); err != nil {
		return fmt.Errorf("rewriting the raft log in %s: %w", c.dir, err)
	}
	snapshots, _ := os.ReadDir(filepath.Join(c.dir, snapshotsDir)) // there may be none
	for _, entry := range snapshots {
		if c.snapshot == nil || entry.Name() != c.snapshot.ID {
			if err := os.RemoveAll(snapshotPath(c.dir, entry.Name(), "")); err != nil {
				return err
			}
		}
	}
	c.Damage = nil
	return nil
}

func (c *Contents) writeLog() error {
	path := filepath.Join(c.dir, logFile)
	if err := os.RemoveAll(path + ".new"); err != nil {
		return err
	}
	bolt, _, err := openBolt(path + ".new")
	if err != nil {
		return err
	}
	c.votes.setNumber(TermKey, c.Term())
	for key, value := range c.votes {
		err = errors.Join(err, bolt.Set([]byte(key), sealValue(key, value)))
	}
	if err := errors.Join(err, bolt.StoreLogs(c.Entries), bolt.Close()); err != nil {
		return err
	}
	// The new file counts its transactions afresh.
	if err := errors.Join(os.RemoveAll(filepath.Join(c.dir, markFile)), disk.Sync(c.dir)); err != nil {
		return err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}
	return disk.Sync(c.dir)
}

// DamagedDir returns where SetAside keeps the latest store that was damaged.
func DamagedDir(dir string) string { return filepath.Join(dir, "damaged") }

// SetAside keeps the files as they are in DamagedDir, so that Rewrite or Clear destroys nothing.
func (c *Contents) SetAside() error {
	aside := DamagedDir(c.dir)
	if err := os.RemoveAll(aside); err != nil {
		return err
	}
	files, _ := fs.Glob(os.DirFS(c.dir), snapshotsDir+"/*/*")
	for _, name := range append(files, logFile) {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(aside, name)), 0o700); err != nil {
			return err
		}
		if err := os.Link(filepath.Join(c.dir, name), filepath.Join(aside, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Clear empties the store of all but a term, in which it counts as having voted. So the master heeds no leader of an earlier one.
func (c *Contents) Clear(term uint64) error {
	term = max(term, c.Term())
	c.Entries, c.snapshot, c.votes = nil, nil, votes{voteKey: []byte("?")}
	c.votes.setNumber(voteTermKey, term)
	return c.Rewrite()
}

// Rescue closes a damaged store that raft no longer uses, and rewrites it from memory with nothing lost.
// persist writes the state, which has applied the entries up to a position.
func (s *Store) Rescue(applied Position, members raft.Configuration, persist func(raft.SnapshotSink) error) error {
	if err := s.Close(); err != nil {
		return err
	}
	s.memory.Lock()
	c := &Contents{dir: s.dir, Entries: slices.Clone(s.recent), votes: maps.Clone(s.votes)}
	s.memory.Unlock()
	unapplied := slices.DeleteFunc(slices.Clone(c.Entries), func(entry *raft.Log) bool { return entry.Index <= applied.Index })
	switch {
	case applied.Index < s.mark.Snapshot || len(unapplied) > 0 && unapplied[0].Index != applied.Index+1:
		return errors.New("the state is behind the snapshot")
	case applied.Index > 0 && slices.ContainsFunc(unapplied, func(entry *raft.Log) bool { return entry.Type == raft.LogConfiguration }):
		return errors.New("the masters were being changed")
	case applied.Index > 0:
		_, transport := raft.NewInmemTransport("")
		sink, err := s.snapshots.Create(raft.SnapshotVersionMax, applied.Index, applied.Term, members, 1, transport)
		if err != nil {
			return err
		}
		if err := persist(sink); err != nil {
			return err
		}
		if c.snapshot, err = checkSnapshot(s.dir, sink.ID()); err != nil {
			return err
		}
	}
	return c.Rewrite()
}
