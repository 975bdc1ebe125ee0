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
	cancel context.CancelCauseFunc

	mu       sync.Mutex
	session  *yamux.Session
	called   bool  // since the session was last looked at
	failure  error // of the latest dial
	failedAt time.Time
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
	l.ctx, l.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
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

// Close ends the link. Answers that are on their way still arrive, since the link's end may have overtaken them.
func (l *HostLink) Close() error {
	l.cancel(nil)
	return l.Conn.Close()
}

var errCut = errors.New("another master leads")

// Cut ends a link that stands, and its calls with it. Its master may hang.
func (l *HostLink) Cut() {
	l.cancel(errCut)
	l.Conn.Close()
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
	began := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.called = true; l.session != nil && !l.session.IsClosed() {
		return l.session, nil
	} else if l.failedAt.After(began) { // those who waited for one dial do not each make another
		return nil, l.failure
	}
	conn, err := l.dial()
	if err != nil {
		l.failure, l.failedAt = err, time.Now()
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
			if !errors.Is(context.Cause(l.ctx), errCut) {
				select {
				case <-session.CloseChan():
				case <-time.After(LinkTimeout):
				}
			}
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
