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
	result, err := c.change(func() (state.Command, error) {
		targets, refused, err := c.targets(request.Selection)
		if err = cmp.Or(err, checkCommand(request.Command)); err != nil {
			return state.Command{}, err
		}
		command := &state.Modify{Refused: refused}
		room := int64(maxModification)
		for _, target := range targets {
			if err := c.addChanges(command, target, request, &room); err != nil {
				return state.Command{}, err
			}
		}
		return state.Command{Modify: command, Deed: c.deedOnJobs("had <modify> asked of it", "", targets)}, nil
	})
	outcomes := slices.Clone(result.Outcomes)
	if len(outcomes) > 0 && outcomes[0].Refusal == "" { // the first stands for all, since judging one takes time
		s, key := c.state(), outcomes[0].Job
		outcomes[0].Warnings = c.warnings
		if j := cmp.Or(s.Job(key), append(s.Family(key.ID), nil)[0]); j != nil && j.End == nil {
			outcomes[0].Warnings = slices.Concat(c.warnings, c.prospects(s, j.Spec))
		}
	}
	return outcomes, err
}

// maxModification is some 200,000 ordinary jobs.
const maxModification = 256 << 20

// addChanges changes a whole array's pending elements, and those that run too where a running job allows the change.
func (c *call) addChanges(command *state.Modify, target job.Target, request api.JobChange, room *int64) error {
	change := func(report job.Key, jobs ...*job.Job) error {
		refusal, before := state.NoSuchJob, len(command.Changes)
		for _, j := range jobs {
			switch {
			case j == nil:
			case !c.actor().May(j):
				refusal = state.Denied
			case j.End != nil:
				refusal = state.Finished
			case j.Spec.User != c.Caller.User && !changesOnly(request, whileRunning+whilePending):
				refusal = state.Denied + "; of another user's job, only" + whileRunning + whilePending + " can be changed"
			case j.Booked() && !changesOnly(request, whileRunning):
				refusal = state.Started + "; only" + whileRunning + " can be changed now"
			default:
				spec, err := c.respecify(j, request)
				if err != nil {
					return err
				}
				if *room -= state.Weight(&job.Job{Spec: spec}); *room < 0 {
					return api.Errorf("The change would rewrite more than %d MiB of jobs; name whole arrays, or fewer jobs at a time", maxModification>>20)
				}
				command.Changes = append(command.Changes, state.Change{
					Job: j.Key(), Revision: j.Revision, Queued: j.Queued(), Spec: spec, Event: describeChange(j, spec, request, c.Caller.User), Report: report,
				})
			}
		}
		if len(command.Changes) == before {
			command.Refused = append(command.Refused, job.Outcome{Job: report, Refusal: refusal})
		}
		return nil
	}
	if len(target.Indices) == 0 {
		return change(job.Key{ID: target.ID}, c.view.Family(target.ID)...)
	}
	if slices.ContainsFunc(request.Options, func(o job.Option) bool { return o.Name == "J" && strings.Contains(o.Value, "%") }) {
		return api.Errorf("%v: A throttle is the whole array's; leave out the indices", target)
	}
	for index := range target.Indices.All() {
		key := job.Key{ID: target.ID, Index: index}
		if err := change(key, c.view.Job(key)); err != nil {
			return err
		}
	}
	return nil
}

// These options decide when and where a job runs, and not what it does with its owner's rights.
const (
	whileRunning = " -W -c -M -v -p -T -We -t -r -rn -Q -J -Jd -P -g -sp -q"
	whilePending = " -R -gpu -n -nnodes -m -x -b -w -ti -G"
)

func changesOnly(request api.JobChange, allowed string) bool {
	names := slices.Clone(request.Drop)
	for _, o := range request.Options {
		names = append(names, o.Name)
	}
	return request.Command == "" && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(strings.Fields(allowed), "-"+name) })
}

func (c *call) respecify(j *job.Job, request api.JobChange) (*job.Spec, error) {
	old := j.Spec
	// The job stays in its queue, even if the default has changed or -q gave several.
	options := admit.Replace(old.Options, []job.Option{{Name: "q", Value: old.Queue}}, []string{"H"})
	options = admit.Replace(options, slices.Clone(request.Options), request.Drop)
	for i, o := range options {
		switch bare, _, _ := strings.Cut(old.FullName(), "]"); {
		case o.Name != "J" || old.Array == nil:
		case strings.HasPrefix(o.Value, "%"):
			options[i].Value = bare + "]" + o.Value
		case !strings.Contains(o.Value, "["):
			options[i].Value = o.Value + strings.TrimPrefix(old.FullName(), old.Name)
		}
	}
	base := job.Spec{
		User: old.User, UID: old.UID, Root: old.Root, FromHost: old.FromHost, Dir: old.Dir, Umask: old.Umask, Options: options,
		Command: old.Command, Arguments: old.Arguments, Origin: old.Origin, Script: old.Script, Env: old.Env,
		UnixGroup: old.UnixGroup, OpenFiles: old.OpenFiles,
	}
	if request.Command != "" {
		base.Command, base.Script, base.Arguments, base.Origin = request.Command, "", "", ""
	}
	context := c.context(conf.Person{Name: old.User, Groups: c.Caller.Groups})
	context.Before, context.Excuse = j, old.User != c.Caller.User
	result, err := admit.Resolve(context, base)
	switch spec := result.Spec; {
	case err != nil:
		return nil, err
	case (spec.Array == nil) != (old.Array == nil) || old.Array != nil && !slices.Equal(spec.Array.Indices, old.Array.Indices):
		return nil, api.Errorf("An array's indices cannot be changed; submit another job")
	case j.Run > 0 && spec.Depend != nil && spec.Written("w") != old.Written("w"):
		return nil, api.Errorf("A job that has been dispatched cannot be given a dependency; use bstop and bwait")
	case spec.Queue != old.Queue && context.Excuse && !c.mayBringInto(spec.Queue, old.User):
		return nil, api.Errorf("User cannot use the queue")
	case result.Held || spec.Extras().Terminal != old.Extras().Terminal:
		return nil, api.Errorf("-H and -I cannot be changed; use bstop, or submit another job")
	case j.Booked() && slices.ContainsFunc(j.Allocation.Shares, func(s job.Share) bool { return !c.view.Config.Queue(spec.Queue).UsesHost(s.Host) }):
		return nil, api.Errorf("The job runs on a host that is not used by the queue %s", spec.Queue)
	}
	if c.warnings = result.Warnings; j.Booked() {
		result.Spec.Needs = old.Needs // which is what it has been given
	}
	return result.Spec, nil
}

func (c *call) mayBringInto(queue, owner string) bool {
	users, actor := c.view.Config.Queue(queue).Users, c.actor()
	return len(users) == 0 || actor.Admin || slices.Contains(actor.Queues, queue) || c.view.Config.Among(conf.Person{Name: owner}, users)
}

func describeChange(j *job.Job, spec *job.Spec, request api.JobChange, by string) string {
	if spec.Queue != j.Spec.Queue && len(request.Options) == 1 {
		return fmt.Sprintf("Switched to Queue <%s> by user or administrator <%s>", spec.Queue, by)
	}
	var changes []string
	for _, o := range request.Options {
		changes = append(changes, strings.TrimSpace("-"+o.Name+" "+o.Value[:min(len(o.Value), 200)]))
	}
	for _, name := range request.Drop {
		changes = append(changes, "-"+name+"n")
	}
	if request.Command != "" {
		changes = append(changes, "-Z")
	}
	return fmt.Sprintf("Parameters of Job are changed by user or administrator <%s>: %s", by, strings.Join(changes, " "))
}
