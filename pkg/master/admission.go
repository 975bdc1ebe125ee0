package master

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/trust"
)

// serve gives a connection to whatever speaks its protocol. The peer's role allows that one.
func (m *master) serve(ctx context.Context, conn net.Conn, protocol trust.Protocol, peer trust.Identity) {
	if protocol == trust.Link {
		m.serveHost(ctx, conn, peer)
		return
	}
	err := conn.SetDeadline(time.Now().Add(greetingTimeout))
	if err == nil && protocol != trust.Join {
		err = m.checkMaster(peer)
	}
	if err == nil && protocol != trust.Join && protocol != trust.Steward {
		err = m.compareFoundations(conn)
	}
	switch {
	case err != nil && protocol == trust.Steward && codec.Read(conn, maxGreeting, &api.Stewardship{}) == nil:
		answer(conn, func() (any, error) { return nil, fmt.Errorf("%s is refused as a master: %w", peer.Name, err) })
	case err != nil && (protocol != trust.Status || !errors.Is(err, errOtherFoundation)):
	case protocol == trust.Raft && conn.SetDeadline(time.Time{}) == nil:
		m.peers.admit(conn, peer.Name)
		return
	case protocol == trust.History && conn.SetDeadline(time.Time{}) == nil:
		m.serveHistory(ctx, conn)
	case protocol == trust.Status:
		_ = codec.Write(conn, m.status()) // the other master tries again
	case protocol == trust.Steward:
		m.serveSteward(conn, peer.Name)
	case protocol == trust.Join:
		m.serveJoin(conn)
	}
	conn.Close()
}

const greetingTimeout = 5 * time.Second

// onFile returns lsf.conf as it is now, since masters come and go while this one runs.
func (m *master) onFile() *conf.Settings {
	if settings, _, err := conf.ReadSettings(os.ReadFile, m.settings.EnvDir); err == nil {
		return settings
	}
	return m.settings
}

func (m *master) addressOf(name string) string { return m.onFile().MasterAddress(name) }

// checkMaster admits a member of the quorum. One that is only listed may have joined without this master's hearing,
// and a new master must admit a leader that it is to replace.
func (m *master) checkMaster(peer trust.Identity) (err error) {
	voters, learners := m.members()
	if peer.Generation < m.fsm.view.Load().Generation(peer.Name) {
		err = errors.New("its keys have been revoked")
	} else if len(voters) > 0 && !slices.Contains(voters, peer.Name) && !slices.Contains(learners, peer.Name) && !slices.Contains(m.onFile().Policy.Masters, peer.Name) {
		err = errors.New("it is not in LSF_MASTER_LIST")
	}
	if err != nil {
		slog.Warn("refused a master", "master", peer.Name, "cause", err)
	}
	return err
}

// A foundation is the epoch of the latest basalt recover, or 0. Logs of different foundations have
// parted ways, so masters speak only within their own, and one that hears of a later one starts afresh.
func (m *master) foundationFile() string { return filepath.Join(m.dirs.Local, "foundation") }

func (m *master) writeFoundation(foundation uint32) error {
	return writeSynced(m.foundationFile(), fmt.Appendln(nil, foundation))
}

func (m *master) readFoundation() (foundation uint32, err error) {
	content, err := os.ReadFile(m.foundationFile())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err == nil {
		_, err = fmt.Sscan(string(content), &foundation)
	}
	return foundation, err
}

var errOtherFoundation = errors.New("it has yet to join the recovered cluster")

// supersededError ends a master whose cluster has been recovered without it.
type supersededError struct{ foundation uint32 }

func (supersededError) Error() string { return "the cluster has been recovered on another master" }

func (m *master) compareFoundations(conn net.Conn) error {
	var theirs uint32
	switch err := codec.Read(conn, maxGreeting, &theirs); {
	case err != nil:
		return err
	case theirs > m.foundation:
		m.stop(supersededError{theirs})
		fallthrough
	case theirs < m.foundation:
		return errOtherFoundation
	}
	return nil
}

func (m *master) dialPeer(ctx context.Context, name string, protocol trust.Protocol) (net.Conn, error) {
	conn, err := m.keys.Dial(ctx, name, m.addressOf(name), protocol)
	if err != nil {
		return nil, err
	} else if err := codec.Write(conn, m.foundation); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// setAside renames some of a master's directories, which nothing reads again.
func (m *master) setAside(names ...string) error {
	suffix := time.Now().Format(".before-20060102-150405.000")
	for _, name := range names {
		dir := filepath.Join(m.dirs.Local, name)
		if err := os.Rename(dir, dir+suffix); err == nil {
			slog.Warn("set aside; remove it once all is well", "directory", dir+suffix)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return syncPath(m.dirs.Local)
}
