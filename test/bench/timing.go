package main

import (
	"bytes"
	"cmp"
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

const timeout = 5 * time.Minute

func run(command string, last ...string) ([]byte, error) {
	words := append(strings.Fields(command), last...)
	out, err := exec.Command(words[0], words[1:]...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%q: %w: %s", words, err, out[max(len(out)-500, 0):])
	}
	return out, err
}

var submittedID = regexp.MustCompile(`<(\d+)>`)

// submitted returns the ID that a bsub prints.
func submitted(command string, last ...string) (string, error) {
	out, err := run(command, last...)
	if err != nil {
		return "", err
	}
	return string(submittedID.FindSubmatch(out)[1]), nil
}

// timed runs a command count times, so many at once. It returns each run's milliseconds, sorted, and the runs a second.
func timed(count, parallel int, command string, last ...string) (each []float64, rate float64, err error) {
	each = make([]float64, count)
	program, arguments, _ := strings.Cut(command, " ")
	if program, err = exec.LookPath(program); err != nil { // so that no timing includes a search
		return each, 0, err
	}
	failures, began := make([]error, parallel), time.Now()
	var next atomic.Int64
	var all sync.WaitGroup
	for client := range parallel {
		all.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && failures[client] == nil; i = int(next.Add(1)) - 1 {
				began := time.Now()
				_, failures[client] = run(program+" "+arguments, last...)
				each[i] = since(began)
			}
		})
	}
	all.Wait()
	slices.Sort(each)
	return each, float64(count) / time.Since(began).Seconds(), errors.Join(failures...)
}

// since is in milliseconds.
func since(began time.Time) float64 { return time.Since(began).Seconds() * 1000 }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// medianOf takes a measurement count times.
func medianOf(count int, measure func() (float64, error)) (_ float64, err error) {
	each := make([]float64, count)
	for i := 0; i < count && err == nil; i++ {
		each[i], err = measure()
	}
	return median(each), err
}

// median records the time that a command takes.
func (b *bench) median(f figure, count int, command string, last ...string) error {
	each, _, err := timed(count, 1, command, last...)
	if f.Value = median(each); err == nil {
		b.record(f)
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

func awaitNone(list string) error {
	return until("the jobs to end", func() (bool, error) {
		began := time.Now()
		out, err := run(list)
		if jobRow.Match(out) {
			time.Sleep(4 * time.Since(began)) // asking must not be the load
			return false, err
		}
		return true, err
	})
}

func (b *bench) cancel() error {
	_, _ = run(b.dialect.cancel) // it fails if there is no job
	return awaitNone(b.list)
}

func awaitLines(file string, count int) (lines []string, err error) {
	err = until("the jobs to run", func() (bool, error) {
		content, _ := os.ReadFile(file)
		lines = strings.Fields(string(content))
		return bytes.Count(content, []byte("\n")) >= count, nil
	})
	return lines, err
}

// timeStart returns the milliseconds from a submission to the job's first command, once a listing no longer has the job.
func (b *bench) timeStart(submit, list string, pause time.Duration) (float64, error) {
	took, err := b.timeDate(pause, func(line string) error {
		_, err := run(submit, line)
		return err
	})
	return took, cmp.Or(err, awaitNone(list))
}

// timeDate returns the milliseconds from handing over a shell line to its running. A random pause keeps out of step with a periodic scheduler.
func (b *bench) timeDate(pause time.Duration, handOver func(line string) error) (float64, error) {
	file := filepath.Join(b.dir, fmt.Sprint(rand.Uint64()))
	time.Sleep(rand.N(pause))
	began := time.Now()
	if err := handOver("date +%s%N >" + file); err != nil {
		return 0, err
	}
	lines, err := awaitLines(file, 1)
	if err != nil {
		return 0, err
	}
	started, err := strconv.ParseInt(lines[0], 10, 64)
	return time.Unix(0, started).Sub(began).Seconds() * 1000, err
}
