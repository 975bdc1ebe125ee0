package main

import (
	"slices"
	"testing"
)

func TestEveryPatchStillApplies(t *testing.T) {
	sets := map[string][]patch{"faults": faultPatches, "soak": soakPatches}
	for _, b := range allBugs {
		sets[b.name] = b.patches
	}
	for name, patches := range sets {
		if _, err := patched(patches); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAPatchWhoseTextIsGoneOrAmbiguousFails(t *testing.T) {
	for _, old := range []string{"no such text", "func "} {
		if _, err := patched([]patch{{"basalt/pkg/codec", old, ""}}); err == nil {
			t.Errorf("a patch of %q applies", old)
		}
	}
}

func TestEveryPromiseHasABugThatBreaksIt(t *testing.T) {
	for _, p := range []promise{
		exists, once, trueEnds, ownSlices, noLeaks, oneHistory, linearizable, answers, staysUp, recovers, failsOver, mends, givesBack,
	} {
		if !slices.ContainsFunc(allBugs, func(b bug) bool { return b.breaks == p }) {
			t.Errorf("no bug shows that this can fail: %s", p)
		}
	}
}
