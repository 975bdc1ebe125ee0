package resreq

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

// compareVersions is the step that turns a version and a wanted one into a number to compare with 0.
const compareVersions = "version"

// versionOrder goes only as far as wanted is written, so 550.54.15 equals 550. It is NaN for a host that has none.
func versionOrder(has, wanted string) float64 {
	if has == "" {
		return math.NaN()
	}
	for part := range strings.SplitSeq(wanted, ".") {
		var own string
		own, has, _ = strings.Cut(has, ".")
		a, _ := strconv.Atoi(own) // a missing part is 0
		if b, _ := strconv.Atoi(part); a != b {
			return float64(cmp.Compare(a, b))
		}
	}
	return 0
}

// version reads what follows the name of one. With no comparison, it asks that the host has any.
func (p *conditionParser) version(name string) error {
	op := p.take(precedence[comparisons]...)
	switch op {
	case "":
		p.bareVersion = len(p.Steps)
		return nil
	case "=":
		op = "=="
	}
	quote := p.take("'", `"`)
	wanted := p.word(".")
	for part := range strings.SplitSeq(wanted, ".") {
		if _, err := strconv.ParseUint(part, 10, 31); err != nil {
			return badSyntax("%s%s%s: want a version such as 12.4", name, op, wanted)
		}
	}
	if p.take(quote) != quote {
		return p.unexpected(quote)
	}
	p.Steps = append(p.Steps, Step{Op: pushText, Name: wanted}, Step{Op: compareVersions}, Step{Op: pushNumber}, Step{Op: op})
	return nil
}
