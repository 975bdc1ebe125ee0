package master

import (
	"time"

	"basalt/pkg/job"
	"basalt/pkg/state"
)

// The bounds on the memory that one user's calls hold on the leader, from all hosts together.
const (
	maxUserCallBytes = 256 << 20 // of requests, each with callOverhead
	callOverhead     = 8 << 10
	maxUserOutlets   = 8
	// stalledAnswer is longer than a command waits for its pager, before it takes the rest into its own memory.
	stalledAnswer = 8 * time.Second
	// shortAnswer fits into any connection's buffers, and so needs no outlet.
	shortAnswer = 64 << 10
	// maxPartWeight ends a part of a listing early, if its jobs are large.
	maxPartWeight = 1 << 20
)

// weightInAnswer estimates the bytes of a whole record. Unlike in the state, an element has a spec of its own there.
func weightInAnswer(j *job.Job) int {
	const perHost, perRange = 64, 16
	weight := int(state.Weight(&job.Job{Spec: j.Spec, Events: j.Events})) + perRange*len(j.Indices)
	if j.Allocation != nil {
		weight += perHost * len(j.Allocation.Shares)
	}
	return weight
}
