package admit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/resreq"
)

var noApp conf.App

// enter completes the spec for one queue, if that takes the job.
func (d *draft) enter(q *conf.Queue) error {
	d.Spec.Queue = q.Name
	app := cmp.Or(d.config.App(d.Spec.App), &noApp)
	if app.Missing != "" {
		return d.blame("app", refuse(fmt.Sprintf("%s: The application needs %s, which Basalt does not implement", app.Name, app.Missing), ""))
	}
	if err := d.checkAccess(q); err != nil {
		return err
	}
	if err := d.mergeNeeds(app, q); err != nil {
		return err
	}
	if err := d.spreadOverNodes(); err != nil {
		return err
	}
	if err := cmp.Or(d.mergeTasks(app, q), d.checkHostLimit(q), d.mergeLimits(app, q)); err != nil {
		return err
	}
	d.defaultMemory(q)
	d.mergeSetup(app, &q.Profile)
	return nil
}

// checkOwner refuses a user whom the queue does not serve.
func (d *draft) checkOwner(q *conf.Queue) error {
	switch {
	case !d.Excuse && len(q.Users) > 0 && !d.config.Among(d.Owner, q.Users):
		return d.blame("q", refuse("User cannot use the queue", "bqueues -l "+q.Name+" shows who may."))
	case len(q.Shares) > 0 && len(d.config.SharePath(d.Spec)) == 0:
		advice := "The FAIRSHARE of " + q.Name + " gives " + d.Spec.User + " no shares; bqueues -l shows who has some."
		return d.blame("q", refuse("User cannot use the queue", advice))
	}
	return nil
}

func (d *draft) checkAccess(q *conf.Queue) error {
	spec, interactive := d.Spec, d.setup.Terminal != ""
	entering := d.Before == nil || d.Before.Spec.Queue != q.Name
	if entering {
		if err := d.checkOwner(q); err != nil {
			return err
		}
	}
	inQueue := func(c job.HostChoice) bool { return q.UsesHost(c.Name) }
	switch {
	case entering && d.State.Queue(q.Name).Closed:
		return d.blame("q", refuse("Queue has been closed", q.Name+" takes no job at present; bqueues shows which queues are open."))
	case spec.Exclusive && !q.Exclusive && spec.WholeHosts == 0:
		return d.blame("x", refuse("Queue does not accept EXCLUSIVE jobs", q.Name+" lacks EXCLUSIVE=Y; choose another queue, or leave out -x."))
	case interactive && q.Interactive == conf.NoInteractive:
		return d.blame("q", refuse("Queue does not accept interactive jobs", "Choose another queue than "+q.Name+"."))
	case !interactive && q.Interactive == conf.OnlyInteractive:
		return d.blame("q", refuse("Queue only accepts interactive jobs", "Choose another queue than "+q.Name+", or add -I."))
	case len(spec.Hosts) > 0 && !slices.ContainsFunc(spec.Hosts, inQueue):
		return d.blame("m", refuse(strings.Fields(spec.Written("m"))[0]+": Host or host group is not used by the queue", "bqueues -l "+q.Name+" shows its hosts."))
	}
	d.warnOfHostsOutside(q)
	spec.Exclusive = spec.Exclusive || spec.WholeHosts > 0
	return nil
}

