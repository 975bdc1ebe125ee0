package slurm

import (
	"bufio"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

// translate returns bsub's options for a script's directives.
func translate(script string) (*job.Spec, error) {
	s, action := Commands()[0].Start(nil)
	b := action.(*sbatch)
	_, err := s.Obey(script, marking)
	if err == nil {
		err = b.chooseNodes()
	}
	if err == nil {
		err = b.Translate()
	}
	return &job.Spec{Options: b.Submission.Options}, err
}

var translations = []struct{ directives, option, want string }{
	{"--gres=gpu", "gpu", "num=1/host:j_exclusive=yes"},
	{"--gres gpu:v100", "gpu", "num=1/host:j_exclusive=yes:gmodel=v100"},
	{"--gres=gpu:1g.10gb:2", "gpu", "num=2/host:j_exclusive=yes:mig=1g.10gb"},
	{"--gres=gpu:2 --gres=none", "gpu", ""},
	{"-n4 --gpus-per-task=1", "gpu", "num=1/task:j_exclusive=yes"},
	{"-N2 --ntasks-per-node=4 -c8 --gpus-per-task=1 --gres=gpu:4", "gpu", "num=4/host:j_exclusive=yes"},
	{"-N2 --ntasks-per-node=4 -c8 --mem-per-cpu=1G", "R", "span[ptile=32] rusage[mem=1024MB/task]"},
	{"-N2 --ntasks-per-node=4 -c8 --mem-per-cpu=1G", "M", "32768MB"},
	{"-N3 -n4", "R", "2*{span[ptile=2]} + 2*{span[ptile=1]}"},
	{"-C 'a&(b|c)' -L solver:2", "R", "select[a && (b || c)] rusage[solver=2/job]"},
	{"-a 0-9:3%2 -J x", "J", "x[1-10:3]%2"},
	{"-a 1,5 -J x", "J", "x[1,5]"},
	{"-Ht1-0", "W", "1440"},
	{"—time=0:01", "W", "1"},
	{"–p “a,b”", "q", "a b"},
	{"-x n[1-2]", "m", "all ~n1 ~n2"},
}

func TestDirectivesBecomeBsubsOptions(t *testing.T) {
	for _, tc := range translations {
		if spec, err := translate("#SBATCH " + tc.directives); err != nil || spec.Written(tc.option) != tc.want {
			t.Errorf("%s gives -%s %q, want %q: %v", tc.directives, tc.option, spec.Written(tc.option), tc.want, err)
		}
	}
}

func TestMoments(t *testing.T) {
	now := time.Date(2030, 1, 31, 13, 0, 0, 0, time.UTC)
	for written, want := range map[string]string{
		"16:00": "2030-01-31T16:00:00", "noon": "2030-02-01T12:00:00", "4:30 PM": "2030-01-31T16:30:00", "now+90": "2030-01-31T13:01:30",
		"now+2days": "2030-02-02T13:00:00", "tomorrow": "2030-02-01T00:00:00", "2031-02-03T04:05": "2031-02-03T04:05:00",
	} {
		if got, err := parseMoment(written, now); err != nil || got.Format(timeLayout) != want {
			t.Errorf("%s is %v, want %s: %v", written, got, want, err)
		}
	}
}

func TestALimitIsReadAsItIsShown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := time.Duration(rapid.IntRange(0, 1<<22).Draw(t, "minutes")) * time.Minute
		if got, err := parseLimit(formatSpan(limit)); got != limit {
			t.Fatalf("%s is read as %v: %v", formatSpan(limit), got, err)
		}
	})
}

// A script is refused, or makes a job whose slots are its tasks' CPUs.
func FuzzSbatchDirectives(f *testing.F) {
	for _, tc := range translations {
		f.Add("#!/bin/sh\n#SBATCH " + tc.directives + "\ntrue\n")
	}
	f.Add("#SBATCH --signal=B:USR1@5 --mail-type=ALL -b now+1hour --exclusive --mem=0 --cpus-per-gpu=2 -G2 -w a[1-2] --tmp=1G")
	f.Fuzz(func(t *testing.T, script string) {
		spec, err := translate(script)
		if err != nil {
			return
		}
		d, err := job.ParseDialect(spec.Written(job.DialectOption))
		if err != nil || spec.Written("n") != strconv.Itoa(d.Tasks*d.CPUs) || strings.HasPrefix(spec.Written("W"), "-") || strings.HasPrefix(spec.Written("M"), "-") {
			t.Fatalf("%v: %v", spec.Options, err)
		}
	})
}

func FuzzSqueueArguments(f *testing.F) {
	f.Add("%.18i %#P %%|%5j", "jobid:.5|,name", "-t,+i", "12_[1-3%2],4")
	f.Fuzz(func(t *testing.T, format, names, order, ids string) {
		fields := jobFields()
		rows := []queued{{JobInfo: &api.JobInfo{Job: &job.Job{ID: 1, Spec: &job.Spec{Name: "é\x1b", Tasks: 1}}}}}
		_, _ = parseRefs(ids)
		_ = sortRows(append(rows, rows...), order, fields)
		for _, l := range []listing{{format: format}, {longFormat: names}} {
			if columns, err := columnsOf(&l, fields, ""); err == nil && !strings.Contains(format+names, "\x1b") {
				var shown strings.Builder
				out := bufio.NewWriter(&shown)
				if writeTable(out, &l, columns, rows); out.Flush() != nil || strings.Contains(shown.String(), "\x1b") {
					t.Fatalf("a job's name reached the terminal: %q", shown.String())
				}
			}
		}
	})
}
