package state

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"math"
	"sort"

	"basalt/pkg/codec"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

// Bucket names a set of waiting jobs that fit in exactly the same places, under the same limits and shares.
// It is a digest of all that they have in common, which no user can make equal to another's.
type Bucket struct{ high, low uint64 }

// terms is the digest of that without the user.
type terms [16]byte

func termsOf(spec *job.Spec, id job.ID, avoid []string) terms {
	key := struct {
		_                              struct{} `cbor:",toarray"`
		Queue, UserGroup, Project, App string
		UnixGroups                     []string
		RunLimit                       int64
		Tasks, MaxTasks, WholeHosts    int
		Exclusive                      bool
		Needs                          resreq.Request
		Hosts                          []job.HostChoice
		Avoid                          []string
		Throttled                      job.ID
	}{
		Queue: spec.Queue, UserGroup: spec.UserGroup, Project: spec.Project, App: spec.App, UnixGroups: spec.UnixGroups,
		RunLimit: spec.Limits[job.RunLimit], Tasks: spec.Tasks, MaxTasks: spec.MaxTasks, WholeHosts: spec.WholeHosts,
		Exclusive: spec.Exclusive, Needs: spec.Needs, Hosts: spec.Hosts, Avoid: avoid,
	}
	if spec.Array != nil && spec.Array.Throttle > 0 {
		key.Throttled = id
	}
	sum := sha256.Sum256(codec.Marshal(&key))
	return terms(sum[:])
}

func (t terms) bucket(user string) Bucket {
	sum := sha256.Sum256(append(append(make([]byte, 0, 64), t[:]...), user...))
	return Bucket{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

// BucketOf returns the bucket in which a job waits.
func BucketOf(j *job.Job) Bucket { return termsOf(j.Spec, j.ID, j.Avoid).bucket(j.Spec.User) }

// memo is what is known of the spec that was last looked at, which is most often the next too.
type memo struct {
	spec   *job.Spec
	id     job.ID
	bucket Bucket
}

func (s *State) bucketOf(j *job.Job) Bucket {
	if len(j.Avoid) > 0 {
		return BucketOf(j)
	} else if s.memo.spec != j.Spec || s.memo.id != j.ID {
		s.memo = memo{spec: j.Spec, id: j.ID, bucket: BucketOf(j)}
	}
	return s.memo.bucket
}

// waiter is a bucket and a job.Rank, in fewer bytes.
type waiter struct {
	bucket          Bucket
	order           int64
	id              job.ID
	priority, index int32
}

func waiterAt(bucket Bucket, r job.Rank) waiter {
	return waiter{bucket, r.Order, r.Key.ID, int32(r.Priority), int32(r.Key.Index)}
}

func (a waiter) rank() job.Rank {
	return job.Rank{Priority: int(a.priority), Order: a.order, Key: job.Key{ID: a.id, Index: int(a.index)}}
}

func (a waiter) less(b waiter) bool {
	if a.bucket != b.bucket {
		return a.bucket.high < b.bucket.high || a.bucket.high == b.bucket.high && a.bucket.low < b.bucket.low
	}
	return a.rank().Compare(b.rank()) < 0
}

// Buckets yields each bucket with its first record.
func (s *State) Buckets() iter.Seq2[Bucket, *job.Job] {
	return func(yield func(Bucket, *job.Job) bool) {
		s.FirstRanks()(func(bucket Bucket, first job.Rank) bool { return yield(bucket, s.record(first.Key)) })
	}
}

// FirstRanks yields each bucket with its FirstRank.
func (s *State) FirstRanks() iter.Seq2[Bucket, job.Rank] {
	return func(yield func(Bucket, job.Rank) bool) {
		s.heads()(func(first waiter, _ int) bool { return yield(first.bucket, first.rank()) })
	}
}

// heads yields the first of each bucket, and how many records that has. It steps through a short one, and searches for the end of a long one.
func (s *State) heads() iter.Seq2[waiter, int] {
	const long = 256
	return func(yield func(waiter, int) bool) {
		for at, more := 0, true; more && at < s.waiting.Len(); { // at is the place of first
			first, _ := s.waiting.GetAt(at)
			records := 0
			s.waiting.Ascend(first, func(w waiter) bool {
				if w.bucket != first.bucket {
					more = yield(first, records)
					at, first, records = at+records, w, 0
				}
				records++
				return more && records < long
			})
			if records == long {
				records = sort.Search(s.waiting.Len()-at, func(i int) bool {
					w, _ := s.waiting.GetAt(at + i)
					return w.bucket != first.bucket
				})
			}
			more, at = more && yield(first, records), at+records
		}
	}
}

// FirstRank returns that of the record at the head of a bucket, which costs less than the record.
func (s *State) FirstRank(bucket Bucket) (_ job.Rank, found bool) {
	return s.from(waiter{bucket: bucket, priority: math.MaxInt32, order: math.MinInt64})
}

// NextRank returns that of the record which waits behind another.
func (s *State) NextRank(bucket Bucket, behind job.Rank) (_ job.Rank, found bool) {
	behind.Key.Index++
	return s.from(waiterAt(bucket, behind))
}

// FirstInBucket returns the record at the head of a bucket, or nil.
func (s *State) FirstInBucket(bucket Bucket) *job.Job {
	if first, found := s.FirstRank(bucket); found {
		return s.record(first.Key)
	}
	return nil
}

// Count returns how many jobs the record under a key stands for.
func (s *State) Count(key job.Key) int {
	if _, isArray := s.arrays.Get(key.ID); isArray {
		return s.record(key).Count()
	}
	return 1
}

func (s *State) from(pivot waiter) (first job.Rank, found bool) {
	s.waiting.Ascend(pivot, func(w waiter) bool {
		if found = w.bucket == pivot.bucket; found {
			first = w.rank()
		}
		return false
	})
	return first, found
}
