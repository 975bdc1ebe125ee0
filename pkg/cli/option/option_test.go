package option

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestScan(t *testing.T) {
	for line, want := range map[string]string{
		"-n 4 -o f":        "n=4 o=f []",
		"-n4 -qshort -o/x": "n=4 q=short o=/x []",
		"-oo f -noheader":  "oo=f noheader= []",
		"12 -a 13":         "a= [12 13]",
		"-aw -aq short":    "a= w= a= q=short []",
		"-q aw -aw":        "q=aw a= w= []",
		"–n 4 -q - -- -a":  "n=4 q=- [-a]",
		"-output f":        "-output: Unknown option",
		"-az":              "-az: Unknown option",
		"-W30":             "-W: Basalt does not implement",
		"-q":               "-q: The option needs a value",
		"-q -a":            "-q: The option needs a value",
		"--queue=short":    "--queue=short: Unknown option",
	} {
		var got string
		table := Table{Command: "b", Options: Absent("W")}
		for name, value := range map[string]string{"a": "", "w": "", "noheader": "", "n": "n", "q": "queue", "o": File, "oo": File} {
			table.Options = append(table.Options, Option{Name: name, Value: value, Set: func(value string) error {
				got += name + "=" + value + " "
				return nil
			}})
		}
		operands, err := table.Scan(strings.Fields(line))
		if got += fmt.Sprint(operands); err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestDirectives(t *testing.T) {
	script := "#!/bin/sh\n  #BSUB -J “a b” # note\n##BSUB -n 2\n# BSUB -n 3\n# bsub -n 4 < me\n#BSUB-q x \\\n#BSUB -o $y\necho\n#BSUB cwd\n#bsub -H\n#BSUB\n"
	directives, warnings, err := Directives(script)
	if got, want := directives, []Directive{{2, []string{"-J", "a b"}}, {4, []string{"-n", "3"}}, {6, []string{"-q", "x", "-o", "$y"}}}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if len(warnings) != 2 || !strings.HasPrefix(warnings[0], "line 9 ") || !strings.HasPrefix(warnings[1], "line 10 ") {
		t.Errorf("the warnings are %q", warnings)
	}
}
