package state

import (
	"basalt/pkg/job"
)

// edge says that a job waits on a target.
type edge struct{ target, dependent job.Key }

func (a edge) less(b edge) bool {
	order := a.target.Compare(b.target)
	return order < 0 || order == 0 && a.dependent.Compare(b.dependent) < 0
}

// position returns an element's place in its array, by which ID[*] pairs it with another's.
func position(j *job.Job) int {
	if j.Index == 0 {
		return 0
	}
	return j.Spec.Array.Indices.Position(j.Index)
}

// targetsOf returns what a job still waits on.
func targetsOf(j *job.Job) (targets []job.Key) {
	if !j.Gated() {
		return nil
	}
	for _, step := range j.Spec.Depend.Steps {
		if step.Job.ID != 0 {
			targets = append(targets, step.KeyFor(position(j)))
		}
	}
	return targets
}

// judge sets a pending job's gate from its dependency.
func (s *State) judge(j *job.Job) {
	if j.Gate = job.Met; !j.Gated() || j.End != nil {
		return
	}
	if j.Gate = j.Spec.Depend.Judge(position(j), s.Tally); j.Gate == job.Never && j.Spec.Depend.KillIfNever {
		s.endUnplaced(j, job.TermOrphan)
	}
}

func (s *State) dependentsOf(target job.Key, wholeFamily bool, visit func(job.Key) bool) {
	s.dependents.Ascend(edge{target: target}, func(e edge) bool {
		return (e.target == target || wholeFamily && e.target.ID == target.ID) && visit(e.dependent)
	})
}

// waitAgain makes a job that a user has requeued wait on its dependency, unless a job that it names has expired.
// It is judged once the whole command is done, since that may requeue those jobs too.
func (s *State) waitAgain(j *job.Job) {
	j.WaitsAgain = s.Format() >= Format4 && j.Spec.Depend != nil && !s.lacksTarget(j.Spec)
	if j.WaitsAgain {
		j.Gate = job.Unmet
		s.requeued = append(s.requeued, j.Key())
	}
}

// settle finishes a command. It judges the dependents of every job that has changed, and then theirs.
func (s *State) settle() {
	s.shrinkAll(0)
	for _, key := range s.requeued {
		if j := s.record(key); j != nil && j.Queued() {
			s.rejudge(j)
		}
	}
	s.shrinkAll(0)
	s.requeued = nil

	seen := map[job.Key]bool{}  // so that an array is judged once for all its elements that a command changed
	judged := map[job.Key]int{} // how many of the changes each dependent has been judged after
	for i := 0; i < len(s.unsettled) && s.dependents.Len() > 0; i++ {
		changed := s.unsettled[i]
		var dependents []job.Key
		collect := func(key job.Key) bool {
			dependents = append(dependents, key)
			return true
		}
		// The record without an index may stand for any element.
		s.dependentsOf(changed, changed.Index == 0, collect)
		if whole := (job.Key{ID: changed.ID}); changed.Index > 0 && !seen[whole] {
			seen[whole] = true
			s.dependentsOf(whole, false, collect)
		}
		for _, key := range dependents {
			// Earlier formats judge again as soon as anything has changed, which may end orphans in another order.
			if judged[key] == len(s.unsettled) || judged[key] > i && s.Format() >= Format4 {
				continue
			}
			judged[key] = len(s.unsettled)
			j := s.record(key)
			next := *j
			s.judge(&next)
			if next.Gate != j.Gate && j.End == nil {
				s.update(j, s.judge)
				delete(seen, job.Key{ID: key.ID})
			}
		}
	}
	s.unsettled = nil
}
