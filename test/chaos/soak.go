package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
)

// The masters remember each request for a quarter of an hour, which would hide all else that grows.
var soakPatches = []patch{{"basalt/pkg/state", "ReceiptLife = ", "ReceiptLife = 15*time.Second + 0*conf.MaxRetry // "}}

// gauge is something that must not grow with the number of jobs.
type gauge struct {
	name  string
	read  func() float64
	slack float64 // for what comes and goes
	rest  float64 // if not negative, the most that an idle cluster has above its first level
}

func (c *cluster) gauges() (gauges []gauge) {
	most := func(nodes []*node, read func(*node) float64) func() float64 {
		return func() (level float64) {
			for _, n := range nodes {
				level = max(level, read(n))
			}
			return level
		}
	}
	for _, name := range []string{daemon.Master, daemon.Lim, "res"} {
		ofProcesses := func(read func(pid int) int) func() float64 {
			return most(c.nodes, func(n *node) (level float64) {
				for _, pid := range n.processes(name) {
					level = max(level, float64(read(pid)))
				}
				return level
			})
		}
		kib := ofProcesses(func(pid int) int {
			kib, _ := strconv.Atoi(status(pid, "RssAnon")) // one that has ended has none
			return kib
		})
		gauges = append(gauges, gauge{name + ", MiB", func() float64 { return kib() / 1024 }, 4, -1},
			gauge{name + ", descriptors", ofProcesses(func(pid int) int { return len(descriptors(pid)) }), 48, 24})
	}
	return append(gauges,
		gauge{"res processes", most(c.hosts(), func(n *node) float64 { return float64(len(n.processes("res"))) }), 32, 1},
		gauge{"Files in the spool", most(c.hosts(), func(n *node) float64 { return float64(len(n.spool())) }), 128, 0},
		gauge{"Files of jobs", most(c.hosts(), func(n *node) float64 { files, _ := usage(n.dirs.Local, "users"); return files }), 128, 0},
		gauge{"Cgroups of jobs", most(c.hosts(), func(n *node) float64 { return float64(n.jobCgroups()) }), 128, 0},
		gauge{"Raft log and snapshots, MiB", most(c.masters(), func(n *node) float64 { _, mib := usage(n.dirs.Local, "raft"); return mib }), 2, -1},
	)
}

// usage counts the blocks in use, since bbolt lengthens its file in large steps.
func usage(path ...string) (files, mib float64) {
	_ = filepath.WalkDir(filepath.Join(path...), func(path string, entry fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil && !entry.IsDir() && syscall.Stat(path, &stat) == nil {
			files, mib = files+1, mib+float64(stat.Blocks)*sector/(1<<20)
		}
		return nil // files come and go
	})
	return files, mib
}

const (
	stages          = 6
	samplesPerStage = 10
	backlog         = 500
	// quietTime lets idle res processes go, receipts expire and the daemons return memory.
	quietTime = 150 * time.Second
)

// runSoak runs short jobs, and fails if a level is still rising in the last third, or does not fall when they end.
func runSoak(t top) {
	c, goal := newCluster(t), cmp.Or(*jobs, 200_000)
	// Even a short soak must take enough snapshots for the log to reach its level.
	c.up([]string{"CLEAN_PERIOD=2"}, fmt.Sprint("BASALT_SNAPSHOT_ENTRIES=", min(max(goal/25, 4), 8192)))
	gauges, began := c.gauges(), time.Now()
	levels := make([][stages + 2]float64, len(gauges)) // at first, the median of each stage, and at rest
	note := func(column int, samples [][]float64) {
		for i := range gauges {
			slices.Sort(samples[i])
			levels[i][column] = samples[i][len(samples[i])/2]
		}
	}
	sample := func(samples [][]float64) [][]float64 {
		samples = append(samples, make([][]float64, len(gauges)-len(samples))...)
		for i, g := range gauges {
			samples[i] = append(samples[i], g.read())
		}
		return samples
	}
	note(0, sample(nil))

	var submitted atomic.Int64
	var submitters sync.WaitGroup
	submitters.Go(func() { c.submitShortJobs(goal, &submitted) })
	for stage := range stages {
		var samples [][]float64
		for i := range samplesPerStage {
			for int(submitted.Load()) < goal*(stage*samplesPerStage+i+1)/(stages*samplesPerStage) {
				time.Sleep(10 * time.Millisecond)
			}
			samples = sample(samples)
		}
		note(1+stage, samples)
		fmt.Fprintf(os.Stderr, "%v: %d jobs\n", time.Since(began).Round(time.Second), submitted.Load())
	}
	submitters.Wait()
	check(eventually(*settle, c.unfinished))
	took := time.Since(began)
	done := must(client.Call(context.Background(), c.nodes[0].client(*settle), api.Account, api.JobQuery{})).Done
	time.Sleep(min(quietTime, *settle))
	note(stages+1, sample(nil))

	fmt.Printf("%d of %d jobs are DONE, after %v. Each level is the highest among the masters, hosts or processes.\n| After jobs | 0 |", done, goal, took.Round(time.Second))
	for stage := range stages {
		fmt.Printf(" %d |", goal*(stage+1)/stages)
	}
	fmt.Println(" At rest |\n| --- |" + strings.Repeat(" ---: |", stages+2))
	var failures []string
	for i, g := range gauges {
		fmt.Printf("| %s |", g.name)
		for _, level := range levels[i] {
			fmt.Printf(" %.0f |", level)
		}
		if fmt.Println(); !g.steady(levels[i]) {
			failures = append(failures, g.name)
		}
	}
	if err := c.leaks(); err != nil || len(failures) > 0 || done != goal {
		fmt.Printf("Not steady: %q; leaked: %v\n", failures, err)
		os.Exit(1)
	}
}

// steady compares the end with the first half. What grows by the job would have doubled.
func (g gauge) steady(levels [stages + 2]float64) bool {
	bound, rest := 1.25*slices.Max(levels[:1+stages/2])+g.slack, levels[stages+1]
	return levels[stages] <= bound && rest <= bound && (g.rest < 0 || rest <= levels[0]+g.rest)
}

// submitShortJobs submits one job at a time from many users, a tenth of them for MIG slices, and waits whenever the hosts fall behind.
func (c *cluster) submitShortJobs(goal int, submitted *atomic.Int64) {
	numbers := make(chan int)
	var submitters sync.WaitGroup
	defer submitters.Wait()
	defer close(numbers)
	for i := range 16 {
		submitters.Go(func() {
			for number := range numbers {
				// Each has an environment of its own, which the masters must let go of.
				s := api.Submission{Command: "true", Dir: string(c.top), Env: []string{fmt.Sprint("NUMBER=", number)}}
				if number%10 == 0 {
					s.Options = []job.Option{{Name: "gpu", Value: "num=1:mig=1/1"}}
				}
				must(client.Call(context.Background(), c.nodes[i%len(c.nodes)].client(*settle), api.Submit, s))
				submitted.Add(1)
			}
		})
	}
	for number := range goal {
		if number%(backlog/5) == 0 {
			check(eventually(*settle, c.keepsUp))
		}
		numbers <- number
	}
}

func (c *cluster) keepsUp() error {
	counts, err := client.Call(context.Background(), c.nodes[0].client(*settle), api.Count, api.ByUser)
	if err == nil && counts[0].Jobs.Total > backlog {
		err = fmt.Errorf("%d jobs have not ended", counts[0].Jobs.Total)
	}
	return err
}
