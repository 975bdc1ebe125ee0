package master

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// Recovery is what basalt recover is given.
type Recovery struct {
	Backup string // empty to go on from this master's own log
	Skip   job.ID
	User   string
}

// Recover makes this master, which is not running, a quorum by itself. The others join it as they come back.
func Recover(ctx context.Context, settings *conf.Settings, r Recovery) (restored api.Restored, err error) {
	m := newMaster(settings)
	config, problems := conf.Load(os.ReadFile, settings.EnvDir)
	if err := daemon.Report(problems); err != nil {
		return restored, err
	} else if !slices.Contains(config.Policy.Masters, settings.Host) {
		return restored, fmt.Errorf("this host, %s, is not in LSF_MASTER_LIST; add it, or name a master with --host", settings.Host)
	}
	var from *backup
	if r.Backup != "" {
		file, err := os.Open(r.Backup)
		if err != nil {
			return restored, err
		}
		defer file.Close()
		if from, err = m.takeKeys(file, config.Cluster); err != nil {
			return restored, fmt.Errorf("%s: %w", r.Backup, err)
		}
	} else if !exists(filepath.Join(m.raftDir(), "log.db")) {
		return restored, fmt.Errorf("%s has no raft log; use a master that has one, or name a backup", settings.Host)
	} else if err := checkFormats(m.raftDir()); err != nil {
		return restored, err
	}
	if err := m.open(); err != nil {
		return restored, err
	}
	defer func() { err = errors.Join(err, m.archive.Close()) }()
	deed := state.Deed{User: r.User, From: settings.Host, Subject: state.OfMaster, Names: []string{settings.Host}, Action: "was recovered"}
	return m.refound(ctx, from, state.Restart{Config: config, Skip: r.Skip, Deed: deed})
}

// takeKeys opens a backup, and equips a master that has no keys from it.
func (m *master) takeKeys(file *os.File, cluster string) (*backup, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	b, err := openBackup(file, info.Size())
	if err != nil {
		return nil, err
	}
	if own, err := trust.LoadAuthority(m.dirs.Keys()); b.authority.Cluster() != cluster || err == nil && !own.Equal(b.authority) {
		return nil, fmt.Errorf("it is of another cluster, %s; unpack its configuration with unzip, and use that", b.authority.Cluster())
	} else if !errors.Is(err, os.ErrNotExist) {
		return &b, err
	}
	id := trust.Identity{Name: m.settings.Host, Generation: b.state.Generation(m.settings.Host)}
	for _, id.Role = range []trust.Role{trust.Host, trust.Master} {
		if err := b.authority.Equip(m.dirs.Keys(), id, m.settings.CertificateLife); err != nil {
			return nil, err
		}
	}
	return &b, nil
}

// recoveringFSM gives raft a snapshot of the state that the cluster goes on from, once the log has been replayed.
type recoveringFSM struct {
	*fsm
	finish func(*state.State) (*state.State, error)
}

func (f recoveringFSM) Snapshot() (raft.FSMSnapshot, error) {
	s, err := f.finish(f.state)
	return snapshot{f.fsm, s}, err
}

func (m *master) refound(ctx context.Context, from *backup, restart state.Restart) (restored api.Restored, err error) {
	others := m.askAround(ctx, restart.Config.Policy.Masters)
	for name, other := range others {
		if other.Leads {
			return restored, fmt.Errorf("%s leads the cluster, so its quorum is not lost; start this master, or use basalt restore", name)
		}
	}
	var next *state.State
	finish := func(s *state.State) (*state.State, error) {
		if s.Config == nil {
			return nil, errors.New("this master's log holds no state; use another master, or name a backup")
		}
		s.Epoch = max(s.Epoch, m.foundation)
		restored, err = m.resume(ctx, s, restart)
		next = s
		return s, err
	}
	if from != nil {
		if err := from.addHistory(m.archive.Store); err != nil {
			return restored, err
		} else if _, err := finish(from.state); err != nil {
			return restored, err
		} else if err := m.setAside("raft"); err != nil {
			return restored, err
		}
		finish = func(*state.State) (*state.State, error) { return next, nil }
	}
	config, alone := m.raftConfig(), votersNamed(m.settings.Host)
	stores, err := m.openStores(config.Logger)
	if err != nil {
		return restored, err
	}
	defer stores.log.Close()
	_, transport := raft.NewInmemTransport("")
	last, _ := stores.log.LastIndex()
	for name, other := range others {
		if from == nil && other.LastIndex > last && last > 0 {
			return restored, fmt.Errorf("%s has a longer log than this master; stop its mbatchd and recover there", name)
		}
	}
	if from != nil {
		if err := raft.BootstrapCluster(config, stores.log, stores.log, stores.snapshots, transport, alone); err != nil {
			return restored, err
		}
	}
	if err := raft.RecoverCluster(config, recoveringFSM{newFSM(m.settings.SnapshotEntries, m.archive), finish}, stores.log, stores.log, stores.snapshots, transport, alone); err != nil {
		return restored, err
	}
	return restored, errors.Join(os.RemoveAll(noviceFile(m.raftDir())), os.RemoveAll(m.dirs.Founder()),
		writeSynced(foundationFile(m.raftDir()), fmt.Appendln(nil, next.Epoch)))
}
