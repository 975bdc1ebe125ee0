package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/client"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
)

// trial is one run through all the phases.
type trial struct {
	*cluster
	leader    string
	term      uint64
	submitted int
	missing   int
	someJob   job.ID
	idle      map[string]float64 // the median milliseconds of each command
}

func (t *trial) run() error {
	if err := t.start(); err != nil {
		return err
	}
	phases := []phase{{"boot", t.boot}, {"idle", t.timeIdle}, {"submission", t.submitAll}, {"fill", t.fill}, {"full", t.timeFull}}
	if *masters > 1 {
		phases = append(phases, phase{"failover", t.failOver})
	} else {
		phases = append(phases, []phase{{"steady", t.churn}, {"top-up", t.topUp}, {"refill", t.refill}, {"snapshot", t.timeSnapshot}, {"restart", t.restart}}...)
	}
	for _, p := range phases {
		if err := t.account(p); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return nil
}

type phase struct {
	name string
	run  func() error
}

// account reports what a phase costs the master that leads at its end.
func (t *trial) account(p phase) error {
	before, played, began := map[int]float64{}, t.playersCPU(), time.Now()
	for _, cmd := range t.daemons {
		before[cmd.Process.Pid] = cpuSeconds(cmd)
	}
	fmt.Fprintln(os.Stderr, "load:", p.name)
	if err := errors.Join(t.toggleProfile(p), p.run(), t.toggleProfile(p), t.keepProfiles(p)); err != nil {
		return err
	}
	leader := t.daemons[t.leader]
	report("Phase "+p.name+": master's CPU", cpuSeconds(leader)-before[leader.Process.Pid], "s", "")
	report("Phase "+p.name+": hosts' CPU", t.playersCPU()-played, "s", "")
	report("Phase "+p.name+": duration", time.Since(began).Seconds(), "s", "")
	return nil
}

func (t *trial) playersCPU() (seconds float64) {
	for _, cmd := range t.players {
		seconds += cpuSeconds(cmd)
	}
	return seconds
}

func (t *trial) toggleProfile(p phase) error {
	var err error
	for name, cmd := range t.daemons {
		if p.profiled() && name != loginHost && (name == t.leader || p.name == "failover") {
			err = errors.Join(err, cmd.Process.Signal(syscall.SIGUSR1))
		}
	}
	return err
}

func (p phase) profiled() bool { return slices.Contains(strings.Split(*profiled, ","), p.name) }

// keepProfiles names them after the phase, once the leader has written both.
func (t *trial) keepProfiles(p phase) error {
	if !p.profiled() {
		return nil
	}
	from, to := filepath.Join(t.settings.Dirs(t.leader).Local, daemon.Master), filepath.Join(t.dir, p.name)
	err := t.await(50*time.Millisecond, func() (bool, error) {
		heap, err := os.Stat(from + ".heap.pprof")
		return err == nil && heap.Size() > 0, nil
	})
	return errors.Join(err, os.Rename(from+".cpu.pprof", to+".cpu.pprof"), os.Rename(from+".heap.pprof", to+".heap.pprof"))
}

func (t *trial) findLeader() error {
	identity, err := client.Call(t.ctx, t.client, api.Identify, api.None{})
	t.leader = identity.Leader
	return err
}

// await calls done until it says so.
func (t *trial) await(pause time.Duration, done func() (bool, error)) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(pause) {
		if over, err := done(); over || err != nil || t.ctx.Err() != nil {
			return errors.Join(err, t.ctx.Err())
		}
	}
	return fmt.Errorf("it is not over after %v", patience)
}

// awaitHosts returns when the last host was taken on by a new leader.
func (t *trial) awaitHosts() (last time.Time, err error) {
	term := t.term
	err = t.await(50*time.Millisecond, func() (bool, error) {
		all, err := tell[News](t.cluster, "TakeNews", 0)
		linked := 0
		for _, news := range all {
			if news.Term > term && news.Term == all[0].Term {
				linked, t.term = linked+news.Linked, news.Term
			}
			if news.LastLink.After(last) {
				last = news.LastLink
			}
		}
		return linked == hostCount(), err
	})
	return last, errors.Join(err, t.findLeader())
}

func (t *trial) boot() error {
	const handshakesPerSecond = 1000
	if err := t.findLeader(); err != nil {
		return err
	} else if _, err := tell[int](t.cluster, "Boot", handshakesPerSecond/fleetCount() / *masters); err != nil {
		return err
	}
	_, err := t.awaitHosts()
	report("Hosts", float64(hostCount()), "", "")
	return err
}

