package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// dialect is one scheduler's commands. A job's shell line or ID is added as the last word.
type dialect struct {
	submit, submitArray, hold, list, query, cancel string
}

const (
	bsub      = "bsub -J bench -o /dev/null"
	arraySize = 500
	clients   = 8
)

func lsf(options string) dialect {
	return dialect{
		submit: bsub + options, hold: bsub + options + " -H", submitArray: fmt.Sprintf("%s%s -J bench[1-%d]", bsub, options, arraySize),
		list: "bjobs", query: "bjobs", cancel: "bkill 0",
	}
}

var dialects = map[string]dialect{
	"lsf": lsf(""),
	"mig": lsf(" -gpu num=1:mig=1/1"),
	"slurm": {
		submit: "sbatch --parsable -J bench -o /dev/null --wrap", hold: "sbatch --parsable -H -J bench -o /dev/null --wrap",
		submitArray: fmt.Sprintf("sbatch -a 1-%d -J bench -o /dev/null --wrap", arraySize), list: "squeue", query: "squeue -j", cancel: "scancel -n bench",
	},
}

func (b *bench) latency() error {
	each, _, err := timed(scaled(500), 1, b.hold, "true")
	if err == nil {
		b.record(figure{Row: "Submit, median ms", Value: median(each), Target: timesBetter(2)})
		b.record(figure{Row: "Submit, p99 ms", Value: each[(len(each)-1)*99/100]})
	}
	return err
}

func (b *bench) rate() error {
	_, rate, err := timed(scaled(2000), clients, b.hold, "true")
	if err == nil {
		b.record(figure{Row: "Submits/s, 8 clients", Value: rate, Target: timesBetter(2)})
	}
	return err
}

func (b *bench) start() error {
	each := make([]float64, scaled(15))
	for i := range each {
		var err error
		if each[i], err = b.timeStart(b.submit, b.list, time.Second); err != nil {
			return err
		}
	}
	b.record(figure{Row: "Submit to start, median ms", Value: median(each), Target: timesBetter(75)})
	b.record(figure{Row: fmt.Sprintf("Submit to start, worst of %d, ms", len(each)), Value: slices.Max(each)})
	return nil
}

func (b *bench) throughput() error {
	return b.runJobs(figure{Row: "Jobs/s, submitted separately", Target: timesBetter(4)}, arraySize, b.submit)
}

func (b *bench) array() error {
	return b.runJobs(figure{Row: "Jobs/s, one array", Target: timesBetter(8)}, 1, b.submitArray)
}

func (b *bench) runJobs(f figure, submissions int, submit string) error {
	file, began := filepath.Join(b.dir, fmt.Sprint("runs", rand.Uint64())), time.Now()
	if _, _, err := timed(submissions, clients, submit, "echo x >>"+file); err != nil {
		return err
	}
	_, err := awaitLines(file, arraySize)
	if err = errors.Join(err, awaitNone(b.list)); err != nil {
		return err
	}
	f.Value = arraySize / time.Since(began).Seconds()
	if content, _ := os.ReadFile(file); len(content) != 2*arraySize {
		return fmt.Errorf("%d jobs made %d runs", arraySize, len(content)/2)
	}
	b.record(f)
	return nil
}

func (b *bench) backlog() error {
	jobs := scaled(20000)
	if _, _, err := timed(jobs, clients, b.submit, "sleep 3600"); err != nil {
		return err
	}
	memory, memoryErr := masterMiB()
	out, err := run(b.list)
	rows := jobRow.FindAllSubmatch(out, -1)
	if err = errors.Join(err, memoryErr); err != nil || len(rows) != jobs {
		return errors.Join(err, fmt.Errorf("%d of %d jobs are listed", len(rows), jobs))
	}
	waiting := func(row string, times float64) figure {
		return figure{Row: fmt.Sprintf("%d waiting: %s", jobs, row), Value: memory, Target: timesBetter(times)}
	}
	b.record(waiting("the master's memory, MiB", 1))
	return errors.Join(
		b.median(waiting("list all, ms", 4), 9, b.list),
		b.median(waiting("query one, ms", 2), 201, b.query, string(rows[len(rows)/2][1])),
		b.median(waiting("submit, ms", 2), 201, b.submit, "sleep 3600"),
	)
}
