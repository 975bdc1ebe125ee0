package master

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"basalt/pkg/conf"
	"basalt/pkg/trust"
)

// openRaft starts the raft node. Its address is its host name, so a master may move.
func (m *master) openRaft(ctx context.Context, dirs conf.Dirs) (closeRaft func() error, err error) {
	masters := m.settings.Policy.Masters
	if !slices.Contains(masters, m.settings.Host) {
		return nil, fmt.Errorf("this host, %s, is not in LSF_MASTER_LIST; run mbatchd on one of %v", m.settings.Host, masters)
	}
	dir := filepath.Join(dirs.Local, "raft") // it holds users' scripts and environments
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	store, err := raftboltdb.New(raftboltdb.Options{
		Path:        filepath.Join(dir, "log.db"),
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if err != nil {
		return nil, fmt.Errorf("opening the raft log in %s: %w", dir, err)
	}
	config := m.raftConfig()
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 2, config.Logger)
	if err != nil {
		return nil, err
	}
	cache, err := raft.NewLogCache(512, store)
	if err != nil {
		return nil, err
	}
	m.peers = &peerStreams{ctx: ctx, master: m, admitted: make(chan net.Conn), closed: make(chan struct{})}
	transport := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: m.peers, MaxPool: 3, Timeout: 10 * time.Second, Logger: config.Logger, MsgpackUseNewTimeFormat: true,
	})

	var voters raft.Configuration
	for _, name := range masters {
		voters.Servers = append(voters.Servers, raft.Server{ID: raft.ServerID(name), Address: raft.ServerAddress(name)})
	}
	// A master that forgot its log could vote for one that lacks acknowledged jobs.
	joined := dir + ".joined"
	if remembers, err := raft.HasExistingState(store, store, snapshots); err != nil {
		return nil, err
	} else if _, err := os.Stat(joined); err == nil && !remembers {
		return nil, fmt.Errorf("the raft log in %s is gone; once lsid names another master as leader, remove %s and start again", dir, joined)
	} else if !remembers {
		if err := raft.BootstrapCluster(config, store, store, snapshots, transport, voters); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(syncDir(dir), os.WriteFile(joined, nil, 0o600), syncDir(dirs.Local)); err != nil {
		return nil, err
	}
	m.fsm = newFSM(m.settings.SnapshotEntries, &m.archive)
	if m.raft, err = raft.NewRaft(config, m.fsm, cache, store, snapshots, transport); err != nil {
		return nil, err
	}
	// Shortening the timeouts makes raft stand for election at once, which
	// pre-vote makes harmless. So a restart does not wait out a timeout.
	timeouts := m.raft.ReloadableConfig()
	timeouts.HeartbeatTimeout = m.settings.ElectionTimeout
	timeouts.ElectionTimeout = m.settings.ElectionTimeout
	return func() error { return errors.Join(m.raft.Shutdown().Error(), store.Close()) }, m.raft.ReloadConfig(timeouts)
}

func (m *master) raftConfig() *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(m.settings.Host)
	config.LeaderLeaseTimeout = m.settings.ElectionTimeout
	config.HeartbeatTimeout = m.settings.ElectionTimeout + 1
	config.ElectionTimeout = config.HeartbeatTimeout
	config.MaxAppendEntries = 64              // of up to maxEntry bytes each
	config.SnapshotThreshold = math.MaxUint64 // the fsm decides, as it also counts bytes
	config.TrailingLogs = uint64(m.settings.SnapshotEntries)
	config.NoLegacyTelemetry = true
	config.Logger = hclog.FromStandardLogger(slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
		&hclog.LoggerOptions{Name: "raft", Level: hclog.Warn})
	return config
}

// syncDir makes the names of new files survive a power cut.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// peerStreams is raft's network: mutual TLS among the masters alone.
type peerStreams struct {
	ctx      context.Context
	master   *master
	admitted chan net.Conn
	closed   chan struct{}
}

func (p *peerStreams) admit(conn net.Conn) {
	select {
	case p.admitted <- conn:
	case <-p.closed:
		conn.Close()
	}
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
	name := string(address)
	return p.master.keys.Dial(ctx, name, p.master.settings.MasterAddress(name), trust.Raft)
}

func (p *peerStreams) Close() error {
	close(p.closed)
	return nil
}

func (p *peerStreams) Addr() net.Addr { return hostName(p.master.settings.Host) }

type hostName string

func (hostName) Network() string  { return "basalt" }
func (h hostName) String() string { return string(h) }
