package admit

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

// Edit is what bmod or bswitch asks of a job.
type Edit struct {
	Options []job.Option
	Drop    []string // names of options
	Command string   // if not empty, it takes the place of the job's command or script
}

// Names returns the options that the edit sets or drops.
func (e Edit) Names() []string {
	names := slices.Clone(e.Drop)
	for _, o := range e.Options {
		names = append(names, o.Name)
	}
	return names
}

// aspect is a part of a spec, with the options that decide it together.
type aspect struct {
	options string
	merged  bool // the queue and the application have a say, so -q and -app change it too
	take    func(to, from *parts)
}

// parts is a spec with its setup unpacked.
type parts struct {
	job.Spec
	setup job.Setup
}

// resourceOptions decide what a job is given on its hosts.
const resourceOptions = "R gpu n nnodes x"

// aspects covers every field of a spec that an option or the configuration decides.
var aspects = append([]aspect{
	{"q", false, func(to, from *parts) { to.Queue = from.Queue }},
	{"app", false, func(to, from *parts) { to.App = from.App }},
	{"q G", false, func(to, from *parts) { to.UnixGroups = from.UnixGroups }},
	{"G", false, func(to, from *parts) { to.UserGroup = from.UserGroup }},
	{"J", false, func(to, from *parts) { to.Name, to.Array = from.Name, from.Array }},
	{"Jd", false, func(to, from *parts) { to.Description = from.Description }},
	{"P", false, func(to, from *parts) { to.Project = from.Project }},
	{"g", false, func(to, from *parts) { to.Group = from.Group }},
	{"sp", false, func(to, from *parts) { to.Priority = from.Priority }},
	{"b t", false, func(to, from *parts) { to.Begin, to.Deadline = from.Begin, from.Deadline }},
	{"w ti", false, func(to, from *parts) { to.Depend = from.Depend }},
	{"We", false, func(to, from *parts) { to.Estimate = from.Estimate }},
	{"m", false, func(to, from *parts) { to.Hosts = from.Hosts }},
	{resourceOptions, true, func(to, from *parts) {
		to.Needs, to.Exclusive = from.Needs, from.Exclusive
		to.Tasks, to.MaxTasks, to.WholeHosts = from.Tasks, from.MaxTasks, from.WholeHosts
	}},
	{"r rn", true, func(to, from *parts) { to.Rerunnable = from.Rerunnable }},
	{"Q", true, func(to, from *parts) { to.Requeue, to.MaxRequeues = from.Requeue, from.MaxRequeues }},
	{"o oo", false, func(to, from *parts) { to.Stdout = from.Stdout }},
	{"e eo", false, func(to, from *parts) { to.Stderr = from.Stderr }},
	{"i", false, func(to, from *parts) { to.setup.Stdin = from.setup.Stdin }},
	{"cwd", true, func(to, from *parts) { to.setup.Cwd = from.setup.Cwd }},
	{"outdir", false, func(to, from *parts) { to.setup.OutDir = from.setup.OutDir }},
	{"L", false, func(to, from *parts) { to.setup.LoginShell = from.setup.LoginShell }},
	{"E", true, func(to, from *parts) { to.setup.PreExec, to.MaxPreExec = from.setup.PreExec, from.MaxPreExec }},
	{"Ep", true, func(to, from *parts) { to.setup.PostExec = from.setup.PostExec }},
	{"u B N Ne", false, func(to, from *parts) { to.setup.Mail = from.setup.Mail }},
	{"wa wt", false, func(to, from *parts) {
		to.setup.WarnSignal, to.setup.WarnBefore = from.setup.WarnSignal, from.setup.WarnBefore
	}},
	{"", true, func(to, from *parts) {
		to.setup.Starter, to.setup.Env, to.setup.Nice = from.setup.Starter, from.setup.Env, from.setup.Nice
	}},
}, limitAspects()...)

