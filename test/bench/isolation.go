package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// isolation starts jobs with every kind of confinement and with none, by turns so that the machine's drift meets both alike.
func (b *bench) isolation() error {
	if os.Geteuid() != 0 {
		return nil
	}
	path := filepath.Join(top(), "conf/lsf.conf")
	original, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	set := func(more string) error {
		err := os.WriteFile(path, append(original, more...), 0o644)
		_, reconfigErr := run("badmin reconfig")
		return errors.Join(err, reconfigErr)
	}
	for _, kind := range [][2]string{{"a plain job", bsub}, {"MIG slices, -M and affinity", bsub + " -gpu num=2:mig=4/4 -M 1GB -R affinity[thread(1)]"}} {
		var each [2][]float64
		for turn := range 20 {
			if err := set(fmt.Sprintf("LSB_JOB_MEMLIMIT=Y\nLSB_RESOURCE_ENFORCE=%q\n", []string{"", "cpu gpu memory"}[turn%2])); err != nil {
				return err
			}
			for range scaled(10) {
				took, err := b.timeStart(kind[1], b.list, 20*time.Millisecond)
				if each[turn%2] = append(each[turn%2], took); err != nil {
					return err
				}
			}
		}
		b.record(figure{Row: "Isolation adds to the start of " + kind[0] + ", ms", Value: median(each[1]) - median(each[0])})
	}
	return set("")
}
