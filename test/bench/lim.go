package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// idleLim watches a lim with 8 GPUs that has run one job, over several of its reports.
func (b *bench) idleLim() error {
	_, runErr := run(bsub+" -K -gpu num=1:mig=1/1", "true")
	dir, err := procDir(filepath.Join(top(), "run/host1/lim.pid"))
	before, beforeErr := cpuTime(dir)
	began := time.Now()
	time.Sleep(time.Duration(scaled(15)) * time.Second)
	after, afterErr := cpuTime(dir)
	memory, memoryErr := memoryMiB(dir+"/status", "VmRSS")
	if err = errors.Join(runErr, err, beforeErr, afterErr, memoryErr); err == nil {
		b.record(figure{Row: "An idle lim's memory, MiB", Value: memory, Target: atMost(30)})
		b.record(figure{Row: "An idle lim's CPU, % of a core", Value: 100 * (after - before).Seconds() / time.Since(began).Seconds(), Target: atMost(0.5)})
	}
	return err
}

// cpuTime is finer than the ticks of a process's stat.
func cpuTime(dir string) (total time.Duration, err error) {
	threads, _ := filepath.Glob(dir + "/task/*/schedstat")
	for _, path := range threads {
		var ran time.Duration
		content, _ := os.ReadFile(path) // a thread may end
		_, _ = fmt.Sscan(string(content), &ran)
		total += ran
	}
	if total == 0 {
		err = errors.New(dir + " does not tell how long its threads have run")
	}
	return total, err
}
