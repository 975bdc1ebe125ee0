package state

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"basalt/pkg/job"
)

// crowded draws a state with short and long buckets, arrays, and jobs to which something has happened. "cy" has few jobs.
func crowded(t *testing.T, rt *rapid.T) *State {
	s := oneHost()
	for range rapid.IntRange(1, 25).Draw(rt, "groups") {
		user, tasks, priority := rapid.SampledFrom([]string{"ann", "bo", "cy"}).Draw(rt, "user"), rapid.IntRange(1, 2).Draw(rt, "tasks"), rapid.IntRange(0, 1).Draw(rt, "priority")
		size, held, array := rapid.SampledFrom([]int{1, 1, 3, 255, 256, 300}).Draw(rt, "size"), rapid.IntRange(0, 4).Draw(rt, "held") == 0, rapid.IntRange(0, 6).Draw(rt, "array") == 0
		if user == "cy" || array {
			size = min(size, 3)
		}
		for range size {
			c := submission(user, fmt.Sprint(s.LastID))
			if c.Submit.Held, c.Submit.Spec.Tasks, c.Submit.Spec.Priority = held, tasks, priority; array {
				indices, _ := job.ParseRanges("1-5")
				c.Submit.Spec.Array = &job.Array{Indices: indices}
			}
			s.Do(2, c)
		}
		id := job.ID(rapid.IntRange(1, int(s.LastID)).Draw(rt, "id"))
		if verb := rapid.SampledFrom([]job.Verb{"", job.Terminate, job.Stop, job.Resume, job.Top}).Draw(rt, "verb"); verb != "" {
			s.Do(2, Command{Control: &Control{Action: job.Action{Verb: verb}, Targets: []job.Target{{ID: id}}, Actor: Actor{Admin: true}}})
		} else if j := s.Job(job.Key{ID: id}); j != nil && j.Spec.Array == nil {
			s.Do(2, dispatch(id))
		}
	}
	if rapid.Bool().Draw(rt, "reloaded") {
		return reloaded(t, s)
	}
	return s
}

// unfinishedOf uses none of the indexes that are under test.
func unfinishedOf(s *State, user string) []*job.Job {
	return slices.DeleteFunc(slices.Collect(s.Unfinished()), func(j *job.Job) bool { return user != "" && j.Spec.User != user })
}

func TestLikesCountEachJobOnce(t *testing.T) {
	type kind struct {
		user   string
		status job.Status
		tasks  int
		apart  job.Key
	}
	rapid.Check(t, func(rt *rapid.T) {
		s, user := crowded(t, rt), rapid.SampledFrom([]string{"", "ann", "cy"}).Draw(rt, "of")
		var apart []job.Key
		for j := range s.Unfinished() {
			if j.Waiting() && len(apart) < 4 && j.ID%3 != 0 {
				apart = append(apart, j.Key())
			}
		}
		singly, together := map[kind]int{}, map[kind]int{}
		countInto := func(counts map[kind]int) func(*job.Job, int) {
			return func(j *job.Job, jobs int) {
				k := kind{user: j.Spec.User, status: j.Status(), tasks: j.Tasks()}
				if slices.Contains(apart, j.Key()) {
					k.apart = j.Key()
				}
				counts[k] += jobs
			}
		}
		for _, j := range unfinishedOf(s, user) {
			countInto(singly)(j, j.Count())
		}
		if s.Likes(user, apart, countInto(together)); !maps.Equal(singly, together) {
			rt.Fatalf("%v are counted as %v", singly, together)
		}
	})
}

func TestAFewJobsAreTheFirstOrLastOfEachLine(t *testing.T) {
	const enough = 4
	rapid.Check(t, func(rt *rapid.T) {
		s, user, newest := crowded(t, rt), rapid.SampledFrom([]string{"", "ann", "cy"}).Draw(rt, "of"), rapid.Bool().Draw(rt, "newest")
		takes := func(j *job.Job) bool { return j.ID%3 != 0 }
		all := unfinishedOf(s, user)
		if newest {
			slices.Reverse(all)
		}
		want, got, inLine := map[job.Key]int{}, map[job.Key]int{}, map[int]int{}
		for _, j := range all {
			if untouched := s.entry(j.Key()).untouched(); takes(j) && !untouched {
				want[j.Key()]++
			} else if takes(j) && inLine[j.Spec.Priority] < enough {
				want[j.Key()]++
				inLine[j.Spec.Priority]++
			}
		}
		s.OfferFew(user, "", enough, newest, func(j *job.Job) bool {
			if takes(j) {
				got[j.Key()]++
			}
			return takes(j)
		})
		if !maps.Equal(got, want) {
			rt.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestAJobIsMovedToThePositionAskedFor(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s := crowded(t, rt)
		all := slices.DeleteFunc(slices.Collect(s.Unfinished()), func(j *job.Job) bool { return !j.Queued() || j.Spec.Array != nil })
		if len(all) == 0 {
			return
		}
		j, verb := all[rapid.IntRange(0, len(all)-1).Draw(rt, "job")], rapid.SampledFrom([]job.Verb{job.Top, job.Bottom}).Draw(rt, "verb")
		c := &Control{Action: job.Action{Verb: verb, Position: rapid.IntRange(1, 300).Draw(rt, "position")}, Actor: Actor{User: j.Spec.User, Admin: rapid.Bool().Draw(rt, "admin")}}
		c.Targets = []job.Target{{ID: j.ID}}
		s.Formats.Finalized = rapid.IntRange(3, Format4).Draw(rt, "format")
		order, before, level, others := s.orderFor(&mover{Control: c}, j), 0, 0, 0
		for k := range s.Unfinished() {
			if !k.Queued() || k.ID == j.ID || k.Spec.Priority != j.Spec.Priority || !c.Actor.Admin && k.Spec.User != j.Spec.User {
				continue
			}
			if others++; k.Rank().Order == order { // earlier moves have left no room between them
				level++
			} else if k.Rank().Order < order == (verb == job.Top) {
				before++
			}
		}
		if want := min(c.Action.Position-1, others); before > want || before+level < want {
			rt.Fatalf("%d of %d come before it, and %d level with it; want %d", before, others, level, want)
		}
	})
}
