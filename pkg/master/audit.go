package master

import (
	"log/slog"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

func (c *call) deed(subject state.Subject, action, comment string, names ...string) *state.Deed {
	from := c.from
	if c.Caller.Token != "" {
		from += " with token " + c.Caller.Token
	}
	return &state.Deed{User: c.Caller.User, From: from, Subject: subject, Names: names, Action: action, Comment: comment}
}

// deedOnJobs returns nil unless the caller acts on others' jobs, and may.
func (c *call) deedOnJobs(action, comment string, targets []job.Target) *state.Deed {
	actor := c.actor()
	if !actor.Admin && len(actor.Queues) == 0 {
		return nil
	}
	var names []string
	anothers := map[job.ID]bool{}
	for _, target := range targets {
		if _, known := anothers[target.ID]; !known { // many may be elements of one array
			anothers[target.ID] = slices.ContainsFunc(c.view.Family(target.ID), func(j *job.Job) bool { return j.Spec.User != actor.User && actor.May(j) })
		}
		if anothers[target.ID] {
			names = append(names, target.String())
		}
	}
	if len(names) == 0 {
		return nil
	} else if len(names) > maxNamedJobs {
		names = append(names[:maxNamedJobs-1:maxNamedJobs-1], "... to "+names[len(names)-1])
	}
	return c.deed(state.OfJob, action, comment, names...)
}

// maxNamedJobs keeps one bkill from pushing much else out of the trail.
const maxNamedJobs = 1000

// note adds to the trail what no command does.
func (r *reign) note(deed state.Deed) { r.propose(state.Command{Deed: &deed}) }

// logDeed keeps a copy that outlasts the trail.
func logDeed(d *state.Deed) {
	slog.Info("audit", "subject", d.Subject, "names", d.Names, "action", d.Action, "user", d.User, "from", d.From, "comment", d.Comment)
}

// seesDeed counts what was done to a job among its details, since the comment may be a message or the reason for a kill.
func (v *viewer) seesDeed(d *state.Deed, name string) bool {
	if d.Subject != state.OfJob || d.User == v.Caller.User || v.others == conf.Details {
		return true
	}
	target, err := job.ParseTarget(name)
	return err == nil && v.sightOf(firstKey(target)) == conf.Details
}

func listDeeds(c *call, q api.AuditQuery) (deeds []api.Deed, _ error) {
	slices.Sort(q.Names)
	v := c.viewer()
	for d := range c.view.Deeds() {
		names := slices.DeleteFunc(slices.Clone(d.Names), func(name string) bool {
			_, named := slices.BinarySearch(q.Names, name)
			return len(q.Names) > 0 && !named || !v.seesDeed(d, name)
		})
		if len(names) > 0 && q.Period.Has(d.At) && (q.Subject == "" || q.Subject == string(d.Subject)) {
			deeds = append(deeds, api.Deed{At: d.At, User: d.User, From: d.From, Subject: string(d.Subject), Names: names, Action: d.Action, Comment: d.Comment})
		}
	}
	return deeds, nil
}
