package master

import (
	"errors"
	"reflect"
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
	verbs := []job.Verb{job.Terminate, job.Send, job.Stop, job.Resume, job.Requeue, job.Top, job.Bottom, job.Post}
	a := request.Action
	if !slices.Contains(verbs, a.Verb) || a.Signal < 0 || a.Signal > 64 || a.Verb == job.Send && a.Signal == 0 {
		return nil, api.Errorf("This cluster has no action %q with the signal %d", a.Verb, a.Signal)
	} else if err := checkSize("text", a.Text, len(a.Text), admit.MaxText); err != nil {
		return nil, err
	}
	if a.Verb == job.Resume && len(request.Selection.Filter.Targets)+len(request.Selection.Only) == 0 {
		request.Selection.Only = []job.Status{job.Held, job.UserSuspended}
	}
	var command *state.Control
	var refused []job.Outcome
	outcomes, err := c.changeInSteps(func(from job.Key) (_ stepBuilder, err error) {
		command, refused, err = c.controlOf(request, from)
		if err != nil {
			return stepBuilder{}, err
		}
		return c.controlSteps(command, from), c.checkRoomForText(command)
	})
	if err != nil {
		return nil, err
	}
	if command == nil {
		refused = c.refusedBefore(request, outcomes)
	}
	outcomes = append(outcomes, refused...)
	if c.viewer().hidesJobs() { // a job that only history has may be a hidden one
		return outcomes, nil
	}
	for i, o := range outcomes {
		if o.Refusal == state.NoSuchJob && o.Job.Index == 0 && 0 < o.Job.ID && o.Job.ID <= c.view.LastID && c.view.Tally(o.Job).Total == 0 {
			outcomes[i].Refusal = state.Finished // only history has it
		}
	}
	return outcomes, nil
}

// controlOf returns the command for a request, and refusals for the jobs that the leader leaves out of it.
func (c *call) controlOf(request api.JobControl, from job.Key) (*state.Control, []job.Outcome, error) {
	targets, refused, err := c.targetsFrom(request.Selection, from)
	if err != nil {
		return nil, nil, err
	}
	command := &state.Control{Action: request.Action, Targets: targets, Actor: c.actor(), Only: request.Selection.Only}
	unfit, err := c.vetControl(command)
	return command, append(refused, unfit...), err
}

// refusedBefore works out the leader's refusals again for a retry, since receipts hold only what apply has decided.
func (c *call) refusedBefore(request api.JobControl, decided []job.Outcome) []job.Outcome {
	_, refused, _ := c.controlOf(request, job.Key{}) // an error is about doing it again, which is not asked
	answered := map[job.Key]bool{}
	for _, o := range decided {
		answered[o.Job], answered[job.Key{ID: o.Job.ID}] = true, true
	}
	return slices.DeleteFunc(refused, func(o job.Outcome) bool { return answered[o.Job] })
}

// checkRoomForText counts a message or a reason, which each record keeps, against the caller's share of the masters' memory.
func (c *call) checkRoomForText(command *state.Control) error {
	size := int64(len(command.Action.Text))
	if size == 0 {
		return nil
	}
	records := 0
	for _, key := range newStepper(command.Targets).keys {
		records += len(recordsAt(c.view, key, job.Key{}, job.MaxArray))
	}
	if why := c.view.Exceeds(c.Caller.User, 0, size*int64(records)); why != "" {
		return &api.Error{Message: why}
	}
	return nil
}

// controlSteps leaves a command that reaches few records whole.
func (c *call) controlSteps(whole *state.Control, from job.Key) stepBuilder {
	deed := c.deedOnJobs("had <"+string(whole.Action.Verb)+"> asked of it", whole.Action.Text, whole.Targets)
	steps := newStepper(whole.Targets)
	steps.extra = int64(len(whole.Action.Text))
	_, next := steps.pick(c.view, from)
	repeats := namedIn(whole.Targets) > len(steps.keys) && c.view.Format() >= state.Format4 // each repeat would cost as much again
	if from == (job.Key{}) && next == (job.Key{}) && !repeats {
		return stepBuilder{build: func(job.Key) (state.Command, error) { return state.Command{Control: whole, Deed: deed}, nil }}
	}
	return stepBuilder{exclusive: true, build: func(from job.Key) (state.Command, error) {
		step, next := steps.pick(c.view, from)
		command := state.Command{Control: &state.Control{Action: whole.Action, Actor: whole.Actor, Only: whole.Only}, Next: next}
		for _, p := range step {
			command.Control.Records = append(command.Control.Records, p.Record)
		}
		if from == (job.Key{}) {
			command.Deed = deed
		}
		return command, nil
	}}
}

// namedIn counts the jobs, arrays and elements that targets name.
func namedIn(targets []job.Target) (count int) {
	for _, target := range targets {
		count += max(target.Indices.Len(), 1)
	}
	return count
}

// targetsFrom is targets for a change that may have got as far as a key already.
func (c *call) targetsFrom(selection api.Selection, from job.Key) ([]job.Target, []job.Outcome, error) {
	if from.ID != 0 && !selection.All && len(selection.Filter.Targets) == 0 {
		selection.Filter.Targets = []job.Target{{ID: from.ID}} // the newest job then, whatever has been submitted since
	}
	targets, refused, err := c.targets(selection)
	if errors.Is(err, errNoSuchJob) && from.ID != 0 {
		err = nil
	}
	return targets, refused, err
}

var errNoSuchJob = api.Errorf(state.NoSuchJob)

// noSuchJobs returns what apply says of a target that does not exist.
func noSuchJobs(target job.Target) (refused []job.Outcome) {
	for _, key := range newStepper([]job.Target{target}).keys {
		refused = append(refused, job.Outcome{Job: key, Refusal: state.NoSuchJob})
	}
	return refused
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
	criteria := selection.Filter
	criteria.Targets = nil
	narrowed := !reflect.ValueOf(criteria).IsZero()
	takenWhole := map[job.ID]bool{} // many targets may be elements of one array
	conceals := filter.viewer.concealer()
	for _, target := range filter.Targets {
		if conceals(target.ID) {
			refused = append(refused, noSuchJobs(target)...)
			continue
		}
		if _, known := takenWhole[target.ID]; !known {
			takenWhole[target.ID] = !narrowed || !slices.ContainsFunc(c.view.Family(target.ID), func(j *job.Job) bool { return !filter.takes(j) })
		}
		if takenWhole[target.ID] {
			targets = append(targets, target)
			continue
		}
		before := len(targets)
		add := func(element *job.Job) {
			if element != nil && takes(element) && (element.End == nil || len(selection.Only) > 0) {
				targets = append(targets, job.TargetOf(element.Key()))
			}
		}
		for index := range target.Indices.All() {
			add(c.view.Job(job.Key{ID: target.ID, Index: index}))
		}
		if len(target.Indices) == 0 {
			for _, record := range c.view.Family(target.ID) {
				filter.narrow(record, func(j *job.Job) {
					for element := range j.Elements() {
						add(element)
					}
				})
			}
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
		return nil, nil, errNoSuchJob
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
