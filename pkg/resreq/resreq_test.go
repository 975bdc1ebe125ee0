package resreq

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"basalt/pkg/codec"
)

func site() Site {
	own := map[string]Kind{"bigmem": Boolean, "lic": Numeric, "rack": String, "node-07": HostName}
	return Site{Own: func(name string) (Resource, bool) { return Resource{Name: name, Kind: own[name]}, own[name] != "" }}
}

func shown(s Site, levels ...Level) string {
	r, err := s.Resolve("", levels...)
	if err != nil {
		return "refused: " + err.Error()
	}
	return strings.NewReplacer("select[(ngpus>0) && (type == any)] ", "", "select[type == any] ", "", ".00", "").Replace(r.Format(s.Unit))
}

func gpuOf(s Site, cluster string, levels ...Level) string {
	r, err := s.Resolve(cluster, levels...)
	if err != nil {
		return "refused: " + err.Error()
	}
	if g := r.Alternatives()[0].FirstGPU(); g != nil {
		return strings.NewReplacer(":mps=no", "", ":gvendor=nvidia", "", ".00", "").Replace(g.Format(s.Unit))
	}
	return "none"
}

func check(t *testing.T, name, got, want string) {
	t.Helper()
	if cause, refused := strings.CutPrefix(want, "refused: "); refused && strings.HasPrefix(got, "refused: ") && strings.Contains(got, cause) {
		return
	}
	if got != want {
		t.Errorf("%s:\n got %s\nwant %s", name, got, want)
	}
}

func TestGPU(t *testing.T) {
	const own = ":mode=shared:j_exclusive=yes"
	for written, want := range map[string]string{
		"-":                                 "num=1" + own,
		"NUM=2: Mode=Shared:":               "num=2:mode=shared:j_exclusive=no",
		"num=3/task:mode=exclusive_process": "num=3/task:mode=exclusive_process:j_exclusive=yes",
		"mps=per_gpu,nocvd,share":           "num=1:mode=shared:mps=per_gpu,nocvd,shared:j_exclusive=yes",
		"gmem=1.5G:gmodel=A100-80G":         "num=1" + own + ":gmodel=A100-80G:gmem=1536",
		"nvlink=yes:gtile='!':aff=no":       "num=1" + own + ":aff=no:glink=yes:gtile='!'",
		"block=yes:gpack=yes:mig=4":         "num=1" + own + ":block=yes:gpack=yes:mig=4/1",
		"“mig=1c.3g.40gb”":                  "num=1" + own + ":mig=1c.3g.40gb",
		"2":                                 "refused: want key=value",
		"num=0":                             "refused: want a whole number",
		"num=1/core":                        "refused: want /task or /host",
		"num=1:num=2":                       "refused: already given as 1",
		"mode=exclusive":                    "refused: want shared or exclusive_process",
		"gvendor=amd":                       "refused: want nvidia",
		"mps=no,shared":                     "refused: only ,shared",
		"kind=a100":                         "refused: unknown key",
	} {
		check(t, written, gpuOf(site(), "", Level{GPU: written}), want)
	}
}

func TestRequirement(t *testing.T) {
	for written, want := range map[string]string{
		"rusage[mem=1.5G:ngpus_physical=2.00:mig=2/1]span[gtile=2]":    "rusage[mem=1536,ngpus_physical=2:mig=2/1] span[gtile=2]",
		"bigmem order[-slots:r1m] same[type:rack]":                     "select[(bigmem) && (type == any)] order[-slots:r1m] same[type:rack]",
		"select [ngpus>0] rusage[mem=10/task, lic=0.5:duration=2]":     "rusage[mem=10/task,lic=0.50:duration=120s]",
		"rusage[lic=2 || mem=8] span[stripe]":                          "{rusage[lic=2] span[stripe]} || {rusage[mem=8] span[stripe]}",
		"1*{rusage[ngpus_physical=2]} + {span[ptile='!']}":             "1*{rusage[ngpus_physical=2]} + {span[ptile='!']}",
		"{2*{span[hosts=1]} + 2*{span[block=2]}} || {rusage[mem=1]}":   "{2*{span[hosts=1]} + 2*{span[block=2]}} || {rusage[mem=1]}",
		"affinity[core(2,exclusive=(core,alljobs))*2:distribute=pack]": "affinity[core(2,exclusive=(core,alljobs))*2:distribute=pack]",
		"select[gpu_model1024==a]":                                     "refused: Unknown resource",
		"rusage[gpu_mused0=1]":                                         "refused: cannot be reserved",
		"select[gpu32gb]":                                              `refused: Unknown resource "gpu32gb"`,
		"rusage[matlab=1]":                                             `refused: Unknown resource "matlab"`,
		"rusage[r1m=1]":                                                "refused: cannot be reserved",
		"rusage[ngpus_physical=1:mode=shared]":                         "refused: put it in -gpu",
		"rusage[mem=1":                                                 "refused: no closing ]",
		"select[mem>]":                                                 "refused: ends early",
		"select[mem 5]":                                                `refused: near "5"`,
		"span[hosts=1] span[ptile=2]":                                  "refused: already has hosts=1",
		"usage[mem=1]":                                                 "refused: no section is called",
		"{span[hosts=1]} + 2*{}":                                       "refused: write 1*{...}",
		strings.Repeat("(", 65) + "mem":                                "refused: nested more than 64",
	} {
		check(t, written, shown(site(), Level{ResReqs: []string{written}}), want)
	}
	check(t, "several -R", shown(site(), Level{ResReqs: []string{"select[mem>1] rusage[mem=1]", "select[tmp>2] rusage[tmp=2]"}}),
		"select[(mem>1) && (tmp>2) && (type == any)] rusage[mem=1,tmp=2]")
	check(t, "-gpu against -R", shown(site(), Level{GPU: "num=1", ResReqs: []string{"rusage[ngpus_physical=2]"}}), "refused: already given")
}

