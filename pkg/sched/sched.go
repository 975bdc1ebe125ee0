// Package sched decides where jobs run: state in, plan out. It is pure, and the
// same calls always give the same plans.
package sched

import (
	"container/heap"
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/host"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// maxPlan bounds a plan's shares, which keeps it well inside one raft entry.
const maxPlan = 1000

// Scheduler remembers between passes which buckets did not fit, so that a pass
// costs what changed. The zero Scheduler is ready for use.
type Scheduler struct {
	asleep map[state.Bucket]bool // true if the load could wake it
}

// Input is what one pass sees.
type Input struct {
	State    *state.State
	Load     func(host string) *host.Load // nil for a host that is out of touch
	Freed    []string                     // hosts that came up or gained room since the last pass
	Reloaded []string                     // hosts whose load has been read since
}

// Reset makes the next pass judge every bucket on every host.
func (s *Scheduler) Reset() { s.asleep = nil }

// WatchesLoad reports whether a change of load could start a job.
func (s *Scheduler) WatchesLoad() bool {
	for _, onLoad := range s.asleep {
		if onLoad {
			return true
		}
	}
	return false
}

// Plan considers the waiting jobs by queue priority, job priority and then age.
// If more is true, the plan is full and another pass should follow its commit.
func (s *Scheduler) Plan(in Input) (plan []state.Placement, more bool) {
	p := newPass(in)
	asleep := map[state.Bucket]bool{}
	freed, reloaded := p.usable(in.Freed), p.usable(slices.Concat(in.Freed, in.Reloaded))
	var line turns
	for bucket, first := range in.State.Buckets() {
		t := &turn{bucket: bucket, record: first, queue: in.State.Config.Queue(first.Spec.Queue), hosts: freed}
		onLoad, slept := s.asleep[bucket]
		if onLoad {
			t.hosts = reloaded
		}
		switch {
		case !in.State.Queue(t.queue.Name).Starts():
			continue
		case slept && len(t.hosts) == 0:
			asleep[bucket] = onLoad
			continue
		case !slept || maySpan(first.Spec) || onLoad && len(in.State.Config.Pools) > 0:
			t.hosts = p.allHosts()
		}
		line = append(line, t)
	}

	heap.Init(&line)
	for shares := 0; len(line) > 0 && shares < maxPlan; {
		t := line[0]
		j := t.job()
		if in.State.Throttled(j, p.planned[j.ID]) {
			heap.Pop(&line) // it stays awake, since an end on one host lets it start on any
			continue
		}
		placement, fits := p.allocate(j, t.queue, &t.hosts)
		if fits {
			p.book(j, placement)
			plan, shares = append(plan, placement), shares+len(placement.Shares)
			t.advance(in.State)
		} else {
			asleep[t.bucket] = p.dependsOnLoad(j.Spec)
		}
		if fits && t.record != nil {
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
	record *job.Job
	placed int // of the record's elements
	queue  *conf.Queue
	hosts  []string
}

func (t *turn) job() *job.Job {
	if len(t.record.Indices) > 0 {
		return t.record.Element(t.record.Indices.At(t.placed))
	}
	return t.record
}

func (t *turn) advance(s *state.State) {
	if t.placed++; t.placed == t.record.Count() {
		t.record, t.placed = s.NextInBucket(t.bucket, t.record), 0
	}
}

type turns []*turn

func (ts turns) Len() int      { return len(ts) }
func (ts turns) Swap(i, j int) { ts[i], ts[j] = ts[j], ts[i] }
func (ts *turns) Push(t any)   { *ts = append(*ts, t.(*turn)) }

func (ts turns) Less(i, j int) bool {
	if a, b := ts[i].queue.Priority, ts[j].queue.Priority; a != b {
		return a > b
	}
	return ts[i].record.Rank().Compare(ts[j].record.Rank()) < 0
}

func (ts *turns) Pop() any {
	last := (*ts)[len(*ts)-1]
	*ts = (*ts)[:len(*ts)-1]
	return last
}

// pass is the state plus what one plan has booked so far.
type pass struct {
	Input
	config  *conf.Config
	booked  map[string]*state.Host
	pools   map[string]int64
	planned map[job.ID]int
	all     []string

	// ideal makes every host idle, open and well, and takes the first that fits.
	ideal bool
	// refused, if not nil, hears why each host does not fit.
	refused func(*state.Host, state.Obstacle)
}

func newPass(in Input) *pass {
	return &pass{Input: in, config: in.State.Config, booked: map[string]*state.Host{}, pools: map[string]int64{}, planned: map[job.ID]int{}}
}

func (p *pass) host(name string) *state.Host {
	if h := p.booked[name]; h != nil {
		return h
	} else if p.ideal {
		return idle(p.State.Host(name))
	}
	return p.State.Host(name)
}

func (p *pass) usable(names []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool {
		return p.State.Host(name) == nil || p.Load(name) == nil
	})
}

func (p *pass) allHosts() []string {
	if p.all == nil {
		for h := range p.State.Hosts() {
			if h.Conf.Server && (p.ideal || p.refused != nil || p.Load(h.Name) != nil) {
				p.all = append(p.all, h.Name)
			}
		}
	}
	return p.all
}

func (p *pass) book(j *job.Job, placement state.Placement) {
	p.planned[j.ID]++
	for i := range placement.Shares {
		share := &placement.Shares[i]
		p.booked[share.Host] = p.host(share.Host).With(state.Booking{Job: j, Share: share}, 1)
		for _, r := range share.Reserved {
			p.pools[r.Pool] += r.Amount
		}
	}
}
