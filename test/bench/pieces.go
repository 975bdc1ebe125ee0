package main

import (
	"fmt"
	"strings"
	"time"
)

// pieces runs commands that cut an array of a million into pieces, and times the slowest bsub beside each.
func (b *bench) pieces() error {
	size := scaled(1_000_000)
	if err := configure("lsb.params", "Begin Parameters\nMAX_JOB_ARRAY_SIZE=1000000\nEnd Parameters\n"); err != nil {
		return err
	}
	for _, commands := range [][]string{
		{"bkill ID[2-SIZE:2]"},
		{"bkill ID[3-SIZE:3]", "bstop ID[1-SIZE:3]", "bresume ID", "btop ID", "bkill ID"},
	} {
		id, err := submitted(bsub+" -b 2099:1:1:0:0 -J", fmt.Sprintf("pieces[1-%d]", size), "true")
		if err != nil {
			return err
		}
		for _, command := range commands {
			began := time.Now()
			worst, err := slowestSubmitBeside(strings.NewReplacer("ID", id, "SIZE", fmt.Sprint(size)).Replace(command))
			if err != nil {
				return err
			}
			name := strings.ReplaceAll(command, "SIZE", fmt.Sprint(size))
			b.record(figure{Row: "`" + name + "`, s", Value: since(began) / 1000})
			b.record(figure{Row: "The slowest `bsub` beside `" + name + "`, ms", Value: worst, Target: atMost(1000)})
		}
	}
	return nil
}

// slowestSubmitBeside returns the milliseconds of the slowest bsub while a command runs.
func slowestSubmitBeside(command string) (worst float64, _ error) {
	ended := make(chan error, 1)
	go func() {
		_, err := run(command)
		ended <- err
	}()
	for {
		began := time.Now()
		if _, err := run(bsub + " -H true"); err != nil {
			return 0, err
		}
		worst = max(worst, since(began))
		select {
		case err := <-ended:
			return worst, err
		case <-time.After(20 * time.Millisecond):
		}
	}
}
