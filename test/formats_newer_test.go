package test

import (
	"bytes"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"basalt/pkg/codec"
	"basalt/pkg/daemon"
)

const newerVersion = 99

// newerRecord keeps only the version in its place, as a later format may.
var newerRecord = map[int]any{1: newerVersion, 2: "no longer what it was", 3: "nor this"}

func addNewerEntry(t *testing.T, dir string) {
	log := sure(raftboltdb.NewBoltStore(filepath.Join(dir, "raft/log.db")))(t)
	var last raft.Log
	noError(t, log.GetLog(sure(log.LastIndex())(t), &last))
	noError(t, log.StoreLog(&raft.Log{Index: last.Index + 1, Term: last.Term, Data: codec.Marshal(newerRecord)}), log.Close())
}

// addNewerSnapshot leaves the snapshot before it, to which a master must not fall back.
func addNewerSnapshot(t *testing.T, dir string) {
	snapshots := sure(raft.NewFileSnapshotStore(filepath.Join(dir, "raft"), 2, io.Discard))(t)
	latest := sure(snapshots.List())(t)[0]
	_, transport := raft.NewInmemTransport("")
	sink := sure(snapshots.Create(latest.Version, latest.Index+1, latest.Term, latest.Configuration, latest.ConfigurationIndex, transport))(t)
	noError(t, codec.Write(sink, newerRecord), sink.Close())
}

// makeHistoryNewer leaves the version in the write-ahead log, as a crash would.
func makeHistoryNewer(t *testing.T, dir string) {
	scratch := t.TempDir()
	copyTree(t, os.DirFS(filepath.Join(dir, "history")), scratch)
	db := sure(sql.Open("sqlite", filepath.Join(scratch, "history.db")))(t)
	sure(db.Exec(fmt.Sprint("PRAGMA user_version = ", newerVersion)))(t)
	copyTree(t, os.DirFS(scratch), filepath.Join(dir, "history"))
	noError(t, db.Close())
}

// addNewerJournal puts it after an empty one, which lim would otherwise clear away.
func addNewerJournal(t *testing.T, dir string) {
	var journal bytes.Buffer
	noError(t, codec.Write(&journal, map[int]any{1: newerRecord}))
	noError(t, os.WriteFile(filepath.Join(dir, "spool/0.1.journal"), nil, 0o600), os.WriteFile(filepath.Join(dir, "spool/99.1.journal"), journal.Bytes(), 0o600))
}

// digests leaves out SQLite's index of its log, which holds no data and which every reader rebuilds.
func digests(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	noError(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasSuffix(name, "-shm") {
			all[name] = fmt.Sprintf("%x", sha256.Sum256(sure(os.ReadFile(name))(t)))
		}
		return err
	}))
	return all
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		host, daemon, store string
		spoil               func(*testing.T, string)
	}{
		"entry":    {"master1", daemon.Master, "raft", addNewerEntry},
		"snapshot": {"master1", daemon.Master, "raft", addNewerSnapshot},
		"history":  {"master1", daemon.Master, "history", makeHistoryNewer},
		"spool":    {"host1", daemon.Lim, "spool", addNewerJournal},
	} {
		t.Run(name, func(t *testing.T) {
			c := clusterOf(t, strconv.Itoa(releasedFormat))
			dir := c.dirs(tc.host).Local
			tc.spoil(t, dir)
			defer os.RemoveAll(filepath.Join(dir, tc.store)) // basalt down reads the spool
			before := digests(t, filepath.Join(dir, tc.store))
			_, stderr, code := c.run("/usr/bin/timeout", fmt.Sprint(patience.Seconds()), filepath.Join(binDirOf(c.top), "../etc", tc.daemon), "--host", tc.host)
			if want := fmt.Sprintf("has format version %d, and this build reads 1 to ", newerVersion); code != 1 || !strings.Contains(stderr, want) || !strings.Contains(stderr, "run the build that wrote it") {
				t.Errorf("%s exits %d and says:\n%s", tc.daemon, code, stderr)
			}
			if diff := cmp.Diff(before, digests(t, filepath.Join(dir, tc.store))); diff != "" {
				t.Errorf("it has changed files:\n%s", diff)
			}
		})
	}
}
