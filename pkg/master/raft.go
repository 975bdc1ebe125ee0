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
	"runtime"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"basalt/pkg/disk"
	"basalt/pkg/raftstore"
)

// raftDir holds users' scripts and environments.
func (m *master) raftDir() string { return filepath.Join(m.dirs.Local, "raft") }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// beginNovice marks a master that has no log, so that it waits for one and elects nobody meanwhile.
func (m *master) beginNovice() error {
	dir := m.raftDir()
	// One that has joined may be about to take over from a master that is not listed.
	if len(m.settings.Policy.Masters) == 1 && m.keys.Identity().Generation == 0 {
		return fmt.Errorf("the raft log in %s is gone, and there is no other master; run basalt recover with a backup", dir)
	}
	slog.Warn("this master has no raft log, and waits for a leader to send one; if there will be none, run basalt recover with a backup")
	return disk.Replace(noviceFile(dir), nil, 0o600)
}

// found begins the cluster's log.
func (m *master) found(config *raft.Config) error {
	masters := m.settings.Policy.Masters
	// One that begins alone lets the others in as they get their keys.
	if named, _ := os.ReadFile(m.dirs.Founder()); string(named) == m.settings.Host {
		masters = []string{m.settings.Host}
	}
	err := raft.BootstrapCluster(config, m.store, m.store, m.store, m.peers, votersNamed(masters...))
	if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return err
	}
	return errors.Join(os.Remove(m.dirs.Founder()), disk.Sync(m.dirs.Local))
}

// termStore stops the master when a term cannot be stored, where raft would panic.
type termStore struct {
	*raftstore.Store
	stop context.CancelCauseFunc
}

func (s termStore) SetUint64(key []byte, term uint64) error {
	err := s.Store.SetUint64(key, term)
	if err != nil && string(key) == raftstore.TermKey {
		s.stop(fatalError{fmt.Errorf("cannot store raft's term: %w; make room on that disk or mend it, and start mbatchd again", err)})
		runtime.Goexit() // raft's goroutine must not act in a term that a restart would forget
	}
	return err
}

// openRaft starts the raft node on a store that is sound. Its address is its host name, so a master may move.
func (m *master) openRaft(ctx context.Context, contents *raftstore.Contents) (err error) {
	founds := exists(m.dirs.Founder())
	if err := os.MkdirAll(m.raftDir(), 0o700); err != nil {
		return err
	}
	if contents.Empty && !founds {
		if err := m.beginNovice(); err != nil {
			return err
		}
	}
	config := m.raftConfig()
	if m.store, err = raftstore.Open(contents, config.Logger); err != nil {
		return err
	}
	m.peers = newPeers(ctx, m, config.Logger)
	if founds {
		if err := m.found(config); err != nil {
			return err
		}
	}
	m.fsm = m.newFSM()
	if m.raft, err = raft.NewRaft(config, m.fsm, m.store, termStore{m.store, m.stop}, m.store, m.peers); err != nil {
		return err
	}
	go m.peers.relay()
	// Shortening the timeouts makes raft stand for election at once, which
	// pre-vote makes harmless. So a restart does not wait out a timeout.
	timeouts := m.raft.ReloadableConfig()
	timeouts.HeartbeatTimeout = m.settings.ElectionTimeout
	timeouts.ElectionTimeout = m.settings.ElectionTimeout
	return m.raft.ReloadConfig(timeouts)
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
