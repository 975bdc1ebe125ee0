package master

import (
	"slices"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

func (c *call) actor() state.Actor {
	actor, config := state.Actor{User: c.Caller.User, Admin: c.admin()}, c.view.Config
	for _, q := range config.Queues {
		if len(q.Admins) > 0 && config.AdminHost(c.from) && config.Among(conf.Person{Name: c.Caller.User, Groups: c.Caller.Groups}, q.Admins) {
			actor.Queues = append(actor.Queues, q.Name)
		}
	}
	return actor
}

func control(c *call, request api.JobControl) ([]job.Outcome, error) {
	var refused []job.Outcome
	result, err := c.change(func() (_ state.Command, err error) {
		verbs := []job.Verb{job.Terminate, job.Send, job.Stop, job.Resume, job.Requeue, job.Top, job.Bottom, job.Post}
		a := request.Action
		if !slices.Contains(verbs, a.Verb) || a.Signal < 0 || a.Signal > 64 || a.Verb == job.Send && a.Signal == 0 {
			return state.Command{}, api.Errorf("This cluster has no action %q with the signal %d", a.Verb, a.Signal)
		} else if err := checkSize("text", a.Text, len(a.Text), admit.MaxText); err != nil {
			return state.Command{}, err
		}
		if a.Verb == job.Resume && len(request.Selection.Filter.Targets)+len(request.Selection.Only) == 0 {
			request.Selection.Only = []job.Status{job.Held, job.UserSuspended}
		}
		command := &state.Control{Action: a, Actor: c.actor(), Only: request.Selection.Only}
		command.Targets, refused, err = c.targets(request.Selection)
		return state.Command{Control: command, Deed: c.deedOnJobs("had <"+string(a.Verb)+"> asked of it", a.Text, command.Targets)}, err
	})
	outcomes := slices.Concat(result.Outcomes, refused)
	for i, o := range outcomes {
		if o.Refusal == state.NoSuchJob && o.Job.Index == 0 && 0 < o.Job.ID && o.Job.ID <= c.view.LastID && c.view.Tally(o.Job).Total == 0 {
			outcomes[i].Refusal = state.Finished // only history has it
		}
	}
	return outcomes, err
}

// targets returns the jobs to act on, and refusals for those that are named and fail the filter.
func (c *call) targets(selection api.Selection) (targets []job.Target, refused []job.Outcome, err error) {
	filter, err := c.live(selection.Filter)
	if err != nil {
		return nil, nil, err
	}
	takes := func(j *job.Job) bool {
		return filter.takes(j) && (len(selection.Only) == 0 || slices.Contains(selection.Only, j.Status()))
	}
	for _, target := range filter.Targets {
		family := c.view.Family(target.ID)
		if !slices.ContainsFunc(family, func(j *job.Job) bool { return !filter.takes(j) }) {
			targets = append(targets, target)
			continue
		}
		before := len(targets)
		for _, record := range family {
			filter.narrow(record, func(j *job.Job) {
				for element := range j.Elements() {
					if takes(element) && (element.End == nil || len(selection.Only) > 0) && (len(target.Indices) == 0 || target.Indices.Position(element.Index) >= 0) {
						targets = append(targets, job.TargetOf(element.Key()))
					}
				}
			})
		}
		if len(targets) == before {
			refused = append(refused, job.Outcome{Job: job.Key{ID: target.ID}, Refusal: state.NoSuchJob})
		}
	}
	if len(filter.Targets) > 0 {
		return targets, refused, nil
	}
	candidates := c.view.Unfinished()
	if slices.Contains(selection.Only, job.Done) || slices.Contains(selection.Only, job.Exited) {
		candidates = c.view.Jobs()
	}
	var found []*job.Job
	for j := range candidates {
		filter.narrow(j, func(j *job.Job) {
			if takes(j) {
				found = append(found, j)
			}
		})
	}
	if len(found) == 0 {
		return nil, nil, api.Errorf(state.NoSuchJob)
	}
	slices.SortStableFunc(found, func(a, b *job.Job) int { return a.Key().Compare(b.Key()) })
	for _, j := range found {
		// An array is one target, unless the filter tells its elements apart.
		whole := filter.Host == "" && filter.Queue == "" && filter.takesName(&job.Job{Spec: j.Spec})
		switch target := (job.Target{ID: j.ID, Indices: j.Indices}); {
		case !selection.All && j.ID != found[len(found)-1].ID:
		case !whole && j.Index > 0:
			targets = append(targets, job.TargetOf(j.Key()))
		case !whole:
			targets = append(targets, target)
		case len(targets) == 0 || targets[len(targets)-1].ID != j.ID:
			targets = append(targets, job.Target{ID: j.ID})
		}
	}
	return targets, nil, nil
}
