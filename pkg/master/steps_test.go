package master

import (
	"testing"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

func TestStepsReachEachElementOnceWhileAnArraySplits(t *testing.T) {
	const size = 6 * stepSize
	s, ann := state.New(), state.Actor{User: "ann"}
	post := func(control state.Control) {
		control.Actor, control.Action = ann, job.Action{Verb: job.Post}
		s.Do(1, state.Command{Control: &control})
	}
	s.Do(1, state.Command{Finalize: &state.Finalize{Format: state.Format4}})
	s.Do(1, state.Command{Configure: &conf.Config{Queues: []conf.Queue{{Name: "q"}}}})
	array := &job.Array{Indices: job.Ranges{{From: 1, To: size, Step: 1}}}
	s.Do(1, state.Command{Submit: &state.Submit{Spec: &job.Spec{User: "ann", Queue: "q", Tasks: 1, Array: array}}})
	split := func(indices job.Range) {
		s.Do(1, state.Command{Control: &state.Control{Actor: ann, Action: job.Action{Verb: job.Terminate}, Targets: []job.Target{{ID: 1, Indices: job.Ranges{indices}}}}})
	}
	split(job.Range{From: 2, To: size, Step: 2})

	steps, count := newStepper([]job.Target{{ID: 1}}), 0
	for from, more := (job.Key{}), true; more; more = from != (job.Key{}) {
		var step []reached
		var control state.Control
		step, from = steps.pick(s.Copy(), from)
		for _, r := range step {
			control.Records = append(control.Records, r.Record)
		}
		post(control)
		count++
		split(job.Range{From: size + 1 - 2*count, To: size + 1 - 2*count, Step: 1})
	}
	for index := range array.Indices.All() {
		if events := s.Job(job.Key{ID: 1, Index: index}).Events; len(events) != 1 || count < 3 {
			t.Fatalf("after %d steps, element %d has the events %v", count, index, events)
		}
	}
}
