package raftstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"
)

// Contents is what is sound in a store's directory.
type Contents struct {
	// Damage is the first that was found, or nil.
	Damage error
	// Complete is set if nothing that this master has acknowledged is lost, though there may be damage.
	Complete bool
	// Empty is set if the directory holds no store, nor any part of one.
	Empty bool
	// Entries have no gap, and reach back to the snapshot or further.
	Entries []*raft.Log

	dir      string
	snapshot *raft.SnapshotMeta // nil if there is none
	votes    votes
}

// Inspect reads a whole store that is not open, and changes nothing. Damage is no error.
func Inspect(dir string) (*Contents, error) {
	c := &Contents{dir: dir, votes: votes{}}
	marked := readMark(dir)
	newest, err := c.findSnapshot()
	if err != nil {
		return nil, err
	}
	newest = max(newest, marked.Snapshot)
	file, err := os.Open(filepath.Join(dir, logFile))
	switch {
	case errors.Is(err, fs.ErrNotExist) && newest == 0 && marked == (mark{}):
		c.Empty = true
		return c, nil
	case errors.Is(err, fs.ErrNotExist):
		c.Damage = fmt.Errorf("%s is gone", logFile)
		return c, nil
	case err != nil:
		return nil, err
	}
	defer file.Close()
	log := c.readLog(file)
	c.keepEntries(log.entries)
	loss := c.findLoss(log, marked, newest)
	c.Complete = loss == nil
	if log.damage != nil {
		c.Damage = cmp.Or(c.Damage, fmt.Errorf("%s: %w", logFile, log.damage))
	}
	c.Damage = cmp.Or(c.Damage, loss)
	return c, nil
}

// Term returns the latest term that this master is known to have seen.
func (c *Contents) Term() uint64 {
	return max(c.votes.number(TermKey), c.votes.number(voteTermKey), c.last().Term)
}

// LastIndex returns how far the sound part reaches.
func (c *Contents) LastIndex() uint64 { return c.last().Index }

// Position is an entry's place in the log.
type Position struct{ Index, Term uint64 }

func positionOf(snapshot *raft.SnapshotMeta) Position {
	if snapshot == nil {
		return Position{}
	}
	return Position{snapshot.Index, snapshot.Term}
}

// last returns how far the snapshot and the entries reach.
func (c *Contents) last() Position {
	last := positionOf(c.snapshot)
	if n := len(c.Entries); n > 0 && c.Entries[n-1].Index > last.Index {
		return Position{c.Entries[n-1].Index, c.Entries[n-1].Term}
	}
	return last
}

// foundLog is what could be read of the log's file.
type foundLog struct {
	entries     map[uint64]*raft.Log
	lastIndex   uint64
	transaction uint64
	damage      error // the first of any kind
	badPage     error
	badVote     error
}

func (c *Contents) readLog(file *os.File) foundLog {
	h, err := readHeader(file)
	if err != nil {
		return foundLog{damage: err, badPage: err}
	}
	log := foundLog{entries: map[uint64]*raft.Log{}, transaction: h.Transaction}
	p := &pages{file: file, header: h, visited: map[uint64]bool{}}
	buckets := p.walkBuckets(func(bucket string, key, value []byte) {
		if bucket == "conf" {
			value, err := unsealValue(string(key), value)
			if err == nil {
				c.votes[string(key)] = value
			}
			log.badVote = cmp.Or(log.badVote, err)
			return
		}
		if len(key) != 8 {
			p.note(fmt.Errorf("the key %x is no index", key))
			return
		}
		index := binary.BigEndian.Uint64(key)
		entry, err := decodeEntry(index, value)
		if err == nil {
			log.entries[index] = entry
		}
		log.lastIndex, log.damage = max(log.lastIndex, index), cmp.Or(log.damage, err)
	})
	if !slices.Equal(buckets, []string{"conf", "logs"}) {
		p.note(fmt.Errorf("it has the buckets %q", buckets))
	}
	log.badPage = p.damage
	if c.votes[voteTermKey] != nil && c.votes[voteKey] == nil {
		log.badVote = cmp.Or(log.badVote, log.badPage) // otherwise a crash came between the two
	}
	log.damage = cmp.Or(log.badPage, log.damage, log.badVote)
	return log
}

var msgpack = &codec.MsgpackHandle{}

func decodeEntry(index uint64, value []byte) (*raft.Log, error) {
	entry := &raft.Log{}
	if codec.NewDecoderBytes(value, msgpack).Decode(entry) != nil {
		return nil, fmt.Errorf("entry %d cannot be decoded", index)
	}
	return entry, checkEntry(index, entry)
}

// keepEntries takes those that are joined to the snapshot. Raft leaves a gap before one that it was sent.
func (c *Contents) keepEntries(entries map[uint64]*raft.Log) {
	first := positionOf(c.snapshot).Index + 1
	for entries[first-1] != nil {
		first--
	}
	for index := first; entries[index] != nil; index++ {
		c.Entries = append(c.Entries, entries[index])
	}
}

// findLoss says what the master may have acknowledged and no longer has. newest is the index of the latest snapshot that it made.
func (c *Contents) findLoss(log foundLog, marked mark, newest uint64) error {
	want := max(newest, log.lastIndex)
	switch {
	case log.transaction < marked.Transaction:
		return fmt.Errorf("%s lacks its latest changes", logFile)
	case log.transaction == marked.Transaction:
		want = max(want, marked.LastIndex)
	case log.badPage != nil: // nothing tells where it ended
		return log.badPage
	}
	term, voteTerm := c.votes.number(TermKey), c.votes.number(voteTermKey)
	switch last := c.last(); {
	case log.transaction == 0:
		return log.badPage
	case last.Index < want:
		return fmt.Errorf("neither a snapshot nor %s has entry %d of %d", logFile, last.Index+1, want)
	case log.badVote != nil || term < c.Term() || voteTerm < marked.VoteTerm:
		return fmt.Errorf("%s lacks the latest term or vote", logFile)
	}
	return nil
}
