package state

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"basalt/pkg/job"
)

// Whatever users send, in whatever order, Apply must not panic: that would stop every master at every restart.
func TestAnyCommandsLeaveTheCountsTrue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := oneHost()
		s.Formats.Finalized = rapid.IntRange(3, Format4).Draw(t, "format")
		targets := func(t *rapid.T) (all []job.Target) {
			for range rapid.IntRange(1, 3).Draw(t, "targets") {
				target, _ := job.ParseTarget(fmt.Sprint(rapid.IntRange(1, 4).Draw(t, "id"), rapid.SampledFrom([]string{"", "", "[1]", "[2-3]", "[1-3]"}).Draw(t, "indices")))
				all = append(all, target)
			}
			return all
		}
		spec := func(t *rapid.T, array *job.Array) *job.Spec {
			spec := &job.Spec{User: "ann", Queue: "q", Tasks: 1, Array: array}
			if other := append(s.Family(job.ID(rapid.IntRange(0, 4).Draw(t, "after"))), nil)[0]; other != nil {
				step := job.DependStep{Op: "done", Job: job.Key{ID: other.ID}}
				if array != nil && other.Spec.Array != nil && rapid.Bool().Draw(t, "paired") {
					step.Pairs = other.Spec.Array.Indices
				}
				spec.Depend = &job.Dependency{Steps: []job.DependStep{step}, KillIfNever: rapid.Bool().Draw(t, "orphan")}
			}
			return spec
		}
		do := func(c Command) { s.Do(s.Now+1, c) }
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				array := rapid.SampledFrom([]*job.Array{nil, {Indices: job.Ranges{{From: 1, To: 3, Step: 1}}}}).Draw(t, "array")
				do(Command{Submit: &Submit{Spec: spec(t, array), Held: rapid.Bool().Draw(t, "held")}})
			},
			"control": func(t *rapid.T) {
				verbs := []job.Verb{job.Terminate, job.Send, job.Stop, job.Resume, job.Requeue, job.Top, job.Bottom, job.Post}
				action := job.Action{Verb: rapid.SampledFrom(verbs).Draw(t, "verb"), Signal: 2, Force: rapid.Bool().Draw(t, "force")}
				do(Command{Control: &Control{Action: action, Targets: targets(t), Actor: Actor{User: "ann"}}})
			},
			"modify": func(t *rapid.T) {
				var c Modify
				for _, target := range targets(t) {
					jobs := s.Family(target.ID)
					if len(target.Indices) > 0 {
						jobs = []*job.Job{s.Job(job.Key{ID: target.ID, Index: target.Indices.Max()})}
					}
					for _, j := range jobs {
						if j != nil && j.End == nil {
							c.Changes = append(c.Changes, Change{Job: j.Key(), Revision: j.Revision, Queued: j.Queued(), Spec: spec(t, j.Spec.Array)})
						}
					}
				}
				do(Command{Modify: &c})
			},
			"run": func(t *rapid.T) {
				target := targets(t)[0]
				key := job.Key{ID: target.ID, Index: target.Indices.Max()}
				if j := s.Job(key); j != nil && len(j.Indices) == 0 && j.Booked() {
					do(Command{Report: &Report{Host: "h", Runs: []job.Progress{{Run: j.RunID(), End: &job.End{Code: rapid.IntRange(0, 1).Draw(t, "code")}}}}})
				} else if j != nil && len(j.Indices) == 0 {
					do(Command{Dispatch: &Dispatch{Placements: []Placement{{Job: key, Revision: j.Revision, Shares: []job.Share{{Host: "h", Tasks: 1}}}}}})
				}
			},
			"expire": func(*rapid.T) {
				later := s.Now.Add(2 * time.Hour)
				s.Do(later, Command{Tick: s.Due(later)})
			},
			"": func(t *rapid.T) {
				slots := 0
				for j := range s.Unfinished() {
					slots += j.Count()
				}
				if counted := s.Queue("q").Slots.Total; counted != slots {
					t.Fatalf("the queue counts %d slots, and has %d", counted, slots)
				}
				for j := range s.Jobs() {
					if j.Gated() && j.Waiting() && j.Spec.Depend.Judge(position(j), s.Tally) != job.Met {
						t.Fatalf("job %v may start, and its dependency is not met", j.Key())
					}
					if j.Queued() && j.Spec.Depend != nil && j.Revived && s.Format() >= Format4 &&
						!j.Gated() && !s.lacksTarget(j.Spec) && j.Revision == 0 {
						t.Fatalf("job %v has been requeued, and does not wait on its dependency", j.Key())
					}
					if total := s.Tally(job.Key{ID: j.ID}).Total; j.Spec.Array != nil && total != 3 {
						t.Fatalf("array %d has %d elements", j.ID, total)
					}
				}
			},
		})
	})
}
