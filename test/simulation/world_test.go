// Package simulation runs the real state machine, scheduler, admission and both ends of
// reconciliation in one goroutine, with raft, the network and the hosts' disks as models.
// A seed decides every step, so a failure replays exactly.
package simulation

import (
	"fmt"
	"hash"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"time"

	"basalt/pkg/job"
	"basalt/pkg/replay"
)

type world struct {
	*rand.Rand
	cluster replay.Cluster
	bug     bug
	now     job.Time
	trace   io.Writer
	digest  hash.Hash64
	counts  map[string]int // of each kind of step
	calm    bool           // no more faults or requests

	log     [][]byte // what a quorum has
	masters []*master
	reigns  []*reign // the latest, and those that have yet to learn that they are not
	term    uint64
	hosts   []*node
	links   []*link
	asked   []*request
	sent    []*request // copies on their way
	truth
}

// bug is a fault that is put into the models, to show that the checks can fail.
type bug string

const (
	retryWithNewID  bug = "a retry has a new request ID"
	answerEarly     bug = "a request is answered before a quorum has it"
	launchUnsynced  bug = "a launch is not synced"
	endMisread      bug = "a restarted lim reads an exit code as 0"
	freeEarly       bug = "a killed run is reported before its processes are gone"
	clockInApply    bug = "a master applies an entry by its own clock"
	reportOnlyNews  bug = "a new link does not begin with every run"
	schedulerAsleep bug = "the scheduler is not told of freed hosts"
)

// violation ends a run.
type violation string

func (w *world) require(holds bool, format string, args ...any) {
	if !holds {
		panic(violation(fmt.Sprintf(format, args...)))
	}
}

func (w *world) note(kind string, details ...any) {
	w.counts[kind]++
	fmt.Fprintln(w.trace, w.now, kind, details)
}

func (w *world) chance(percent int) bool { return !w.calm && w.IntN(100) < percent }

func pick[T any](w *world, all []T) T { return all[w.IntN(len(all))] }

// step is something that can happen. It reports whether anything did.
type step struct {
	weight int
	do     func() bool
}

const (
	stormySteps = 1500
	calmRounds  = 2000
)

// simulate returns the first violation, or "".
func simulate(cluster replay.Cluster, seed uint64, planted bug, trace io.Writer) (w *world, broken violation) {
	w = &world{Rand: rand.New(rand.NewPCG(seed, 0)), cluster: cluster, bug: planted, now: 1e12, digest: fnv.New64a(), counts: map[string]int{}, truth: newTruth()}
	w.trace = io.MultiWriter(w.digest, trace)
	defer func() {
		if cause := recover(); cause != nil {
			var known bool
			if broken, known = cause.(violation); !known {
				panic(fmt.Sprintf("seed %d: %v", seed, cause))
			}
		}
	}()
	w.foundMasters()
	w.bootHosts()
	// Each seed has a weather of its own, in which some faults are common and others absent.
	weight := func(most int) int { return w.IntN(most+1) * w.IntN(2) }
	steps := []step{
		{60, func() bool { return w.commit(pick(w, w.reigns)) }}, {40, func() bool { return w.schedule(pick(w, w.reigns)) }},
		{200, func() bool { return len(w.links) > 0 && w.carry(pick(w, w.links)) }}, {30, func() bool { return w.connect(pick(w, w.hosts)) }},
		{120, func() bool { return w.work(pick(w, w.hosts)) }}, {10, func() bool { return w.follow(pick(w, w.masters)) }},
		{15, w.ask}, {20, w.retry}, {40, w.deliver}, {5, w.tick}, {2, w.snapshot},
		{weight(4), w.depose}, {weight(4), w.crashMaster}, {weight(12), w.cut}, {weight(6), w.crashLim}, {weight(4), w.reboot},
		{weight(3), w.killRes}, {weight(6), w.giveUp}, {weight(2), w.leap}, {weight(4), w.hang}, {w.IntN(8), w.finalize},
	}
	total := 0
	for _, s := range steps {
		total += s.weight
	}
	for range stormySteps {
		w.now += job.Time(w.IntN(200))
		for n, i := w.IntN(total), 0; n >= 0; i++ {
			if n -= steps[i].weight; n < 0 {
				steps[i].do()
			}
		}
	}
	w.settle()
	w.checkTheEnd()
	return w, ""
}

// settle lets all that is under way finish, with no more faults.
func (w *world) settle() {
	w.calm, w.sent = true, nil
	for len(w.reigns) > 1 {
		w.end(w.reigns[0])
	}
	for round := 0; ; round++ {
		busy := w.retry()
		for w.deliver() {
		}
		for _, h := range w.hosts {
			busy = w.connect(h) || busy
			busy = w.work(h) || busy
		}
		for _, l := range w.links {
			for w.carry(l) {
				busy = true
			}
		}
		r := w.leader()
		if busy = w.schedule(r) || busy; w.commit(r) || busy {
			continue
		} else if w.release(r); w.idle(r) {
			return
		}
		w.now = w.now.Add(10 * time.Minute)
		w.tick()
		w.require(round < calmRounds, "stuck: jobs or runs are left though nothing fails any more")
	}
}
