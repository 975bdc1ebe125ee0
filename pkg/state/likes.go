package state

import (
	"slices"

	"basalt/pkg/job"
)

// plain reports whether the job waits for the scheduler just as it was submitted, as most of a large cluster's do.
func (a keyed) plain() bool { return a.untouched() && !a.packed.held }

// scanUnusual visits the unfinished entries that are not plain. visit must return true.
func (s *State) scanUnusual(visit func(keyed) bool) {
	s.placed.Scan(func(key job.Key) bool { return visit(s.entry(key)) })
	s.unusual.Scan(visit)
}

// Likes counts a user's unfinished jobs, or with "" everybody's. Each count comes with the record of one such job. The others may
// differ from it in their IDs, texts, times, priorities and job groups, but not in why they wait. Those of the keys apart are counted by themselves.
func (s *State) Likes(user string, apart []job.Key, count func(like *job.Job, jobs int)) {
	var crowds crowds
	if s.hasFew(user) {
		s.scanUnfinished(user, func(k keyed) bool {
			if k.untouched() && !slices.Contains(apart, k.key) {
				crowds.add(k)
			} else {
				j := k.record()
				count(j, j.Count())
			}
			return true
		})
		crowds.each(count)
		return
	}
	// Each record that waits is counted once with its bucket.
	s.scanUnusual(func(k keyed) bool {
		switch {
		case !k.of(user):
		case k.untouched():
			crowds.add(k)
		case !k.job.Waiting():
			count(k.job, k.job.Count())
		case k.job.Count() > 1:
			count(k.job, k.job.Count()-1)
		}
		return true
	})
	crowds.each(count)
	s.countBuckets(user, apart, count)
}

func (s *State) countBuckets(user string, apart []job.Key, count func(*job.Job, int)) {
	singled := map[Bucket]int{}
	for _, key := range apart {
		k := s.entry(key)
		if j := k.record(); j != nil && j.Waiting() && k.of(user) {
			singled[BucketOf(j)]++
			count(j, 1)
		}
	}
	for first, records := range s.heads() {
		if records -= singled[first.bucket]; records == 0 || !s.entry(first.rank().Key).of(user) {
			continue
		}
		rank := first.rank()
		for slices.Contains(apart, rank.Key) {
			rank, _ = s.NextRank(first.bucket, rank)
		}
		count(s.record(rank.Key), records)
	}
}

// crowds gathers untouched jobs, so that only one of each kind is unpacked.
type crowds struct {
	places map[likeness]int
	all    []crowd
}

type likeness struct {
	shape  *shape
	sender *sender
	held   bool
}

type crowd struct {
	first keyed
	jobs  int
}

func (c *crowds) add(k keyed) {
	like := likeness{k.packed.shape, k.packed.sender, k.packed.held}
	at, known := c.places[like]
	if !known {
		if c.places == nil {
			c.places = map[likeness]int{}
		}
		at, c.all = len(c.all), append(c.all, crowd{first: k})
		c.places[like] = at
	}
	c.all[at].jobs++
}

func (c *crowds) each(count func(*job.Job, int)) {
	for _, crowd := range c.all {
		count(crowd.first.record(), crowd.jobs)
	}
}
