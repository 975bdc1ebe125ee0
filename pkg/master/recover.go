package master

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/disk"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/raftstore"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// Recovery is what basalt recover is given.
type Recovery struct {
	Backup string // empty to go on from this master's own log
	Skip   job.ID
	User   string
}

const maxSkip = 1_000_000_000_000

// recoveringFile keeps a master from starting on a recovery that was cut short.
func (m *master) recoveringFile() string { return filepath.Join(m.dirs.Local, "recovering") }

// Recover makes this master, which is not running, a quorum by itself. The others join it as they come back.
func Recover(ctx context.Context, settings *conf.Settings, r Recovery) (restored api.Restored, err error) {
	m := newMaster(settings)
	config, problems := conf.Load(os.ReadFile, settings.EnvDir)
	contents, err := m.inspectRaft()
	switch err := errors.Join(daemon.Report(problems), err); {
	case err != nil:
		return restored, err
	case r.Skip > maxSkip:
		return restored, fmt.Errorf("--skip %d: want at most %d", r.Skip, maxSkip)
	case !slices.Contains(config.Policy.Masters, settings.Host):
		return restored, fmt.Errorf("this host, %s, is not in LSF_MASTER_LIST; add it, or name a master with --host", settings.Host)
	case r.Backup == "" && contents.Empty:
		return restored, fmt.Errorf("%s has no raft log; use a master that has one, or name a backup", settings.Host)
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
	}
	if err := m.open(); err != nil {
		return restored, err
	}
	defer func() { err = errors.Join(err, m.archive.Close()) }()
	if err := m.archive.Salvage(ctx, m.archive.Missing(lastSerial)); err != nil {
		return restored, err
	}
	deed := state.Deed{User: r.User, From: settings.Host, Subject: state.OfMaster, Names: []string{settings.Host}, Action: "was recovered"}
	restart := state.Restart{Config: config, Skip: r.Skip, Deed: deed}
	err = m.refound(ctx, contents, from != nil, func(own *state.State) (next *state.State, err error) {
		if next = own; from != nil {
			next, restart.Earlier = from.state, own
		} else if own.Config == nil {
			return nil, errors.New("this master's log holds no state; use another master, or name a backup")
		}
		next.Epoch = max(next.Epoch, m.foundation)
		restored, err = m.resume(ctx, next, from, restart)
		return next, err
	})
	return restored, err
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

// checkOthers refuses a recovery that would undo what a master who answers has. It returns the one with the longest log.
func (m *master) checkOthers(ctx context.Context) (longest status, err error) {
	for name, other := range m.askAround(ctx, m.settings.Policy.Masters) {
		switch {
		case other.Leads:
			return longest, fmt.Errorf("%s leads the cluster, so its quorum is not lost; start this master, or use basalt restore", name)
		case other.Foundation > m.foundation:
			return longest, fmt.Errorf("the cluster has been recovered since this master last ran; start it, or stop %s and recover there", name)
		case other.err == nil && other.LastIndex > longest.LastIndex:
			longest = other
		}
	}
	return longest, nil
}

// recoveringFSM gives raft a snapshot of another state, once the log has been replayed.
type recoveringFSM struct {
	*fsm
	next func(*state.State) (*state.State, error)
}

func (f recoveringFSM) Snapshot() (raft.FSMSnapshot, error) {
	s, err := f.next(f.state)
	return snapshot{f.fsm, s}, err
}

// cutAtDamage keeps the part of a damaged store that leads up to the damage. The rest is set aside.
func (m *master) cutAtDamage(contents *raftstore.Contents, fromBackup bool) error {
	switch {
	case contents.Damage == nil:
		return nil
	case !fromBackup && contents.LastIndex() == 0:
		return fmt.Errorf("the raft log in %s is damaged from its beginning (%w); use another master, or name a backup",
			m.raftDir(), contents.Damage)
	}
	slog.Warn("going on from what is sound in the raft log", "damage", contents.Damage, "kept in", raftstore.DamagedDir(m.raftDir()))
	if err := disk.Replace(m.recoveringFile(), nil, 0o600); err != nil {
		return err
	}
	if err := contents.SetAside(); err != nil {
		return err
	}
	return contents.Rewrite()
}

// refound replaces the log with the state that goOn makes of its outcome.
func (m *master) refound(ctx context.Context, contents *raftstore.Contents, fromBackup bool,
	goOn func(*state.State) (*state.State, error),
) error {
	config, alone := m.raftConfig(), votersNamed(m.settings.Host)
	longest, err := m.checkOthers(ctx)
	if err != nil {
		return err
	}
	if last := contents.LastIndex(); !fromBackup && longest.LastIndex > last {
		return fmt.Errorf("%s has a longer log than this master; stop its mbatchd and recover there", longest.name)
	}
	if err := os.MkdirAll(m.raftDir(), 0o700); err != nil {
		return err
	}
	if contents.Empty {
		if err := disk.Replace(m.recoveringFile(), nil, 0o600); err != nil {
			return err
		}
	}
	if err := m.cutAtDamage(contents, fromBackup); err != nil {
		return err
	}
	if m.store, err = raftstore.Open(contents, config.Logger); err != nil {
		return err
	}
	defer m.store.Close()
	_, transport := raft.NewInmemTransport("")
	if fromBackup && contents.LastIndex() == 0 {
		first := &raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(alone)}
		if err := errors.Join(m.store.SetUint64([]byte(raftstore.TermKey), first.Term), m.store.StoreLog(first)); err != nil {
			return err
		}
	}
	var next *state.State
	replay := recoveringFSM{m.newFSM(), func(own *state.State) (_ *state.State, err error) {
		if next, err = goOn(own); err != nil {
			return nil, err
		}
		return next, disk.Replace(m.recoveringFile(), nil, 0o600)
	}}
	if err := raft.RecoverCluster(config, replay, m.store, m.store, m.store, transport, alone); err != nil {
		return err
	} else if err := errors.Join(os.RemoveAll(noviceFile(m.raftDir())), os.RemoveAll(m.dirs.Founder()), history.RewindExport(m.acctDir(), next.LastRecord),
		m.writeFoundation(next.Epoch)); err != nil {
		return err
	}
	return os.Remove(m.recoveringFile())
}
