package agent

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/conf"
)

// suitors is the masters that this host keeps a connection to.
type suitors struct {
	ctx  context.Context
	mu   sync.Mutex
	stop map[api.MasterAddress]context.CancelFunc
}

// courtMasters begins with those of lsf.conf.
func (a *agent) courtMasters(ctx context.Context) {
	a.masters = suitors{ctx: ctx, stop: map[api.MasterAddress]context.CancelFunc{}}
	var listed []api.MasterAddress
	for _, name := range a.settings.Policy.Masters {
		listed = append(listed, api.MasterAddress{Name: name, Address: a.settings.MasterAddress(name)})
	}
	a.courtOnly(listed)
}

// heedMasters takes the leader's list. An address in this host's own lsf.conf overrides the leader's.
func (a *agent) heedMasters(named []api.MasterAddress) {
	if settings, _, err := conf.ReadSettings(os.ReadFile, a.settings.EnvDir); err == nil {
		for i, m := range named {
			if address, listed := settings.Addresses[m.Name]; listed {
				named[i].Address = address
			}
		}
	}
	a.courtOnly(named)
}

// courtOnly leaves a link that stands to a master who is not named, since it may be the one to the leader.
func (a *agent) courtOnly(named []api.MasterAddress) {
	s := &a.masters
	s.mu.Lock()
	defer s.mu.Unlock()
	for m, stop := range s.stop {
		if !slices.Contains(named, m) {
			stop()
			delete(s.stop, m)
		}
	}
	for _, m := range named {
		if s.stop[m] == nil {
			ctx, stop := context.WithCancel(s.ctx)
			s.stop[m] = stop
			go a.court(ctx, m)
		}
	}
}

// court keeps a connection to one master, which answers when it leads. So the
// host hears of a new leader at once, even while the old one hangs.
func (a *agent) court(ctx context.Context, master api.MasterAddress) {
	var logged string
	for since := time.Now(); ctx.Err() == nil; {
		began := time.Now()
		served, err := a.link(ctx, master)
		if served {
			logged = ""
		}
		if served || time.Since(began) > time.Second { // a follower that restarts may be about to lead
			since = time.Now()
		}
		if cause := rootCause(err); cause != logged && ctx.Err() == nil {
			slog.Info("no link", "master", master.Name, "cause", err)
			logged = cause
		}
		// A master that has just gone is likely to be back soon.
		pause := min(max(time.Since(since)/20, 10*time.Millisecond), time.Second)
		time.Sleep(pause/2 + rand.N(pause))
	}
}

// rootCause leaves out the port numbers, which differ in every attempt.
func rootCause(err error) string {
	if failure, ok := err.(*net.OpError); ok { //nolint:errorlint // only the outermost names ports
		err = failure.Err
	}
	return err.Error()
}
