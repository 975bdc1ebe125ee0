package master

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/conf"
	"basalt/pkg/trust"
)

// serve gives a connection to whatever speaks its protocol. The peer's role allows that one.
func (m *master) serve(ctx context.Context, conn net.Conn, protocol trust.Protocol, peer trust.Identity) {
	switch protocol {
	case trust.Link, trust.SharedLink:
		m.serveHost(ctx, conn, protocol, peer)
	case trust.Calls:
		m.serveUsers(conn, peer)
	case trust.Join:
		if conn.SetDeadline(time.Now().Add(greetingTimeout)) == nil {
			m.serveJoin(conn)
		}
		conn.Close()
	default:
		m.serveMaster(ctx, conn, protocol, peer)
	}
}

func (m *master) serveMaster(ctx context.Context, conn net.Conn, protocol trust.Protocol, peer trust.Identity) {
	err := conn.SetDeadline(time.Now().Add(greetingTimeout))
	if err == nil {
		err = m.checkMaster(peer)
	}
	if err == nil && protocol != trust.Steward {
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
