package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/job"
)

// submitEach sends count jobs through the Go client, and returns the ID of the first.
func submitEach(count int, submission func(i int) api.Submission) (first job.ID, err error) {
	cluster, err := client.New()
	for sent := 0; err == nil && sent < count; {
		var jobs []api.Submission
		for ; sent < count && len(jobs) < api.MaxBatch; sent++ {
			jobs = append(jobs, submission(sent))
		}
		err = cluster.SubmitAll(context.Background(), jobs, func(taken []api.Submitted) error {
			first = cmp.Or(first, taken[0].Job)
			return nil
		})
	}
	return first, err
}

// fill submits jobs that differ as real ones do: each in its command, with 1,000 names and 20 requests.
func fill(count int, options ...job.Option) (first job.ID, err error) {
	env := os.Environ()
	return submitEach(count, func(i int) api.Submission {
		own := []job.Option{{Name: "J", Value: fmt.Sprint("fill-", i%1000)}, {Name: "o", Value: os.DevNull}, {Name: "R", Value: fmt.Sprintf("rusage[mem=%d]", 1+i%20)}}
		return api.Submission{Command: fmt.Sprint("sleep 3600 # ", i), Dir: "/", Env: env, Options: append(own, options...)}
	})
}

// pack writes a file for bsub -pack.
func (b *bench) pack(count int, line func(i int) string) (path string, err error) {
	var lines bytes.Buffer
	for i := range count {
		lines.WriteString("-o /dev/null " + line(i) + "\n")
	}
	path = filepath.Join(b.dir, "pack")
	return path, os.WriteFile(path, lines.Bytes(), 0o644)
}

// bulk submits jobs that may run, so that the scheduler sees each.
func (b *bench) bulk() error {
	if err := configure("lsb.params", "Begin Parameters\nMAX_JOB_ARRAY_SIZE=1000000\nEnd Parameters\n"); err != nil {
		return err
	}
	jobs, began := scaled(60000), time.Now()
	if _, err := fill(jobs); err != nil {
		return err
	}
	b.record(figure{Row: "Submissions/s through one pkg/client call at a time", Value: float64(jobs) / time.Since(began).Seconds(), Target: atLeast(20000)})
	path, writeErr := b.pack(jobs, func(i int) string {
		return fmt.Sprintf("-J fill-%d -R 'rusage[mem=%d]' sleep %d", i%1000, 1+i%20, 3600+i)
	})
	_, packs, err := timed(1, 1, "bsub -pack", path)
	if err = errors.Join(writeErr, err); err != nil {
		return err
	}
	b.record(figure{Row: "Submissions/s through `bsub -pack`", Value: packs * float64(jobs), Target: atLeast(20000)})
	return b.median(figure{Row: "An array of 1,000,000 accepted, ms", Target: atMost(50)}, 1, bsub+" -J bench[1-1000000]", "sleep 3600")
}
