package main

import (
	"fmt"
	"strings"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

// untuned has 500 jobs in 20 queues, and then ten times as many of both. No two jobs share a request, or their 32 KiB of variables.
func (b *bench) untuned() error {
	const prefix = "Nothing shared: "
	jobs, queues := scaled(500)*b.times, 20*b.times
	var sections strings.Builder
	for i := range queues {
		fmt.Fprintf(&sections, "Begin Queue\nQUEUE_NAME=q%d\nPRIORITY=%d\nFAIRSHARE=USER_SHARES[[default,1]]\nEnd Queue\n", i, 1+i%50)
	}
	if err := configure("lsb.queues", sections.String()); err != nil {
		return err
	}
	env := make([]string, 256)
	for i := range env {
		env[i] = fmt.Sprintf("MODULE_%d=%s", i, strings.Repeat("/opt/site", 13))
	}
	began := time.Now()
	_, err := submitEach(jobs, func(i int) api.Submission {
		return api.Submission{Command: "/bin/sleep 3600", Dir: "/", Env: append(env, fmt.Sprint("TASK=", i)), Options: []job.Option{
			{Name: "q", Value: fmt.Sprint("q", i%queues)}, {Name: "o", Value: "/dev/null"}, {Name: "W", Value: fmt.Sprint(60 + i)},
			{Name: "gpu", Value: fmt.Sprintf("num=1:mig=%d/%[1]d", 1+i%4)}, {Name: "R", Value: fmt.Sprintf("select[ncpus<%d] rusage[mem=%d]", 9999+i, 1+i%20)},
		}}
	})
	if err != nil {
		return err
	}
	b.record(figure{Row: prefix + "submit them, ms", Value: since(began), Output: float64(jobs)})
	memory, err := masterMiB()
	if err != nil {
		return err
	}
	b.record(figure{Row: prefix + "the master's memory, MiB", Value: memory, Output: float64(jobs)})
	return b.timeLines(prefix, "bsub -H true\nbsub -K -o /dev/null true\nbjobs\nbjobs -p\nbjobs -l\nbqueues\nbqueues -l\nbusers\nbadmin reconfig\nbkill 0 !", strings.NewReplacer())
}
