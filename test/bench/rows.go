package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// dialect is one scheduler's commands. A job's shell line or ID is added as the last word.
type dialect struct {
	submit, submitMIG, submitArray, hold, list, query, cancel string
}

var dialects = map[string]dialect{
	"lsf": {
		submit: "bsub -J bench -o /dev/null", submitMIG: "bsub -J bench -o /dev/null -gpu num=2:mig=4/4", hold: "bsub -H -J bench -o /dev/null",
		submitArray: "bsub -J bench[1-500] -o /dev/null", list: "bjobs", query: "bjobs", cancel: "bkill -J bench 0",
	},
	"slurm": {
		submit: "sbatch --parsable -J bench -o /dev/null --wrap", hold: "sbatch --parsable -H -J bench -o /dev/null --wrap",
		submitArray: "sbatch -a 1-500 -J bench -o /dev/null --wrap", list: "squeue", query: "squeue -j", cancel: "scancel -n bench",
	},
}

// group is rows that are measured together.
type group struct {
	name string
	run  func(*bench) error
}

var groups = []group{
	{"floor", (*bench).floor}, {"latency", (*bench).latency}, {"rate", (*bench).rate}, {"start", (*bench).start},
	{"isolation", (*bench).isolation},
	{"throughput", (*bench).throughput}, {"array", (*bench).array}, {"backlog", (*bench).backlog},
}

const (
	clients = 8
	timeout = 10 * time.Minute
)

type bench struct {
	dialect
	dir     string
	figures []figure
}

func (b *bench) record(row string, value float64) { b.figures = append(b.figures, figure{row, value}) }

func run(command string, last ...string) ([]byte, error) {
	words := append(strings.Fields(command), last...)
	out, err := exec.Command(words[0], words[1:]...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%q: %w: %s", words, err, out)
	}
	return out, err
}

// timed runs a command count times, so many at once. It returns each run's milliseconds, sorted, and the runs a second.
func timed(count, parallel int, command string, last ...string) (each []float64, rate float64, err error) {
	program, arguments, _ := strings.Cut(command, " ")
	if program, err = exec.LookPath(program); err != nil { // so that no timing includes a search
		return nil, 0, err
	}
	each = make([]float64, count)
	failures, began := make([]error, parallel), time.Now()
	var next atomic.Int64
	var all sync.WaitGroup
	for client := range parallel {
		all.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && failures[client] == nil; i = int(next.Add(1)) - 1 {
				began := time.Now()
				_, failures[client] = run(program+" "+arguments, last...)
				each[i] = milliseconds(time.Since(began))
			}
		})
	}
	all.Wait()
	slices.Sort(each)
	return each, float64(count) / time.Since(began).Seconds(), errors.Join(failures...)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func (b *bench) median(row string, count int, command string, last ...string) error {
	each, _, err := timed(count, 1, command, last...)
	if err == nil {
		b.record(row, each[count/2])
	}
	return err
}

func until(what string, done func() (bool, error)) error {
	for began := time.Now(); time.Since(began) < timeout; time.Sleep(5 * time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return errors.New("timed out waiting for " + what)
}

var jobRow = regexp.MustCompile(`(?m)^ *(\d+) `)

func (b *bench) awaitIdle() error {
	return until("the jobs to end", func() (bool, error) {
		began := time.Now()
		out, err := run(b.list)
		if jobRow.Match(out) {
			time.Sleep(4 * time.Since(began)) // asking must not be the load
			return false, err
		}
		return true, err
	})
}

func (b *bench) cancel() error {
	_, _ = run(b.dialect.cancel) // it fails if there is no job
	return b.awaitIdle()
}

func (b *bench) awaitLines(file string, count int) (lines []string, err error) {
	err = until("the jobs to run", func() (bool, error) {
		content, _ := os.ReadFile(file)
		lines = strings.Fields(string(content))
		return bytes.Count(content, []byte("\n")) >= count, nil
	})
	return lines, err
}

func (b *bench) floor() error { return b.median("Floor: spawn /bin/true, ms", 500, "/bin/true") }

func (b *bench) latency() error {
	each, _, err := timed(500, 1, b.hold, "true")
	if err == nil {
		b.record("Submit, median ms", each[249])
		b.record("Submit, p99 ms", each[494])
	}
	return err
}

func (b *bench) rate() error {
	_, rate, err := timed(2000, clients, b.hold, "true")
	b.record("Submits/s, 8 clients", rate)
	return err
}

func (b *bench) start() error {
	if err := b.startWith("Submit to start", b.submit); err != nil || b.submitMIG == "" {
		return err
	}
	return b.startWith("Submit to start on 2 simulated MIG slices", b.submitMIG)
}

// timeStart returns the milliseconds from a submission to the job's first command. A random pause keeps out of step with a periodic scheduler.
func (b *bench) timeStart(submit string, pause time.Duration) (float64, error) {
	file := filepath.Join(b.dir, fmt.Sprint(rand.Uint64()))
	time.Sleep(rand.N(pause))
	began := time.Now()
	if _, err := run(submit, "date +%s%N >"+file); err != nil {
		return 0, err
	}
	lines, err := b.awaitLines(file, 1)
	if err = errors.Join(err, b.awaitIdle()); err != nil {
		return 0, err
	}
	started, err := strconv.ParseInt(lines[0], 10, 64)
	return milliseconds(time.Unix(0, started).Sub(began)), err
}

func (b *bench) startWith(row, submit string) error {
	const jobs = 21
	var each []float64
	for range jobs {
		took, err := b.timeStart(submit, time.Second)
		if each = append(each, took); err != nil {
			return err
		}
	}
	slices.Sort(each)
	b.record(row+", median ms", each[jobs/2])
	b.record(row+", worst of 21, ms", each[jobs-1])
	return nil
}

func (b *bench) throughput() error { return b.runJobs("Jobs/s, submitted separately", 500, b.submit) }
func (b *bench) array() error      { return b.runJobs("Jobs/s, one array", 1, b.submitArray) }

func (b *bench) runJobs(row string, submissions int, submit string) error {
	const jobs = 500
	file, began := filepath.Join(b.dir, fmt.Sprint("runs", submissions)), time.Now()
	if _, _, err := timed(submissions, clients, submit, "echo x >>"+file); err != nil {
		return err
	}
	_, err := b.awaitLines(file, jobs)
	if err = errors.Join(err, b.awaitIdle()); err != nil {
		return err
	}
	b.record(row, jobs/time.Since(began).Seconds())
	if content, _ := os.ReadFile(file); len(content) != 2*jobs {
		return fmt.Errorf("%d jobs made %d runs", jobs, len(content)/2)
	}
	return nil
}

func (b *bench) backlog() error {
	if _, _, err := timed(*backlog, clients, b.submit, "sleep 3600"); err != nil {
		return err
	}
	out, err := run(b.list)
	rows := jobRow.FindAllSubmatch(out, -1)
	if err != nil || len(rows) != *backlog {
		return errors.Join(err, fmt.Errorf("%d of %d jobs are listed", len(rows), *backlog))
	}
	waiting := fmt.Sprintf("%d waiting: ", *backlog)
	return errors.Join(
		b.median(waiting+"list all, ms", 5, b.list),
		b.median(waiting+"query one, ms", 101, b.query, string(rows[len(rows)/2][1])),
		b.median(waiting+"submit, ms", 201, b.submit, "sleep 3600"),
	)
}
