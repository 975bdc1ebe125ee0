package agent

import (
	"context"
	"log/slog"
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
		case <-a.modesDue:
			a.switchModes()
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
	load.Site, a.load, a.fault = a.load.Site, &load, ""
	a.mu.Unlock()
	a.news.Ring()
}

func (a *agent) switchModes() {
	a.mu.Lock()
	orders := a.modeOrders
	a.modeOrders = nil
	a.mu.Unlock()
	for _, mode := range orders {
		if err := a.gpus.SetMIG(mode.GPU, mode.On); err != nil {
			mode.Failure = err.Error()
		}
		slog.Info("tried to set a GPU's MIG mode", "gpu", mode.GPU, "on", mode.On, "failure", mode.Failure)
		a.mu.Lock()
		a.modeResults = append(a.modeResults, mode)
		a.mu.Unlock()
		a.news.Ring()
	}
}

func (a *agent) noteStuck() {
	if gpus, _ := a.gpus.Survey(); slices.ContainsFunc(gpus, func(g host.GPU) bool { return g.Stuck != 0 }) {
		a.trouble.Ring()
	}
}
