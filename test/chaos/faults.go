package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"basalt/pkg/daemon"
)

// kind is a sort of fault. Its inject returns once the fault is mended, or at once with false if it cannot strike now.
type kind struct {
	name   string
	weight int
	inject func(fault) bool
}

var allKinds = []kind{
	{"kill-mbatchd", 11, func(f fault) bool { return f.kill(f.master().daemons[daemon.Master]) }},
	{"kill-lim", 10, func(f fault) bool { return f.kill(f.node().daemons[daemon.Lim]) }},
	{"kill-res", 9, fault.killRes},
	{"stop-mbatchd", 7, func(f fault) bool { return f.stopDaemon(f.master().daemons[daemon.Master]) }},
	{"stop-lim", 6, func(f fault) bool { return f.stopDaemon(f.node().daemons[daemon.Lim]) }},
	{"stop-res", 5, fault.stopRes},
	{"partition", 9, func(f fault) bool { return f.partition(true) }},
	{"one-way-partition", 9, func(f fault) bool { return f.partition(false) }},
	{"full-disk", 9, fault.fill},
	{"clock", 6, fault.skew},
	{"clock-and-failover", 2, fault.failOverToTheFuture},
	{"reboot", 6, func(f fault) bool { return f.reboot(fault.loseUnsynced) }},
	{"torn-write", 8, func(f fault) bool { return f.reboot(fault.tearUnsynced) }},
	{"lost-disk", 2, fault.loseDisk},
	{"blackout", 1, fault.blackout},
	{"hung-disk", 6, fault.hangDisk},
	{hungLeader, 1, fault.hangLeader},
	{"flipped-bit", 4, fault.flipBit},
	{"lost-page", 3, fault.losePage},
	{"unknown-user", 3, fault.forgetUser},
}

// faultGap is the mean time from one fault to the next. Many last longer, and so overlap.
const faultGap = 1300 * time.Millisecond

// injectFaults goes on until enough says so, and returns when all are mended.
func (r *ordeal) injectFaults(enough func() bool) {
	var deck []kind
	for _, k := range chosen(*kinds, allKinds, func(k kind) string { return k.name }) {
		deck = append(deck, slices.Repeat([]kind{k}, k.weight)...)
	}
	var lasting sync.WaitGroup
	defer lasting.Wait()
	random := rand.New(rand.NewPCG(*seed, 0))
	for i := 0; !enough(); i++ {
		if i%len(deck) == 0 {
			random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
		}
		time.Sleep(time.Duration(random.Int64N(2 * int64(faultGap))))
		k := deck[i%len(deck)]
		f := fault{r, rand.New(rand.NewPCG(*seed, uint64(i+1))), k.name}
		lasting.Go(func() {
			if f.strike(k) {
				r.count(faultsTable, k.name, 1)
			}
		})
	}
}

// strike keeps other faults away from one that is timed.
func (f fault) strike(k kind) bool {
	if k.name == hungLeader {
		if !f.timing.TryLock() {
			return false
		}
		defer f.timing.Unlock()
		f.calm.Lock()
		defer f.calm.Unlock()
		return k.inject(f)
	}
	if !f.calm.TryRLock() {
		return false
	}
	defer f.calm.RUnlock()
	return k.inject(f)
}

// fault is one fault, with a generator of its own, so that its choices do not depend on timing.
type fault struct {
	*ordeal
	random *rand.Rand
	kind   string
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(random.Int64N(int64(most-least)))).Round(time.Millisecond)
}

// master favours the leader.
func (f fault) master() *node {
	return pick(f.random, append(slices.Clone(f.masters()), f.leading.Load(), f.leading.Load())...)
}

func (f fault) host() *node { return pick(f.random, f.hosts()...) }
func (f fault) node() *node { return pick(f.random, f.master(), f.host(), f.host()) }

// length draws how long the fault lasts, and logs it. A few outlast the timeout of a host's link.
func (f fault) length(victim any) time.Duration {
	length := between(f.random, 50*time.Millisecond, 2*time.Second)
	switch draw := f.random.IntN(25); {
	case draw == 0:
		length = between(f.random, 15*time.Second, 22*time.Second)
	case draw < 4:
		length = between(f.random, 2*time.Second, 6*time.Second)
	}
	f.log.Info(f.kind, "victim", victim, "length", length, "leader", f.leading.Load())
	return length
}

