package sched

import (
	"cmp"
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// bucket is what the scheduler knows of equal requests from one pass to the next.
type bucket struct {
	key        state.Bucket
	queue      *conf.Queue
	meters     []conf.Meter
	path       []conf.Share
	tier       int // among queues of one priority, each with fair share is served by itself
	preemptive bool
	possible   *bool // on an idle cluster; nil until that matters

	asleep   bool     // it fits on no host, until that is freed
	onLoad   bool     // a new reading of the load could wake it
	withheld []string // hosts that only a reservation keeps from it
	sawRoom  bool     // some host had a free slot, so others could overtake it
	planAt   job.Time // no place could be foreseen for it, and none is looked for until then
}

func newBucket(c *conf.Config, key state.Bucket, spec *job.Spec) *bucket {
	b := &bucket{key: key, queue: c.Queue(spec.Queue), meters: c.Meters(spec), path: c.SharePath(spec)}
	if len(b.queue.Shares) > 0 {
		b.tier = 1 + slices.IndexFunc(c.Queues, func(q conf.Queue) bool { return q.Name == spec.Queue })
	}
	for i := range c.Queues {
		_, may := b.queue.Preempts(&c.Queues[i])
		b.preemptive = b.preemptive || may
	}
	return b
}

// turn is a bucket's next job in one pass.
type turn struct {
	*bucket
	first    *job.Job // the bucket's first record
	record   *job.Job
	placed   int // of the record's elements
	accounts []*account
	reserves bool // its first job had a reservation when the pass began

	woken []string // the hosts on which something may have changed for it
	hosts []string // those of them on which it may still fit
	tried []string // those that a reservation has kept from it

	passed   int          // records that have been passed over
	waiting  []state.Kind // theirs
	blocked  bool         // one of them did not fit
	restless bool         // it waits for something other than room, and must not sleep
}

func (r *round) newTurn(b *bucket, first *job.Job) *turn {
	t := &turn{bucket: b, first: first, record: first}
	for _, share := range b.path {
		t.accounts = append(t.accounts, r.account(b.queue.Name, share))
	}
	t.reserves = len(b.path) > 0 && r.before.reservation(t.job()) != nil
	return t
}

func (t *turn) job() *job.Job {
	if len(t.record.Indices) > 0 {
		return t.record.Element(t.record.Indices.At(t.placed))
	}
	return t.record
}

// advance moves on by so many elements, and reports whether any job is left.
func (t *turn) advance(s *state.State, elements int) bool {
	t.asleep, t.reserves = t.blocked && !t.restless, false
	if t.placed += elements; t.placed == t.record.Count() {
		t.record, t.placed = s.NextInBucket(t.key, t.record), 0
	}
	return t.record != nil
}

// settle puts a bucket that does not fit to sleep.
func (t *turn) settle() {
	t.asleep, t.withheld = !t.restless, slices.Compact(slices.Sorted(slices.Values(t.tried)))
}

// standing is the priority that someone has given a job, as against that which comes of use or age.
type standing struct{ queue, job int }

func (t *turn) standing() standing { return standing{t.queue.Priority, t.record.Spec.Priority} }

func (s standing) below(other standing) bool {
	return s.queue < other.queue || s.queue == other.queue && s.job < other.job
}

type turns []*turn

func (ts turns) Len() int           { return len(ts) }
func (ts turns) Swap(i, j int)      { ts[i], ts[j] = ts[j], ts[i] }
func (ts turns) Less(i, j int) bool { return ts[i].compare(ts[j]) < 0 }
func (ts *turns) Push(t any)        { *ts = append(*ts, t.(*turn)) }

func (ts *turns) Pop() any {
	last := (*ts)[len(*ts)-1]
	*ts = (*ts)[:len(*ts)-1]
	return last
}

func (t *turn) compare(other *turn) int {
	if order := cmp.Or(other.queue.Priority-t.queue.Priority, trueFirst(t.record.Booked(), other.record.Booked()), t.tier-other.tier); order != 0 {
		return order
	}
	for i := range min(len(t.accounts), len(other.accounts)) {
		if a, b := t.accounts[i], other.accounts[i]; t.favoured(a) != other.favoured(b) {
			return cmp.Compare(other.favoured(b), t.favoured(a))
		} else if a != b {
			break
		}
	}
	return t.record.Rank().Compare(other.record.Rank())
}

// favoured is an account's priority for this turn. Fair share changes the order all the time, so a reservation
// would be worth nothing without a lead. One that always came first would let its owner pass every share.
func (t *turn) favoured(a *account) float64 {
	const lead = 1.1
	if t.reserves {
		return lead * a.priority
	}
	return a.priority
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
