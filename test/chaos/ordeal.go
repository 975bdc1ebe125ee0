package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"basalt/pkg/gpu/sim"
)

// ordeal is a run of jobs under faults.
type ordeal struct {
	*cluster
	log     *slog.Logger
	began   time.Time
	leading atomic.Pointer[node] // when last heard of
	struck  sync.Map             // the runs, by name, whose res was killed or whose host lost power

	blackedOut, rebuilding, timing, forgetting sync.Mutex   // each held by the one fault of its kind
	calm                                       sync.RWMutex // shared by all faults but one that is timed

	mu     sync.Mutex
	clocks map[*node]time.Duration
	tables map[string]map[string]int
}

// The tables that a run prints.
const (
	faultsTable     = "Faults"
	damageTable     = "Files damaged"
	tornTable       = "Files torn"
	exitsTable      = "Daemons that ended on a full disk"
	callsTable      = "Calls"
	jobsTable       = "Jobs acknowledged"
	endsTable       = "Runs in history"
	violationsTable = "Violations"
)

func (r *ordeal) count(table, row string, n int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tables[table] == nil {
		r.tables[table] = map[string]int{}
	}
	r.tables[table][row] += n
	return r.tables[table][row]
}

func (r *ordeal) total(table string) (total int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.tables[table] {
		total += n
	}
	return total
}

// violate prints the first few of a kind, and logs all.
func (r *ordeal) violate(p promise, format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	if r.log.Error(string(p), "detail", detail); r.count(violationsTable, string(p), 1) <= 5 {
		fmt.Println(p.broken() + detail)
	}
}

func runFaults(t top) {
	r := &ordeal{
		cluster: newCluster(t), log: slog.New(slog.NewTextHandler(must(os.Create(t.path("chaos.log"))), nil)),
		clocks: map[*node]time.Duration{}, tables: map[string]map[string]int{},
	}
	r.ownExit = r.judgeExit
	for _, n := range r.nodes {
		n.makeDisk()
	}
	// Short times bring expiry, snapshots and giving up on hosts into the run.
	r.up([]string{"CLEAN_PERIOD=10", "JOB_TERMINATE_INTERVAL=1"}, "BASALT_UNKNOWN_SECONDS=3", "BASALT_SNAPSHOT_ENTRIES=512")
	for _, n := range r.hosts() {
		// lim keeps idle instances for a while on a GPU that is slow to reshape, so each host has one of each.
		n.changeGPUs(func(i int, g *sim.GPU) { g.Faults.ReshapeMillis = 20 * i })
	}
	r.began = time.Now()
	r.leading.Store(must(r.nodes[0].leader(time.Minute)))
	go r.watchLeader()

	goal := cmp.Or(*jobs, 100**faults)
	w := startWorkload(r, time.Duration(max(*faults, 1))*faultGap/time.Duration(goal))
	go func() {
		for range time.Tick(time.Minute) {
			fmt.Fprintf(os.Stderr, "%v: %d faults, %d jobs\n", time.Since(r.began).Round(time.Second), r.total(faultsTable), r.total(jobsTable))
		}
	}()
	r.injectFaults(func() bool {
		return r.total(faultsTable) >= *faults && r.total(jobsTable) >= goal || w.stalled() || r.total(violationsTable) > 0
	})
	w.stop()
	r.judge(w)
	r.report()
}

func (r *ordeal) watchLeader() {
	for i := 0; ; i++ {
		if leader, err := r.nodes[i%len(r.nodes)].leader(100 * time.Millisecond); err == nil && r.leading.Swap(leader) != leader {
			r.log.Info("a new leader", "name", leader)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// judgeExit allows a daemon to give up on a full disk, as a master does if it cannot store a term.
func (r *ordeal) judgeExit(s *service, err error) {
	if r.log.Warn("ended by itself", "daemon", s, "error", err); time.Since(*s.node.wasFull.Load()) < 2*time.Second {
		r.count(exitsTable, s.name, 1)
	} else {
		r.violate(staysUp, "%v ended by itself: %v", s, err)
	}
}

func (r *ordeal) report() {
	fmt.Printf("Seed %d, %d masters and %d hosts, %v\n", *seed, masters, *hosts, time.Since(r.began).Round(time.Second))
	for _, table := range []string{faultsTable, tornTable, damageTable, exitsTable, callsTable, jobsTable, endsTable, violationsTable} {
		fmt.Printf("%s: %d\n", table, r.total(table))
		for _, row := range slices.Sorted(maps.Keys(r.tables[table])) {
			fmt.Printf("%8d  %s\n", r.tables[table][row], row)
		}
	}
	if failed := r.total(violationsTable) > 0; failed || *keep {
		// The disks end with the namespaces, so they are copied once nothing writes to them.
		for _, n := range r.nodes {
			n.powerOff()
			run("cp", "-a", n.dirs.Local, r.path("nodes", n.name, "disk"))
		}
		if failed {
			os.Exit(1)
		}
	}
}