func limitAspects() (all []aspect) {
	for _, kind := range job.LimitOptions() {
		all = append(all, aspect{kind.Option, true, func(to, from *parts) {
			limits := job.Limits{}
			maps.Copy(limits, to.Limits)
			delete(limits, kind.Limit)
			if value, set := from.Limits[kind.Limit]; set {
				limits[kind.Limit] = value
			}
			to.Limits = limits
		}})
	}
	return all
}

// Change returns the spec of c.Before after an edit. Only the aspects that the edit names are worked out and checked anew,
// so that whatever has changed in the configuration since the job was submitted leaves the others alone.
func Change(c Context, edit Edit) (Result, error) {
	old, named := c.Before.Spec, edit.Names()
	if len(named) > maxOptions {
		return Result{}, tooManyOptions(len(named))
	}
	names := func(options ...string) bool {
		return slices.ContainsFunc(named, func(name string) bool { return slices.Contains(options, name) })
	}
	if names("H", "I", "Ip", "Is") {
		return Result{}, refuse("-H and -I cannot be changed; use bstop, or submit another job", "")
	} else if names(job.DialectOption) {
		return Result{}, refuse("A job's dialect cannot be changed; submit another job", "")
	}
	next := parts{*old, old.Extras()}
	next.Options = editedOptions(old, edit)
	if len(next.Options) > maxOptions {
		return Result{}, tooManyOptions(len(next.Options))
	}
	if edit.Command != "" {
		next.Command, next.Script, next.Arguments, next.Origin = edit.Command, "", "", ""
	}

	// The options that are read are those of the aspects that change, and those by which the others are understood.
	read := slices.Concat(named, []string{"q", "J", "I", "Ip", "Is", job.DialectOption})
	var changing []aspect
	for _, a := range aspects {
		if options := strings.Fields(a.options); names(options...) || a.merged && names("q", "app") {
			changing, read = append(changing, a), append(read, options...)
		}
	}
	if names(strings.Fields("q app m " + resourceOptions)...) {
		read = append(read, strings.Fields("m "+resourceOptions)...)
	}
	onlyLabels := edit.Command == "" && !slices.ContainsFunc(named, func(name string) bool { return name != "J" && name != "Jd" })
	if !onlyLabels {
		read = append(read, "G")
	}
	base := factsOf(&next.Spec)
	base.Options = slices.DeleteFunc(slices.Clone(next.Options), func(o job.Option) bool { return !slices.Contains(read, o.Name) })
	if base.App = old.App; names("app") {
		base.App = c.State.Config.Params.DefaultApp
	}
	d, err := resolve(c, base)
	if err != nil {
		return Result{}, err
	}
	queue := d.config.Queue(d.Spec.Queue)
	if !onlyLabels {
		if err := d.checkOwner(queue); err != nil {
			return Result{}, err
		}
	}

	resolved := parts{*d.Spec, d.Spec.Extras()}
	for _, a := range changing {
		if a.options != resourceOptions || !c.Before.Booked() { // a job on hosts keeps what it has been given
			a.take(&next, &resolved)
		}
	}
	if next.Setup = nil; !reflect.ValueOf(next.setup).IsZero() {
		next.Setup = new(next.setup)
	}
	if len(next.Limits) == 0 {
		next.Limits = nil
	}
	return Result{Spec: new(next.Spec), Warnings: d.Warnings}, checkChange(c.Before, &next.Spec)
}

// editedOptions returns a job's options after an edit.
func editedOptions(old *job.Spec, edit Edit) []job.Option {
	// The job stays in its queue, even if the default has changed or -q gave several.
	options := replace(old.Options, []job.Option{{Name: "q", Value: old.Queue}}, []string{"H"})
	options = replace(options, edit.Options, edit.Drop)
	for i, o := range options {
		if o.Name != "J" || old.Array == nil {
			continue
		}
		if bare, _, _ := strings.Cut(old.FullName(), "]"); strings.HasPrefix(o.Value, "%") {
			options[i].Value = bare + "]" + o.Value
		} else if !strings.Contains(o.Value, "[") {
			options[i].Value = o.Value + strings.TrimPrefix(old.FullName(), old.Name)
		}
	}
	return options
}

