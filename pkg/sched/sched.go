// Package sched decides where jobs run: state in, plan out. It is pure, and the
// same calls always give the same plans.
package sched

import (
	"container/heap"
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// maxPlan keeps a plan well inside one raft entry.
const maxPlan = 1000

// Scheduler remembers between passes which buckets did not fit, so that a pass
// costs what changed. The zero Scheduler is ready for use.
type Scheduler struct {
	asleep map[state.Bucket]bool
}

// Input is what one pass sees.
type Input struct {
	State *state.State
	Up    func(host string) bool // whether a host is in touch
	Freed []string               // hosts that came up or gained room since the last pass
}

// Reset makes the next pass judge every bucket on every host.
func (s *Scheduler) Reset() { s.asleep = nil }

// Plan considers the waiting jobs by queue priority and then age. If more is
// true, the plan is full and another pass should follow its commit.
func (s *Scheduler) Plan(in Input) (plan []state.Placement, more bool) {
	p := pass{Input: in, booked: map[string]*state.Host{}}
	asleep := map[state.Bucket]bool{}
	freed := p.usable(slices.Compact(slices.Sorted(slices.Values(in.Freed))))
	var line turns
	for bucket, oldest := range in.State.Buckets() {
		t := &turn{bucket: bucket, job: oldest, queue: in.State.Config.Queue(oldest.Spec.Queue)}
		switch {
		case in.State.Queue(t.queue.Name).Inactive:
			continue
		case !s.asleep[bucket]:
			t.hosts = p.allHosts()
		case len(freed) == 0:
			asleep[bucket] = true
			continue
		default:
			t.hosts = freed
		}
		line = append(line, t)
	}

	for heap.Init(&line); len(line) > 0 && len(plan) < maxPlan; {
		t := line[0]
		placement, fits := p.place(t)
		if fits {
			plan = append(plan, placement)
			t.job = in.State.NextInBucket(t.bucket, t.job.ID)
		} else {
			asleep[t.bucket] = true
		}
		if fits && t.job != nil {
			heap.Fix(&line, 0)
		} else {
			heap.Pop(&line)
		}
	}
	s.asleep = asleep
	return plan, len(line) > 0
}

// turn is a bucket's next job, and the hosts on which it may still fit.
type turn struct {
	bucket state.Bucket
	job    *job.Job
	queue  *conf.Queue
	hosts  []string
}

type turns []*turn

func (ts turns) Len() int      { return len(ts) }
func (ts turns) Swap(i, j int) { ts[i], ts[j] = ts[j], ts[i] }
func (ts *turns) Push(t any)   { *ts = append(*ts, t.(*turn)) }

func (ts turns) Less(i, j int) bool {
	if a, b := ts[i].queue.Priority, ts[j].queue.Priority; a != b {
		return a > b
	}
	return ts[i].job.ID < ts[j].job.ID
}

func (ts *turns) Pop() any {
	last := (*ts)[len(*ts)-1]
	*ts = (*ts)[:len(*ts)-1]
	return last
}

// pass is the state plus what one plan has booked so far.
type pass struct {
	Input
	booked map[string]*state.Host
	all    []string
}

func (p *pass) host(name string) *state.Host {
	if h := p.booked[name]; h != nil {
		return h
	}
	return p.State.Host(name)
}

func (p *pass) usable(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return p.State.Host(name) == nil || !p.Up(name) })
}

func (p *pass) allHosts() []string {
	if p.all == nil {
		for h := range p.State.Hosts() {
			p.all = append(p.all, h.Name)
		}
		p.all = p.usable(p.all)
	}
	return p.all
}

// place books the turn's job on the best host, and drops the hosts that are no use to its bucket.
func (p *pass) place(t *turn) (state.Placement, bool) {
	var best offer
	var useful []string
	for _, name := range t.hosts {
		o, obstacle := judge(p.host(name), t.job, t.queue, p.State.Config.Policy.ManageMIG)
		if obstacle != "" {
			continue
		}
		if useful = append(useful, name); best.host == nil || o.better(best) {
			best = o
		}
	}
	if t.hosts = useful; best.host == nil {
		return state.Placement{}, false
	}
	placed := *t.job
	placed.Allocation = &job.Allocation{Host: best.host.Name, Grants: best.grants}
	p.booked[best.host.Name] = best.host.With(&placed)
	return state.Placement{Job: placed.ID, Host: best.host.Name, Grants: best.grants}, true
}