func (t *trial) switchQueues(inactive bool) error {
	_, err := client.Call(t.ctx, t.client, api.Flip, api.Switch{Switch: conf.QueueInactive, On: inactive, Names: []string{api.AllNames}})
	return err
}

func (t *trial) submit(count int) error {
	_, err := tell[int](t.cluster, "Submit", Numbers{t.submitted, t.submitted + count})
	t.submitted += count
	return err
}

func (t *trial) submitAll() error {
	if err := t.switchQueues(true); err != nil {
		return err
	}
	began := time.Now()
	err := t.submit(jobCount())
	report("Submissions, 50 at a time", float64(t.submitted)/time.Since(began).Seconds(), "/s", "")
	return err
}

// settle gathers the news until no job has started for a while, once so many have.
func (t *trial) settle(least int) (starts []time.Time, refills []time.Duration, err error) {
	const quiet = 3 * time.Second
	latest := time.Now()
	err = t.await(200*time.Millisecond, func() (bool, error) {
		all, err := tell[News](t.cluster, "TakeNews", 0)
		for _, news := range all {
			// A trickle is jobs whose patience has ended, and may go on for long.
			if starts, refills = append(starts, news.Starts...), append(refills, news.Refills...); len(news.Starts) > len(starts)/1000 {
				latest = time.Now()
			}
		}
		return len(starts) >= least && time.Since(latest) > quiet, err
	})
	return starts, refills, err
}

// startRate leaves out the last hundredth, which has those that wait by policy.
func startRate(began time.Time, starts []time.Time) float64 {
	slices.SortFunc(starts, time.Time.Compare)
	counted := len(starts) * 99 / 100
	return float64(counted) / starts[counted].Sub(began).Seconds()
}

func (t *trial) fill() error {
	began := time.Now()
	if err := t.switchQueues(false); err != nil {
		return err
	}
	starts, _, err := t.settle(jobsPerHost * hostCount() * 3 / 4)
	if err != nil {
		return err
	}
	report("Starts, filling the empty cluster", startRate(began, starts), "/s", "≥ 5000")
	return nil
}

func (t *trial) countJobs() error {
	queues, err := client.Call(t.ctx, t.client, api.Queues, api.QueueQuery{})
	pending := 0
	for _, q := range queues {
		pending += q.PendingJobs
	}
	// The commands that were timed have submitted held jobs.
	report("Jobs running", float64(t.submitted-pending+2*commandRuns), "", "")
	report("Jobs pending", float64(pending), "", "")
	return err
}

// churn ends jobs faster than the target, until half of those that ran have ended.
func (t *trial) churn() error {
	const endsPerSecond = 10_000
	count, began := jobsPerHost*hostCount()/2, time.Now()
	if _, err := tell[int](t.cluster, "End", Ends{Count: count / fleetCount(), Rate: endsPerSecond / fleetCount()}); err != nil {
		return err
	}
	starts, _, err := t.settle(count * 3 / 4)
	if err != nil {
		return err
	}
	report("Starts, as 10,000 jobs end a second", startRate(began, starts), "/s", "≥ 5000")
	t.missing = len(starts)
	return nil
}

// topUp replaces the pending jobs that have started since.
func (t *trial) topUp() error { return t.submit(t.missing) }

// refill frees a slice on each of many hosts, and times the next start there.
func (t *trial) refill() error {
	const most, endsPerSecond = 5000, 200 // long enough to meet a collection
	ended, err := tell[int](t.cluster, "End", Ends{min(most, hostCount()*8/10) / fleetCount(), endsPerSecond / fleetCount(), true})
	if err != nil {
		return err
	}
	_, refills, err := t.settle(0)
	if err != nil {
		return err
	} else if len(refills) == 0 {
		return errors.New("no slice was refilled")
	}
	freed := 0
	for _, count := range ended {
		freed += count
	}
	report("A freed slice refilled, median", percentile(refills, 50), "ms", "")
	report("A freed slice refilled, p99", percentile(refills, 99), "ms", "≤ 50")
	report("Freed slices left idle", 100*float64(freed-len(refills))/float64(freed), "%", "")
	return nil
}

func percentile(times []time.Duration, percent int) (milliseconds float64) {
	slices.Sort(times)
	return times[(len(times)-1)*percent/100].Seconds() * 1000
}

