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
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"basalt/pkg/conf"
	"basalt/pkg/trust"
)

type master struct {
	settings *conf.Settings
	keys     *trust.Credentials
	fsm      *fsm
	raft     *raft.Raft
	peers    *peerStreams
	stop     context.CancelCauseFunc

	mu      sync.Mutex
	current *reign        // nil unless this master leads and is ready
	crowned chan struct{} // closed when current is next set
}

// Run serves until ctx ends or the master cannot go on.
func Run(ctx context.Context, settings *conf.Settings) error {
	dirs := settings.Dirs(settings.Host)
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
	closeRaft, err := m.openRaft(ctx, dirs)
	if err != nil {
		return err
	}
	slog.Info("started", "master", settings.Host, "address", listener.Addr())
	go m.accept(ctx, listener)
	go m.fsm.takeSnapshots(ctx, m.raft)
	m.lead(ctx)

	if m.raft.State() == raft.Leader && len(settings.Policy.Masters) > 1 {
		_ = m.raft.LeadershipTransfer().Error() // failing that, the others hold an election
	}
	err = closeRaft()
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

// maxHandshakes bounds the connections that have not yet shown a certificate.
const maxHandshakes = 1024

func (m *master) accept(ctx context.Context, listener net.Listener) {
	for strangers := make(chan struct{}, maxHandshakes); ; {
		strangers <- struct{}{}
		raw, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			slog.Warn("cannot accept a connection", "error", err)
			<-strangers
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go func() {
			conn, protocol, peer, err := m.keys.Accept(ctx, raw)
			<-strangers
			switch {
			case err != nil:
				slog.Warn("refused a connection", "from", raw.RemoteAddr(), "error", err)
				raw.Close()
			case protocol == trust.Raft:
				m.peers.admit(conn, peer.Name)
			default:
				m.serveHost(ctx, conn, peer.Name)
			}
		}()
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
