package daemon

import (
	"sync/atomic"
	"time"

	"basalt/pkg/api"
)

// A listing that has begun is the one call that a command cannot make again. So a restart and a handover wait for a lull.
var (
	listings atomic.Int64 // under way
	lulls    atomic.Int64 // that are awaited or in use
)

// BeginCall refuses a listing during a lull. Unless it does, the caller calls end.
func BeginCall(method string) (end func(), _ *api.Error) {
	if method != string(api.Jobs) {
		return func() {}, nil
	} else if listings.Add(1); lulls.Load() > 0 {
		listings.Add(-1)
		return nil, &api.Error{Message: "a daemon is about to restart", Retry: true, Unsent: true}
	}
	return func() { listings.Add(-1) }, nil
}

// AwaitLull returns when no listing is under way, or after some 20 s. None begins until end is called.
// At first it keeps new ones back only briefly, since one that is behind a pager takes over 5 s.
func AwaitLull() (end func()) {
	const brief, long = 200 * time.Millisecond, 10 * time.Second
	end = func() { lulls.Add(-1) }
	for began := time.Now(); time.Since(began) < long; time.Sleep(brief) {
		if lulls.Add(1); listingsEnd(brief) {
			return end
		}
		end()
	}
	lulls.Add(1)
	listingsEnd(long)
	return end
}

func listingsEnd(within time.Duration) bool {
	for began := time.Now(); listings.Load() > 0; time.Sleep(time.Millisecond) {
		if time.Since(began) > within {
			return false
		}
	}
	return true
}
