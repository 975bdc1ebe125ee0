package master

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"basalt/pkg/disk"
)

// stores is what raft keeps on disk.
type stores struct {
	log       *raftboltdb.BoltStore
	snapshots raft.SnapshotStore
}

// raftDir holds users' scripts and environments.
func (m *master) raftDir() string { return filepath.Join(m.dirs.Local, "raft") }

func (m *master) openStores(logger hclog.Logger) (s stores, err error) {
	dir := m.raftDir()
	s.log, err = raftboltdb.New(raftboltdb.Options{
		Path:        filepath.Join(dir, "log.db"),
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if err != nil {
		return s, errBadLog(dir, err)
	}
	// Raft leaves one that a crash cut short.
	unfinished, _ := fs.Glob(os.DirFS(dir), "snapshots/*.tmp")
	for _, name := range unfinished {
		_ = os.RemoveAll(filepath.Join(dir, name)) // raft warns of any that stays
	}
	if s.snapshots, err = raft.NewFileSnapshotStoreWithLogger(dir, 2, logger); err != nil {
		return s, errors.Join(err, s.log.Close())
	}
	return s, errors.Join(disk.Sync(dir), disk.Sync(m.dirs.Local))
}

func errBadLog(dir string, cause error) error {
	return fmt.Errorf("opening the raft log in %s: %w; if it is damaged, move that directory away, and the other masters or a backup will replace it", dir, cause)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// openRaft starts the raft node. Its address is its host name, so a master may move.
func (m *master) openRaft(ctx context.Context) (closeRaft func() error, err error) {
	masters, dir, founds := m.settings.Policy.Masters, m.raftDir(), exists(m.dirs.Founder())
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if !founds && !exists(filepath.Join(dir, "log.db")) {
		// One that has joined may be about to take over from a master that is not listed.
		if len(masters) == 1 && m.keys.Identity().Generation == 0 {
			return nil, fmt.Errorf("the raft log in %s is gone, and there is no other master; run basalt recover with a backup", dir)
		} else if err := disk.Replace(noviceFile(dir), nil, 0o600); err != nil {
			return nil, err
		}
		slog.Warn("this master has no raft log, and waits for a leader to send one; if there will be none, run basalt recover with a backup")
	}
	config := m.raftConfig()
	stores, err := m.openStores(config.Logger)
	if err != nil {
		return nil, err
	}
	cache, err := raft.NewLogCache(64, stores.log)
	if err != nil {
		return nil, err
	}
	m.peers = newPeers(ctx, m, config.Logger)
	if founds {
		// One that begins alone lets the others in as they get their keys.
		if named, _ := os.ReadFile(m.dirs.Founder()); string(named) == m.settings.Host {
			masters = []string{m.settings.Host}
		}
		err := raft.BootstrapCluster(config, stores.log, stores.log, stores.snapshots, m.peers, votersNamed(masters...))
		if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
			return nil, err
		} else if err := errors.Join(os.Remove(m.dirs.Founder()), disk.Sync(m.dirs.Local)); err != nil {
			return nil, err
		}
	}
	m.fsm = newFSM(m.settings.SnapshotEntries, m.archive, m.doors)
	if m.raft, err = raft.NewRaft(config, m.fsm, cache, stores.log, stores.snapshots, m.peers); err != nil {
		return nil, err
	}
	go m.peers.relay()
	// Shortening the timeouts makes raft stand for election at once, which
	// pre-vote makes harmless. So a restart does not wait out a timeout.
	timeouts := m.raft.ReloadableConfig()
	timeouts.HeartbeatTimeout = m.settings.ElectionTimeout
	timeouts.ElectionTimeout = m.settings.ElectionTimeout
	return func() error { return errors.Join(m.raft.Shutdown().Error(), stores.log.Close()) }, m.raft.ReloadConfig(timeouts)
}

func votersNamed(names ...string) (voters raft.Configuration) {
	for _, name := range names {
		voters.Servers = append(voters.Servers, raft.Server{ID: raft.ServerID(name), Address: raft.ServerAddress(name)})
	}
	return voters
}

// members returns the masters that raft counts, and those that it only sends to, by name.
func (m *master) members() (voters, learners []string) {
	for _, server := range m.raft.GetConfiguration().Configuration().Servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, string(server.ID))
		} else {
			learners = append(learners, string(server.ID))
		}
	}
	slices.Sort(voters)
	return voters, learners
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
