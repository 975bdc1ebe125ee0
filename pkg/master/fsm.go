package master

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"basalt/pkg/daemon"
	"basalt/pkg/raftstore"
	"basalt/pkg/state"
)

// fsm gives raft's entries to the state, and everyone else a copy of the outcome.
type fsm struct {
	state    *state.State       // raft's goroutine alone uses it
	applied  raftstore.Position // likewise; the last entry in the state
	store    *raftstore.Store
	archive  *archive
	doors    *doors
	view     atomic.Pointer[state.State]
	observer atomic.Pointer[func(state.Changes)]

	entryLimit     int
	entries, bytes int           // since the last snapshot
	trailing       atomic.Uint64 // entries to keep for a master that is behind, which are fewer when they are large
	snapshotBytes  atomic.Int64
	snapshotDue    daemon.Bell
}

var _ raft.BatchingFSM = (*fsm)(nil)

func (m *master) newFSM() *fsm {
	f := &fsm{
		state: state.New(), store: m.store, archive: m.archive, doors: m.doors,
		entryLimit: m.settings.SnapshotEntries, snapshotDue: daemon.NewBell(),
	}
	f.view.Store(f.state.Copy())
	return f
}

func (f *fsm) Apply(entry *raft.Log) any { return f.ApplyBatch([]*raft.Log{entry})[0] }

// ApplyBatch publishes before it returns, so a query sees every acknowledged change.
func (f *fsm) ApplyBatch(entries []*raft.Log) []any {
	results := make([]any, len(entries))
	for i, entry := range entries {
		f.applied = raftstore.Position{Index: entry.Index, Term: entry.Term}
		if entry.Type != raft.LogCommand {
			continue
		}
		var err error
		if results[i], err = f.state.Apply(entry.Data); err != nil {
			// Skipping an entry would leave this master with a state of its own.
			slog.Error("cannot go on", "entry", entry.Index, "error", err)
			os.Exit(1)
		}
		f.entries, f.bytes = f.entries+1, f.bytes+len(entry.Data)
	}
	f.store.Applied(f.applied.Index)
	changes := f.state.TakeChanges()
	f.archive.Add(changes.Records)
	after := f.state.Copy()
	f.doors.applied(f.view.Swap(after), after, changes)
	if observer := f.observer.Load(); observer != nil {
		(*observer)(changes)
	}
	if changes.Replaced {
		f.archive.changed.Ring()
		f.snapshotDue.Ring()
	}
	for _, fault := range changes.Faults {
		slog.Error("refused a command that this build fails on; please report it", "fault", fault)
		f.snapshotDue.Ring() // so that a build without the fault does not replay it to another end
	}
	// Waiting for the log to rival the state keeps the cost per entry flat as the state grows.
	if (f.entries >= f.entryLimit || f.bytes >= maxLogBytes) && int64(f.bytes) >= f.snapshotBytes.Load()/4 {
		f.trailing.Store(uint64(min(f.entries, f.entryLimit)))
		f.entries, f.bytes = 0, 0
		f.snapshotDue.Ring()
	}
	return results
}

// maxLogBytes bounds the replay after a restart when entries are large.
const maxLogBytes = 16 << 20

func (f *fsm) takeSnapshots(ctx context.Context, node *raft.Raft) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.snapshotDue:
			config := node.ReloadableConfig()
			config.TrailingLogs = cmp.Or(f.trailing.Load(), config.TrailingLogs)
			_ = node.ReloadConfig(config) // it was valid before
			_ = node.Snapshot().Error()   // raft logs a failure, and the next is due soon
		}
	}
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) { return snapshot{f, f.view.Load()}, nil }

func (f *fsm) Restore(from io.ReadCloser) error {
	var counted countingWriter
	restored, err := state.Load(io.TeeReader(from, &counted))
	if err == nil {
		f.state, f.applied = restored, raftstore.PositionOf(from)
		f.snapshotBytes.Store(counted.bytes)
		f.view.Store(restored.Copy())
		f.archive.changed.Ring() // the snapshot may have skipped records
	}
	return err
}

type snapshot struct {
	fsm  *fsm
	view *state.State
}

// Persist lets raft forget the entries before it, so history must have their records first.
func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.fsm.archive.Sync(); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	var counted countingWriter
	if err := s.view.Save(io.MultiWriter(sink, &counted)); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	s.fsm.snapshotBytes.Store(counted.bytes)
	return sink.Close()
}

func (snapshot) Release() {}

type countingWriter struct{ bytes int64 }

func (w *countingWriter) Write(p []byte) (int, error) {
	w.bytes += int64(len(p))
	return len(p), nil
}
