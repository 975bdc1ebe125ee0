package daemon

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/hashicorp/yamux"

	"basalt/pkg/trust"
)

// LinkConfig is for both ends of a link. It notices a dead peer within 15 seconds.
func LinkConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout = 5*time.Second, 10*time.Second
	config.MaxStreamWindowSize = 4 << 20
	config.LogOutput = io.Discard // each end logs why its link ended
	return config
}

// maxHandshakes bounds the connections that have not yet shown a certificate.
const maxHandshakes = 1024

// Accept serves each connection that shakes hands, on a goroutine of its own, until the listener is closed.
func Accept(ctx context.Context, listener net.Listener, keys *trust.Credentials, serve func(net.Conn, trust.Protocol, trust.Identity)) {
	for strangers := make(chan struct{}, maxHandshakes); ; {
		strangers <- struct{}{}
		raw, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			slog.Warn("cannot accept a connection", "error", err)
			<-strangers
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go func() {
			conn, protocol, peer, err := keys.Accept(ctx, raw)
			if <-strangers; err != nil {
				slog.Warn("refused a connection", "from", raw.RemoteAddr(), "error", err)
				raw.Close()
				return
			}
			serve(conn, protocol, peer)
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
