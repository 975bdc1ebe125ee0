package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"basalt/pkg/job"
)

// polling compares an empty cluster with one that has 10,000 jobs pending, which 20 clients each ask about once a second.
func (b *bench) polling() error {
	idle, err := b.probe(2 * time.Second)
	if err != nil {
		return err
	}
	first, err := fill(scaled(10000), job.Option{Name: "gpu", Value: "num=1:mig=7/7"})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	failures := make([]error, 20)
	var pollers sync.WaitGroup
	for i := range failures {
		pollers.Go(func() {
			for pause := rand.N(time.Second); failures[i] == nil; pause = time.Second {
				select {
				case <-ctx.Done():
					return
				case <-time.After(pause):
					_, failures[i] = run("bjobs -noheader -o", "jobid stat", fmt.Sprint(first+job.ID(rand.N(scaled(10000)))))
				}
			}
		})
	}
	polled, err := b.probe(time.Duration(scaled(8)) * time.Second)
	stop()
	pollers.Wait()
	if err = errors.Join(err, errors.Join(failures...)); err != nil {
		return err
	}
	for i, row := range []string{"submit", "query that job at once", "submit to start"} {
		b.record(figure{Row: "10000 pending, 20 clients polling: " + row + ", median ms", Value: median(polled[i]), Base: base{Name: "idle", Value: median(idle[i])}, Target: timesAtMost(slack)})
	}
	return nil
}

// probe times submissions, queries of the job just submitted, and starts.
func (b *bench) probe(period time.Duration) (each [3][]float64, err error) {
	for end := time.Now().Add(period); err == nil && time.Now().Before(end); {
		began := time.Now()
		id, submitErr := submitted(b.hold, "true")
		each[0], began = append(each[0], since(began)), time.Now()
		out, queryErr := run("bjobs -noheader -o", "jobid stat", id)
		each[1] = append(each[1], since(began))
		start, startErr := b.timeStart(bsub+" -P probe", "bjobs -r -P probe", 40*time.Millisecond)
		each[2] = append(each[2], start)
		if err = errors.Join(submitErr, queryErr, startErr); err == nil && !bytes.Equal(out, []byte(id+" PSUSP\n")) {
			err = fmt.Errorf("job %s was just submitted, and bjobs says %q", id, out)
		}
	}
	return each, err
}
