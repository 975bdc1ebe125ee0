package master

import (
	"net"

	"github.com/hashicorp/yamux"

	"basalt/pkg/daemon"
	"basalt/pkg/trust"
)

// serveUsers takes the calls of a host that has a link, for as long as that stands.
func (m *master) serveUsers(conn net.Conn, peer trust.Identity) {
	defer conn.Close()
	r := m.currentReign()
	if r == nil || checkMember(r.state(), peer) != nil {
		return
	}
	if l := r.hosts.link(peer.Name); l != nil {
		if session, err := daemon.MasterSession(conn); err == nil {
			l.serveSession(session, peer)
		}
	}
}

// maxCallsPerHost is room for many users' all.
const maxCallsPerHost = 1 << 16

// serveSession ends the host's session before it, if there is one.
func (l *link) serveSession(session *yamux.Session, peer trust.Identity) {
	if earlier := l.session.Swap(session); earlier != nil {
		earlier.Close()
	}
	defer l.session.CompareAndSwap(session, nil)
	go func() {
		select {
		case <-l.detached:
			session.Close()
		case <-session.CloseChan():
		}
	}()
	for {
		stream, err := session.Accept()
		if err != nil {
			return
		} else if session.NumStreams() > maxCallsPerHost {
			stream.Close() // the command tries again
			continue
		}
		go l.serveCall(stream, peer)
	}
}