func (d *draft) mergeNeeds(app *conf.App, q *conf.Queue) (err error) {
	spec, site := d.Spec, d.config.Site()
	warning := site
	warning.Warn = func(text string) { d.warn("%s", text) }
	if spec.Needs, err = warning.Resolve(d.config.Policy.GPUReq, d.level, app.Profile.Level(), q.Profile.Level()); err != nil {
		fault, _ := errors.AsType[*resreq.Error](err)
		return blame(job.Option{Name: fault.Option, Value: fault.Value}, fault.Err)
	}
	ceilings := q.Reservable
	if own, _ := site.Resolve("", resreq.Level{ResReqs: q.Profile.Level().ResReqs}); len(own.Choices) == 1 {
		// As in LSF, a queue's rusage[] is a ceiling where RESRSV_LIMIT gives none.
		for _, u := range usageOf(&own.Choices[0].Parts[0], max(spec.Tasks, 1)) {
			if strings.Contains(q.Profile.ResReq, "ngpus") || u.Resource != "ngpus_physical" { // gmodel alone counts none
				ceilings = append(slices.Clip(ceilings), conf.ReservationLimit{Resource: u.Resource, Most: u.Amount})
			}
		}
	}
	for _, choice := range spec.Needs.Choices {
		for i := range choice.Parts {
			if err := d.finishPart(&choice.Parts[i], ceilings); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *draft) finishPart(part *resreq.Part, ceilings []conf.ReservationLimit) error {
	for i, c := range part.Select {
		part.Select[i] = c.WithLocal(d.localFact)
	}
	for _, u := range usageOf(part, cmp.Or(part.Tasks, d.Spec.Tasks, 1)) {
		i := slices.IndexFunc(ceilings, func(c conf.ReservationLimit) bool { return c.Resource == u.Resource })
		if i >= 0 && (u.Amount < ceilings[i].Least || u.Amount > ceilings[i].Most) {
			return d.blame("R", refuse(u.Resource+": Cannot exceed queue's resource reservation limit(s)",
				"bqueues -l "+d.Spec.Queue+" shows its RES_REQ and RESRSV_LIMIT."))
		}
	}
	return nil
}

// usageOf counts the GPUs of one host among the reservations.
func usageOf(part *resreq.Part, tasks int) []resreq.Usage {
	if part.GPU == nil {
		return part.Usage
	} else if part.Span.Tile > 0 {
		tasks = min(tasks, part.Span.Tile)
	}
	return append(slices.Clip(part.Usage), resreq.Usage{Resource: "ngpus_physical", Amount: 1000 * int64(part.GPU.Devices(tasks))})
}

func (d *draft) localFact(resource string) resreq.Value {
	h := d.State.Host(d.Spec.FromHost)
	switch {
	case h == nil || h.Inventory == nil:
		return resreq.Value{}
	case resource == "type":
		return resreq.Value{Text: cmp.Or(h.Conf.Type, h.Inventory.Type)}
	}
	return resreq.Value{Text: cmp.Or(h.Conf.Model, h.Inventory.Model)}
}

func (d *draft) mergeTasks(app *conf.App, q *conf.Queue) error {
	spec, asked := d.Spec, d.Spec.Tasks > 0
	for _, choice := range spec.Needs.Alternatives() {
		fixed, open := choice.FixedTasks()
		if open {
			fixed++
		}
		switch {
		case fixed > resreq.MaxTasks, asked && (fixed > max(spec.Tasks, spec.MaxTasks) || !open && fixed < spec.Tasks):
			return d.blame("n", refuse(fmt.Sprintf("The parts of the resource requirement have %d tasks, which -n does not allow; change one of them", fixed), ""))
		case !asked && (len(choice.Parts) > 1 || !open):
			spec.Tasks = min(cmp.Or(spec.Tasks, fixed), fixed)
		}
	}
	spec.Tasks = cmp.Or(spec.Tasks, spec.WholeHosts, app.Profile.Tasks.Default, q.Profile.Tasks.Default, 1)
	for _, limit := range []conf.TaskLimit{q.Profile.Tasks, app.Profile.Tasks} {
		advice := func() string { return fmt.Sprintf("TASKLIMIT allows %d to %d here.", max(limit.Least, 1), limit.Most) }
		switch {
		case limit.Most == 0:
		case spec.Tasks > limit.Most, spec.WholeHosts > 0 && spec.WholeHosts*d.mostSlots(q) > limit.Most:
			return d.blame("n", refuse("Too many tasks requested", advice()))
		case max(spec.Tasks, spec.MaxTasks) < limit.Least && spec.WholeHosts == 0:
			return d.blame("n", refuse("Too few tasks requested", advice()))
		case spec.MaxTasks > 0:
			spec.Tasks, spec.MaxTasks = max(spec.Tasks, limit.Least), min(spec.MaxTasks, limit.Most)
		}
	}
	return nil
}

func (d *draft) mostSlots(q *conf.Queue) (most int) {
	for h := range d.State.Hosts() {
		if q.UsesHost(h.Name) {
			most = max(most, h.Slots())
		}
	}
	return most
}

func (d *draft) mergeLimits(app *conf.App, q *conf.Queue) error {
	if len(q.Profile.Defaults)+len(q.Profile.Maxima)+len(app.Profile.Defaults)+len(app.Profile.Maxima) == 0 {
		return nil
	}
	limits := job.Limits{}
	maps.Copy(limits, q.Profile.Defaults)
	maps.Copy(limits, app.Profile.Defaults)
	maps.Copy(limits, d.Spec.Limits)
	for _, kind := range job.LimitOptions() {
		for i, maxima := range []job.Limits{q.Profile.Maxima, app.Profile.Maxima} {
			most, bounded := maxima[kind.Limit]
			if _, own := d.Spec.Limits[kind.Limit]; bounded && limits[kind.Limit] > most && own {
				whose := []string{"queue", "application"}[i]
				return d.blame(kind.Option, refuse(fmt.Sprintf("%s: Cannot exceed %s's hard limit(s)", kind.Limit, whose),
					fmt.Sprintf("-%s asks for %s, and the %s allows %s.", kind.Option, kind.Limit.Format(limits[kind.Limit]), whose, kind.Limit.Format(most))))
			} else if bounded {
				limits[kind.Limit] = min(limits[kind.Limit], most)
			}
		}
	}
	d.Spec.Limits = limits
	return nil
}

func present(lines ...string) (kept []string) {
	for _, line := range lines {
		if line != "" {
			kept = append(kept, line)
		}
	}
	return kept
}

// mergeSetup runs the queue's commands outermost. The job's own replace its application's.
func (d *draft) mergeSetup(app *conf.App, queue *conf.Profile) {
	spec, setup, own, params := d.Spec, d.setup, &app.Profile, d.config.Params
	setup.PreExec = present(queue.PreExec, cmp.Or(strings.Join(setup.PreExec, ""), own.PreExec))
	setup.PostExec = present(cmp.Or(strings.Join(setup.PostExec, ""), own.PostExec), queue.PostExec)
	setup.Starter = cmp.Or(own.Starter, queue.Starter)
	if own.Starter != "" && queue.Starter != "" {
		setup.Starter = job.Started(queue.Starter, own.Starter)
	}
	setup.Cwd, setup.Env, setup.Nice = cmp.Or(setup.Cwd, app.Cwd), app.Env, min(*cmp.Or(own.Nice, queue.Nice, new(0)), 19)
	if len(setup.PreExec) > 0 {
		spec.MaxPreExec = cmp.Or(own.MaxPreExec, queue.MaxPreExec, params.MaxPreExec)
	}
	if !reflect.ValueOf(&setup).Elem().IsZero() {
		spec.Setup = new(setup)
	}
	spec.Rerunnable = *cmp.Or(d.rerun, own.Rerunnable, queue.Rerunnable, new(false)) && setup.Terminal == ""
	if setup.Terminal != "" && (d.rerun != nil && *d.rerun || spec.Requeue != nil) {
		d.warn("An interactive job never runs again, so -r and -Q have no effect")
	}
	if written := strings.TrimSpace(own.Requeue + " " + queue.Requeue); spec.Requeue == nil && written != "" {
		spec.Requeue, _ = job.ParseExitCodes(written) // the configuration has been checked
	}
	if spec.Requeue != nil {
		spec.MaxRequeues = cmp.Or(own.MaxRequeues, queue.MaxRequeues, params.MaxRequeues)
	}
}
