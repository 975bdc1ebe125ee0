package master

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"basalt/pkg/state"
)

// checkFormats refuses what a later build has stored, before anything is written. Raft would
// fall back to an older snapshot, and would hold an election before it applied an entry.
func checkFormats(dir string) error {
	snapshots, _ := filepath.Glob(filepath.Join(dir, "snapshots", "*[0-9]", "state.bin"))
	for _, name := range snapshots {
		if file, err := os.Open(name); err == nil { // raft reports one that cannot be read
			if err = errors.Join(state.CheckSnapshot(file), file.Close()); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if exists(noviceFile(dir)) {
		return nil // its log may be half made
	}
	name := filepath.Join(dir, "log.db")
	log, err := raftboltdb.New(raftboltdb.Options{Path: name, BoltOptions: &bbolt.Options{ReadOnly: true, Timeout: time.Second}})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return errBadLog(dir, err)
	}
	defer log.Close()
	last, _ := log.LastIndex()
	var entry raft.Log
	for index := last; log.GetLog(index, &entry) == nil; index-- {
		if err := state.CheckEntry(entry.Data); entry.Type == raft.LogCommand && err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
