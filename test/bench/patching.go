package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// patching times a loop of bsub and bjobs while --rolling installs a patch and removes it, with MIG jobs running.
func (b *bench) patching() error {
	const build = "bench"
	file, installer := filepath.Join("dist", "basalt-"+build+".tar.gz"), filepath.Join(top(), "10.1/install/patchinstall")
	if _, err := run("make patch BUILD=" + build); err != nil {
		return err
	}
	defer os.Remove(file)
	running, err := submitted("bsub -gpu num=1:mig=3/3", "sleep 3600")
	if _, startErr := run("bwait -w", "started("+running+")"); err != nil || startErr != nil {
		return errors.Join(err, startErr)
	}
	var longest float64
	var whole []float64
	for range scaled(3) {
		for _, flags := range []string{" --rolling", " --rolling -r"} {
			began, ended := time.Now(), make(chan error, 1)
			go func() {
				_, err := run(installer+flags, file)
				ended <- err
			}()
			for len(ended) == 0 && err == nil {
				var took float64
				took, err = submitAndAsk(running)
				longest = max(longest, took)
			}
			if err = errors.Join(err, <-ended); err != nil {
				return err
			}
			whole = append(whole, since(began)/1000)
		}
	}
	b.record(figure{Row: "The longest bsub or bjobs under patchinstall --rolling, ms", Value: longest, Target: atMost(1000)})
	b.record(figure{Row: "patchinstall --rolling with 4 hosts, s", Value: median(whole)})
	return nil
}

// submitAndAsk returns the milliseconds of the slower command.
func submitAndAsk(running string) (float64, error) {
	each, _, err := timed(1, 1, bsub+" -gpu num=1:mig=1/1", "true")
	began := time.Now()
	out, askErr := run("bjobs -noheader -o stat", running)
	if status := strings.TrimSpace(string(out)); askErr == nil && status != "RUN" {
		askErr = fmt.Errorf("the running job shows as %s", status)
	}
	return slices.Max(append(each, since(began))), errors.Join(err, askErr)
}
