package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"basalt/pkg/daemon"
)

// runFailover times bsub across kills and planned restarts of the leader, with default settings and the machine's own disk.
func runFailover(t top) {
	c := newCluster(t)
	c.up(nil)
	host, random := c.hosts()[0], rand.New(rand.NewPCG(*seed, 0))
	bsub := func() time.Duration {
		began := time.Now()
		must(output(host.command("bsub", "-o", "/dev/null", "true")))
		return time.Since(began)
	}
	end := func(signal syscall.Signal) (release func()) {
		leader := must(host.leader(time.Minute)).daemons[daemon.Master]
		if release = leader.end(signal); release == nil {
			fatalf("%v leads, and does not run", leader)
		}
		return release
	}
	// The master that was away catches up, and the next round meets raft's timers at another point.
	rest := func() time.Duration { return between(random, 1500*time.Millisecond, 2500*time.Millisecond) }
	longestFor := func(length time.Duration) (longest time.Duration) {
		for began := time.Now(); time.Since(began) < length; {
			longest = max(longest, bsub())
		}
		return longest
	}

	var killed, restarted, calm []time.Duration
	for range *rounds {
		bsub()
		time.Sleep(rest())
		release := end(syscall.SIGKILL)
		killed = append(killed, bsub())
		release()
	}
	for range max(*rounds/5, 1) {
		calm = append(calm, longestFor(rest()))
		longest := make(chan time.Duration)
		go func(length time.Duration) { longest <- longestFor(length) }(rest())
		time.Sleep(200 * time.Millisecond)
		end(syscall.SIGTERM)()
		restarted = append(restarted, <-longest)
	}

	fmt.Println("| bsub | Rounds | Median | Worst |\n| --- | ---: | ---: | ---: |")
	row := func(name string, times []time.Duration) (median, worst time.Duration) {
		slices.Sort(times)
		median, worst = times[len(times)/2], times[len(times)-1]
		fmt.Printf("| %s | %d | %d ms | %d ms |\n", name, len(times), median.Milliseconds(), worst.Milliseconds())
		return median, worst
	}
	median, worst := row("The next after kill -9 of the leader", killed)
	_, planned := row("The longest of a loop, across a planned restart of the leader", restarted)
	row("The longest of a loop, with no restart", calm)
	if fmt.Println("No command failed."); median >= time.Second || worst >= 2*time.Second || planned >= 100*time.Millisecond {
		fmt.Println("A target is missed: after a kill, a median under 1 s and the worst under 2 s; across a restart, under 100 ms.")
		os.Exit(1)
	}
}
