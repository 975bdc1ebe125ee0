package job

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestSplitTakesExactlyThoseIndicesAndKeepsTheOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		set, _ := ParseRanges(rapid.SampledFrom([]string{"1-6000", "1-5999:2,2-6000:2", "5,7-6000:3", "1-3,9"}).Draw(t, "set"))
		want := slices.Collect(set.All())
		for range 3 {
			var named []int
			for i, step := rapid.IntRange(1, 9).Draw(t, "from"), rapid.IntRange(1, 7).Draw(t, "step"); i < 6100; i += step {
				named = append(named, i)
			}
			named = named[:rapid.IntRange(0, len(named)).Draw(t, "count")]
			before := len(want)
			want = slices.DeleteFunc(want, func(i int) bool { return isAmong(named, i) })
			rest, taken := set.Split(named)
			if got := slices.Collect(rest.All()); !slices.Equal(got, want) || rest.Len() != len(want) {
				t.Fatalf("what is left has %d indices, and should have %d, in the same order", len(got), len(want))
			}
			if len(taken) != before-len(want) || slices.ContainsFunc(taken, func(i int) bool { return !isAmong(named, i) }) {
				t.Fatalf("%d indices are taken, and %d have gone", len(taken), before-len(want))
			}
			set = rest
		}
	})
}

func isAmong(sorted []int, i int) bool {
	_, found := slices.BinarySearch(sorted, i)
	return found
}

func TestEverySecondIndexIsOneRange(t *testing.T) {
	rest, _ := Ranges{{1, 100000, 1}}.Split(slices.Collect(Ranges{{2, 100000, 2}}.All()))
	if rest.String() != "1-99999:2" {
		t.Errorf("%d ranges are left", len(rest))
	}
}