func (n *node) String() string { return n.name }

func (f fault) kill(s *service) bool {
	release := s.end(syscall.SIGKILL)
	if release != nil {
		time.Sleep(f.length(s))
		release()
	}
	return release != nil
}

func (f fault) stopDaemon(s *service) bool { return f.stop(s.running(), s) }

func (f fault) stop(process *os.Process, name any) bool {
	if process == nil || process.Signal(syscall.SIGSTOP) != nil {
		return false
	}
	time.Sleep(f.length(name))
	_ = process.Signal(syscall.SIGCONT) // another fault may have killed it
	return true
}

// onRes gives one of a host's res processes to strike, mostly one that has a job.
func (f fault) onRes(strike func(*node, *os.Process) bool) bool {
	n := f.host()
	if !n.resFault.TryLock() {
		return false
	}
	defer n.resFault.Unlock()
	pids := n.processes("res")
	if busy := slices.DeleteFunc(slices.Clone(pids), func(pid int) bool { return runOf(pid) == "" }); len(busy) > 0 && f.random.IntN(5) > 0 {
		pids = busy
	}
	if len(pids) == 0 {
		return false
	}
	process := must(os.FindProcess(pick(f.random, pids...)))
	defer func() { _ = process.Release() }()
	return strike(n, process)
}

func (f fault) stopRes() bool {
	return f.onRes(func(n *node, res *os.Process) bool { return f.stop(res, n.name+"/"+runOf(res.Pid)) })
}

// killRes first stops it, to learn for certain which run may be lost.
func (f fault) killRes() bool {
	return f.onRes(func(n *node, res *os.Process) bool {
		for res.Signal(syscall.SIGSTOP) == nil && !slices.Contains([]string{"T", "Z"}, status(res.Pid, "State")) {
			time.Sleep(time.Millisecond)
		}
		run := runOf(res.Pid)
		f.struck.Store(run, true)
		f.log.Info(f.kind, "victim", n, "run", run)
		return res.Kill() == nil
	})
}

// partition cuts some nodes off from the rest, or only from some of them.
func (f fault) partition(bothWays bool) bool {
	some := []*node{pick(f.random, f.master(), f.host())}
	var rest []*node
	shape := f.random.IntN(3)
	for _, n := range f.nodes {
		switch heads := f.random.IntN(2) == 0; {
		case n == some[0]:
		case shape == 0 && heads:
			some = append(some, n)
		case shape != 1 || heads:
			rest = append(rest, n)
		}
	}
	if len(rest) == 0 {
		return false
	} else if f.random.IntN(2) == 0 {
		some, rest = rest, some
	}
	defer cut(some, rest)()
	if bothWays {
		defer cut(rest, some)()
	}
	time.Sleep(f.length(fmt.Sprint(some, " to ", rest)))
	return true
}

func (f fault) fill() bool {
	n := f.node()
	if !n.diskFault.TryLock() {
		return false
	}
	defer n.diskFault.Unlock()
	n.fillDisk(2 * f.length(n)) // a master has some room inside its files
	return true
}

// skew makes a clock leap. Then it leaps back, or if it was ahead the others may follow it.
func (f fault) skew() bool {
	n := pick(f.random, f.master(), f.host())
	leap := pick(f.random, 2*time.Second, time.Minute, 20*time.Minute, 3*time.Hour) * pick[time.Duration](f.random, -1, 1)
	f.moveClocks(leap, n)
	time.Sleep(3 * f.length(fmt.Sprint(n, " by ", leap)))
	if leap > 0 && f.random.IntN(4) > 0 {
		f.moveClocks(leap, f.allBut(n)...)
	} else {
		f.moveClocks(-leap, n)
	}
	return true
}

// failOverToTheFuture has requests retried with a leader to which they look old.
func (f fault) failOverToTheFuture() bool {
	leader := f.leading.Load()
	f.moveClocks(time.Hour, f.allBut(leader)...)
	defer f.moveClocks(time.Hour, leader)
	return f.kill(leader.daemons[daemon.Master])
}

func (f fault) moveClocks(by time.Duration, nodes ...*node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, n := range nodes {
		f.clocks[n] += by
		n.setClock(f.clocks[n])
	}
}

func (c *cluster) allBut(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *node) bool { return other == n })
}
