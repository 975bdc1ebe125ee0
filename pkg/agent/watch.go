package agent

import (
	"context"
	"log/slog"
	"time"

	"basalt/pkg/host"
)

const (
	pollPeriod = 5 * time.Second
	firstRetry = 100 * time.Millisecond
)

// watch reads the machine every few seconds. After trouble it looks sooner, backing off while that lasts.
func (a *agent) watch(ctx context.Context) {
	retry, calm := firstRetry, true
	for next := time.NewTimer(pollPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-a.trouble:
			if calm {
				next.Reset(retry)
				retry, calm = min(2*retry, pollPeriod), false
			}
			continue
		case <-next.C:
		}
		if calm {
			retry = firstRetry
		}
		a.spool.Trim()
		a.confinement.spares.Trim()
		a.refreshDue.Ring()
		a.measure()
		calm = true
		next.Reset(pollPeriod)
	}
}

// measure also gives a host that failed to start a job another chance, if its disk has room.
func (a *agent) measure() {
	now, shortage := a.probe.Load(), a.spool.Shortage()
	a.changeLoad(func(load *host.Load) {
		now.GPUs, now.Site = a.gpus.Load(), load.Site
		if shortage != "" && shortage != a.fault {
			slog.Warn("taking no job", "cause", shortage)
		}
		*load, a.fault = now, shortage
	})
}

// changeLoad reports a changed copy of the load. change holds the agent's lock.
func (a *agent) changeLoad(change func(*host.Load)) {
	a.mu.Lock()
	a.load = new(*a.load)
	change(a.load)
	a.mu.Unlock()
	a.news.Ring()
}
