package resreq

import (
	"bytes"
	"strings"
	"testing"

	"basalt/pkg/codec"
	"basalt/pkg/mig"
	"basalt/test/fuzzing"
)

// Each line is the -gpu and then the -R of one level, and any further -R of the job's.
func FuzzRequirements(f *testing.F) {
	for i, seed := range []string{
		"num=2/task:mig=1c.3g.40gb:gmem=1.5G:gmodel=A100-80G:mps=per_gpu,shared:gtile='!'\nspan[ptile=2]",
		"\nselect[mem>4GB && (!bigmem || -lic*2<=1/3) && rack!='a b' && node-07 && defined(lic) && type==local] order[-r1m:lic] same[rack]",
		"-\n{rusage[mem=1/task:duration=2h,lic=0.5]} || {1*{span[hosts=1]} + {affinity[core(2,same=socket)*2:membind=localonly]}}",
		"mode=shared\nrusage[ngpus_physical=1:mig=4/2 || mem=2]\nnum=3\nbigmem rusage[tmp=5] span[stripe]\n\nswp>1\nmem>1",
		"3g+2g+1g.10gb", "\nmem\r>1\rorder[ut\tpg]", "7/3", "\n" + strings.Repeat("select[mg]", 800), "\n" + strings.Repeat("1*{}+", 800) + "{}\n\n\n\n\n" + strings.Repeat("select[mg]", 400),
	} {
		f.Add(uint8(i*8), seed)
	}
	f.Fuzz(func(t *testing.T, settings uint8, written string) {
		checkMIG(t, written)
		s, levels := site(), make([]Level, 3)
		s.Syntax, s.PerTask, s.MergeGPU, s.Unit = Syntax(settings&3%3), settings&4 != 0, settings&8 != 0, Unit(settings>>4%3)-1
		for i, line := range strings.Split(written, "\n") {
			if level := &levels[min(i/2, 3)%3]; i < 6 && i%2 == 0 {
				level.GPU = line
			} else if line != "" {
				level.ResReqs = append(level.ResReqs, line)
			}
		}
		var request Request
		var err error
		if fuzzing.Frugal(t, len(written), func() { request, err = s.Resolve("", levels...) }); err != nil {
			return
		}
		var stored Request
		again, _ := s.Resolve("", levels...)
		if err := codec.Unmarshal(codec.Marshal(request), &stored); err != nil || !bytes.Equal(codec.Marshal(stored), codec.Marshal(again)) || stored.Format(s.Unit) != request.Format(s.Unit) {
			t.Fatalf("%s is stored as %s, and read again as %s: %v", request.Format(s.Unit), stored.Format(s.Unit), again.Format(s.Unit), err)
		}
		for i, choice := range request.Choices {
			for k, part := range choice.Parts {
				checkPart(t, s, part, stored.Choices[i].Parts[k])
			}
		}
	})
}

func checkPart(t *testing.T, s Site, part, stored Part) {
	value := func(name string) Value { return []Value{Undefined(), {Number: 3}, {Text: "a"}, {}}[len(name)%4] }
	for i, c := range part.Select {
		if c.WithLocal(value).Holds(value) != stored.Select[i].WithLocal(value).Holds(value) {
			t.Fatalf("select[%s] means something else once it is stored", c.Text)
		}
	}
	for _, u := range part.Usage {
		if u.Amount < 0 || u.On(MaxTasks, true) < u.Amount {
			t.Fatalf("%+v overflows", u)
		}
	}
	if g := part.GPU; g != nil && s.Syntax == SyntaxExtended && g.Model == "" {
		s.PerTask = false
		if again, err := s.Resolve("", Level{GPU: g.Brief()}); err != nil || again.Choices[0].FirstGPU().Brief() != g.Brief() {
			t.Fatalf("-gpu does not take back %s: %v", g.Brief(), err)
		}
	} else if g != nil {
		g.AcceptsModel("NVIDIAA100_SXM4_80GB", 81920)
	}
}

func checkMIG(t *testing.T, written string) {
	if size, err := mig.ParseSize(written); err == nil {
		if again, err := mig.ParseSize(size.String()); err != nil || again != size {
			t.Fatalf("%+v comes back as %+v, %v", size, again, err)
		}
	}
	places, _ := models[0].Arrange(written)
	var used mig.Mask
	for _, at := range places {
		if used&at.Mask() != 0 || !mig.Find(models[0].Profiles, at.Profile).Allows(at) {
			t.Fatalf("%q is arranged as %v", written, places)
		}
		used |= at.Mask()
	}
}

var models = mig.Models()
