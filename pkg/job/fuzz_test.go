package job

import (
	"slices"
	"strings"
	"testing"

	"basalt/pkg/resreq"
	"basalt/test/fuzzing"
)

func FuzzWhatNamesAndBoundsAJob(f *testing.F) {
	for _, seed := range []string{
		"12", "12[1-9:2,20, 2-8:2]", "3[1-10:3,2-20:4]", "1[1-1048575,1048576]", "7[1-2147483646:65537,3-2147483646:65539]", "1[*]",
		`done(12) && !(exit("a b", > 1) || numrun(3, *)) || external(4[1], 'x') && 5`, strings.Repeat("1&&", 9000) + "1", strings.Repeat("!(", 40),
		"1:30/host", "0.001", "4GB!", "1.5 t", "sigusr1", "64", "all ~1 EXCLUDE(2, 3)",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, written string) {
		for _, check := range []func(*testing.T, string){checkTarget, checkDependency, checkLimits, checkEndings} {
			fuzzing.Frugal(t, len(written), func() { check(t, written) })
		}
	})
}

func checkTarget(t *testing.T, written string) {
	target, err := ParseTarget(written)
	if rs := target.Indices; len(rs) > 0 && rs.Len() < 5000 { // compare with the plain way of finding a repeat
		all := slices.Sorted(rs.All())
		if repeats := len(slices.Compact(all)) < rs.Len(); repeats != (err != nil) {
			t.Fatalf("%q repeats an index: %v, and the error is %v", written, repeats, err)
		}
	}
	if err != nil {
		return
	}
	rs := target.Indices
	if again, err := ParseTarget(target.String()); err != nil || again.String() != target.String() || again.Indices.Len() != rs.Len() {
		t.Fatalf("%v comes back as %v, %v", target, again, err)
	}
	for _, position := range []int{0, rs.Len() / 2, rs.Len() - 1}[:min(rs.Len(), 3)] {
		index := rs.At(position)
		if rest := rs.Without(index); rs.Position(index) != position || rest.Len() != rs.Len()-1 || rest.Position(index) >= 0 {
			t.Fatalf("%v has %d at %d, and without it is %v", rs, index, position, rest)
		}
	}
}

func checkDependency(t *testing.T, written string) {
	parse := func(written string) (*Dependency, error) {
		return ParseDependency(written, func(step DependStep, name string, _ bool) ([]DependStep, error) {
			step.Job.ID = ID(len(name))
			return []DependStep{step}, nil
		})
	}
	d, err := parse(written)
	if err != nil {
		return
	}
	jobs := []*Job{{Spec: &Spec{}}, {Spec: &Spec{}, End: &End{}}, {Spec: &Spec{}, End: &End{Code: 2}}}
	tally := func(key Key) Tally { return Tally{Single: jobs[key.ID%3]}.With(jobs[key.ID%3], 1) }
	if twice, err := parse("!!(" + written + ")"); err == nil && twice.Judge(0, tally) != d.Judge(0, tally) {
		t.Fatalf("%q is %v, and twice denied it is %v", written, d.Judge(0, tally), twice.Judge(0, tally))
	}
}

func checkLimits(t *testing.T, written string) {
	for _, kind := range LimitOptions() {
		value, err := kind.Limit.Parse(written, resreq.Unit(len(written)%3))
		if err == nil && (value < 0 || value == 0 && kind.Limit != CoreLimit || kind.Limit.Format(value) == "") {
			t.Fatalf("-%s %q is %d", kind.Option, written, value)
		}
	}
}

func checkEndings(t *testing.T, written string) {
	if signal, err := ParseSignal(written); err == nil {
		if again, err := ParseSignal(SignalName(signal)); err != nil || again != signal {
			t.Fatalf("signal %d comes back as %d, %v", signal, again, err)
		}
	}
	codes, err := ParseExitCodes(written)
	if err == nil && (len(codes.Codes) > 256 || slices.ContainsFunc(codes.Codes, func(code int) bool { return code < 0 || code > 255 })) {
		t.Fatalf("%q is %v", written, codes.Codes)
	}
}
