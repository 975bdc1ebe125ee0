package master

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"basalt/pkg/disk"
	"basalt/pkg/raftstore"
	"basalt/pkg/trust"
)

// peers is raft's transport. It keeps a novice out of elections, and calls one when the leader has died.
type peers struct {
	*raft.NetworkTransport
	master  *master
	streams *peerStreams
	calls   chan raft.RPC

	// A novice began without a log. It may have had one and acknowledged jobs in it, so its
	// vote could elect a master that lacks them. It has none until it holds all that was committed.
	novice atomic.Bool
	goal   atomic.Uint64
}

var _ interface {
	raft.WithPreVote
	raft.WithClose
} = (*peers)(nil)

func noviceFile(raftDir string) string { return filepath.Join(raftDir, "novice") }

func newPeers(ctx context.Context, m *master, logger hclog.Logger) *peers {
	p := &peers{master: m, calls: make(chan raft.RPC), streams: &peerStreams{ctx: ctx, master: m, admitted: make(chan net.Conn), closed: make(chan struct{})}}
	p.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: p.streams, MaxPool: pooled, Timeout: 10 * time.Second, Logger: logger, MsgpackUseNewTimeFormat: true,
	})
	p.novice.Store(exists(noviceFile(m.raftDir())))
	return p
}

var errNovice = errors.New("this master has no vote until it has caught up")

func (p *peers) isNovice() bool {
	if goal := p.goal.Load(); goal > 0 && p.master.raft.CommitIndex() >= goal && p.novice.CompareAndSwap(true, false) {
		slog.Info("caught up with the other masters")
		// Should it come back after a power cut, two novices would leave no majority.
		dir := p.master.raftDir()
		if err := errors.Join(os.Remove(noviceFile(dir)), disk.Sync(dir), os.RemoveAll(raftstore.DamagedDir(dir))); err != nil {
			slog.Error("cannot note that", "error", err)
		}
	}
	return p.novice.Load()
}

func (p *peers) Consumer() <-chan raft.RPC { return p.calls }

// SetHeartbeatHandler keeps a new term from a master whose disk hangs. Each heartbeat would wait to store it, on a connection of its own.
func (p *peers) SetHeartbeatHandler(handle func(raft.RPC)) {
	p.NetworkTransport.SetHeartbeatHandler(func(rpc raft.RPC) {
		request, _ := rpc.Command.(*raft.AppendEntriesRequest)
		if p.master.health.raftHangs.Load() && request.Term > p.master.raft.CurrentTerm() {
			rpc.Respond(nil, errWithdrawn)
			return
		}
		handle(rpc)
	})
}

func (p *peers) relay() {
	for {
		select {
		case <-p.streams.closed:
			return
		case rpc := <-p.NetworkTransport.Consumer():
			if p.novice.Load() && !p.suitsNovice(rpc.Command) {
				rpc.Respond(nil, errNovice)
			} else {
				p.deliver(rpc)
			}
		}
	}
}

func (p *peers) suitsNovice(command any) bool {
	switch request := command.(type) {
	case *raft.AppendEntriesRequest:
		// An entry of the leader's own term follows all that earlier leaders committed.
		if request.PrevLogTerm == request.Term {
			p.goal.CompareAndSwap(0, max(request.PrevLogEntry, request.LeaderCommitIndex))
		}
		p.isNovice()
	case *raft.InstallSnapshotRequest:
	default:
		return !p.isNovice()
	}
	return true
}

func (p *peers) deliver(rpc raft.RPC) {
	select {
	case p.calls <- rpc:
	case <-p.streams.closed:
	}
}

func (p *peers) RequestVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	if p.novice.Load() {
		return errNovice
	}
	return pastDeadConnections(func() error { return p.NetworkTransport.RequestVote(id, to, request, response) })
}

func (p *peers) RequestPreVote(id raft.ServerID, to raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	if p.novice.Load() {
		return errNovice
	}
	return pastDeadConnections(func() error { return p.NetworkTransport.RequestPreVote(id, to, request, response) })
}

