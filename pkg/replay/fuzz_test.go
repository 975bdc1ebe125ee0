package replay

import (
	"io"
	"strings"
	"testing"
)

func FuzzTraces(f *testing.F) {
	f.Add("job,submit,run,gi,limit,user\na,0,10,7,60,ann\nb,5,20,,,\n\nc,1,0,1")
	f.Add("\ufeffJob;submit;run;name;queue;slots;gpu;resreq\r\n1;1000000000;1000000000;x;idle;2;num=1:mig=2/1;\"rusage[mem=1] span[ptile=1]\"\r\n2;0;1;;;99\r\n")
	f.Fuzz(func(t *testing.T, content string) {
		c := cluster(t, hardware(2, 8, 1, 1), nil)
		jobs, err := ReadTrace(c, "trace", strings.NewReader(content))
		if err != nil && !strings.HasPrefix(err.Error(), "trace") {
			t.Fatalf("%q does not name the file", err)
		} else if err != nil {
			return
		}
		outcomes, err := Play(c, jobs)
		if err != nil || len(outcomes) != len(jobs) {
			t.Fatalf("%d jobs have %d outcomes: %v", len(jobs), len(outcomes), err)
		}
		for _, o := range outcomes {
			if len(o.Shares) > 0 && o.Start < o.Submit {
				t.Fatalf("%+v starts before it is submitted", o)
			}
		}
		if WriteSchedule(io.Discard, c, outcomes) != nil || WriteSummary(io.Discard, c, outcomes) != nil {
			t.Fatal("the outcomes cannot be written")
		}
	})
}
