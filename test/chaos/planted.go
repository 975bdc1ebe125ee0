package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
)

// bug is a mistake that one of the checks must notice.
type bug struct {
	name, what string
	breaks     promise
	kinds      string // the faults that bring it out
	patches    []patch
}

var allBugs = []bug{
	{"dropped", "one job in fifty is acknowledged and not stored", exists, "kill-mbatchd",
		[]patch{{"basalt/pkg/state", "s.LastID++", "if s.LastID++; s.LastID%50 == 0 { return Result{Job: s.LastID} }"}}},
	{"no-receipts", "a retried request is carried out again", once, "kill-mbatchd,stop-mbatchd,kill-lim",
		[]patch{{"basalt/pkg/state", `c.Request != "" && !result.Stale`, "false"}}},
	{"rerun-all", "any job that a host has lost runs again", once, "kill-res",
		[]patch{{"basalt/pkg/state", "HostFailed() && spec.Rerunnable", "HostFailed()"}}},
	{"lost-is-done", "a job whose res was killed ends with code 0", trueEnds, "kill-res",
		[]patch{{"basalt/pkg/launch", "Code: job.NoCode, Reason: job.TermRes", "Code: 0"}}},
	{"strays", "a job outlives its res, on a slice that is given out again", ownSlices, "kill-res",
		[]patch{{"basalt/pkg/launch", "r.Plan.killStrays()", "r.Plan.Cgroup = nil"}}},
	{"no-tidy", "a job's MIG instance is not destroyed", noLeaks, "kill-lim",
		[]patch{{"basalt/pkg/gpu", "err := c.clear(at)", "var err error"}}},
	{"own-clock", "each master applies an entry at its own time", oneHistory, "kill-mbatchd",
		[]patch{{"basalt/pkg/state", "= max(s.Now, at)", "= max(s.Now, wallClock())"},
			{"basalt/pkg/state", "", `package state; import ("time"; "basalt/pkg/job"); func wallClock() job.Time { return job.At(time.Now()) }`}}},
	{"stale-reads", "queries are answered from a state that is a moment old", linearizable, "kill-lim",
		[]patch{{"basalt/pkg/master", "return m.serve(c)", "if m.effect == reads { c.view = cached(c.view) }; return m.serve(c)"},
			{"basalt/pkg/master", "", `package master
			import ("sync/atomic"; "time"; "basalt/pkg/state")
			var cache atomic.Pointer[state.State]
			func cached(s *state.State) *state.State {
				if old := cache.Load(); old != nil { return old }
				cache.Store(s)
				time.AfterFunc(100*time.Millisecond, func() { cache.Store(nil) })
				return s
			}`}}},
	{"no-retry", "a command is refused while the masters choose a leader", answers, "kill-mbatchd",
		[]patch{{"basalt/pkg/client", "refusal != nil && !refusal.Retry", "refusal != nil"}}},
	{"forgetful", "a restarted lim does not report the runs that it takes up", recovers, "kill-lim",
		[]patch{{"basalt/pkg/agent", "a.running.Go(func() { a.follow(r, record) })", ""}}},
	{"no-sync", "the raft log is never synced, so a power cut spoils it", recovers, "blackout",
		[]patch{{"basalt/pkg/raftstore", "Path: path, BoltOptions", "NoSync: true, Path: path, BoltOptions"}}},
	{"trusting", "a master opens a log that it knows to be damaged", staysUp, "lost-page",
		[]patch{{"basalt/pkg/master", "if contents.Damage == nil {", "if true {"}}},
	{"clinging", "a leader whose disk hangs leads on", failsOver, hungLeader,
		[]patch{{"basalt/pkg/master", "&& m.othersAreFit(ctx)", "&& false"}}},
	{"no-checksums", "no checksum of an entry or of a row of history is compared", mends, "flipped-bit",
		[]patch{{"basalt/pkg/raftstore", "sealed := len(entry.Extensions) > 0", "sealed := false"},
			{"basalt/pkg/history", "return found == nil ||", "return true ||"}}},
	{"no-such-user", "a job fails on a host that lacks its user", givesBack, "unknown-user",
		[]patch{{"basalt/pkg/agent", `userFailure{fmt.Errorf("%s has no user`, `cannotRun{fmt.Errorf("%s has no user`}}},
}

// showPlantedBugs reports whether a short run with each bug ends in the violation that it should.
func showPlantedBugs() bool {
	allCaught := true
	for _, b := range chosen(*bugs, allBugs, func(b bug) string { return b.name }) {
		fmt.Printf("%s: %s\n", b.name, b.what)
		caught := false
		// Some bugs need a fault at the right moment, so each try is longer.
		for faults := 4; !caught && faults <= 64; faults *= 4 {
			var out bytes.Buffer
			dir, err := trial{
				role: "faults", patches: slices.Concat(faultPatches, b.patches), out: &out,
				args: []string{"-kinds", b.kinds, "-faults", fmt.Sprint(faults), "-seed", fmt.Sprint(*seed + uint64(faults)), "-jobs", fmt.Sprint(50 * faults), "-hosts", "2", "-settle", "30s"},
			}.run()
			var finding string
			if _, finding, caught = strings.Cut(out.String(), b.breaks.broken()); caught {
				finding, _, _ = strings.Cut(finding, "\n")
				fmt.Printf("  caught within %d faults: %s%.200s\n", faults, b.breaks.broken(), finding)
			} else {
				fmt.Printf("  not caught within %d faults (%v)\n", faults, err)
			}
			dir.discard(caught || err == nil)
		}
		allCaught = allCaught && caught
	}
	if !allCaught {
		fmt.Fprintln(os.Stderr, "chaos: some bugs were not caught")
	}
	return allCaught
}
