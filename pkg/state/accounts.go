package state

import (
	"cmp"
	"iter"
	"strings"
	"time"

	"basalt/pkg/job"
)

// SlicesPerGPU is what a whole GPU weighs against MIG slices. GPU time is counted in these sevenths of a GPU.
const SlicesPerGPU = 7

// weightPerSlice makes a whole number of the weight of a slice, whether its GPU has two, four, seven or eight.
const weightPerSlice = 8

// Account is what a user or group has had of one fair-share queue. Times are
// in milliseconds, and decay. The account named "" is the queue's own, and only says when it opened.
type Account struct {
	Queue     string   `cbor:"1,keyasint,omitempty"`
	Name      string   `cbor:"2,keyasint,omitempty"` // as in conf.SharePath
	At        job.Time `cbor:"3,keyasint,omitempty"` // up to when the times are counted
	CPUTime   int64    `cbor:"4,keyasint,omitempty"`
	SlotTime  int64    `cbor:"5,keyasint,omitempty"`
	SliceTime int64    `cbor:"6,keyasint,omitempty"`
	Shares    int      `cbor:"7,keyasint,omitempty"` // when it was last charged

	Slots  int `cbor:"-"` // held now
	Slices int `cbor:"-"`
	Weight int `cbor:"-"` // of the GPUs and slices
}

func accountKey(queue, name string) string { return queue + "\x00" + name }

// Account returns an account as it stands at a time.
func (s *State) Account(queue, name string, at job.Time) Account {
	a, known := s.accounts.Get(accountKey(queue, name))
	if !known {
		return Account{Queue: queue, Name: name, At: at}
	}
	return a.until(at, s.Config.Params.Shares.History)
}

// Accounts yields the names and shares of those that a queue has charged.
func (s *State) Accounts(queue string) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		s.accounts.Ascend(accountKey(queue, "\x00"), func(key string, a Account) bool {
			return strings.HasPrefix(key, accountKey(queue, "")) && yield(a.Name, a.Shares)
		})
	}
}

// SharedSince returns when a queue first charged an account, or 0.
func (s *State) SharedSince(queue string) job.Time {
	a, _ := s.accounts.Get(accountKey(queue, ""))
	return a.At
}

// Use decays in steps at fixed moments, so it does not matter how often an account is settled.
const (
	decaySteps  = 64    // in which use falls to a tenth
	decayFactor = 63220 // of 1<<16, for one step
	forgotten   = 16 * decaySteps
)

func (a Account) until(at job.Time, history time.Duration) Account {
	step := job.Time(history.Milliseconds() / decaySteps)
	if a.At < at-forgotten*step {
		a.At, a.CPUTime, a.SlotTime, a.SliceTime = at-forgotten*step, 0, 0, 0
	}
	for a.At < at {
		next := min(at, (a.At/step+1)*step)
		a.SlotTime += int64(a.Slots) * int64(next-a.At)
		a.SliceTime += int64(a.Weight) * int64(next-a.At) / weightPerSlice
		if a.At = next; next%step == 0 {
			a.CPUTime, a.SlotTime, a.SliceTime = decayed(a.CPUTime), decayed(a.SlotTime), decayed(a.SliceTime)
		}
	}
	return a
}

// decayed multiplies in two halves, since the whole could overflow.
func decayed(n int64) int64 { return (n>>16)*decayFactor + (n&0xffff)*decayFactor>>16 }

// settleAccounts brings a job's accounts up to now, as they must be before what it holds changes.
func (s *State) settleAccounts(j *job.Job, cpuMillis int64) {
	queue := j.Spec.Queue
	for _, share := range s.Config.SharePath(j.Spec) {
		if s.SharedSince(queue) == 0 {
			s.accounts.Set(accountKey(queue, ""), Account{Queue: queue, At: s.Now})
		}
		a := s.Account(queue, share.Name, s.Now)
		a.CPUTime, a.Shares = a.CPUTime+cpuMillis, share.Count
		s.accounts.Set(accountKey(queue, share.Name), a)
	}
}

// SlicesOf returns what shares weigh in MIG slices.
func SlicesOf(shares []job.Share) int {
	gpus, slices := (&job.Allocation{Shares: shares}).GPUUse()
	return SlicesPerGPU*gpus + slices
}

// weightOf counts each slice as its part of its own GPU, so all four slices of an A30 weigh as much as a whole one.
func weightOf(shares []job.Share) (weight int) {
	const perGPU = SlicesPerGPU * weightPerSlice
	for i := range shares {
		for _, grant := range shares[i].Grants {
			if grant.Place == nil {
				weight += perGPU
			} else {
				weight += perGPU * shares[i].ChargedSlices(grant) / cmp.Or(grant.GPUSlices, SlicesPerGPU)
			}
		}
	}
	return weight
}

// hold adds what a job on hosts holds to its accounts, or with sign -1 takes it off.
func (s *State) hold(j *job.Job, sign int) {
	for _, share := range s.Config.SharePath(j.Spec) {
		key := accountKey(j.Spec.Queue, share.Name)
		a, _ := s.accounts.Get(key)
		a.Slots, a.Slices = a.Slots+sign*j.Tasks(), a.Slices+sign*SlicesOf(j.Allocation.Shares)
		a.Weight += sign * weightOf(j.Allocation.Shares)
		s.accounts.Set(key, a)
	}
}
