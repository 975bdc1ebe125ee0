package state

import (
	"basalt/pkg/job"
)

// maxExpired keeps one entry from holding up those behind it.
const maxExpired = 10000

// expired returns jobs that wholly ended before the cutoff, and that no dependency needs.
func (s *State) expired(cutoff job.Time, most int) (ids []job.ID) {
	aged := map[job.ID]bool{}
	isAged := func(id job.ID) bool {
		if _, known := aged[id]; !known {
			aged[id] = s.endedBefore(id, cutoff)
		}
		return aged[id]
	}
	seen, latest, count := map[job.ID]bool{}, job.ID(0), 0
	s.endedOrder.Scan(func(d dated) bool {
		if d.at >= cutoff {
			return false
		} else if d.key.ID == latest || seen[d.key.ID] {
			return true
		}
		latest = d.key.ID
		seen[latest] = true
		if isAged(latest) && !s.needed(latest, isAged) {
			ids = append(ids, latest)
			count++
			if s.Format() >= Format4 {
				count += s.Tally(job.Key{ID: latest}).Total - 1
			}
		}
		return count < most
	})
	return ids
}

// endedBefore reports whether a job, or each element of an array, ended before a time.
func (s *State) endedBefore(id job.ID, cutoff job.Time) bool {
	if tally, isArray := s.arrays.Get(id); isArray && tally.Ended() < tally.Total {
		return false
	}
	old := false
	s.ended.Ascend(keyed{key: job.Key{ID: id}}, func(k keyed) bool {
		if k.key.ID != id {
			return false
		}
		old = k.job.End.Noted < cutoff
		return old
	})
	return old
}

// needed reports whether a dependency may yet have to be judged on a job. From format 4
// that holds while the dependent could be requeued, and so until that has aged too.
func (s *State) needed(id job.ID, isAged func(job.ID) bool) (needed bool) {
	s.dependentsOf(job.Key{ID: id}, true, func(job.Key) bool {
		needed = true
		return false
	})
	if needed || s.Format() < Format4 {
		return needed
	}
	s.mentions.Ascend(mention{target: id}, func(m mention) bool {
		needed = m.target == id && !isAged(m.dependent)
		return m.target == id && !needed
	})
	return needed
}

// mention counts how often the records of one job or array name another in their dependencies.
type mention struct {
	target, dependent job.ID
	count             int
}

func (a mention) less(b mention) bool {
	return a.target < b.target || a.target == b.target && a.dependent < b.dependent
}

func (s *State) countMentions(old, next *job.Job) {
	if old != nil && next != nil && old.Spec.Depend == next.Spec.Depend {
		return
	}
	for j, sign := range both(old, next) {
		if j.Spec.Depend == nil {
			continue
		}
		for _, step := range j.Spec.Depend.Steps {
			if step.Job.ID == 0 {
				continue
			}
			m := mention{target: step.Job.ID, dependent: j.ID}
			before, _ := s.mentions.Get(m)
			m.count = before.count + sign
			if m.count == 0 {
				s.mentions.Delete(m)
			} else {
				s.mentions.Set(m)
			}
		}
	}
}
