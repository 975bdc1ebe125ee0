package master

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"basalt/pkg/build"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/disk"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/raftstore"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// errDamaged ends a master that has found damage in a store. It starts again in the same process.
var errDamaged = errors.New("a store is damaged")

// mendPause is the least time from one start to the next, for a disk that spoils all that is written to it.
const mendPause = time.Second

// damageFound counts across those starts.
var damageFound atomic.Uint64

func noteDamage(dir string, damage error) {
	damageFound.Add(1)
	slog.Error("found damage; have this disk checked", "directory", dir, "damage", damage)
}

const (
	minScrubPause = 5 * time.Second
	// scrubRest is the pause after a scrub, as a multiple of the time that it took.
	scrubRest = 100
)

// scrub reads a store again and again, so that damage is found before the data is needed.
func scrub(ctx context.Context, pause time.Duration, read func(context.Context) error) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		began := time.Now()
		if read(ctx) != nil {
			return // the store reports it
		}
		pause = min(max(minScrubPause, scrubRest*time.Since(began)), 24*time.Hour)
	}
}

func (m *master) historyDir() string { return filepath.Join(m.dirs.Local, "history") }

// openHistory replaces a store that is damaged with an empty one, which keepHistory fills.
func (m *master) openHistory() (err error) {
	store, err := history.Open(m.historyDir())
	if errors.As(err, new(history.DamageError)) {
		noteDamage(m.historyDir(), err)
		store, err = history.Renew(m.historyDir())
	}
	if err != nil {
		return err
	}
	m.archive.Store, m.archive.firstScrub = store, minScrubPause
	// A start does not wait for a large store, and the larger that is, the longer its scrub leaves the start in peace.
	const quickScrub = 20_000 // records
	if store.Count() > quickScrub {
		m.archive.firstScrub = time.Duration(store.Count()) * 100 * time.Microsecond
		return nil
	}
	if store.Scrub(context.Background()) != nil {
		m.archive.Store, err = m.renewHistory()
	}
	return err
}

func (m *master) renewHistory() (*history.Store, error) {
	noteDamage(m.historyDir(), m.archive.Damage())
	fresh, err := m.archive.Renew()
	if err != nil {
		return nil, fmt.Errorf("replacing the damaged history in %s: %w", m.historyDir(), err)
	}
	return fresh, nil
}

// mendFromMemory closes the stores of a master that has found damage while it ran, and returns errDamaged if it can start again.
// Memory has the state and every entry beyond it, so the master keeps its vote, and a lone one loses nothing.
func (m *master) mendFromMemory() (err error) {
	records := m.archive.Store // a call that is still ending may use m.archive, so that stays
	if records.Damage() != nil {
		if records, err = m.renewHistory(); err != nil {
			return err
		}
	}
	if damage := m.store.Damage(); damage != nil {
		noteDamage(m.raftDir(), damage)
		if err := m.rescueRaft(records); err != nil {
			slog.Error("cannot rewrite the raft log from memory", "error", err)
		}
	}
	if err := errors.Join(m.store.Close(), records.Close()); err != nil {
		slog.Error("cannot close the stores", "error", err)
	}
	return errDamaged
}

func (m *master) rescueRaft(records *history.Store) error {
	if err := os.Mkdir(m.raftDir(), 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	if m.peers.novice.Load() { // its file may have gone with the rest
		if err := disk.Replace(noviceFile(m.raftDir()), nil, 0o600); err != nil {
			return err
		}
	}
	saved := snapshot{&fsm{archive: &archive{Store: records}}, m.fsm.view.Load()}
	return m.store.Rescue(m.fsm.applied, m.raft.GetConfiguration().Configuration(), saved.Persist)
}

// mendAtStart leaves a raft store that is sound. One that has lost something is emptied only once the others
// have a leader, which has all that was committed. Until then it may be the best that basalt recover can have.
func (m *master) mendAtStart(ctx context.Context, contents *raftstore.Contents) error {
	if contents.Damage == nil {
		return nil
	}
	dir := m.raftDir()
	noteDamage(dir, contents.Damage)
	switch {
	case contents.Complete:
		return contents.Rewrite()
	case exists(m.dirs.Founder()), exists(noviceFile(dir)): // it has never voted with this log
		return contents.Clear(0)
	case len(m.settings.Policy.Masters) == 1:
		return fmt.Errorf("the raft log in %s is damaged (%w), and there is no other master; %s", dir, contents.Damage, waysOut(contents))
	}
	slog.Warn("waiting for the other masters to elect a leader; if they cannot, stop one that is sound and run basalt recover there")
	term, err := m.awaitLeader(ctx, contents.Damage)
	if err != nil || ctx.Err() != nil {
		return err
	}
	if err := contents.SetAside(); err != nil {
		return err
	}
	if err := disk.Replace(noviceFile(dir), nil, 0o600); err != nil {
		return err
	}
	slog.Info("fetching the raft log from the leader")
	return contents.Clear(term)
}

func waysOut(contents *raftstore.Contents) string {
	if contents.LastIndex() == 0 {
		return "run basalt recover FILE with a backup"
	}
	return "run basalt recover to go on from before the damage, or basalt recover FILE with a backup"
}

// awaitLeader returns the latest term among the others, once one of them leads. Meanwhile it tells them of the damage.
func (m *master) awaitLeader(ctx context.Context, damage error) (term uint64, err error) {
	listener, err := listen(m.settings)
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	own := status{
		Build: build.Number, Format: state.FormatVersion, Life: life, Novice: true, Foundation: m.foundation,
		Expires: job.At(m.keys.Identity().Expires), Condition: damaged, Cause: damage.Error(),
	}
	go daemon.Accept(ctx, listener, m.keys, func(conn net.Conn, protocol trust.Protocol, _ trust.Identity) {
		defer conn.Close()
		var foundation uint32
		_ = conn.SetDeadline(time.Now().Add(greetingTimeout)) // the read fails too
		if protocol == trust.Status && codec.Read(conn, maxGreeting, &foundation) == nil {
			_ = codec.Write(conn, own) // the other master tries again
		}
	})
	for led := false; !led && ctx.Err() == nil; time.Sleep(healthTick) {
		for _, other := range m.askAround(ctx, m.onFile().Policy.Masters) {
			if other.Foundation > m.foundation {
				return 0, supersededError{other.Foundation}
			}
			if other.err == nil {
				led, term = led || other.Leads, max(term, other.Term)
			}
		}
	}
	return term, nil
}
