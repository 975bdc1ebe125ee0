package daemon

import (
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// LinkConfig is for both ends of a link. It notices a dead peer within 15 seconds.
func LinkConfig() *yamux.Config {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.ConnectionWriteTimeout = 5*time.Second, 10*time.Second
	config.MaxStreamWindowSize = 4 << 20
	config.LogOutput = io.Discard // each end logs why its link ended
	return config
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
