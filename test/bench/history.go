package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"basalt/pkg/job"
)

// history times queries of 50,000 jobs that only history has, and of ten times that.
func (b *bench) history() error {
	const prefix, step = "History: ", 20000
	jobs := scaled(50000) * b.times
	configErr := configure("lsb.params", "Begin Parameters\nCLEAN_PERIOD=1\nEnd Parameters\n")
	id, err := submitted("bsub -K -J wanted -gpu num=2:mig=2/2", "true")
	for left := jobs; left > 0 && err == nil; left -= step {
		if _, err = fill(min(left, step), job.Option{Name: "H"}); err == nil {
			_, err = run("bkill 0")
		}
	}
	if err = errors.Join(err, configErr); err != nil {
		return err
	} else if err := awaitNone("bjobs -a"); err != nil {
		return err
	} else if out, _ := run("bacct"); !regexp.MustCompile(fmt.Sprintf(`exited jobs: +%d\n`, jobs)).Match(out) {
		return fmt.Errorf("bacct does not count %d jobs: %s", jobs, out)
	} else if err := b.streaming(prefix, "bacct -b"); err != nil {
		return err
	}
	return b.timeLines(prefix, "bhist -a\nbhist -l ID\nbjobs -o stat ID\nbjobs -aJ wanted\nbjobs -aJ *ante*\nbacct\nbacct -u all -q normal -gpu\nbacct -J wanted", strings.NewReplacer("ID", id))
}
