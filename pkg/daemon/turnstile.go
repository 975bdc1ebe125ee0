package daemon

import (
	"runtime"
	"sync"
	"time"
)

// Turnstile lets a crowd do some short work a few at a time, in order. So each finishes soon
// after it begins, and the rest of the daemon is never queued behind thousands of goroutines.
type Turnstile chan struct{}

// NewTurnstile has room for enough that waiting on the network leaves no core idle.
func NewTurnstile() Turnstile { return make(Turnstile, 32*runtime.GOMAXPROCS(0)) }

// longestTurn keeps peers that stall from holding up the others.
const longestTurn = 200 * time.Millisecond

// Enter waits for a turn. leave may be called any number of times.
func (t Turnstile) Enter() (leave func()) {
	t <- struct{}{}
	free := sync.OnceFunc(func() { <-t })
	timer := time.AfterFunc(longestTurn, free)
	return func() {
		timer.Stop()
		free()
	}
}
