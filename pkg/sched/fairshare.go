package sched

import (
	"math"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// account is a user or group of a fair-share queue, with what one pass has given it.
type account struct {
	state.Account
	factors  *conf.ShareFactors
	past     float64 // the weight of what it has used
	priority float64
}

func (p *pass) account(queue string, share conf.Share) *account {
	key := [2]string{queue, share.Name}
	if a := p.accounts[key]; a != nil {
		return a
	}
	a := &account{Account: p.State.Account(queue, share.Name, p.Now), factors: &p.config.Params.Shares}
	// In a queue's first hours every account is small. GPU time is scaled to what it would be had the queue always run so.
	age := max(p.Now.Sub(p.State.SharedSince(queue)), time.Second)
	maturity := 1 - math.Pow(10, -age.Hours()/a.factors.History.Hours())
	gpuTime := float64(a.SliceTime) / state.SlicesPerGPU / maturity
	a.Shares = share.Count
	a.past = (float64(a.CPUTime)*float64(a.factors.CPUTime) + float64(a.SlotTime)*float64(a.factors.RunTime) + gpuTime*float64(a.factors.GPUTime)) /
		float64(time.Hour.Milliseconds())
	a.charge(nil)
	p.accounts[key] = a
	return a
}

// charge adds what a job is given. The priority is LSF's, but for slices, which weigh as slots do.
func (a *account) charge(shares []job.Share) {
	for _, share := range shares {
		a.Slots += share.Tasks
	}
	a.Slices += state.SlicesOf(shares)
	const leastUse = 10 // in thousandths, for factors that are all zero
	a.priority = 1000 * float64(a.Shares) / max(a.past+float64(1+max(a.Slots, a.Slices))*float64(a.factors.RunJob), leastUse)
}

// owed reports whether a turn's account is among the furthest behind its share. Its patience would give the room to one that is ahead.
func (r *round) owed(t *turn) bool {
	if len(t.accounts) == 0 {
		return false
	}
	own := t.accounts[0]
	least, most := own.priority, own.priority
	for a := range r.rivals {
		if a.Queue == own.Queue {
			least, most = min(least, a.priority), max(most, a.priority)
		}
	}
	return own.priority > 1.2*least && 1.2*own.priority > most
}

// SharePriority returns an account of a fair-share queue as it stands now, and its priority.
func SharePriority(in Input, queue string, share conf.Share) (state.Account, float64) {
	a := newPass(in).account(queue, share)
	return a.Account, a.priority
}
