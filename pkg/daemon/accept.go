package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"basalt/pkg/trust"
)

// The most connections that have yet to show a certificate or a token: from one address, and in all.
const (
	MaxStrangers    = 1024
	maxAllStrangers = 8 * MaxStrangers
)

// Accept serves each connection that shakes hands, on a goroutine of its own, until the listener is closed.
func Accept(ctx context.Context, listener net.Listener, keys *trust.Credentials, serve func(net.Conn, trust.Protocol, trust.Identity)) {
	all, byAddress := make(chan struct{}, maxAllStrangers), NewQuota[string](MaxStrangers)
	turnstiles := map[trust.Protocol]Turnstile{trust.Link: NewTurnstile(), trust.Calls: NewTurnstile()} // so that no command waits behind all links
	var logged atomic.Int64
	refuse := func(raw net.Conn, err error) {
		if now := time.Now().Unix(); logged.Swap(now) != now { // strangers must not fill the disk
			slog.Warn("refused a connection", "from", raw.RemoteAddr(), "error", err)
		}
		raw.Close()
	}
	for {
		raw, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			slog.Warn("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		from, _, _ := net.SplitHostPort(raw.RemoteAddr().String())
		if !byAddress.TryTake(from, 1) {
			refuse(raw, errors.New("too many from there have yet to shake hands"))
			continue
		}
		all <- struct{}{}
		go func() {
			leave := func() {}
			conn, protocol, peer, err := keys.Accept(ctx, raw, func(p trust.Protocol) { leave = turnstiles[p].Enter() })
			leave()
			switch {
			case err != nil:
				refuse(raw, err)
			case protocol == trust.Join: // it is still a stranger
				serve(conn, protocol, peer)
			default:
				go serve(conn, protocol, peer) // without the stack that the handshake has grown
			}
			byAddress.Give(from, 1)
			<-all
		}()
	}
}

// Bell wakes one goroutine. Rings that come while it is busy merge into one.
type Bell chan struct{}

// NewBell returns a silent Bell.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
