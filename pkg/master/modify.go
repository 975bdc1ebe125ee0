package master

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

func modify(c *call, request api.JobChange) ([]job.Outcome, error) {
	var m *modifier
	outcomes, err := c.changeInSteps(func(from job.Key) (_ stepBuilder, err error) {
		m = &modifier{call: c, edit: admit.Edit{Options: request.Options, Drop: request.Drop, Command: request.Command}}
		return m.prepare(request.Selection, from)
	})
	// A retry that receipts answer has no modifier. The first job's warnings stand for all, since judging one takes time.
	if m != nil && len(outcomes) > 0 && outcomes[0].Refusal == "" {
		s, key := c.state(), outcomes[0].Job
		outcomes[0].Warnings = m.warnings
		if j := cmp.Or(s.Job(key), append(s.FamilyFrom(key, 1), nil)[0]); j != nil && j.End == nil {
			outcomes[0].Warnings = slices.Concat(m.warnings, c.prospects(s, j.Spec))
		}
	}
	return outcomes, err
}

// modifier turns a bmod or a bswitch into commands.
type modifier struct {
	*call
	edit     admit.Edit
	actor    state.Actor
	specs    map[specKey]*job.Spec // the new ones
	warnings []string
}

// modification is the sums of the changes so far, which limits bound.
type modification struct {
	bytes  int64                 // of all new specs
	growth int64                 // of the caller's own records
	moved  map[state.Gauge]int64 // with running jobs
}

// maxModification is some 200,000 ordinary jobs.
const maxModification = 256 << 20

// prepare tries every step first, so that a change which fails for one job is made to none.
func (m *modifier) prepare(selection api.Selection, from job.Key) (builder stepBuilder, _ error) {
	targets, refused, err := m.targetsFrom(selection, from)
	if err = cmp.Or(err, m.checkEdit(targets)); err != nil {
		return builder, err
	}
	m.actor, m.specs = m.call.actor(), map[specKey]*job.Spec{}
	steps := newStepper(targets)
	steps.extra = state.Weight(&job.Job{Spec: &job.Spec{Options: m.edit.Options, Command: m.edit.Command}})

	sums := &modification{moved: map[state.Gauge]int64{}}
	for next, more := from, true; more; more = next != (job.Key{}) {
		var step []reached
		step, next = steps.pick(m.view, next)
		if _, err := m.changes(step, sums); err != nil {
			return builder, err
		}
		// Dispatches change what an array's records are, and what the limits leave for a running job.
		builder.exclusive = builder.exclusive || slices.ContainsFunc(step, func(p reached) bool {
			return p.job != nil && (p.job.Spec.Array != nil || p.job.Booked())
		})
	}
	if why := m.view.Exceeds(m.Caller.User, 0, sums.growth); why != "" {
		return builder, &api.Error{Message: why}
	}

	deed := m.deedOnJobs("had <modify> asked of it", "", targets)
	builder.build = func(from job.Key) (command state.Command, err error) {
		var step []reached
		step, command.Next = steps.pick(m.view, from)
		if command.Modify, err = m.changes(step, &modification{moved: map[state.Gauge]int64{}}); err != nil {
			return command, err
		}
		if from == (job.Key{}) {
			command.Deed = deed
			command.Modify.Refused = slices.Concat(refused, command.Modify.Refused)
		}
		return command, nil
	}
	return builder, nil
}

func (m *modifier) checkEdit(targets []job.Target) error {
	if m.edit.Command != "" && strings.TrimSpace(m.edit.Command) == "" {
		return api.Errorf("No command is specified")
	}
	throttles := slices.ContainsFunc(m.edit.Options, func(o job.Option) bool { return o.Name == "J" && strings.Contains(o.Value, "%") })
	if i := slices.IndexFunc(targets, func(t job.Target) bool { return len(t.Indices) > 0 }); throttles && i >= 0 {
		return api.Errorf("%v: A throttle is the whole array's; leave out the indices", targets[i])
	}
	return checkCommand(m.edit.Command)
}

// changes changes a whole array's pending elements, and those that run too where a running job allows the change.
// Such an array is refused only if none of its records takes the change.
func (m *modifier) changes(step []reached, sums *modification) (*state.Modify, error) {
	command := &state.Modify{}
	for _, p := range step {
		report, changed, refused := p.Report(), len(command.Changes), len(command.Refused)
		if refused > 0 && command.Refused[refused-1].Job == report {
			command.Refused = command.Refused[:refused-1]
		}
		if why := m.obstacle(p.job); why == "" {
			change, err := m.change(p.job, sums)
			if err != nil {
				return nil, err
			}
			change.Report = report
			command.Changes = append(command.Changes, change)
		} else if changed == 0 || command.Changes[changed-1].Report != report {
			command.Refused = append(command.Refused, job.Outcome{Job: report, Refusal: why})
		}
	}
	return command, nil
}

