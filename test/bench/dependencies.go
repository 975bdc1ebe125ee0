package main

import (
	"fmt"
	"time"
)

// dependencies times a chain and fans of 200 jobs, and of ten times that. Each begins at a held job.
func (b *bench) dependencies() error {
	jobs := scaled(200) * b.times
	for _, stage := range []struct {
		row      string
		line     func(i int) string // of a pack that goes first
		commands []string
	}{
		{"", nil, []string{bsub + " -H -J chain-0 true", bsub + " -H -J root true"}},
		{"A chain: submit", func(i int) string { return fmt.Sprintf("-J chain-%d -w done(chain-%d) true", i+1, i) }, nil},
		{"A chain: run", nil, []string{"bresume -J chain-0", fmt.Sprintf("bwait -w done(chain-%d)", jobs)}},
		{"A fan out: submit", func(i int) string { return fmt.Sprintf("-J leaf-%d -w done(root) true", i) }, nil},
		{"A fan in: submit", nil, []string{bsub + " -J join -w done(leaf-*) true"}},
		{"The fans out and in: run", nil, []string{"bresume -J root", "bwait -w done(join)"}},
	} {
		if stage.line != nil {
			path, err := b.pack(jobs, stage.line)
			if stage.commands = []string{"bsub -pack " + path}; err != nil {
				return err
			}
		}
		began := time.Now()
		for _, command := range stage.commands {
			if _, err := run(command); err != nil {
				return err
			}
		}
		if stage.row != "" {
			b.record(figure{Row: stage.row + ", ms", Value: since(began), Output: float64(jobs)})
		}
	}
	return nil
}
