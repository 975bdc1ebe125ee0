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

// targetsOf returns what a job still waits on. Once it has been dispatched, that is nothing.
func targetsOf(j *job.Job) (targets []job.Key) {
	if j.Spec.Depend == nil || j.Run > 0 {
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
	if j.Gate = job.Met; j.Spec.Depend == nil || j.Run > 0 || j.End != nil {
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

// settle judges the dependents of every job that has changed, and then theirs.
func (s *State) settle() {
	seen := map[job.Key]bool{} // so that an array is judged once for all its elements that a command changed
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
			j := s.record(key)
			next := *j
			if s.judge(&next); next.Gate != j.Gate && j.End == nil {
				s.update(j, s.judge)
				delete(seen, job.Key{ID: key.ID})
			}
		}
	}
	s.unsettled = nil
}
