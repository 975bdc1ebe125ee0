package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"basalt/pkg/daemon"
	"basalt/pkg/history"
	"basalt/pkg/raftstore"
)

// The files of a master that are damaged, as patterns.
const (
	raftLog     = "raft/log.db"
	snapshot    = "raft/snapshots/*[0-9]/state.bin"
	historyFile = "history/history.db"
)

// spoiler changes a file that is open and has some content.
type spoiler func(file *os.File, content []byte)

// commands returns where a file holds a job's command. Some are copies that no longer count.
func commands(content []byte) (offsets []int64) {
	for at := 0; ; at++ {
		next := bytes.Index(content[at:], []byte("./job.sh"))
		if next < 0 {
			return offsets
		}
		at += next
		offsets = append(offsets, int64(at))
	}
}

// someCommands picks enough that one is likely to count.
func (f fault) someCommands(content []byte) []int64 {
	offsets := commands(content)
	f.random.Shuffle(len(offsets), func(a, b int) { offsets[a], offsets[b] = offsets[b], offsets[a] })
	return offsets[:min(len(offsets), 8)]
}

// flipBit flips one anywhere, and one in each of some commands, which only a checksum can tell.
func (f fault) flipBit() bool {
	return f.damage(func(file *os.File, content []byte) {
		const header = 100 // a flip in SQLite's may be taken for a later format
		offsets := f.someCommands(content)
		if f.random.IntN(3) == 0 {
			offsets = append(offsets, header+f.random.Int64N(int64(len(content)-header)))
		}
		for _, at := range offsets {
			must(file.WriteAt([]byte{content[at] ^ 1<<f.random.IntN(8)}, at))
		}
	})
}

// losePage zeroes the pages of some commands, or deletes the file.
func (f fault) losePage() bool {
	return f.damage(func(file *os.File, content []byte) {
		if f.random.IntN(4) == 0 {
			_ = os.Remove(file.Name()) // a master that runs may have replaced it
			return
		}
		const page = 4096
		for _, at := range f.someCommands(content) {
			must(file.WriteAt(make([]byte, page), at/page*page))
		}
	})
}

// damage spoils a file of one master, which may be running. Three masters survive that for one at a time.
func (f fault) damage(spoil spoiler) bool {
	if !f.rebuilding.TryLock() {
		return false
	}
	defer f.rebuilding.Unlock()
	n, pattern, running := f.master(), pick(f.random, raftLog, raftLog, snapshot, historyFile, historyFile), f.random.IntN(3) == 0
	if eventually(10*time.Second, func() error { return f.whole(f.masters()...) }) != nil || !n.diskFault.TryLock() {
		return false
	}
	defer n.diskFault.Unlock()
	f.log.Info(f.kind, "victim", n, "file", pattern, "running", running, "leader", f.leading.Load())
	var path string
	if running {
		path = n.spoil(pattern, spoil)
		time.Sleep(between(f.random, time.Second, 7*time.Second))
	}
	// It restarts in either case, so that no damage lies in wait for the next fault of this kind.
	release := n.stopMaster()
	if !running {
		path = n.spoil(pattern, spoil)
	}
	damaged := n.damagedFile(path)
	syncDisk(n.dirs.Local)
	release()
	if path == "" {
		return false
	}
	f.count(damageTable, filepath.Base(path), 1)
	err := eventually(*settle, func() error {
		if now, err := readVersion(path); damaged != nil && err == nil && now.inode == damaged.inode && now.born == damaged.born {
			return fmt.Errorf("%v goes on with it", n)
		}
		return f.whole(n)
	})
	if err != nil {
		f.violate(mends, "%s was damaged, and %v", path, err)
	}
	return true
}

// stopMaster returns once its mbatchd has closed its files, and keeps that from starting until release is called.
func (n *node) stopMaster() (release func()) {
	s := n.daemons[daemon.Master]
	for release == nil {
		time.Sleep(10 * time.Millisecond)
		release = s.end(syscall.SIGTERM)
	}
	for s.running() != nil {
		time.Sleep(10 * time.Millisecond)
	}
	return release
}

// spoil returns the path of the file, or "" if there is none.
func (n *node) spoil(pattern string, spoil spoiler) string {
	paths, _ := filepath.Glob(filepath.Join(n.dirs.Local, pattern))
	if len(paths) == 0 {
		return ""
	}
	path := paths[len(paths)-1]
	content, _ := os.ReadFile(path)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return "" // a later snapshot has replaced it
	}
	defer file.Close()
	if len(content) > sector {
		spoil(file, content)
	}
	return path
}

// damagedFile returns the file if it is there and what counts in it is damaged. This program has no planted bug, so it can tell.
func (n *node) damagedFile(path string) *version {
	v, err := readVersion(path)
	if err != nil {
		return nil
	}
	if filepath.Base(path) != filepath.Base(historyFile) {
		if must(raftstore.Inspect(filepath.Join(n.dirs.Local, "raft"))).Damage == nil {
			return nil
		}
		return &v
	}
	store, err := history.Open(filepath.Dir(path))
	if err == nil {
		err = errors.Join(store.Scrub(context.Background()), store.Close())
	}
	if !errors.As(err, new(history.DamageError)) {
		return nil
	}
	return &v
}
