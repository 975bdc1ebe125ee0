package resreq

import (
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEveryOptionalPartOfAffinityIsOptional(t *testing.T) {
	for body, want := range map[string]Affinity{
		"":                                  {Unit: Core, Count: 1},
		"core":                              {Unit: Core, Count: 1},
		"THREAD * 4":                        {Unit: Thread, Count: 4},
		"socket:":                           {Unit: Socket, Count: 1},
		"numa:membind=localonly":            {Unit: NUMA, Count: 1, LocalMemory: true},
		"cpubind=core":                      {Unit: Core, Count: 1},
		"distribute=balance":                {Unit: Core, Count: 1, Balance: true},
		"core(2,\texclusive=(core))":        {Unit: Core, Count: 2},
		"core(exclusive=(thread,intask))*2": {Unit: Core, Count: 2},
		"core(2,same=socket)*3":             {Unit: Core, Count: 6, Within: Socket, Groups: 3},
	} {
		want.Text = body
		if got, err := site().parseAffinity(body); err != nil || *got != want {
			t.Errorf("affinity[%s] gives %+v, %v", body, got, err)
		}
	}
}

func TestOptionalPartsAndTheirWarnings(t *testing.T) {
	const nothing = "select[type == any]"
	for _, tc := range []struct{ written, want, warning string }{
		{"-", nothing, ""},
		{"select[] order[] rusage[] span[] same[]", nothing, ""},
		{"order[!]", nothing, ""},
		{"2*{span[ptile=1]}+3*{-}", "2*{span[ptile=1]} + 3*{select[type == any]}", ""},
		{"bigmem,mem>1", "select[(bigmem,mem>1) && (type == any)]", ""},
		{"rusage[mem=1,ngpus_excl_p=0]", "rusage[mem=1]", ""},
		{"rusage[ngpus_physical=0.00/task:gmodel=A100]", nothing, ""},
		{"rusage[ngpus_shared=0:ngpus_excl_p=2]", "rusage[ngpus_physical=2]", ""},
		{"rusage[lic:mem=4]", "rusage[mem=4]", "lic has no amount"},
		{"rusage[mem=4:decay=0]", "rusage[mem=4]", ""},
		{"rusage[mem=4:duration=1:decay=1]", "rusage[mem=4:duration=60s]", "decay=1 has no effect"},
		{"rusage[mem=4,duration=1]", "rusage[mem=4]", "duration=1 has no effect"},
		{"rusage[mem=(50 10):duration=(10):decay=(0)]", "rusage[mem=50]", "largest amount of mem"},
		{"rusage[mem=(1G 10):duration=(1 30s)]", "rusage[mem=1024:duration=90s]", "largest amount of mem"},
		{"affinity[core:cpubind=socket]", "affinity[core:cpubind=socket]", "binds a task only to the cores"},
		{"affinity[core:distribute=pack(socket=1)]", "affinity[core:distribute=pack(socket=1)]", "is taken as distribute=pack"},
		{"affinity[core] affinity[thread]", "affinity[thread]", "replaces affinity[core]"},
		{"span[gtile=1]", nothing, "no effect without GPUs"},
		{"rusage[nonesuch]", "refused: want key=value", ""},
		{"affinity[core(1]", "refused: want units", ""},
		{"affinity[core(1,exclusive=(socket))]", "refused: is implemented", ""},
		{"rusage[mem=1:threshold=2]", "refused: not implemented", ""},
		{"span[ptile='!',HP:8] same[type]", "refused: not implemented", ""},
		{"{bigmem} || {-}@10", "refused: not implemented", ""},
	} {
		s, warned := site(), ""
		s.Warn = func(warning string) { warned += warning }
		check(t, tc.written, shown(s, Level{ResReqs: []string{tc.written}}), tc.want)
		if !strings.Contains(warned, tc.warning) || tc.warning == "" && warned != "" {
			t.Errorf("%s warns %q, and should %q", tc.written, warned, tc.warning)
		}
	}
}

func TestACountOfZeroGPUsOverridesOnlyWeakerLevels(t *testing.T) {
	zero, one := Level{ResReqs: []string{"rusage[mem=1]", "rusage[ngpus_excl_p=0]"}}, Level{GPU: "num=1"}
	check(t, "the job's", gpuOf(site(), "", zero, one), "none")
	check(t, "the queue's", gpuOf(site(), "", one, zero), "num=1:mode=shared:j_exclusive=yes")
}

func TestAConditionThatHoldsWithinSomeRangesMayHold(t *testing.T) {
	var expression func(t *rapid.T, depth int) string
	expression = func(t *rapid.T, depth int) string {
		if depth == 0 {
			return rapid.SampledFrom(strings.Fields("mem r1m ncpus lic defined(lic) 0 1 3 9")).Draw(t, "operand")
		}
		op := rapid.SampledFrom(strings.Fields("|| && == != < <= > >= + - * /")).Draw(t, "operator")
		sign := rapid.SampledFrom([]string{"", "", "!", "-"}).Draw(t, "sign")
		return sign + "(" + expression(t, depth-1) + op + expression(t, rapid.IntRange(0, depth-1).Draw(t, "depth")) + ")"
	}
	ranges := map[string]Range{"mem": Between(0, 8), "r1m": Unbounded(), "ncpus": Between(4, 4), "lic": Exactly(Value{Number: math.NaN()})}
	mayHold := func(c Condition) bool { return c.MayHold(func(name string) Range { return ranges[name] }) }
	rapid.Check(t, func(t *rapid.T) {
		c, err := site().parseCondition(expression(t, rapid.IntRange(1, 3).Draw(t, "depth")))
		if err != nil {
			t.Fatal(err)
		}
		host := map[string]Value{"ncpus": {Number: 4}, "lic": Undefined()}
		host["mem"] = Value{Number: float64(rapid.IntRange(0, 8).Draw(t, "mem"))}
		host["r1m"] = Value{Number: float64(rapid.IntRange(0, 9).Draw(t, "r1m"))}
		if c.Holds(func(name string) Value { return host[name] }) && !mayHold(c) {
			t.Fatalf("%s holds on %v", c.Text, host)
		}
	})
	for _, never := range []string{"mem>8 && r1m<1", "r1m<1 && ncpus>4", "mem/ncpus>2", "!(mem<9)"} {
		if c, err := site().parseCondition(never); err != nil || mayHold(c) {
			t.Errorf("%s may hold: %v", never, err)
		}
	}
}
