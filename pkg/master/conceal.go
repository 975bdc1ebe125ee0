package master

import (
	"slices"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// conceals reports whether a job must seem not to exist even to a change that names it. An administrator may act on a hidden one.
func (v *viewer) conceals(j *job.Job, actor state.Actor) bool {
	return v.sight(j.Spec) == conf.Hidden && !actor.May(j)
}

// concealer returns conceals for whole jobs and arrays. Another refusal would tell an array's indices and states.
func (v *viewer) concealer() func(job.ID) bool {
	if !v.hidesJobs() {
		return func(job.ID) bool { return false }
	}
	actor, concealed := v.actor(), map[job.ID]bool{}
	isKnown := func(j *job.Job) bool { return !v.conceals(j, actor) }
	return func(id job.ID) bool {
		if _, judged := concealed[id]; !judged {
			first := v.view.FamilyFrom(job.Key{ID: id}, 1) // it spares the owner a walk through all of an array
			concealed[id] = len(first) > 0 && !isKnown(first[0]) && !slices.ContainsFunc(v.view.Family(id), isKnown)
		}
		return concealed[id]
	}
}
