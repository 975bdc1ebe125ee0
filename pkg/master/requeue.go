package master

import (
	"slices"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// vetter checks, as a submission is checked, the jobs that a brequeue or a bresume would set going.
// It is the leader's work, since what apply allows decides how old entries replay.
type vetter struct {
	*call
	command  *state.Control
	refusals map[specKey]string
	revived  int // of the caller's own jobs
}

// specKey is equal for the records of a job or an array that have the same spec and stand alike.
type specKey struct {
	id    job.ID
	spec  *job.Spec // nil until it has been changed, since each copy of such a record has its own
	hosts int       // that it is on
	gated bool      // its dependency may still be changed
}

func specKeyOf(j *job.Job) specKey {
	key := specKey{id: j.ID, gated: j.HeedsDependency()}
	if j.Revision > 0 {
		key.spec = j.Spec
	}
	if j.Booked() {
		key.hosts = len(j.Allocation.Shares)
	}
	return key
}

// vetControl takes the targets that fail out of a command, and returns their refusals.
func (c *call) vetControl(command *state.Control) (refused []job.Outcome, _ error) {
	if verb := command.Action.Verb; verb != job.Requeue && verb != job.Resume {
		return nil, nil
	}
	v := vetter{call: c, command: command, refusals: map[specKey]string{}}
	var passed []job.Target
	for _, target := range command.Targets {
		failures := v.checkTarget(target)
		refused = append(refused, failures...)
		if len(failures) == 0 {
			passed = append(passed, target)
		} else if target.Indices.Len() > len(failures) {
			var indices []int
			for _, failure := range failures {
				indices = append(indices, failure.Job.Index)
			}
			slices.Sort(indices)
			target.Indices, _ = target.Indices.Split(indices)
			passed = append(passed, target)
		}
	}
	command.Targets = passed
	if why := c.view.Exceeds(c.Caller.User, v.revived, 0); why != "" {
		return nil, &api.Error{Message: why}
	}
	return refused, nil
}

// checkTarget refuses a whole array if any of its records fails.
func (v *vetter) checkTarget(target job.Target) (failures []job.Outcome) {
	if len(target.Indices) == 0 {
		for _, j := range v.view.Family(target.ID) {
			if why := v.check(j); why != "" {
				return []job.Outcome{{Job: job.Key{ID: target.ID}, Refusal: why}}
			}
		}
	}
	for index := range target.Indices.All() {
		key := job.Key{ID: target.ID, Index: index}
		if why := v.check(v.view.Job(key)); why != "" {
			failures = append(failures, job.Outcome{Job: key, Refusal: why})
		}
	}
	return failures
}

// check leaves it to apply to refuse a job that is missing, is another's, or is in the wrong state.
func (v *vetter) check(j *job.Job) (why string) {
	if j == nil || !v.command.Actor.May(j) {
		return ""
	} else if err := v.checkActsAsRoot(j); err != nil {
		return err.Error()
	}
	only := v.command.Only
	if v.command.Action.Verb != job.Requeue || j.Queued() || len(only) > 0 && !slices.Contains(only, j.Status()) {
		return ""
	}
	if j.Booked() && j.Stopped && j.StoppedByAdmin && !v.command.Actor.Administers(j.Spec.Queue) {
		return state.StoppedByAdmin
	}
	if j.Gate != job.Met && v.view.Format() < state.Format4 {
		tooEarly := state.FormatError{Feature: "Requeuing a job whose dependency was never met", Needs: state.Format4, Holds: v.view.Format()}
		return tooEarly.Error()
	}
	if j.Spec.User != v.Caller.User { // an administrator may let any job in
		return ""
	}
	key := specKeyOf(j)
	why, known := v.refusals[key]
	if !known {
		why = v.readmit(j)
		v.refusals[key] = why
	}
	if why == "" && j.End != nil {
		v.revived += j.Count()
	}
	return why
}

func (v *vetter) readmit(j *job.Job) (why string) {
	err := v.checkRoot()
	if err == nil {
		err = admit.Readmit(v.context(conf.Person{Name: v.Caller.User, Groups: v.Caller.Groups}), j)
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

// checkActsAsRoot keeps root on an ordinary host, who could not have submitted root's job, from changing it or setting it going.
func (c *call) checkActsAsRoot(j *job.Job) error {
	if j.Spec.Root && j.Spec.User == c.Caller.User && !c.admin() {
		return c.notAdmin()
	}
	return nil
}
