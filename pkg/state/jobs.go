package state

import (
	"iter"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"basalt/pkg/job"
)

type keyed struct {
	key    job.Key
	job    *job.Job // nil if packed says it all
	packed *packed  // nil for most that have been modified, and for arrays
}

// untouched reports whether the job is pending just as it was submitted.
func (a keyed) untouched() bool { return a.packed != nil && !a.packed.changed }

// of reports whether the job is a user's, where "" is anybody.
func (a keyed) of(user string) bool {
	if user != "" && a.packed != nil {
		return a.packed.sender.User == user
	}
	return user == "" || a.job.Spec.User == user
}

func (a keyed) record() *job.Job {
	if a.job == nil && a.packed != nil {
		return a.packed.unpack(a.key.ID)
	}
	return a.job
}

func (a keyed) less(b keyed) bool {
	return a.key.ID < b.key.ID || a.key.ID == b.key.ID && a.key.Index < b.key.Index
}

// record returns what is stored under exactly that key, or nil. Two calls may give two copies.
func (s *State) record(key job.Key) *job.Job { return s.entry(key).record() }

func (s *State) entry(key job.Key) keyed {
	found, ok := s.active.Get(keyed{key: key})
	if !ok {
		found, _ = s.ended.Get(keyed{key: key})
	}
	return found
}

// Job returns a job or an array's element, or nil.
func (s *State) Job(key job.Key) *job.Job {
	if j := s.record(key); j != nil || key.Index == 0 {
		return j
	}
	// Any element without a record of its own is in the shared one. The array's ranges are few, and that record's may be very many.
	if rest := s.record(job.Key{ID: key.ID}); rest != nil && len(rest.Indices) > 0 && rest.Spec.Array.Indices.Position(key.Index) >= 0 {
		return rest.Element(key.Index)
	}
	return nil
}

// KeyOfRecord returns the key under which a job or an element that exists is stored.
func (s *State) KeyOfRecord(key job.Key) job.Key {
	if s.entry(key).key != key {
		key.Index = 0
	}
	return key
}

// Latest is Job for the key of a record that an earlier state gave. It spares unpacking that again.
func (s *State) Latest(j *job.Job) *job.Job {
	if j.Run == 0 && j.Revision == 0 && s.entry(j.Key()).untouched() {
		return j
	}
	return s.Job(j.Key())
}

// Family returns the records of a job or an array, by index.
func (s *State) Family(id job.ID) []*job.Job { return s.FamilyFrom(job.Key{ID: id}, math.MaxInt) }

// FamilyFrom returns at most so many of the records of a job or an array, by index, beginning at a key.
func (s *State) FamilyFrom(from job.Key, most int) (records []*job.Job) {
	for _, tree := range []*btree.BTreeG[keyed]{s.active, s.ended} {
		found := 0
		tree.Ascend(keyed{key: from}, func(k keyed) bool {
			if k.key.ID != from.ID {
				return false
			}
			records = append(records, k.record())
			found++
			return found < most
		})
	}
	slices.SortFunc(records, func(a, b *job.Job) int { return a.Index - b.Index })
	return records[:min(len(records), most)]
}

// IsArray reports whether the state has an array of that ID.
func (s *State) IsArray(id job.ID) bool {
	_, isArray := s.arrays.Get(id)
	return isArray
}

// Tally counts a whole array, or one job or element. Its Total is 0 if there is none.
func (s *State) Tally(key job.Key) job.Tally {
	if t, isArray := s.arrays.Get(key.ID); isArray && key.Index == 0 {
		return t
	}
	if j := s.Job(key); j != nil {
		return job.Tally{Single: j}.With(j, 1)
	}
	return job.Tally{}
}

func jobsOf(tree *btree.BTreeG[keyed]) iter.Seq[*job.Job] {
	return func(yield func(*job.Job) bool) { tree.Scan(func(k keyed) bool { return yield(k.record()) }) }
}

// Unfinished yields the records of the jobs that have not ended, oldest first.
func (s *State) Unfinished() iter.Seq[*job.Job] { return jobsOf(s.active) }

// Ended yields the records of the jobs that have ended and not yet expired, oldest first.
func (s *State) Ended() iter.Seq[*job.Job] { return jobsOf(s.ended) }

// Jobs yields Unfinished and then Ended.
func (s *State) Jobs() iter.Seq[*job.Job] {
	return func(yield func(*job.Job) bool) {
		for j := range s.Unfinished() {
			if !yield(j) {
				return
			}
		}
		s.Ended()(yield)
	}
}

// Placed yields the records that are on hosts, oldest first.
func (s *State) Placed() iter.Seq[*job.Job] {
	return func(yield func(*job.Job) bool) { s.placed.Scan(func(key job.Key) bool { return yield(s.record(key)) }) }
}

// Arrays yields, by key, the records of the arrays that have not expired.
func (s *State) Arrays() iter.Seq[*job.Job] {
	return func(yield func(*job.Job) bool) {
		s.arrays.Scan(func(id job.ID, _ job.Tally) bool {
			return !slices.ContainsFunc(s.Family(id), func(j *job.Job) bool { return !yield(j) })
		})
	}
}
