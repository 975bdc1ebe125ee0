// Package master is the daemon mbatchd: a raft node that, while it leads, serves
// commands, runs the scheduler and orders the hosts. It is wiring and loops.
// What may happen is decided in packages state and sched.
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
	"time"

	"github.com/hashicorp/raft"

	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/history"
	"basalt/pkg/trust"
)

type master struct {
	settings *conf.Settings
	keys     *trust.Credentials
	fsm      *fsm
	raft     *raft.Raft
	peers    *peerStreams
	stop     context.CancelCauseFunc
	archive  archive
	fetched  time.Time    // when history was last fetched
	longAgo  atomic.Int64 // a job.Time: see ageReceipts

	mu      sync.Mutex
	current *reign        // nil unless this master leads and is ready
	crowned chan struct{} // closed when current is next set
}

// Run serves until ctx ends or the master cannot go on.
func Run(ctx context.Context, settings *conf.Settings) error {
	dirs := settings.Dirs(settings.Host)
	if err := checkFormats(filepath.Join(dirs.Local, "raft")); err != nil {
		return err
	}
	keys, err := trust.Load(dirs.Keys(), trust.Master)
	if err != nil {
		return err
	}
	listener, err := listen(settings)
	if err != nil {
		return err
	}
	defer listener.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	m := &master{settings: settings, keys: keys, stop: stop, crowned: make(chan struct{})}
	if m.archive.Store, err = history.Open(filepath.Join(dirs.Local, "history")); err != nil {
		return err
	}
	m.archive.changed = daemon.NewBell()
	closeRaft, err := m.openRaft(ctx, dirs)
	if err != nil {
		return err
	}
	slog.Info("started", "master", settings.Host, "address", listener.Addr())
	go daemon.Accept(ctx, listener, keys, func(conn net.Conn, protocol trust.Protocol, peer trust.Identity) {
		switch {
		case protocol == trust.Link:
			m.serveHost(ctx, conn, peer.Name)
		case !m.admitMaster(conn, peer.Name):
		case protocol == trust.Raft:
			m.peers.admit(conn)
		default:
			m.serveHistory(ctx, conn)
		}
	})
	var keepers sync.WaitGroup
	keepers.Go(func() { m.archive.Write(ctx, m.archive.changed.Ring) })
	keepers.Go(func() { m.keepHistory(ctx) })
	go m.fsm.takeSnapshots(ctx, m.raft)
	go m.ageReceipts(ctx)
	m.lead(ctx)

	if m.raft.State() == raft.Leader && len(settings.Policy.Masters) > 1 {
		_ = m.raft.LeadershipTransfer().Error() // failing that, the others hold an election
	}
	keepers.Wait()
	err = errors.Join(closeRaft(), m.export(context.WithoutCancel(ctx)), m.archive.Close())
	if failure, ok := errors.AsType[fatalError](context.Cause(ctx)); ok {
		return failure.error
	}
	return err
}

// fatalError is why a master stopped by itself.
type fatalError struct{ error }

func listen(settings *conf.Settings) (net.Listener, error) {
	address, listed := settings.Addresses[settings.Host]
	if !listed {
		address = fmt.Sprintf(":%d", settings.Port)
	}
	return net.Listen("tcp", address)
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

// admitMaster closes the connection of a master that is not in LSF_MASTER_LIST.
func (m *master) admitMaster(conn net.Conn, name string) bool {
	listed := slices.Contains(m.settings.Policy.Masters, name)
	if !listed {
		slog.Warn("refused a master that is not in LSF_MASTER_LIST", "master", name)
		conn.Close()
	}
	return listed
}
