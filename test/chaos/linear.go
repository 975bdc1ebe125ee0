package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"basalt/pkg/job"
)

type verb string

const (
	submit verb = "submit"
	kill   verb = "kill"
	query  verb = "query"
)

// phase is where a job stands, or where a call says that it does.
type phase string

const (
	absent  phase = "absent"
	live    phase = "live"
	over    phase = "over"
	unknown phase = "unknown" // the caller gave up, and the call may yet take effect
)

const never = math.MaxInt64

// call is what one user saw.
type call struct {
	verb         verb
	id           job.ID
	began, ended int64
	answer       phase
	killed       *bool // whether a query showed a kill, if it could
}

func (c call) String() string {
	text := fmt.Sprintf("%s from %v to %v: %s", c.verb, time.Duration(c.began), time.Duration(c.ended), c.answer)
	if c.killed != nil && *c.killed {
		text += ", killed"
	}
	return text
}

type jobState struct {
	phase  phase
	killed bool
}

// oneJob is a job on a single machine. It may end at any time, which shows when a call first finds it over.
var oneJob = porcupine.Model{
	Init: func() any { return jobState{phase: absent} },
	Step: func(state, input, _ any) (bool, any) {
		s, c := state.(jobState), input.(call)
		if c.verb == submit {
			return s.phase == absent, jobState{phase: live}
		}
		if s.phase == live && c.answer == over {
			s.phase = over
		}
		s.killed = s.killed || c.verb == kill && s.phase == live
		return (c.answer == s.phase || c.answer == unknown) && (c.killed == nil || *c.killed == s.killed), s
	},
}

// risingIDs hands out IDs in order. Its input is an ID's rank.
var risingIDs = porcupine.Model{
	Init: func() any { return 0 },
	Step: func(next, rank, _ any) (bool, any) { return rank == next, next.(int) + 1 },
}

// unlinearizable describes each part of the calls that no single machine could have answered so.
func unlinearizable(calls []call) (findings []string) {
	calls = slices.SortedFunc(slices.Values(calls), func(a, b call) int { return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.began, b.began)) })
	var submits, ofJob []porcupine.Operation
	for i, c := range calls {
		if ofJob = append(ofJob, porcupine.Operation{Input: c, Call: c.began, Return: c.ended}); c.verb == submit {
			submits = append(submits, porcupine.Operation{Input: len(submits), Call: c.began, Return: c.ended})
		}
		if i+1 < len(calls) && calls[i+1].id == c.id {
			continue
		}
		if result := porcupine.CheckOperationsTimeout(oneJob, ofJob, time.Minute); result != porcupine.Ok {
			findings = append(findings, fmt.Sprintf("job %d is %s: %q", c.id, result, calls[i+1-len(ofJob):i+1]))
		}
		ofJob = nil
	}
	if result := porcupine.CheckOperationsTimeout(risingIDs, submits, time.Minute); result != porcupine.Ok {
		findings = append(findings, fmt.Sprintf("the order of the IDs is %s", result))
	}
	return findings
}
