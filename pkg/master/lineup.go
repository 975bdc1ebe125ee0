package master

import (
	"cmp"
	"math"
	"slices"

	"basalt/pkg/job"
	"basalt/pkg/state"
)

// lineup puts the jobs of a search in its order. For bjobs that is started jobs, then
// pending ones in dispatch order, and then those that have ended.
type lineup struct {
	*search
	places     []place
	priorities map[string]int // of the queues that have been met
}

type place struct {
	class int // the highest comes first
	rank  job.Rank
	job   state.Stored
}

func (l *lineup) add(j *job.Job) { l.addStored(state.Unpacked(j), j) }

// addStored does not keep j, which is the record opened, or one of its elements.
func (l *lineup) addStored(stored state.Stored, j *job.Job) {
	p := place{rank: job.Rank{Key: j.Key()}, job: stored}
	switch {
	case l.order == idOrder:
	case j.Booked():
		p.class = math.MaxInt
	case j.Queued():
		p.class, p.rank = l.priority(j.Spec.Queue), j.Rank()
	default:
		p.class = math.MinInt
	}
	if len(l.places) == cap(l.places) {
		l.places = slices.Grow(l.places, len(l.places)) // append would copy a long one far more often
	}
	l.places = append(l.places, p)
}

func (l *lineup) priority(name string) int {
	priority, known := l.priorities[name]
	if !known {
		if queue := l.view.Config.Queue(name); queue != nil {
			priority = queue.Priority
		}
		l.priorities[name] = priority
	}
	return priority
}

func (l *lineup) sort() {
	slices.SortFunc(l.places, func(a, b place) int {
		if a.class != b.class {
			return cmp.Compare(b.class, a.class)
		}
		return a.rank.Compare(b.rank)
	})
}

// visitBefore visits, once they are sorted, the jobs that come before the first of a later ID.
func (l *lineup) visitBefore(id job.ID) {
	for ; len(l.places) > 0 && l.places[0].rank.Key.ID < id && l.failure == nil; l.places = l.places[1:] {
		l.visit(openAt(l.places[0].job, l.places[0].rank.Key, l.scratch))
	}
}

// openAt opens a record, or makes the element of it that key names.
func openAt(stored state.Stored, key job.Key, scratch *state.Scratch) *job.Job {
	j := stored.Open(scratch)
	if key.Index != j.Index {
		return j.Element(key.Index)
	}
	return j
}

func (l *lineup) visitAll() { l.visitBefore(math.MaxUint64) }
