package names

import (
	"slices"
	"testing"
)

func TestRootIsInItsPrimaryGroupAndOtherNamesAreLeftOut(t *testing.T) {
	keys := []string{"--help", "no such name", "root"}
	groups, err := Groups(keys)
	if err != nil || len(groups) != 1 || !slices.Contains(groups["root"], "root") {
		t.Errorf("the groups are %v: %v", groups, err)
	}
	members, err := Members(keys)
	if err != nil || len(members) != 1 || !slices.Contains(members["root"], "root") {
		t.Errorf("the members are %v: %v", members, err)
	}
}
