package main

import (
	"io/fs"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"basalt/pkg/admit"
	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/replay"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

// alone is the state and the scheduler under the generator's workload, with no daemon around them.
type alone struct {
	state     *state.State
	scheduler sched.Scheduler
	load      *host.Load
	now       job.Time
	submitted int
	running   []job.RunID // oldest first
	passes    int
	starts    int
	spent     time.Duration // by the scheduler
	longest   time.Duration
}

func newAlone(b *testing.B) *alone {
	files := configuration("admin", "/work")
	config, problems := conf.Load(func(path string) ([]byte, error) {
		if content, ok := files[strings.TrimPrefix(path, "/")]; ok {
			return []byte(content), nil
		}
		return nil, fs.ErrNotExist
	}, "/")
	if problems.Fatal() {
		b.Fatal(problems)
	}
	c := replay.Cluster{Config: config, Inventories: map[string]*host.Inventory{}}
	for number := range hostCount() {
		c.Inventories[hostName(number)] = inventoryOf(number)
	}
	return &alone{state: replay.NewState(c), load: loadOf(inventoryOf(0)), now: job.At(time.Unix(1e9, 0))}
}

func (a *alone) submit(b *testing.B, count int) {
	for range count {
		user, s := userOf(a.submitted).User, jobOf(a.submitted)
		admitted, err := admit.Resolve(admit.Context{State: a.state, Now: a.now, Owner: conf.Person{Name: user}},
			job.Spec{User: user, FromHost: loginHost, Command: s.Command, Dir: s.Dir, Options: s.Options})
		if err != nil {
			b.Fatal(err)
		}
		a.state.Do(a.now, state.Command{Submit: &state.Submit{Spec: admitted.Spec}})
		a.submitted++
	}
}

func (a *alone) input() sched.Input {
	return sched.Input{State: a.state, Now: a.now, Load: func(string) *host.Load { return a.load }}
}

// threadTime leaves out what other processes, and the collector's threads, take of the cores.
func threadTime() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_THREAD, &used) // its arguments are valid
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

func (a *alone) timed(do func()) {
	began := threadTime()
	do()
	took := threadTime() - began
	a.passes, a.spent, a.longest = a.passes+1, a.spent+took, max(a.longest, took)
}

func (a *alone) schedule() {
	for plan := (sched.Plan{More: true}); plan.More; {
		changes, in := a.state.TakeChanges(), a.input()
		in.Freed, in.Changed, in.Buckets = changes.Freed, changes.Hosts, changes.Buckets
		a.timed(func() { plan = a.scheduler.Plan(in) })
		a.state.Do(a.now, state.Command{Dispatch: &plan.Dispatch})
		for _, p := range plan.Placements {
			j := a.state.Job(p.Job)
			a.running, a.starts = append(a.running, j.RunID()), a.starts+1
			a.report(job.Progress{Run: j.RunID(), Start: &job.Start{}})
		}
	}
}

func (a *alone) report(p job.Progress) {
	for _, share := range a.state.Job(p.Run.Key).Allocation.Shares {
		a.state.Do(a.now, state.Command{Report: &state.Report{Host: share.Host, Runs: []job.Progress{p}}})
	}
}

func (a *alone) switchQueues(inactive bool) {
	for _, q := range a.state.Config.Queues {
		a.state.Do(a.now, state.Command{Switch: &state.Switch{Switch: conf.QueueInactive, On: inactive, Names: []string{q.Name}}})
	}
}

// phase reports the scheduler's time for each start or, if there is none, in all.
func (a *alone) phase(b *testing.B, name string, run func()) {
	a.passes, a.starts, a.spent, a.longest = 0, 0, 0, 0
	run()
	b.Logf("%s: %d calls took %v, the longest %v; %d starts, %v each", name, a.passes, a.spent, a.longest, a.starts, a.spent/time.Duration(max(a.starts, 1)))
}

func (a *alone) churn(passes, ends int) {
	for range passes {
		a.now += 5
		for _, run := range a.running[:min(ends, len(a.running))] {
			a.report(job.Progress{Run: run, End: &job.End{At: a.now}})
			a.running = a.running[1:]
		}
		a.schedule()
	}
}

func heapMiB() float64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return float64(m.HeapAlloc) / (1 << 20)
}

// BenchmarkScheduler logs the CPU time of the scheduler alone. It takes the generator's flags, after -args.
func BenchmarkScheduler(b *testing.B) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for b.Loop() {
		a := newAlone(b)
		a.switchQueues(true)
		a.submit(b, jobCount())
		a.phase(b, "indexing, as a new leader does", a.schedule)
		a.switchQueues(false)
		a.phase(b, "filling the empty cluster", a.schedule)
		a.now += 60_000
		a.phase(b, "25 ends a pass", func() { a.churn(200, 25) })
		a.phase(b, "one end a pass", func() { a.churn(200, 1) })
		a.phase(b, "nothing changes", func() { a.churn(200, 0) })
		a.phase(b, "warnings of 10,000 submissions", func() { a.forSome(10_000, new(sched.Prospects).Warning) })
		a.phase(b, "reasons, each for one job", func() {
			a.forSome(10, func(s *state.State, spec *job.Spec) string {
				return sched.NewExplainer(a.input(), a.scheduler.Outlook()).Reasons(&job.Job{ID: s.LastID, Spec: spec})[0]
			})
		})
		a.phase(b, "reasons for 100 jobs", func() {
			e := sched.NewExplainer(a.input(), a.scheduler.Outlook())
			a.forSome(100, func(s *state.State, spec *job.Spec) string { return e.Reasons(&job.Job{ID: s.LastID, Spec: spec})[0] })
		})
		with := heapMiB()
		a.scheduler = sched.Scheduler{}
		b.Logf("%d jobs run; the scheduler holds %.0f MiB of %.0f", len(a.running), with-heapMiB(), with)
		runtime.KeepAlive(a)
	}
}

// forSome times a question about each of the latest jobs.
func (a *alone) forSome(count int, ask func(*state.State, *job.Spec) string) {
	var specs []*job.Spec
	for id := a.state.LastID; id > 0 && len(specs) < count; id-- {
		specs = append(specs, a.state.Job(job.Key{ID: id}).Spec)
	}
	a.timed(func() {
		for _, spec := range specs {
			ask(a.state, spec)
		}
	})
}
