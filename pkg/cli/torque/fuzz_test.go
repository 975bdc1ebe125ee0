package torque

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"basalt/pkg/job"
)

// translate returns bsub's options for a script's directives.
func translate(script string) (*job.Spec, error) {
	s, action := Commands()[0].Start(nil)
	q := action.(*qsub)
	_, err := s.Obey(script, marking)
	if err == nil {
		q.passFiles("/none%", "server")
		err = q.Translate()
	}
	return &job.Spec{Options: q.Submission.Options}, err
}

var translations = []struct{ directives, option, want string }{
	{"-l nodes=2:ppn=4:gpus=1:exclusive_process", "gpu", "num=1/host:j_exclusive=yes:mode=exclusive_process"},
	{"-l nodes=2:ppn=4:fast,mem=4GB", "R", "span[ptile=4] rusage[mem=2048MB/host] select[fast]"},
	{"-l nodes=1:fast -l nodes=1", "R", ""},
	{"-l procs=3,mem=1gb", "R", "rusage[mem=342MB/task]"},
	{"-l nodes=1:ppn=4,pmem=1048577", "M", "8MB"},
	{"-l mem=128mw", "M", "1024MB"},
	{"-l select=1:ncpus=2:mpiprocs=2:mem=954MB", "M", "954MB"},
	{"-l nodes=a:ppn=2+b:ppn=2", "m", "a b"},
	{"-l walltime=90", "W", "1.5"},
	{"-l walltime=1:00:00:00", "W", "1440"},
	{"-N a/b -t 0-1", "oo", "/none%%/a_b.o%A-%a"},
	{"-o host:logs/ -N n", "oo", "/none%%/logs/n.o%A"},
	{"-j eo -e $PBS_JOBID.log", "oo", "/none%%/%A.server.log"},
	{"-t 1-2 -e /dev/null", "eo", "/dev/null"},
}

func TestDirectivesBecomeBsubsOptions(t *testing.T) {
	for _, tc := range translations {
		if spec, err := translate("#PBS " + tc.directives); err != nil || spec.Written(tc.option) != tc.want {
			t.Errorf("%s gives -%s %q, want %q: %v", tc.directives, tc.option, spec.Written(tc.option), tc.want, err)
		}
	}
}

func TestMoments(t *testing.T) {
	now := time.Date(2030, 1, 31, 13, 0, 0, 0, time.UTC)
	for written, want := range map[string]string{
		"1600": "2030-01-31 16:00:00", "1200.30": "2030-02-01 12:00:30", "300800": "2030-03-30 08:00:00", "01010000": "2031-01-01 00:00:00",
		"3102030405": "2031-02-03 04:05:00", "203102030405": "2031-02-03 04:05:00",
	} {
		if got, err := parseMoment(written, now); err != nil || got.Format(time.DateTime) != want {
			t.Errorf("%s is %v, want %s: %v", written, got, want, err)
		}
	}
}

// A script is refused, or makes a job whose slots are its processors, and whose output has a whole path.
func FuzzQsubDirectives(f *testing.F) {
	for _, tc := range translations {
		f.Add("#!/bin/sh\n#PBS " + tc.directives + "\ntrue\n")
	}
	f.Add("#PBS -a 1200 -m abe -r n -W depend=afterok:1,afterany:2 -v A=1,\\\nB -k oe -n")
	f.Fuzz(func(t *testing.T, script string) {
		spec, err := translate(script)
		if err != nil {
			return
		}
		d, err := job.ParseDialect(spec.Written(job.DialectOption))
		if err != nil || spec.Written("n") != strconv.Itoa(d.Tasks) || !strings.HasPrefix(spec.Written("oo"), "/") || strings.HasPrefix(spec.Written("W"), "-") {
			t.Fatalf("%v: %v", spec.Options, err)
		}
	})
}
