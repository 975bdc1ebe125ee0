// Package master is the daemon mbatchd: a raft node that, while it leads, serves
// commands, runs the scheduler and orders the hosts. It is wiring and loops.
// What may happen is decided in packages state, sched and orders.
package master

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/raftstore"
	"basalt/pkg/trust"
)

type master struct {
	settings   *conf.Settings
	dirs       conf.Dirs
	keys       *trust.Credentials
	authority  *trust.Authority
	foundation uint32
	store      *raftstore.Store
	fsm        *fsm
	raft       *raft.Raft
	peers      *peers
	mourning   sync.Mutex
	stop       context.CancelCauseFunc
	archive    *archive
	doors      *doors
	health     health
	fetched    time.Time    // when history was last fetched
	longAgo    atomic.Int64 // a job.Time: see ageReceipts

	mu      sync.Mutex
	current *reign        // nil unless this master leads and is ready
	crowned chan struct{} // closed when current is next set
}

func newMaster(settings *conf.Settings) *master {
	return &master{
		settings: settings, dirs: settings.Dirs(settings.Host),
		crowned: make(chan struct{}), doors: newDoors(), archive: newArchive(),
	}
}

// Run serves until ctx ends or the master cannot go on.
func Run(ctx context.Context, settings *conf.Settings) error {
	if !slices.Contains(settings.Policy.Masters, settings.Host) {
		return fmt.Errorf("this host, %s, is not in LSF_MASTER_LIST; run mbatchd on one of %v", settings.Host, settings.Policy.Masters)
	}
	go tendHeap(ctx)
	for {
		m, began := newMaster(settings), time.Now()
		err := m.run(ctx)
		later, superseded := errors.AsType[supersededError](err)
		switch {
		case superseded:
			slog.Warn("starting afresh", "cause", err)
			if err := m.setAside("history", "raft"); err != nil {
				return err
			}
			if err := m.writeFoundation(later.foundation); err != nil {
				return err
			}
		case !errors.Is(err, errDamaged):
			return err
		case ctx.Err() != nil:
			return nil
		default:
			time.Sleep(mendPause - time.Since(began))
		}
	}
}

// open reads the keys, and opens history.
func (m *master) open() (err error) {
	if m.keys, err = trust.Load(m.dirs.Keys(), trust.Master); err != nil {
		return err
	} else if m.authority, err = trust.LoadAuthority(m.dirs.Keys()); err != nil {
		return err
	} else if m.foundation, err = m.readFoundation(); err != nil {
		return err
	} else if err := m.openHistory(); err != nil {
		return err
	}
	m.renewIfDue()
	return nil
}

func (m *master) run(ctx context.Context) error {
	if exists(m.recoveringFile()) {
		return errors.New("basalt recover did not finish here; run it again")
	}
	contents, err := m.inspectRaft()
	if err != nil {
		return err
	}
	if err := m.open(); err != nil {
		return err
	}
	if err := m.mendAtStart(ctx, contents); err != nil || ctx.Err() != nil {
		return errors.Join(err, m.archive.Close())
	}
	listener, err := listen(m.settings)
	if err != nil {
		return err
	}
	defer listener.Close()
	ctx, m.stop = context.WithCancelCause(ctx)
	defer m.stop(nil)
	if err := m.openRaft(ctx, contents); err != nil {
		return err
	}
	m.openDoors(ctx)
	slog.Info("started", "master", m.settings.Host, "address", listener.Addr())
	go daemon.Accept(ctx, listener, m.keys, func(conn net.Conn, protocol trust.Protocol, peer trust.Identity) { m.serve(ctx, conn, protocol, peer) })
	var keepers sync.WaitGroup
	keepers.Go(func() { m.archive.Write(ctx, m.archive.changed.Ring) })
	keepers.Go(func() { m.keepHistory(ctx) })
	keepers.Go(func() { m.watchHealth(ctx) })
	go m.keepAccounting(ctx)
	go m.fsm.takeSnapshots(ctx, m.raft)
	go m.ageReceipts(ctx)
	go m.keepCertificate(ctx)
	led := make(chan struct{})
	go func() {
		defer close(led)
		m.lead(ctx)
	}()
	<-ctx.Done()
	select {
	case <-led:
	case <-time.After(minStall): // it waits for raft, whose goroutine has ended or hangs
	}

	m.handOverAtStop()
	listener.Close()
	err = m.raft.Shutdown().Error()
	keepers.Wait()
	return errors.Join(err, m.closeStores(ctx))
}

// handOverAtStop spares the others an election. Failing that, they hold one.
func (m *master) handOverAtStop() {
	voters, _ := m.members()
	if m.raft.State() != raft.Leader || len(voters) == 1 {
		return
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = m.raft.LeadershipTransfer().Error() // raft logs a failure
	}()
	select {
	case <-done:
	case <-time.After(2 * m.settings.ElectionTimeout): // raft's own goroutine is held up
	}
}

// closeStores returns why the master has stopped, unless it was told to.
func (m *master) closeStores(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.As(cause, new(supersededError)) {
		return errors.Join(cause, m.store.Close(), m.archive.Close())
	}
	_, _ = m.store.Probe(), m.archive.Probe() // a file that has just been deleted can be saved only now
	if m.store.Damage() != nil || m.archive.Damage() != nil {
		return m.mendFromMemory()
	}
	if !errors.As(cause, new(fatalError)) {
		cause = nil
	}
	return errors.Join(cause, m.store.Close(), m.export(context.WithoutCancel(ctx)), m.archive.Close())
}

// fatalError is why a master stopped by itself.
type fatalError struct{ error }

func listen(settings *conf.Settings) (net.Listener, error) {
	address, listed := settings.Addresses[settings.Host]
	if !listed {
		address = fmt.Sprintf(":%d", settings.Port)
	}
	// A master that has just been killed may let go of its lock before its port.
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		if listener, err := net.Listen("tcp", address); !errors.Is(err, syscall.EADDRINUSE) || time.Since(began) > 2*time.Second {
			return listener, err
		}
	}
}

// lead holds one reign after another, for as long as raft elects this master.
func (m *master) lead(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-m.raft.LeaderCh(): // the state says more than news that may be stale
		default:
		}
		if m.raft.State() == raft.Leader && m.health.withdrawn.Load() {
			time.Sleep(healthTick) // raft steps down once its goroutine can run
			continue
		}
		if m.raft.State() == raft.Leader {
			err := m.reign(ctx)
			slog.Info("no longer leading", "cause", err)
			continue
		}
		select {
		case <-m.raft.LeaderCh():
		case <-ctx.Done():
		}
	}
}

func (m *master) setReign(r *reign) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current = r; r != nil {
		close(m.crowned)
		m.crowned = make(chan struct{})
	}
}

// currentReign returns nil unless this master leads.
func (m *master) currentReign() *reign {
	now := make(chan struct{})
	close(now)
	return m.awaitReign(now)
}

// awaitReign returns when this master leads, or with nil when gone is closed.
func (m *master) awaitReign(gone <-chan struct{}) *reign {
	for {
		m.mu.Lock()
		r, crowned := m.current, m.crowned
		m.mu.Unlock()
		if r != nil && r.ctx.Err() == nil {
			return r
		}
		select {
		case <-crowned:
		case <-gone:
			return nil
		}
	}
}
