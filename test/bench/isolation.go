package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"basalt/pkg/client"
)

// isolation starts jobs with every kind of confinement and with none, by turns so that the machine's drift meets both alike.
func (b *bench) isolation() error {
	if b.submitMIG == "" || os.Geteuid() != 0 {
		return nil
	}
	path := filepath.Join(client.EnvDir(), "lsf.conf")
	original, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	enforce := func(what string) error {
		err := os.WriteFile(path, fmt.Appendf(original, "LSB_JOB_MEMLIMIT=Y\nLSB_RESOURCE_ENFORCE=%q\n", what), 0o644)
		_, reconfigErr := run("badmin reconfig")
		return errors.Join(err, reconfigErr)
	}
	for _, kind := range [][2]string{{"a plain job", b.submit}, {"MIG slices, -M and affinity", b.submitMIG + " -M 1GB -R affinity[thread(1)]"}} {
		var each [2][]float64
		for turn := range 20 {
			if err := enforce([]string{"", "cpu gpu memory"}[turn%2]); err != nil {
				return err
			}
			for range 15 {
				took, err := b.timeStart(kind[1], 40*time.Millisecond)
				if each[turn%2] = append(each[turn%2], took); err != nil {
					return err
				}
			}
		}
		slices.Sort(each[0])
		slices.Sort(each[1])
		b.record("Isolation adds to the start of "+kind[0]+", ms", each[1][len(each[1])/2]-each[0][len(each[0])/2])
	}
	err = os.WriteFile(path, original, 0o644)
	_, reconfigErr := run("badmin reconfig")
	return errors.Join(err, reconfigErr)
}
