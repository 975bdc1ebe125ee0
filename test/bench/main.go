// Command bench times Basalt through its commands, beside Slurm where the peers' scripts are at hand.
// It prints one table of figures, ratios and targets. Run it in the repository's root, after make build.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

var (
	peers   = flag.String("peers", "../shared/bench", "the directory of with-slurm, which starts a private Slurm")
	only    = flag.String("rows", "", "the groups of rows to run, with commas (default all): "+strings.Join(groupNames(), ", "))
	without = flag.String("skip", "", "groups of rows, and of the columns three, mig and slurm, to leave out")
	scale   = flag.Float64("scale", 1, "the part of each size to use, for a trial of the benchmark itself")
	inside  = flag.String("inside", "", "run the groups that stdin names against the environment's cluster, in this dialect")
)

// group is rows that are measured together, by a process that is inside a cluster's environment.
type group struct {
	name string
	run  func(*bench) error
}

// suite is groups that share clusters. Each group runs on one cluster after the other, so that the machine's drift meets all alike.
type suite struct {
	groups   []group
	clusters []cluster
	merge    func(t *table, column int, f figure)
}

func suites() []suite {
	one, three := basalt("one", "lsf"), basalt("three", "lsf", "--masters", "3")
	return []suite{
		{[]group{
			{"floor", (*bench).floor}, {"latency", (*bench).latency}, {"rate", (*bench).rate}, {"reshape", (*bench).reshape}, {"start", (*bench).start},
			{"throughput", (*bench).throughput}, {"array", (*bench).array}, {"backlog", (*bench).backlog},
		}, []cluster{one, three, basalt("mig", "mig"), slurm()}, sideBySide},
		{[]group{{"lim", (*bench).idleLim}, {"isolation", (*bench).isolation}, {"polling", (*bench).polling}}, []cluster{one}, sideBySide},
		{[]group{{"bulk", (*bench).bulk}}, []cluster{one, three}, sideBySide},
		{[]group{{"pieces", (*bench).pieces}}, []cluster{one, three}, sideBySide},
		{[]group{{"patching", (*bench).patching}}, []cluster{basalt("one", "lsf", "--hosts", "4"), basalt("three", "lsf", "--masters", "3", "--hosts", "4")}, sideBySide},
		{[]group{{"commands", (*bench).commands}}, sizes(2), byGrowth},
		{[]group{{"compat", (*bench).compatCommands}}, sizes(2), byGrowth},
		{[]group{{"doors", (*bench).doors}}, sizes(2), byGrowth},
		{[]group{{"sbatch", (*bench).slurmCommands}}, []cluster{basalt("one", "slurm"), {}, {}, slurm()}, sideBySide},
		{[]group{{"dependencies", (*bench).dependencies}, {"untuned", (*bench).untuned}}, sizes(0), byGrowth},
		{[]group{{"history", (*bench).history}}, sizes(0), byGrowth},
	}
}

func groupNames() (names []string) {
	for _, s := range suites() {
		for _, g := range s.groups {
			names = append(names, g.name)
		}
	}
	return append(names, "scale", "failover")
}

func main() {
	flag.Parse()
	run := measure
	if *inside != "" {
		run = serve
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func listed(list, name string) bool { return slices.Contains(strings.Split(list, ","), name) }
func wanted(group string) bool {
	return (*only == "" || listed(*only, group)) && !listed(*without, group)
}
func scaled(n int) int { return max(int(float64(n)**scale), 1) }

// measure goes on after a failure, and prints what it has.
func measure() (err error) {
	for name := range strings.SplitSeq(*only+","+*without, ",") {
		if !slices.Contains(append(groupNames(), "", "three", "mig", "slurm"), name) {
			return fmt.Errorf("%q is no group of rows; the groups are %s", name, strings.Join(groupNames(), ", "))
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	t := &table{}
	defer t.print()
	for _, s := range suites() {
		err = errors.Join(err, s.run(ctx, t))
	}
	return errors.Join(err, load(ctx, t, "scale", oneMaster, "1"), load(ctx, t, "failover", threeMasters, "3"))
}

func (s suite) run(ctx context.Context, t *table) (err error) {
	groups := slices.DeleteFunc(s.groups, func(g group) bool { return !wanted(g.name) })
	if len(groups) == 0 || ctx.Err() != nil {
		return nil
	}
	agents := make([]*agent, len(s.clusters))
	for i, c := range s.clusters {
		if c.under != nil && !listed(*without, c.name) {
			if agents[i], err = c.start(); err != nil {
				return err
			}
			defer agents[i].stop()
		}
	}
	for _, g := range groups {
		taken := make([][]figure, len(agents))
		for round := 0; round == 0 || round < rounds && slices.Contains(repeated, g.name); round++ {
			for column, a := range agents {
				if a == nil || ctx.Err() != nil {
					continue
				}
				began := time.Now()
				figures, failure := a.ask(g.name)
				progress(g.name+", "+s.clusters[column].name, began)
				if taken[column] = append(taken[column], figures...); failure != nil {
					err, agents[column] = errors.Join(err, fmt.Errorf("%s, %s: %w", g.name, s.clusters[column].name, failure)), nil
				}
			}
		}
		for column, figures := range taken {
			for _, f := range medians(figures) {
				s.merge(t, column, f)
			}
		}
	}
	return err
}

// These groups take only seconds, in which the machine may be slow or quick. So the clusters take several turns at them.
var repeated = []string{"latency", "rate", "start", "throughput", "array"}

const rounds = 3

// medians returns one figure for each row, in the order in which they first come.
func medians(figures []figure) (rows []figure) {
	values := map[string][]float64{}
	for _, f := range figures {
		if values[f.Row] = append(values[f.Row], f.Value); len(values[f.Row]) == 1 {
			rows = append(rows, f)
		}
	}
	for i := range rows {
		rows[i].Value = median(values[rows[i].Row])
	}
	return rows
}

func progress(what string, began time.Time) {
	fmt.Fprintf(os.Stderr, "%s: %.0f s\n", what, time.Since(began).Seconds())
}
