package compat

import (
	"fmt"
	"strings"
	"testing"
)

func TestDirectives(t *testing.T) {
	strict, loose := Marking{Prefix: "#SBATCH"}, Marking{Prefix: "#PBS", Loose: true}
	for _, tc := range []struct {
		name                  string
		marking               Marking
		script, want, warning string
	}{
		{"comments and blank lines go between", strict, "#!/bin/sh\n\n# note\n#SBATCH -J a # why\n#SBATCH\t-n 2", "[{4 [-J a]} {5 [-n 2]}]", ""},
		{"one that is commented out is silent", strict, "##SBATCH -J a\n# SBATCH -J b", "[]", ""},
		{"the first command ends them", strict, "true\n#SBATCH -J a", "[]", "line 2 of the script is a comment; put it before the first command"},
		{"another script's are silent", strict, "cat <<E\n#SBATCH -J a\nE", "[]", ""},
		{"small letters do not count", strict, "#sbatch -J a", "[]", "write #SBATCH"},
		{"Slurm's are not indented", strict, " #SBATCH -J a", "[]", "remove the blanks"},
		{"Torque's may be, and go on", loose, " #PBS -l a,\\\nb", "[{1 [-l a,b]}]", ""},
		{"typographic quotes group", strict, "#SBATCH\u00a0-J “a b”", "[{1 [-J a b]}]", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			directives, warnings, err := tc.marking.Directives(tc.script)
			if got := fmt.Sprint(directives); err != nil || got != tc.want || (tc.warning == "") != (warnings == nil) || !strings.Contains(fmt.Sprint(warnings), tc.warning) {
				t.Errorf("got %s with %q and %v, want %s with %q", got, warnings, err, tc.want, tc.warning)
			}
		})
	}
}
