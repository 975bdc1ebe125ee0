package sched

import (
	"math"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// account is a user or group of a fair-share queue, with what the scheduler has given it since it last read the state.
type account struct {
	accountKey
	node     node
	priority float64
	use      state.Account
	factors  *conf.ShareFactors
	past     float64 // the weight of what it has used
	readIn   serial
	parties  int
	reserved [reservings]serial // the latest passes in which it has
}

type accountKey struct {
	queue string
	share conf.Share
}

// accountsPerMillisecond is how fast accounts are read again. So among a thousand, a job's end counts within a tenth of a second.
const accountsPerMillisecond = 10

// reckon makes sure that an account's priority is recent. It is never read twice in a pass, which would forget the plan.
func (r *round) reckon(a *account) {
	if a.readIn == 0 || a.readIn != r.serial && r.Now-a.use.At >= job.Time(len(r.backlog.accounts)/accountsPerMillisecond) {
		a.read(r.pass)
		a.readIn = r.serial
	}
}

func (a *account) read(p *pass) {
	a.use, a.factors = p.State.Account(a.queue, a.share.Name, p.Now), &p.config.Params.Shares
	// In a queue's first hours every account is small. GPU time is scaled to what it would be had the queue always run so.
	age := max(p.Now.Sub(p.State.SharedSince(a.queue)), time.Second)
	maturity := 1 - math.Pow(10, -age.Hours()/a.factors.History.Hours())
	gpuTime := float64(a.use.SliceTime) / state.SlicesPerGPU / maturity
	a.use.Shares = a.share.Count
	a.past = (float64(a.use.CPUTime)*float64(a.factors.CPUTime) + float64(a.use.SlotTime)*float64(a.factors.RunTime) + gpuTime*float64(a.factors.GPUTime)) /
		float64(time.Hour.Milliseconds())
	a.charge(nil)
}

// charge adds what a job is given. The priority is LSF's, but for slices, which weigh as slots do.
func (a *account) charge(shares []job.Share) {
	for _, share := range shares {
		a.use.Slots += share.Tasks
	}
	a.use.Slices += state.SlicesOf(shares)
	const leastUse = 10 // in thousandths, for factors that are all zero
	a.priority = 1000 * float64(a.share.Count) / max(a.past+float64(1+max(a.use.Slots, a.use.Slices))*float64(a.factors.RunJob), leastUse)
}

// owed reports whether a turn's account is among the furthest behind its share. Its patience would give the room to one that is ahead.
func (r *round) owed(t *turn) bool {
	if len(t.party.accounts) == 0 {
		return false
	}
	if r.rivals == nil {
		r.rivals = map[*level][]*account{}
	}
	level := t.party.level
	if r.rivals[level] == nil {
		for _, p := range level.parties {
			if p.migBuckets > 0 && len(p.accounts) > 0 {
				r.reckon(p.accounts[0])
				r.rivals[level] = append(r.rivals[level], p.accounts[0])
			}
		}
	}
	own := t.party.accounts[0]
	least, most := own.priority, own.priority
	for _, a := range r.rivals[level] {
		if a.queue == own.queue {
			least, most = min(least, a.priority), max(most, a.priority)
		}
	}
	return own.priority > 1.2*least && 1.2*own.priority > most
}

// SharePriority returns an account of a fair-share queue as it stands now, and its priority.
func SharePriority(in Input, queue string, share conf.Share) (state.Account, float64) {
	a := account{accountKey: accountKey{queue, share}}
	a.read(newPass(in))
	return a.use, a.priority
}
