// Command load measures real masters under a large cluster. Its hosts speak the real
// protocol, and start no processes. Run it in the repository's root, after make build.
// It prints each figure as a line of JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

var (
	scale    = flag.Float64("scale", 1, "the part of 10,000 hosts, 1,000,000 pending jobs, 1,000 users and 5,000 requests")
	masters  = flag.Int("masters", 1, "1, which is restarted, or 3, which fail over")
	pending  = flag.Int("pending", 1_000_000, "jobs that wait once the cluster is full, before -scale")
	requests = flag.Int("requests", 5000, "different requests, before -scale")
	each     = flag.Int("each", 200, "how many of the requests each user makes")
	queues   = flag.Int("queues", 1, "fair-share queues; those after the first each have a part of the hosts")
	limits   = flag.Bool("limits", false, "limit each user's slots and slices")
	programs = flag.String("bin", "bin", "the directory of the programs")
	workDir  = flag.String("dir", "", "a new directory for the cluster, which is then kept (default a temporary one)")
	settings = flag.String("set", "", "one more `line` for lsf.conf")
	profiled = flag.String("profile", "", "have the leader profile these `phases`, with commas, into the directory that -dir keeps")
	part     = flag.Int("part", -1, "play this part of the hosts, for the process that started this one")
)

func scaled(n int) int { return max(int(math.Round(float64(n)**scale)), 1) }

func main() {
	flag.Parse()
	run := measure
	if *part >= 0 {
		run = serveFleet
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "load:", err)
		os.Exit(1)
	}
}

func measure() error {
	if *masters != 1 && *masters != 3 || !(*scale >= 0.001) || min(*requests, *each, *queues) < 1 {
		return errors.New("want 1 or 3 masters, a scale from 0.001, and counts from 1")
	}
	for name := range strings.SplitSeq(*profiled, ",") {
		if !slices.Contains([]string{"", "idle", "submission", "fill", "full", "steady", "refill", "snapshot", "failover"}, name) {
			return errors.New("-profile: want phases from idle to snapshot, or failover")
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	c, err := newCluster(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	return (&trial{cluster: c}).run()
}

// figure is one line of the output.
type figure struct {
	Name   string  `json:"name"`
	Value  float64 `json:"value"`
	Unit   string  `json:"unit"`
	Target string  `json:"target"` // such as "≥ 5000", or empty
}

func report(name string, value float64, unit, target string) {
	_ = json.NewEncoder(os.Stdout).Encode(figure{name, math.Round(100*value) / 100, unit, target}) // a reader that has gone ends the process
}
