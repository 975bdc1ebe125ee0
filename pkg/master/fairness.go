package master

import (
	"runtime"

	"basalt/pkg/daemon"
	"basalt/pkg/state"
)

// shares keeps a user or a host that floods the leader from holding up the others.
type shares struct {
	turns    *daemon.Quota[string] // a user's calls that are at work
	proposed *daemon.Quota[string] // a user's jobs and other changes that wait for the log
	large    *daemon.Quota[string] // a host's large requests
	inFlight *daemon.Quota[string] // the bytes of a user's calls
	awaited  *daemon.Quota[string] // the terms of the conditions that a user waits for
	outlets  *daemon.Outlets

	memberships *memberships
}

func newShares() shares {
	return shares{
		turns:       daemon.NewQuota[string](max(runtime.GOMAXPROCS(0), 4)),
		proposed:    daemon.NewQuota[string](2048),
		large:       daemon.NewQuota[string](64),
		inFlight:    daemon.NewQuota[string](maxUserCallBytes),
		awaited:     daemon.NewQuota[string](maxAwaitedSteps),
		outlets:     daemon.NewOutlets(maxUserOutlets, stalledAnswer),
		memberships: &memberships{},
	}
}

// aside gives up the caller's turn while the call only waits.
func (c *call) aside(wait func()) {
	c.turns.Give(c.Caller.User, 1)
	defer c.turns.Take(c.Caller.User, 1)
	wait()
}

func (c *call) commitFairly(command state.Command) (result state.Result, err error) {
	// Even a single change takes enough that one user cannot fill the queue of proposals.
	weight := max(len(command.Batch), 4)
	c.aside(func() {
		c.proposed.Take(c.Caller.User, weight)
		defer c.proposed.Give(c.Caller.User, weight)
		result, err = c.commit(command)
	})
	return result, err
}
