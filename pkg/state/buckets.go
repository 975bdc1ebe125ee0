package state

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"math"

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
	packed *packed // to be stored in place of its job
}

func (s *State) bucketOf(j *job.Job) Bucket {
	if len(j.Avoid) > 0 {
		return BucketOf(j)
	} else if s.memo.spec != j.Spec || s.memo.id != j.ID {
		s.memo = memo{spec: j.Spec, id: j.ID, bucket: BucketOf(j)}
	}
	return s.memo.bucket
}

type waiter struct {
	bucket Bucket
	rank   job.Rank
}

func (a waiter) less(b waiter) bool {
	if a.bucket != b.bucket {
		return a.bucket.high < b.bucket.high || a.bucket.high == b.bucket.high && a.bucket.low < b.bucket.low
	}
	return a.rank.Compare(b.rank) < 0
}

// Buckets yields each bucket with its first record.
func (s *State) Buckets() iter.Seq2[Bucket, *job.Job] {
	return func(yield func(Bucket, *job.Job) bool) {
		var last *Bucket
		s.waiting.Scan(func(w waiter) bool {
			if last != nil && *last == w.bucket {
				return true
			}
			last = new(w.bucket)
			return yield(w.bucket, s.record(w.rank.Key))
		})
	}
}

// FirstInBucket returns the record at the head of a bucket, or nil.
func (s *State) FirstInBucket(bucket Bucket) *job.Job {
	return s.from(waiter{bucket, job.Rank{Priority: math.MaxInt32}})
}

// NextInBucket returns the record that waits behind j, or nil.
func (s *State) NextInBucket(bucket Bucket, j *job.Job) *job.Job {
	behind := j.Rank()
	behind.Key.Index++
	return s.from(waiter{bucket, behind})
}

func (s *State) from(pivot waiter) (first *job.Job) {
	s.waiting.Ascend(pivot, func(w waiter) bool {
		if w.bucket == pivot.bucket {
			first = s.record(w.rank.Key)
		}
		return false
	})
	return first
}
