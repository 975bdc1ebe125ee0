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
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/history"
	"basalt/pkg/trust"
)

type master struct {
	settings   *conf.Settings
	dirs       conf.Dirs
	keys       *trust.Credentials
	authority  *trust.Authority
	foundation uint32
	fsm        *fsm
	raft       *raft.Raft
	peers      *peers
	mourning   sync.Mutex
	stop       context.CancelCauseFunc
	archive    *archive
	doors      *doors
	fetched    time.Time    // when history was last fetched
	longAgo    atomic.Int64 // a job.Time: see ageReceipts

	mu      sync.Mutex
	current *reign        // nil unless this master leads and is ready
	crowned chan struct{} // closed when current is next set
}

func newMaster(settings *conf.Settings) *master {
	return &master{settings: settings, dirs: settings.Dirs(settings.Host), crowned: make(chan struct{}), doors: newDoors(), archive: &archive{changed: daemon.NewBell()}}
}

// Run serves until ctx ends or the master cannot go on.
func Run(ctx context.Context, settings *conf.Settings) error {
	if !slices.Contains(settings.Policy.Masters, settings.Host) {
		return fmt.Errorf("this host, %s, is not in LSF_MASTER_LIST; run mbatchd on one of %v", settings.Host, settings.Policy.Masters)
	}
	go tendHeap(ctx)
	for {
		m := newMaster(settings)
		err := m.run(ctx)
		later, superseded := errors.AsType[supersededError](err)
		if !superseded {
			return err
		}
		slog.Warn("starting afresh", "cause", err)
		if err := m.setAside("history", "raft"); err != nil {
			return err
		} else if err := m.writeFoundation(later.foundation); err != nil {
			return err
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
	} else if m.archive.Store, err = history.Open(filepath.Join(m.dirs.Local, "history")); err != nil {
		return err
	}
	m.renewIfDue()
	return nil
}

func (m *master) run(ctx context.Context) error {
	if exists(m.recoveringFile()) {
		return errors.New("basalt recover did not finish here; run it again")
	} else if !exists(m.dirs.Founder()) {
		if err := checkFormats(m.raftDir()); err != nil {
			return err
		}
	}
	if err := m.open(); err != nil {
		return err
	}
	listener, err := listen(m.settings)
	if err != nil {
		return err
	}
	defer listener.Close()
	ctx, m.stop = context.WithCancelCause(ctx)
	defer m.stop(nil)
	closeRaft, err := m.openRaft(ctx)
	if err != nil {
		return err
	}
	m.openDoors(ctx)
	slog.Info("started", "master", m.settings.Host, "address", listener.Addr())
	go daemon.Accept(ctx, listener, m.keys, func(conn net.Conn, protocol trust.Protocol, peer trust.Identity) { m.serve(ctx, conn, protocol, peer) })
	var keepers sync.WaitGroup
	keepers.Go(func() { m.archive.Write(ctx, m.archive.changed.Ring) })
	keepers.Go(func() { m.keepHistory(ctx) })
	go m.fsm.takeSnapshots(ctx, m.raft)
	go m.ageReceipts(ctx)
	go m.keepCertificate(ctx)
	m.lead(ctx)

	if voters, _ := m.members(); m.raft.State() == raft.Leader && len(voters) > 1 {
		_ = m.raft.LeadershipTransfer().Error() // failing that, the others hold an election
	}
	listener.Close()
	keepers.Wait()
	switch cause := context.Cause(ctx); {
	case errors.As(cause, new(supersededError)):
		return errors.Join(cause, closeRaft(), m.archive.Close())
	case errors.As(cause, new(fatalError)):
		err = cause
	}
	return errors.Join(err, closeRaft(), m.export(context.WithoutCancel(ctx)), m.archive.Close())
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
