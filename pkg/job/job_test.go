package job

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestRangesAgreeWithAPlainList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		written := rapid.StringMatching(`[1-9][0-9]?(-[1-9][0-9](:[1-4])?)?(,[1-9][0-9]?(-[1-9][0-9](:[1-4])?)?){0,3}`).Draw(t, "list")
		ranges, err := ParseRanges(written)
		if err != nil {
			t.Skip()
		}
		list := slices.Collect(ranges.All())
		if again, err := ParseRanges(ranges.String()); err != nil || !slices.Equal(slices.Collect(again.All()), list) || len(list) != ranges.Len() {
			t.Fatalf("%v reads back as %v, %v", ranges, again, err)
		}
		i := rapid.IntRange(0, len(list)-1).Draw(t, "position")
		if ranges.At(i) != list[i] || ranges.Position(list[i]) != i {
			t.Fatalf("position %d of %v", i, ranges)
		}
		if rest := ranges.Without(list[i]); rest.Check() != nil || !slices.Equal(slices.Collect(rest.All()), slices.Delete(list, i, i+1)) {
			t.Fatalf("%v less one is %v", ranges, rest)
		}
	})
}

func TestDependencies(t *testing.T) {
	jobs := map[ID]*Job{1: {End: &End{}}, 2: {End: &End{Code: 3}}, 3: {}}
	tally := func(key Key) Tally {
		tally := Tally{Single: jobs[key.ID]}
		return tally.With(jobs[key.ID], 1)
	}
	resolve := func(step DependStep, written string, _ bool) ([]DependStep, error) {
		target, err := ParseTarget(written)
		step.Job.ID = target.ID
		return []DependStep{step}, err
	}
	for written, want := range map[string]Verdict{
		"1": Met, "done(2)": Never, "done(3)": Unmet, "ended(2) && !started(3)": Met, "exit(2, > 3)": Never, "exit(2,3)": Met,
		"2 || 3": Unmet, "2 && 3": Never, "1 || 2 && 3": Met, "(1 || 2) && 3": Unmet, "!done(1)": Never, "numpend(3, *)": Met, "post_done(1)": Met,
	} {
		if d, err := ParseDependency(written, resolve); err != nil || d.Judge(0, tally) != want {
			t.Errorf("%s: %v; want verdict %d", written, err, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOf(rapid.SampledFrom(strings.Fields(`1 2 3 done( exit( numrun( ) ( && || ! , > * "`))).Draw(t, "words")
		if d, err := ParseDependency(strings.Join(words, " "), resolve); err == nil {
			if verdict := d.Judge(0, tally); verdict < Met || verdict > Never {
				t.Fatalf("verdict %d", verdict)
			}
		}
	})
}