func TestConditions(t *testing.T) {
	host := map[string]Value{"mem": {Number: 4096}, "tmp": {Number: 2048}, "ncpus": {Number: 8}, "bigmem": Truth(true),
		"type": {Text: "X86_64"}, "hname": {Text: "node-07"}}
	s := site()
	s.Unit = 1 // GB
	for written, want := range map[string]bool{
		"mem>3 && mem<5": true, "mem>=4097MB": false, "tmp>2000 && tmp<3G": true, "mem/ncpus == 0.5": true, "1+2*3==7 && -1<0": true,
		"!bigmem || ncpus=8": true, "bigmem && !(ncpus>4)": false, "type==x86_64": true, "type==any": true, "hname!='node-07'": false,
		"node-07": true, "lic>0 || lic!=1": false, "defined(lic)": false, "defined(mem):bigmem": true, "rack==a1": false, "rack!=a1": true,
	} {
		c, err := s.parseCondition(written)
		if err != nil {
			t.Errorf("%s: %v", written, err)
		} else if c.Holds(func(name string) Value {
			if v, ok := host[name]; ok {
				return v
			}
			return Undefined()
		}) != want {
			t.Errorf("%s: want %v", written, want)
		}
	}
}

func TestLevels(t *testing.T) {
	const exclusive = ":mode=exclusive_process:j_exclusive=yes"
	queue, usage := Level{GPU: "num=4:mig=4/1:mode=shared"}, Level{ResReqs: []string{"rusage[ngpus_physical=4:mig=2/1] span[gtile=4]"}}
	for name, tc := range map[string]struct {
		cluster        string
		job, app, lsbq Level
		whole, byKey   string
	}{
		"the cluster makes no request": {"num=2", Level{}, Level{}, Level{}, "none", "none"},
		"a queue does":                 {"aff=no", Level{}, Level{}, queue, "num=4:mode=shared:j_exclusive=no:mig=4/1", "num=4:mode=shared:j_exclusive=no:aff=no:mig=4/1"},
		"the job over the queue":       {"", Level{GPU: "num=2"}, Level{}, queue, "num=2:mode=shared:j_exclusive=yes", "num=2:mode=shared:j_exclusive=no:mig=4/1"},
		"- always merges":              {"aff=no", Level{GPU: "-"}, Level{GPU: "num=1"}, queue, "num=1:mode=shared:j_exclusive=no:aff=no:mig=4/1", ""},
		"a mode beside a count":        {"", Level{GPU: "mode=exclusive_process"}, Level{}, usage, "num=4" + exclusive + ":mig=2/1:gtile=4", ""},
		"a count beside a mode": {"mode=exclusive_process", Level{ResReqs: []string{"rusage[ngpus_physical=2]"}}, Level{}, usage,
			"num=2" + exclusive, "num=2" + exclusive + ":mig=2/1:gtile=4"},
		"the older spelling": {"", Level{ResReqs: []string{"rusage[ngpus_excl_p=2]"}}, Level{}, Level{}, "num=2" + exclusive, ""},
	} {
		s := site()
		check(t, name, gpuOf(s, tc.cluster, tc.job, tc.app, tc.lsbq), tc.whole)
		if s.MergeGPU = true; tc.byKey == "" {
			tc.byKey = tc.whole
		}
		check(t, name+", with GPU_REQ_MERGE", gpuOf(s, tc.cluster, tc.job, tc.app, tc.lsbq), tc.byKey)
	}
	check(t, "a queue under a compound", shown(site(), Level{ResReqs: []string{"1*{rusage[mem=9]} + 2*{}"}}, Level{ResReqs: []string{"rusage[mem=1,tmp=2]"}}),
		"1*{rusage[mem=9,tmp=2]} + 2*{rusage[mem=1,tmp=2]}")
}

func TestAnyTextIsRefusedOrGivesAUsableRequest(t *testing.T) {
	tokens := strings.Fields(`select[ rusage[ span[ order[ affinity[ ] ] { } + || && ! ( ) * : , = > - ' 1 2 4G mem lic type ptile core ngpus_physical mig`)
	rapid.Check(t, func(t *rapid.T) {
		written := strings.Join(rapid.SliceOfN(rapid.SampledFrom(tokens), 1, 9).Draw(t, "tokens"), "")
		r, err := site().Resolve("", Level{ResReqs: []string{written}})
		if err != nil {
			return
		}
		var stored Request
		if err := codec.Unmarshal(codec.Marshal(r), &stored); err != nil || stored.Format(0) != r.Format(0) {
			t.Fatalf("it is stored as %s: %v", stored.Format(0), err)
		}
		for _, c := range stored.Alternatives()[0].Parts[0].Select {
			c.Holds(func(string) Value { return Undefined() })
		}
	})
}
