package daemon

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"basalt/pkg/api"
	"basalt/pkg/trust"
)

// HostLink is a host's end of its link to one master. Reports and orders have the connection to themselves.
// Users' calls get another, and only while there are any, since most hosts make none.
type HostLink struct {
	net.Conn
	dial   func() (net.Conn, error)
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	session *yamux.Session
	called  bool // since the session was last looked at
}

// idleSession is how long a session stays without a call, at least.
const idleSession = 5 * time.Minute

// DialLink connects to a master.
func DialLink(ctx context.Context, keys *trust.Credentials, master api.MasterAddress) (*HostLink, error) {
	conn, err := keys.Dial(ctx, master.Name, master.Address, trust.Link)
	if err != nil {
		return nil, err
	}
	l := &HostLink{Conn: conn}
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.dial = func() (net.Conn, error) {
		return keys.Dial(l.ctx, master.Name, conn.RemoteAddr().String(), trust.Calls)
	}
	if trust.Spoken(conn) == trust.SharedLink {
		if err := l.share(); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	return l, nil
}

func (l *HostLink) share() (err error) {
	if l.session, err = hostSession(l.Conn); err != nil {
		return err
	}
	stream, err := l.session.OpenStream()
	if err == nil {
		l.Conn = SharedLink{stream}
	}
	return err
}

// Close ends the link and all calls.
func (l *HostLink) Close() error {
	l.cancel()
	return l.Conn.Close()
}

// Closed is closed once the link has been.
func (l *HostLink) Closed() <-chan struct{} { return l.ctx.Done() }

// Call opens a stream for one call. The master must have sent its first orders.
func (l *HostLink) Call() (net.Conn, error) {
	session, err := l.openSession()
	if err != nil {
		return nil, err
	}
	return session.Open()
}

func (l *HostLink) openSession() (*yamux.Session, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.called = true; l.session != nil && !l.session.IsClosed() {
		return l.session, nil
	}
	conn, err := l.dial()
	if err != nil {
		return nil, err
	} else if l.session, err = hostSession(conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	go l.keepWhileUsed(l.session)
	return l.session, nil
}

func (l *HostLink) keepWhileUsed(session *yamux.Session) {
	defer session.Close()
	for {
		select {
		case <-l.Closed():
			return
		case <-session.CloseChan():
			return
		case <-time.After(idleSession):
		}
		if l.dropIfIdle(session) {
			return
		}
	}
}

func (l *HostLink) dropIfIdle(session *yamux.Session) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	idle := l.session == session && !l.called && session.NumStreams() == 0
	if l.called = false; idle {
		l.session = nil
	}
	return idle
}
