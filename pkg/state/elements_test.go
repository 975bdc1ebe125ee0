package state

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

// inPieces returns a state with one array, of which every third element has been killed.
func inPieces(size int) *State {
	s := oneHost()
	s.Do(1, Command{Finalize: &Finalize{Format: Format4}})
	s.Config.Hosts[0].Slots = 64
	s.Do(1, Command{Configure: s.Config})
	s.Do(1, Command{Submit: &Submit{Spec: &job.Spec{User: "ann", Queue: "q", Tasks: 1, Array: &job.Array{Indices: everyNth(1, 1, size)}}}})
	s.Do(1, controlOf(job.Terminate, job.Target{ID: 1, Indices: everyNth(3, 3, size)}))
	s.TakeChanges()
	return s
}

func everyNth(from, step, size int) job.Ranges {
	ranges, _ := job.ParseRanges(fmt.Sprintf("%d-%d:%d", from, size, step))
	return ranges
}

func controlOf(verb job.Verb, targets ...job.Target) Command {
	return Command{Control: &Control{Action: job.Action{Verb: verb, Signal: 2}, Targets: targets, Actor: Actor{User: "ann"}}}
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// Memory allocated stands for work, since it does not depend on the machine's load, and each copy of the ranges shows in it.
func TestNoCommandCostsMoreForEachJobOfALargerArrayInPieces(t *testing.T) {
	commands := map[string]func(s *State, size int) Command{
		"modify": func(s *State, size int) Command {
			var c Modify
			for index := range everyNth(1, 3, size).All() {
				c.Changes = append(c.Changes, Change{Job: job.Key{ID: 1, Index: index}, Queued: true, Spec: s.Job(first).Spec})
			}
			return Command{Modify: &c}
		},
		"dispatch": func(s *State, size int) Command {
			s.Config.Hosts[0].Slots = size / 100
			s.Do(1, Command{Configure: s.Config})
			var c Dispatch
			for index := range everyNth(1, 102, size).All() {
				c.Placements = append(c.Placements, Placement{Job: job.Key{ID: 1, Index: index}, Shares: []job.Share{{Host: "h", Tasks: 1}}})
			}
			return Command{Dispatch: &c}
		},
		"pair": func(s *State, _ int) Command {
			spec := *s.Job(first).Spec
			spec.Depend = &job.Dependency{Steps: []job.DependStep{{Op: "done", Job: first, Pairs: spec.Array.Indices}}}
			return Command{Submit: &Submit{Spec: &spec}}
		},
		"kill what one job waits for": func(s *State, size int) Command {
			depend := &job.Dependency{Steps: []job.DependStep{{Op: "true"}}}
			for index := range everyNth(1, 3, size).All() {
				depend.Steps = append(depend.Steps, job.DependStep{Op: "ended", Job: job.Key{ID: 1, Index: index}}, job.DependStep{Op: "&&"})
			}
			depend.Steps = append(depend.Steps, job.DependStep{Op: "ended", Job: job.Key{ID: 1, Index: 2}}, job.DependStep{Op: "&&"})
			for index := range everyNth(2, 3, size).All() {
				depend.Steps = append(depend.Steps, job.DependStep{Op: "ended", Job: job.Key{ID: 1, Index: index}}, job.DependStep{Op: "&&"})
			}
			s.Do(1, Command{Submit: &Submit{Spec: &job.Spec{User: "ann", Queue: "q", Tasks: 1, Depend: depend}}})
			return controlOf(job.Terminate, job.Target{ID: 1, Indices: everyNth(1, 3, size)})
		},
		"expire": func(s *State, _ int) Command {
			s.Do(1, controlOf(job.Terminate, job.Target{ID: 1}))
			return Command{Tick: &Tick{Jobs: s.Now.Add(time.Hour)}}
		},
	}
	for _, verb := range []job.Verb{job.Terminate, job.Send, job.Stop, job.Resume, job.Requeue, job.Top, job.Bottom, job.Post} {
		commands[string(verb)+" a range"] = func(_ *State, size int) Command {
			return controlOf(verb, job.Target{ID: 1, Indices: everyNth(1, 2, size)})
		}
		commands[string(verb)+" one by one"] = func(_ *State, size int) Command {
			var targets []job.Target
			for index := range everyNth(1, 2, size).All() {
				targets = append(targets, job.TargetOf(job.Key{ID: 1, Index: index}))
			}
			return controlOf(verb, targets...)
		}
		commands[string(verb)+" all"] = func(s *State, size int) Command {
			s.Do(1, controlOf(job.Stop, job.Target{ID: 1, Indices: everyNth(1, 3, size)}))
			return controlOf(verb, job.Target{ID: 1})
		}
	}
	for name, build := range commands {
		cost := func(size int) uint64 {
			s := inPieces(size)
			command := build(s, size)
			return allocatedBy(func() { s.Do(2, command) })
		}
		if small, large := cost(1000), cost(10000); large > 20*small {
			t.Errorf("%s: ten times the jobs take %d times the memory", name, large/small)
		}
	}
}

func TestAPlanThatASwitchHasPutOverALimitIsDropped(t *testing.T) {
	s := limitedToOneSlot()
	s.Do(1, submission("ann", "1"))
	s.Do(1, submission("ann", "2"))
	s.Do(1, dispatch(1, 2))
	if a, b := s.Job(first), s.Job(job.Key{ID: 2}); !a.Booked() || b.Booked() {
		t.Errorf("the jobs are %s and %s", a.Status(), b.Status())
	}
}

func limitedToOneSlot() *State {
	s := oneHost()
	s.Do(1, Command{Finalize: &Finalize{Format: Format4}})
	config := *s.Config
	config.Hosts[0].Slots = 2
	config.Limits = []conf.Limit{{Name: "one", Caps: []conf.Cap{{Resource: conf.Slots, Most: 1}}}}
	s.Do(1, Command{Configure: &config})
	return s
}
