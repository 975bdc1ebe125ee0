package state

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"iter"
	"strings"

	"basalt/pkg/job"
)

// User is what the state holds for one user. The bytes are estimates, which are alike on every master.
type User struct {
	Slots, Jobs  job.Tally // of those that have not ended
	Pending      int       // jobs that are on no host
	JobBytes     int64     // of all records, with each script and environment once
	ReceiptBytes int64
}

// userRecord may be changed in place until the state is next copied, which ends its edition.
type userRecord struct {
	User
	edition *edition
}

type edition byte

// User returns one user's sums.
func (s *State) User(name string) User {
	if u, known := s.users.Get(name); known {
		return u.User
	}
	return User{}
}

// Users yields those who have unfinished jobs, by name.
func (s *State) Users() iter.Seq2[string, User] {
	return func(yield func(string, User) bool) {
		s.users.Scan(func(name string, u *userRecord) bool { return u.Jobs.Total == 0 || yield(name, u.User) })
	}
}

func (s *State) updateUser(name string, change func(*User)) {
	u, known := s.users.Get(name)
	if s.edition == nil {
		s.edition = new(edition)
	}
	if !known || u.edition != s.edition {
		u = &userRecord{s.User(name), s.edition}
		s.users.Set(strings.Clone(name), u)
	}
	if change(&u.User); u.User == (User{}) {
		s.users.Delete(name)
	}
}

// countUse charges a job's owner, who never changes.
func (s *State) countUse(old, next *job.Job) {
	s.updateUser(cmp.Or(old, next).Spec.User, func(u *User) {
		for j, sign := range both(old, next) {
			if j.End == nil {
				u.Slots, u.Jobs = u.Slots.With(j, sign*j.Tasks()), u.Jobs.With(j, sign)
			}
			if j.Queued() {
				u.Pending += sign * j.Count()
			}
			u.JobBytes += int64(sign) * Weight(j)
		}
		if next != nil && (old == nil || old.Spec != next.Spec) {
			u.JobBytes += s.countBlobs(next.Spec, 1)
		}
		if old != nil && (next == nil || old.Spec != next.Spec) {
			u.JobBytes -= s.countBlobs(old.Spec, -1)
		}
	})
}

// Weight estimates a record's memory. An element shares its array's spec until it is changed.
func Weight(j *job.Job) int64 {
	const record, item = 512, 32
	size := record
	for _, e := range j.Events {
		size += item + len(e.Text)
	}
	if spec := j.Spec; j.Index == 0 || j.Revision > 0 {
		size += record + len(spec.Command) + len(spec.Arguments) + len(spec.Dir) + len(spec.Origin) + item*len(spec.Hosts)
		for _, o := range spec.Options {
			size += item + 2*len(o.Value) // as written, and as understood
		}
		if spec.Depend != nil {
			size += 4 * item * len(spec.Depend.Steps)
		}
	}
	return int64(size)
}

// blobUse counts one user's records that have a script or an environment.
type blobUse struct {
	digest  job.Digest
	user    string
	records int
}

func (a blobUse) less(b blobUse) bool {
	order := cmp.Compare(a.digest, b.digest)
	return order < 0 || order == 0 && a.user < b.user
}

// countBlobs returns the size of those of which this is the user's first or last record.
func (s *State) countBlobs(spec *job.Spec, sign int) (size int64) {
	for _, digest := range [...]job.Digest{spec.Script, spec.Env} {
		if digest == "" {
			continue
		}
		b, stored := s.blobs.Get(digest)
		if !stored {
			continue
		}
		use := blobUse{digest: digest, user: spec.User}
		before, _ := s.blobUses.Get(use)
		if use.records = before.records + sign; use.records == 0 {
			s.blobUses.Delete(use)
		} else if s.blobUses.Set(use); before.records > 0 {
			continue
		}
		size += int64(len(b.data))
		if b.users += sign; b.users == 0 {
			s.blobs.Delete(digest)
		} else {
			s.blobs.Set(digest, b)
		}
	}
	return size
}

// Overflow says which limit on pending jobs a new one would break, or returns "".
func (s *State) Overflow(spec *job.Spec, blobs []Blob) string {
	count := 1
	if spec.Array != nil {
		count = spec.Array.Indices.Len()
	}
	size := Weight(&job.Job{Spec: spec})
	for _, b := range blobs {
		if _, charged := s.blobUses.Get(blobUse{digest: b.Digest, user: spec.User}); !charged {
			size += int64(len(b.Data))
		}
	}
	return s.Exceeds(spec.User, count, size)
}

// Exceeds says which limit a user would break with so many more pending jobs and bytes, or returns "".
func (s *State) Exceeds(user string, count int, bytes int64) string {
	const reached = "The number of pending jobs would exceed the limit"
	params, u := &s.Config.Params, s.User(user)
	switch pending, mib := params.UserLimits(); {
	case count > 0 && u.Pending+count > pending:
		return fmt.Sprintf("%s: %s has %d, and BASALT_USER_PEND_JOBS is %d; submit more once some have started", reached, user, u.Pending, pending)
	case bytes > 0 && u.JobBytes+bytes > int64(mib)<<20:
		return fmt.Sprintf("The jobs of %s would take more than BASALT_USER_STORE_MB, %d, of the masters' memory; "+
			"wait until some have ended and CLEAN_PERIOD has passed, or send less with -env", user, mib)
	case count > 0 && params.MaxPending > 0 && s.pendingJobs()+count > params.MaxPending:
		return fmt.Sprintf("%s: the cluster has %d, and MAX_PEND_JOBS is %d; submit more once some have started", reached, s.pendingJobs(), params.MaxPending)
	}
	return ""
}

// Hoards reports whether the results of a user's latest requests take as much memory as their jobs may.
func (s *State) Hoards(user string) bool {
	_, mib := s.Config.Params.UserLimits()
	return s.User(user).ReceiptBytes > int64(mib)<<20
}

func (s *State) pendingJobs() (n int) {
	s.queues.Scan(func(_ string, q Queue) bool {
		n += q.PendingJobs
		return true
	})
	return n
}

// owned finds a user's jobs by a checksum of the name, which is smaller and quicker to compare.
type owned struct {
	owner uint32
	index int32
	id    job.ID
}

func ownerOf(user string) uint32 { return crc32.ChecksumIEEE([]byte(user)) }

func (a owned) less(b owned) bool {
	return a.owner < b.owner || a.owner == b.owner && (a.id < b.id || a.id == b.id && a.index < b.index)
}

// hasFew reports whether it is quicker to search for each of a user's jobs than to scan everybody's.
func (s *State) hasFew(user string) bool {
	return user != "" && s.User(user).Jobs.Total <= s.active.Len()/8
}

// scanUnfinished visits a user's entries, or with "" everybody's.
func (s *State) scanUnfinished(user string, visit func(keyed) bool) {
	theirs := func(k keyed) bool { return !k.of(user) || visit(k) }
	if !s.hasFew(user) {
		s.active.Scan(theirs)
		return
	}
	owner := ownerOf(user)
	s.owned.Ascend(owned{owner: owner}, func(o owned) bool { return o.owner == owner && theirs(s.entry(job.Key{ID: o.id, Index: int(o.index)})) })
}
