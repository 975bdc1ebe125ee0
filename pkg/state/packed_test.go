package state

import (
	"fmt"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"basalt/pkg/job"
)

func TestPackingChangesNoJob(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		word := rapid.SampledFrom([]string{"", "a", "b", "\xff\x00"})
		s, specs := oneHost(), map[job.ID]job.Spec{}
		for i := range rapid.IntRange(1, 40).Draw(rt, "jobs") {
			c := submission(rapid.SampledFrom([]string{"ann", "bo"}).Draw(rt, "user"), fmt.Sprint(i))
			spec := c.Submit.Spec
			spec.Name, spec.Dir, spec.FromHost, spec.Stdout.Path = word.Draw(rt, "name"), word.Draw(rt, "dir"), word.Draw(rt, "host"), word.Draw(rt, "out")
			for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"J", "o", "P"}), 0, 3).Draw(rt, "options") {
				spec.Options = append(spec.Options, job.Option{Name: name, Value: word.Draw(rt, "value")})
			}
			c.Submit.Held = rapid.Bool().Draw(rt, "held")
			id := s.Do(2, c).Job
			specs[id] = *spec
			switch verb := rapid.SampledFrom([]job.Verb{"", "", job.Terminate, job.Stop, job.Top}).Draw(rt, "verb"); {
			case verb != "":
				s.Do(2, Command{Control: &Control{Action: job.Action{Verb: verb}, Targets: []job.Target{{ID: id}}, Actor: Actor{Admin: true}}})
			case i%3 == 0:
				s.Do(2, dispatch(id))
			}
		}
		loaded := reloaded(t, s)
		for id, want := range specs {
			if before, after := s.Job(job.Key{ID: id}), loaded.Job(job.Key{ID: id}); !reflect.DeepEqual(*before.Spec, want) || !reflect.DeepEqual(before, after) {
				rt.Fatalf("%+v is kept as %+v, and loads as %+v with %+v", want, before.Spec, after, after.Spec)
			}
		}
	})
}
