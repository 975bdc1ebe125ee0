package master

import (
	"bufio"
	"cmp"
	"context"
	"log/slog"
	"net"
	"strconv"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/codec"
	"basalt/pkg/daemon"
	"basalt/pkg/orders"
	"basalt/pkg/state"
	"basalt/pkg/trust"
)

// maxGreeting bounds the first message of a connection.
const maxGreeting = 4096

// serveHost keeps a host waiting until this master leads, and then serves it for that reign.
func (m *master) serveHost(ctx context.Context, conn net.Conn, protocol trust.Protocol, peer trust.Identity) {
	hangUp := func() { conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)()
	l := &link{peer: peer, conn: conn, detached: make(chan struct{})}
	mute := time.AfterFunc(daemon.LinkTimeout, hangUp)
	var hello api.Hello
	if protocol == trust.SharedLink && l.share() != nil || codec.Read(l.conn, maxGreeting, &hello) != nil || !mute.Stop() {
		return
	}
	// A host says nothing more until it is welcomed, so what comes before that is its end.
	reports, stirred := bufio.NewReaderSize(l.conn, 16), make(chan struct{})
	go func() {
		defer close(stirred)
		_, _ = reports.Peek(1) // the next read fails too
	}()
	if l.reign = m.awaitReign(stirred); l.reign == nil {
		return
	}
	// A new leader that took all hosts' first reports at once would be too busy to stay leader.
	// Those that run no jobs are few, and are where commands wait.
	welcomed := func() {}
	if h := l.state().Host(peer.Name); h != nil && h.Conf.Server {
		welcomed = l.welcomes.Enter()
	}
	defer welcomed()
	defer context.AfterFunc(l.ctx, hangUp)()
	if l.confirm() != nil {
		return
	}
	if err := l.admit(hello); err != nil {
		// Closing first could reset the connection before the host has read why.
		if welcomed(); l.write(api.Welcome{Error: refusal(err), Reign: l.id}) == nil {
			mute.Reset(time.Second)
			<-stirred
		}
		return
	}
	defer l.hosts.attach(l)()
	if l.write(api.Welcome{Reign: l.id}) != nil {
		return
	}
	if shared, ok := l.conn.(daemon.SharedLink); ok {
		go l.serveSession(shared.Session(), peer)
	}
	mute.Reset(daemon.LinkTimeout)
	<-stirred
	mute.Stop()
	if err := l.serve(reports, welcomed); l.ctx.Err() == nil {
		slog.Info("lost a host", "host", peer.Name, "cause", err)
	}
}

// share moves the link to the first stream of a session on its connection.
func (l *link) share() error {
	session, err := daemon.MasterSession(l.conn)
	if err != nil {
		return err
	}
	stream, err := session.AcceptStream()
	l.conn = daemon.SharedLink{Stream: stream}
	return err
}

// admit readies the link of a host that may have one.
func (l *link) admit(hello api.Hello) error {
	if from, ok := l.conn.RemoteAddr().(*net.TCPAddr); ok {
		l.address, l.life = net.JoinHostPort(from.IP.String(), strconv.Itoa(hello.StreamPort)), hello.Life
	}
	l.ledger = orders.NewLedger(l.peer.Name, l.id)
	return cmp.Or(api.CheckVersion(hello.Version), checkMember(l.state(), l.peer))
}

func checkMember(s *state.State, peer trust.Identity) error {
	if s.Host(peer.Name) == nil {
		return errNotMember(peer.Name)
	} else if peer.Generation < s.Generation(peer.Name) {
		return api.Errorf("these keys of %s have been revoked; get new ones with basalt token and basalt join, and restart its daemons", peer.Name)
	}
	return nil
}

func errNotMember(name string) error {
	return api.Errorf("the host %s is not in the cluster; list it in the cluster file and run badmin reconfig", name)
}
