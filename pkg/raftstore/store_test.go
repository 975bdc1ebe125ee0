package raftstore

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

const snapshotIndex, lastIndex = 20, 120

var members = raft.Configuration{Servers: []raft.Server{{ID: "m1", Address: "m1"}, {ID: "m2", Address: "m2"}}}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func entryAt(index uint64) *raft.Log {
	return &raft.Log{Index: index, Term: 2, Data: fmt.Appendf(nil, "echo dose=%d", index)}
}

func inspected(t *testing.T, dir string) *Contents {
	t.Helper()
	c, err := Inspect(dir)
	check(t, err)
	return c
}

func opened(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(inspected(t, dir), hclog.NewNullLogger())
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func writeState(sink raft.SnapshotSink) error {
	_, err := io.WriteString(sink, "the state")
	return errors.Join(err, sink.Close())
}

// filled returns a store with a vote, a snapshot, and a log of several pages that begins shortly before it.
func filled(t *testing.T) *Store {
	t.Helper()
	s := opened(t, t.TempDir())
	check(t, s.SetUint64([]byte(TermKey), 3), s.SetUint64([]byte(voteTermKey), 3), s.Set([]byte(voteKey), []byte("m2")))
	var entries []*raft.Log
	for index := uint64(1); index < lastIndex; index++ {
		entries = append(entries, entryAt(index))
	}
	_, transport := raft.NewInmemTransport("")
	sink, err := s.Create(1, snapshotIndex, 2, members, 1, transport)
	check(t, err, s.StoreLogs(entries))
	check(t, writeState(sink), s.DeleteRange(1, snapshotIndex-5), s.StoreLog(entryAt(lastIndex)))
	return s
}

// promises is all that a master must not forget.
func promises(c *Contents) string {
	var text strings.Builder
	fmt.Fprintln(&text, c.votes)
	if c.snapshot != nil {
		state, _ := os.ReadFile(c.SnapshotFile())
		fmt.Fprintln(&text, positionOf(c.snapshot), c.snapshot.Configuration, string(state))
	}
	for _, entry := range c.Entries {
		if entry.Index > snapshotIndex {
			fmt.Fprintln(&text, entry.Index, entry.Term, entry.Type, string(entry.Data))
		}
	}
	return text.String()
}

func TestNoFlippedBitGoesUnnoticedOrPanics(t *testing.T) {
	s := filled(t)
	check(t, s.Close())
	want, id := promises(inspected(t, s.dir)), s.snapshot.Load().ID
	paths := []string{
		filepath.Join(s.dir, logFile), filepath.Join(s.dir, markFile),
		snapshotPath(s.dir, id, stateFile), snapshotPath(s.dir, id, "meta.json"),
	}
	noticed := 0
	for _, path := range paths {
		content, err := os.ReadFile(path)
		file, openErr := os.OpenFile(path, os.O_WRONLY, 0)
		check(t, err, openErr)
		for at, original := range content {
			// The beginning of a page has its structure.
			if at%os.Getpagesize() >= 256 && (original == 0 || at%31 != 0) {
				continue
			}
			_, err := file.WriteAt([]byte{original ^ 1<<((at+at/8)%8)}, int64(at))
			check(t, err)
			c := inspected(t, s.dir)
			if c.Damage != nil {
				noticed++
			}
			if got := promises(c); (c.Damage == nil || c.Complete) && got != want {
				t.Fatalf("%s, byte %d: the damage is %v, and yet:\n%s", filepath.Base(path), at, c.Damage, cmp.Diff(want, got))
			}
			_, err = file.WriteAt([]byte{original}, int64(at))
			check(t, err)
		}
		check(t, file.Close())
	}
	if noticed == 0 {
		t.Error("no flip was damage")
	}
}

func zeroPage(t *testing.T, dir string, page int) {
	t.Helper()
	file, err := os.OpenFile(filepath.Join(dir, logFile), os.O_WRONLY, 0)
	check(t, err)
	_, err = file.WriteAt(make([]byte, os.Getpagesize()), int64(page*os.Getpagesize()))
	check(t, err, file.Close())
}

func TestDamageWhileOpenIsFoundAndMendedFromMemory(t *testing.T) {
	harms := map[string]func(dir string){
		"log deleted":       func(dir string) { check(t, os.Remove(filepath.Join(dir, logFile))) },
		"log cut short":     func(dir string) { check(t, os.Truncate(filepath.Join(dir, logFile), 3*int64(os.Getpagesize()))) },
		"snapshots deleted": func(dir string) { check(t, os.RemoveAll(filepath.Join(dir, snapshotsDir))) },
	}
	for page := range 14 {
		harms[fmt.Sprint("page ", page, " zeroed")] = func(dir string) { zeroPage(t, dir, page) }
	}
	for name, harm := range harms {
		s := filled(t)
		want := promises(inspected(t, s.dir))
		harm(s.dir)
		_, _ = s.Probe(), s.Scrub()
		if s.Damage() != nil {
			check(t, s.Rescue(Position{snapshotIndex, 2}, members, writeState))
		}
		check(t, s.Close())
		if c := inspected(t, s.dir); !c.Complete || promises(c) != want {
			t.Errorf("%s: found %v while open, and then %v\n%s", name, s.Damage(), c.Damage, cmp.Diff(want, promises(c)))
		}
	}
}

func TestADamagedEntryIsNotTakenFromTheLeader(t *testing.T) {
	s := filled(t)
	for name, spoil := range map[string]func(*raft.Log){
		"data": func(e *raft.Log) { e.Data[0] ^= 1 }, "term": func(e *raft.Log) { e.Term++ },
		"type": func(e *raft.Log) { e.Type++ }, "index": func(e *raft.Log) { e.Index++ },
	} {
		entry := entryAt(lastIndex + 1)
		sealEntry(entry)
		spoil(entry)
		if s.StoreLog(entry) == nil {
			t.Errorf("an entry with another %s is stored", name)
		}
	}
	check(t, s.Damage(), s.Probe(), s.StoreLog(entryAt(lastIndex+1)))
}

// The first release uses the library alone.
func TestTheFirstReleaseSharesTheStore(t *testing.T) {
	s := filled(t)
	check(t, s.Close())
	old, err := raftboltdb.NewBoltStore(filepath.Join(s.dir, logFile))
	check(t, err)
	if term, err := old.GetUint64([]byte(TermKey)); term != 3 || err != nil {
		t.Errorf("it reads the term %d, %v", term, err)
	}
	check(t, old.SetUint64([]byte(TermKey), 4), old.Set([]byte(voteKey), []byte("m1")), old.StoreLog(entryAt(lastIndex+1)), old.Close())
	check(t, inspected(t, s.dir).Damage, opened(t, s.dir).Close())
	c := inspected(t, s.dir)
	if last := c.Entries[len(c.Entries)-1]; c.Damage != nil || c.Term() != 4 || last.Index != lastIndex+1 || last.Extensions == nil {
		t.Errorf("damage %v, term %d, last entry %+v", c.Damage, c.Term(), last)
	}
}