// replace returns the options with those of the same kind as the new ones, and those named in drop, taken out.
func replace(old, changed []job.Option, drop []string) []job.Option {
	drop = Edit{Options: changed, Drop: drop}.Names()
	kept := slices.DeleteFunc(slices.Clone(old), func(o job.Option) bool {
		return slices.ContainsFunc(drop, func(name string) bool { return kind(name) == kind(o.Name) })
	})
	return append(kept, changed...)
}

var kinds = map[string]string{"oo": "o", "eo": "e", "rn": "r", "Ne": "N", "Ip": "I", "Is": "I"}

func kind(option string) string { return cmp.Or(kinds[option], option) }

// factsOf returns the fields of a spec that come with no option.
func factsOf(spec *job.Spec) job.Spec {
	return job.Spec{
		User: spec.User, UID: spec.UID, Root: spec.Root, FromHost: spec.FromHost, UnixGroup: spec.UnixGroup,
		Dir: spec.Dir, Umask: spec.Umask, OpenFiles: spec.OpenFiles, Env: spec.Env,
		Command: spec.Command, Arguments: spec.Arguments, Origin: spec.Origin, Script: spec.Script,
	}
}

func checkChange(j *job.Job, spec *job.Spec) error {
	old := j.Spec
	switch {
	case (spec.Array == nil) != (old.Array == nil) || old.Array != nil && !slices.Equal(spec.Array.Indices, old.Array.Indices):
		return refuse("An array's indices cannot be changed; submit another job", "")
	case !j.HeedsDependency() && spec.Depend != nil && spec.Written("w") != old.Written("w"):
		return refuse("A job that has been dispatched cannot be given a dependency; use bstop and bwait", "")
	}
	return nil
}

// CheckPlaced refuses a queue that could not have given a running job its hosts and slots.
func CheckPlaced(j *job.Job, q *conf.Queue) error {
	for _, share := range j.Allocation.Shares {
		if !q.UsesHost(share.Host) {
			return refuse("The job runs on a host that is not used by the queue "+q.Name, "")
		}
	}
	if most := q.Profile.Tasks.Most; most > 0 && j.Tasks() > most {
		return refuse("Too many tasks requested", fmt.Sprintf("The job has %d, and TASKLIMIT allows %d in %s.", j.Tasks(), most, q.Name))
	}
	return nil
}

// Readmit refuses to requeue a job for its owner if they could not submit it now. A job that runs needs only their right to the queue.
func Readmit(c Context, j *job.Job) error {
	old, config := j.Spec, c.State.Config
	queue := config.Queue(old.Queue)
	if queue == nil {
		return refuse(old.Queue+": No such queue", "")
	}
	base := factsOf(old)
	base.App = old.App
	if j.Booked() {
		base.UserGroup, base.UnixGroups = old.UserGroup, config.Named(c.Owner.Groups)
		d := &draft{Context: c, Result: Result{Spec: &base}, config: config}
		return d.checkOwner(queue)
	}
	base.Options = replace(old.Options, []job.Option{{Name: "q", Value: old.Queue}}, []string{"w", "ti"})
	if _, err := resolve(c, base); err != nil {
		return err
	}
	// The job keeps the limits that it had, and those may have come from a queue that has been cut since.
	for _, kind := range job.LimitOptions() {
		for _, maxima := range []job.Limits{queue.Profile.Maxima, cmp.Or(config.App(old.App), &noApp).Profile.Maxima} {
			most, bounded := maxima[kind.Limit]
			if value, set := old.Limits[kind.Limit]; bounded && (!set || value > most) {
				return fmt.Errorf("%s: Cannot exceed queue's hard limit(s), which is now %s; submit the job again", kind.Limit, kind.Limit.Format(most))
			}
		}
	}
	return nil
}