func (p *peers) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	return pastDeadConnections(func() error { return p.NetworkTransport.AppendEntries(id, to, request, response) })
}

func (p *peers) TimeoutNow(id raft.ServerID, to raft.ServerAddress, request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	return pastDeadConnections(func() error { return p.NetworkTransport.TimeoutNow(id, to, request, response) })
}

// pooled is how many idle connections raft keeps to each master.
const pooled = 3

// pastDeadConnections repeats a call that met a connection to a master that has restarted since. A lost vote would cost a whole election timeout.
func pastDeadConnections(call func() error) error {
	for try := 0; ; try++ {
		// Raft's decoder hides the cause, but such a connection fails at once.
		began := time.Now()
		if err := call(); err == nil || errors.Is(err, syscall.ECONNREFUSED) || time.Since(began) > succession || try == pooled {
			return err
		}
	}
}

// succession is the time between two masters' turns to stand, so that they do not split the vote.
const succession = 100 * time.Millisecond

// mourn calls an election at once if the leader, whose connection has ended, has left its port closed.
// Raft alone would wait for its timeouts, as it must for a leader that is only silent.
func (p *peers) mourn(name string) {
	m := p.master
	leads := func() bool {
		leader, _ := m.raft.LeaderWithID()
		return string(leader) == name
	}
	if !leads() || !m.mourning.TryLock() {
		return
	}
	defer m.mourning.Unlock()
	// A dying process may still take a connection.
	for try := time.Duration(1); ; try++ {
		conn, err := m.keys.Dial(p.streams.ctx, name, m.addressOf(name), trust.Status)
		if errors.Is(err, syscall.ECONNREFUSED) {
			break
		} else if err == nil {
			conn.Close()
		}
		if err == nil || try == 4 {
			return
		}
		time.Sleep(try * time.Millisecond)
	}
	voters, _ := m.members()
	turn := slices.Index(slices.DeleteFunc(voters, func(voter string) bool { return voter == name }), m.settings.Host)
	time.Sleep(time.Duration(turn) * succession)
	if leader, _ := m.raft.LeaderWithID(); turn >= 0 && !p.isNovice() && m.raft.State() == raft.Follower && (leader == "" || leads()) {
		request := &raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}}
		p.deliver(raft.RPC{Command: request, RespChan: make(chan raft.RPCResponse, 1)})
	}
}

// admit gives raft a connection from another master.
func (p *peers) admit(conn net.Conn, name string) {
	select {
	case p.streams.admitted <- watchedConn{conn, sync.OnceFunc(func() { go p.mourn(name) })}:
	case <-p.streams.closed:
		conn.Close()
	}
}

type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

// peerStreams is raft's network: mutual TLS among the masters alone.
type peerStreams struct {
	ctx      context.Context
	master   *master
	admitted chan net.Conn
	closed   chan struct{}
}

func (p *peerStreams) Accept() (net.Conn, error) {
	select {
	case conn := <-p.admitted:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *peerStreams) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	// The handover of a stopping leader still needs to dial.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), timeout)
	defer cancel()
	conn, err := p.master.dialPeer(ctx, string(address), trust.Raft)
	if err != nil {
		return nil, err
	}
	return withdrawingConn{conn, &p.master.health.withdrawn}, nil
}

// withdrawingConn sends nothing while its master has withdrawn. That ends a leader's heartbeats, and keeps a follower from being elected.
// Raft has no other way to depose a leader whose own goroutine waits for the disk.
type withdrawingConn struct {
	net.Conn
	withdrawn *atomic.Bool
}

func (c withdrawingConn) Write(data []byte) (int, error) {
	if c.withdrawn.Load() {
		return 0, errWithdrawn
	}
	return c.Conn.Write(data)
}

func (p *peerStreams) Close() error {
	close(p.closed)
	return nil
}

func (p *peerStreams) Addr() net.Addr { return hostName(p.master.settings.Host) }

type hostName string

func (hostName) Network() string  { return "basalt" }
func (h hostName) String() string { return string(h) }