// These options decide when and where a job runs, and not what it does with its owner's rights.
// A running job keeps its project, since all of a run is billed to one.
const (
	whileRunning = " -W -c -M -v -p -T -We -t -r -rn -Q -J -Jd -g -sp -q"
	whilePending = " -R -gpu -n -nnodes -m -x -b -w -ti -G -P"
)

// obstacle says why one job cannot take the edit, or returns "".
func (m *modifier) obstacle(j *job.Job) string {
	switch {
	case j == nil:
		return state.NoSuchJob
	case !m.actor.May(j):
		return state.Denied
	case m.checkActsAsRoot(j) != nil:
		return m.notAdmin().Error()
	case j.End != nil:
		return state.Finished
	case j.Spec.User != m.Caller.User && !m.changesOnly(whileRunning+whilePending):
		return state.Denied + "; of another user's job, only" + whileRunning + whilePending + " can be changed"
	case j.Booked() && !m.changesOnly(whileRunning):
		return state.Started + "; only" + whileRunning + " can be changed now"
	}
	return ""
}

func (m *modifier) changesOnly(allowed string) bool {
	return m.edit.Command == "" && !slices.ContainsFunc(m.edit.Names(), func(name string) bool {
		return strings.Contains(name, " ") || !strings.Contains(allowed+" ", " -"+name+" ")
	})
}

func (m *modifier) change(j *job.Job, sums *modification) (change state.Change, _ error) {
	spec, err := m.respecify(j)
	if err != nil {
		return change, err
	}
	if j.Booked() && spec.Queue != j.Spec.Queue {
		if err := m.checkSwitch(j, spec, sums); err != nil {
			return change, err
		}
	}
	changed := *j
	changed.Spec, changed.Revision = spec, j.Revision+1
	if j.Spec.User == m.Caller.User {
		sums.growth += state.Weight(&changed) - state.Weight(j)
	}
	if sums.bytes += state.Weight(&job.Job{Spec: spec}); sums.bytes > maxModification {
		return change, api.Errorf("The change would rewrite more than %d MiB of jobs; name whole arrays, or fewer jobs at a time", maxModification>>20)
	}
	return state.Change{Job: j.Key(), Revision: j.Revision, Queued: j.Queued(), Spec: spec, Event: m.describe(j, spec)}, nil
}

// checkSwitch refuses to move a running job to a queue in which it could not have started now.
func (m *modifier) checkSwitch(j *job.Job, spec *job.Spec, sums *modification) error {
	if err := admit.CheckPlaced(j, m.view.Config.Queue(spec.Queue)); err != nil {
		return err
	}
	over := m.view.Overdraw(sums.moved, j.Spec, spec, j.Allocation.Shares)
	if over == nil {
		return nil
	}
	limit := m.view.Config.Limits[over.Limit]
	return api.Errorf("Job <%v> is running, and in the queue %s it would pass the limit %s on %s; wait for room there, or requeue it first",
		j.Key(), spec.Queue, cmp.Or(string(limit.Key), limit.Name), limit.Caps[over.Cap].Resource)
}

func (m *modifier) respecify(j *job.Job) (*job.Spec, error) {
	key, old := specKeyOf(j), j.Spec
	if spec := m.specs[key]; spec != nil {
		return spec, nil
	}
	context := m.context(conf.Person{Name: old.User, Groups: m.Caller.Groups})
	context.Before, context.Excuse = j, old.User != m.Caller.User
	result, err := admit.Change(context, m.edit)
	if err != nil {
		return nil, err
	} else if result.Spec.Queue != old.Queue && context.Excuse && !m.mayBringInto(result.Spec.Queue, old.User) {
		return nil, api.Errorf("User cannot use the queue")
	}
	m.specs[key], m.warnings = result.Spec, result.Warnings
	return result.Spec, nil
}

func (m *modifier) mayBringInto(queue, owner string) bool {
	users := m.view.Config.Queue(queue).Users
	return len(users) == 0 || m.actor.Administers(queue) || m.view.Config.Among(conf.Person{Name: owner}, users)
}

// describe returns the event that bhist shows.
func (m *modifier) describe(j *job.Job, spec *job.Spec) string {
	if spec.Queue != j.Spec.Queue && len(m.edit.Options) == 1 {
		return fmt.Sprintf("Switched to Queue <%s> by user or administrator <%s>", spec.Queue, m.Caller.User)
	}
	var changes []string
	for _, o := range m.edit.Options {
		changes = append(changes, strings.TrimSpace("-"+o.Name+" "+o.Value[:min(len(o.Value), 200)]))
	}
	for _, name := range m.edit.Drop {
		changes = append(changes, "-"+name[:min(len(name), 200)]+"n")
	}
	if m.edit.Command != "" {
		changes = append(changes, "-Z")
	}
	return fmt.Sprintf("Parameters of Job are changed by user or administrator <%s>: %s", m.Caller.User, strings.Join(changes, " "))
}
