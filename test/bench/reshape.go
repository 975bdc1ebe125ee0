package main

import (
	"bytes"
	"errors"
	"strconv"
	"time"
)

// slowReshaping makes each simulated GPU take as long to create or destroy an instance as NVML does.
func slowReshaping() (err error) {
	for gpu := range 8 {
		_, failure := run("basalt sim fault --dir", top(), "host1", strconv.Itoa(gpu), "slow-reshape-200")
		err = errors.Join(err, failure)
	}
	return err
}

// reshape times starts on GPUs that have no instance.
func (b *bench) reshape() error {
	if *inside != "mig" {
		return nil
	}
	start := func(request string) (float64, error) {
		return b.timeStart(bsub+" -gpu "+request, b.list, time.Millisecond)
	}
	const short = "num=1:mig=1/1"
	cold, err := start(short)
	if err != nil {
		return err
	}
	first := base{Name: "for one", Value: cold}
	warm, err := medianOf(21, func() (float64, error) { return start(short) })
	if err == nil {
		err = until("the idle instance to go", func() (bool, error) {
			time.Sleep(100 * time.Millisecond)
			out, err := run("basalt sim show --json --dir", top())
			return !bytes.Contains(out, []byte("MIG-")), err
		})
	}
	if err != nil {
		return err
	}
	time.Sleep(500 * time.Millisecond) // its GPU instance, which is not shown, goes after its compute instance
	parallel, err := start("num=4:mig=4/4")
	if err == nil {
		b.record(figure{Row: "Submit to start, making an instance in 200 ms, ms", Value: cold})
		b.record(figure{Row: "The same user's next jobs, median ms", Value: warm, Base: base{Name: "the first", Value: cold}, Target: timesAtMost(0.2)})
		b.record(figure{Row: "Making an instance on each of 4 GPUs, ms", Value: parallel, Base: first, Target: timesAtMost(slack)})
	}
	return err
}
