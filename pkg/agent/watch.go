package agent

import (
	"context"
	"slices"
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
		a.gpus.Refresh()
		a.clearSpool()
		a.measure()
		calm = true
		next.Reset(pollPeriod)
		a.noteStuck()
	}
}

// measure also gives a host that failed to start a job another chance.
func (a *agent) measure() {
	load := a.probe.Load()
	load.GPUs = a.gpus.Load()
	a.mu.Lock()
	a.load, a.fault = &load, ""
	a.mu.Unlock()
	a.news.Ring()
}

func (a *agent) noteStuck() {
	if gpus, _ := a.gpus.Survey(); slices.ContainsFunc(gpus, func(g host.GPU) bool { return g.Stuck != 0 }) {
		a.trouble.Ring()
	}
}