const commandRuns = 100

// timeCommands runs bsub and bjobs by turns for as long as more says, and adds to their times.
func (t *trial) timeCommands(times map[string][]time.Duration, more func() bool) error {
	for more() && t.ctx.Err() == nil {
		for _, name := range []string{"bsub", "bjobs"} {
			cmd := t.program(name, "-H", "-o", "/dev/null", "-gpu", "mig=1/1", "true")
			if name == "bjobs" {
				cmd = t.program(name, strconv.Itoa(int(t.someJob)))
			}
			began := time.Now()
			out, err := cmd.Output()
			if times[name] = append(times[name], time.Since(began)); err == nil && name == "bsub" {
				_, err = fmt.Sscanf(string(out), "Job <%d>", &t.someJob)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return t.ctx.Err()
}

func (t *trial) reportCommands(when string, times map[string][]time.Duration) {
	for _, name := range []string{"bsub", "bjobs"} {
		median, target := percentile(times[name], 50), ""
		if idle, known := t.idle[name]; known {
			target = fmt.Sprintf("≤ %.1f", 2*idle)
		} else {
			t.idle[name] = median
		}
		report(name+" of one job, "+when+", median", median, "ms", target)
		report(name+" of one job, "+when+", p99", percentile(times[name], 99), "ms", "")
	}
}

func (t *trial) timeAtRest(when string) error {
	times := map[string][]time.Duration{}
	err := t.timeCommands(times, func() bool { return len(times["bsub"]) < commandRuns })
	if err == nil {
		t.reportCommands(when, times)
	}
	return err
}

func (t *trial) timeIdle() error {
	t.idle = map[string]float64{}
	return t.timeAtRest("idle")
}

func (t *trial) timeFull() error {
	if err := t.await(50*time.Millisecond, func() (bool, error) { return !t.snapshotting(), nil }); err != nil {
		return err
	} else if err := t.timeAtRest("full"); err != nil {
		return err
	}
	report("Master's memory, full", memoryMiB(t.daemons[t.leader], "VmRSS"), "MiB", "≤ 2048")
	return t.countJobs()
}

func (t *trial) snapshotting() bool {
	unfinished, _ := filepath.Glob(filepath.Join(t.settings.Dirs(t.leader).Local, "raft", "snapshots", "*.tmp"))
	return len(unfinished) > 0
}

// timeSnapshot lengthens the log until the master takes a snapshot, and again if that was over too soon.
func (t *trial) timeSnapshot() error {
	const fewest, padBytes = 5, 256 << 10
	times := map[string][]time.Duration{}
	err := t.await(2*time.Millisecond, func() (bool, error) {
		if err := t.timeCommands(times, t.snapshotting); err != nil || len(times["bsub"]) >= fewest {
			return true, err
		} else if _, err := tell[int](t.cluster, "Pad", padBytes); err != nil {
			return true, err
		}
		return false, t.switchQueues(false) // it waits its turn behind the padding
	})
	if err == nil {
		t.reportCommands("during a snapshot", times)
		report("Master's memory, peak", memoryMiB(t.daemons[t.leader], "VmHWM"), "MiB", "≤ 2048")
	}
	return err
}

// killLeader reports how long it is until a job can be looked up again, and until all hosts are back.
func (t *trial) killLeader(name, servingTarget, hostsTarget string, then func() error) error {
	began := time.Now()
	kill(t.daemons[t.leader])
	delete(t.daemons, t.leader)
	if err := then(); err != nil {
		return err
	} else if list, err := t.client.Jobs(t.ctx, api.JobQuery{Filter: api.Filter{Targets: []job.Target{{ID: t.someJob}}}}); err != nil {
		return err
	} else if len(list.Jobs) != 1 {
		return fmt.Errorf("job %d is lost", t.someJob)
	}
	report(name+", until it serves", time.Since(began).Seconds(), "s", servingTarget)
	last, err := t.awaitHosts()
	if err == nil {
		report(name+", until all hosts are back", last.Sub(began).Seconds(), "s", hostsTarget)
		report("Master's memory, peak after that", memoryMiB(t.daemons[t.leader], "VmHWM"), "MiB", "≤ 2048")
	}
	return err
}

func (t *trial) restart() error {
	return t.killLeader("Restart", "≤ 10", "", func() error { return t.startDaemon(t.leader) })
}

func (t *trial) failOver() error {
	return t.killLeader("Failover", "", "≤ 5", func() error { return nil })
}
