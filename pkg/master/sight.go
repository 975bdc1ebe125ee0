package master

import (
	"regexp"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/sched"
)

// viewer is the one rule for what a caller may see of others' jobs. Every answer that tells of a job goes through it.
type viewer struct {
	*call
	owners *owners
	config *conf.Config

	sameGroup, others conf.Sight
	isAdmin           bool     // and so sees scripts, where they see details
	ownHistoryOnly    bool     // SECURE_INFODIR_USER_ACCESS=Y binds them
	queues            []string // in which they see details, as an administrator
	groups            []string // of lsb.users, that they are in
	peers             map[string]bool
}

func (c *call) viewer() *viewer {
	config := c.view.Config
	v := &viewer{call: c, owners: c.owners(), config: config, sameGroup: conf.Details, others: conf.Details, isAdmin: c.admin()}
	params, who := &config.Params, c.person(c.Caller.User)
	isPrimary := v.isAdmin && (c.root() || config.Among(who, config.Admins[:1]))
	if !params.KeepsSecrets() || isPrimary {
		return v
	}
	v.ownHistoryOnly = params.OwnHistoryOnly()
	if v.isAdmin && slices.Contains(params.InformedRoles, conf.ClusterAdmin) {
		return v
	}
	v.sameGroup, v.others = params.Sights()
	if slices.Contains(params.InformedRoles, conf.QueueAdmin) {
		v.queues = c.actor().Queues
	}
	for _, g := range config.UserGroups {
		if v.sameGroup != v.others && config.Among(who, []string{g.Name}) {
			v.groups = append(v.groups, g.Name)
		}
	}
	return v
}

// sight returns how much of a job the caller may see.
func (v *viewer) sight(spec *job.Spec) conf.Sight {
	switch {
	case v.others == conf.Details, spec.User == v.Caller.User, slices.Contains(v.queues, spec.Queue):
		return conf.Details
	case len(v.groups) > 0 && v.sharesGroup(spec):
		return v.sameGroup
	}
	return v.others
}

// sightInHistory is sight for bhist and bacct, and for any job that only history has.
func (v *viewer) sightInHistory(spec *job.Spec) conf.Sight {
	if v.ownHistoryOnly && spec.User != v.Caller.User {
		return conf.Hidden
	}
	return v.sight(spec)
}

// sharesGroup goes by the group that -G gave the job, or else by all of its owner's.
func (v *viewer) sharesGroup(spec *job.Spec) bool {
	if spec.UserGroup != "" {
		return slices.Contains(v.groups, spec.UserGroup)
	}
	shares, judged := v.peers[spec.User]
	if judged {
		return shares
	}
	if v.peers == nil {
		v.peers = map[string]bool{}
		_ = v.owners.prepare(false) // it only saves time
	}
	shares = v.config.Among(v.owners.of(spec), v.groups)
	if v.owners.membership(spec.User).known { // otherwise each job has its own record of the groups
		v.peers[spec.User] = shares
	}
	return shares
}

// hidesJobs reports whether there may be jobs of which the caller sees nothing.
func (v *viewer) hidesJobs() bool { return v.others == conf.Hidden }

// seesUser reports whether the caller may know what a user has in all.
func (v *viewer) seesUser(name string) bool { return v.sight(&job.Spec{User: name}) != conf.Hidden }

// sightOf is sight for a job that an answer refers to. Whose it was is not known once it has left the state.
func (v *viewer) sightOf(key job.Key) conf.Sight {
	if v.others == conf.Details {
		return conf.Details
	}
	if j := v.view.Job(key); j != nil {
		return v.sight(j.Spec)
	}
	if family := v.view.Family(key.ID); len(family) > 0 {
		return v.sight(family[0].Spec)
	}
	return v.others
}

// shown returns a job as the caller may see it, if they may see it at all. Scripts and environments
// are for the owner and administrators, and a digest would confirm a guess at one.
func (v *viewer) shown(j *job.Job) *job.Job {
	if v.sight(j.Spec) != conf.Details {
		return summaryOf(j)
	}
	j = v.withoutHiddenJobs(j)
	if j.Spec.User == v.Caller.User || v.isAdmin {
		return j
	}
	public, spec := *j, *j.Spec
	if spec.Script != "" {
		spec.Command = "(script)"
	}
	spec.Script, spec.Env, public.Spec = "", "", &spec
	return &public
}

// summaryOf copies what a summary holds, so that a new field is secret until it is named here.
func summaryOf(j *job.Job) *job.Job {
	from := j.Spec
	spec := &job.Spec{
		User: from.User, FromHost: from.FromHost, Queue: from.Queue, Name: from.Name, Project: from.Project,
		Tasks: from.Tasks, WholeHosts: from.WholeHosts, Array: from.Array, Estimate: from.Estimate,
	}
	if from.Name == "" && from.Array == nil {
		spec.Name = api.Hidden // it would be the command
	}
	if limit, has := from.Limits[job.RunLimit]; has {
		spec.Limits = job.Limits{job.RunLimit: limit}
	}
	if dialect := from.Written(job.DialectOption); dialect != "" && from.Array != nil { // it says where indices begin
		spec.Options = []job.Option{{Name: job.DialectOption, Value: dialect}}
	}
	summary := &job.Job{
		ID: j.ID, Index: j.Index, Indices: j.Indices, Spec: spec, SubmittedAt: j.SubmittedAt, Run: j.Run, Since: j.Since, Spent: j.Spent,
		Held: j.Held, Gate: j.Gate, NotBefore: j.NotBefore, Stopped: j.Stopped, Paused: j.Paused || j.DisplacedBy != nil,
	}
	if a := j.Allocation; a != nil {
		summary.Allocation = &job.Allocation{At: a.At, Closing: j.Leaving()}
		for _, s := range a.Shares {
			share := job.Share{Host: s.Host, Tasks: s.Tasks, GPU: s.GPU, Grants: s.Grants}
			summary.Allocation.Shares = append(summary.Allocation.Shares, share)
		}
	}
	if j.Start != nil {
		summary.Start = &job.Start{PID: j.Start.PID}
	}
	if end := j.End; end != nil {
		summary.End = &job.End{At: end.At, Noted: end.Noted, Usage: *summaryOfUsage(&end.Usage), Requeued: end.Requeued}
		if !end.Succeeded() {
			summary.End.Code = job.NoCode
		}
	}
	return summary
}

// summaryOfUsage returns nil for nil.
func summaryOfUsage(u *job.Usage) *job.Usage {
	if u == nil {
		return nil
	}
	return &job.Usage{CPUMillis: u.CPUMillis, MemoryKiB: u.MemoryKiB, PeakKiB: u.PeakKiB, SwapKiB: u.SwapKiB, PIDs: u.PIDs}
}

// withoutHiddenJobs takes out of a job's record those that have preempted it, if they are hidden.
func (v *viewer) withoutHiddenJobs(j *job.Job) *job.Job {
	if !v.hidesJobs() || len(j.Events) == 0 {
		return j
	}
	next := *j
	next.Events = slices.Clone(j.Events)
	for i, e := range next.Events {
		if strings.HasPrefix(e.Text, "Preempted by") || strings.HasPrefix(e.Text, "Suspended; preempted by") {
			next.Events[i].Text = v.sentence(e.Text)
		}
	}
	if j.DisplacedBy != nil && v.sightOf(*j.DisplacedBy) == conf.Hidden {
		next.DisplacedBy = &job.Key{}
	}
	return &next
}

var (
	jobsInSentence = regexp.MustCompile(`\bjobs?( <\d+(\[\d+\])?>)+`)
	keyInSentence  = regexp.MustCompile(`<[^>]*>`)
)

// sentence takes the IDs of hidden jobs out of one of Basalt's own sentences.
func (v *viewer) sentence(s string) string {
	hide := func(bracketed string) string {
		target, err := job.ParseTarget(strings.Trim(bracketed, "<>"))
		if err == nil && v.sightOf(firstKey(target)) != conf.Hidden {
			return bracketed
		}
		return api.Hidden
	}
	return jobsInSentence.ReplaceAllStringFunc(s, func(jobs string) string { return keyInSentence.ReplaceAllStringFunc(jobs, hide) })
}

func firstKey(t job.Target) job.Key {
	if len(t.Indices) == 0 {
		return job.Key{ID: t.ID}
	}
	return job.Key{ID: t.ID, Index: t.Indices.At(0)}
}

// reasons returns why a job waits, without the hidden jobs that it waits for, and in a summary without its options.
func (v *viewer) reasons(j *job.Job, all []string) []string {
	isSummary := v.sight(j.Spec) != conf.Details
	if !isSummary && !v.hidesJobs() {
		return all
	}
	all = slices.Clone(all) // the explainer keeps them for the job's likes
	for i, reason := range all {
		if isSummary {
			reason = sched.WithoutRequest(reason)
		}
		if v.hidesJobs() && strings.Contains(reason, " <") {
			reason = v.sentence(reason)
		}
		all[i] = reason
	}
	return all
}

// plan returns a plan without its hidden blockers. It may be nil.
func (v *viewer) plan(p *api.Plan) *api.Plan {
	if p != nil && v.hidesJobs() {
		p.Blockers = slices.DeleteFunc(slices.Clone(p.Blockers), func(key job.Key) bool { return v.sightOf(key) == conf.Hidden })
	}
	return p
}

// hideHolders leaves of the hidden jobs on a host only what they take up. Each gets a key with the ID 0, so that they can be counted.
func (v *viewer) hideHolders(h *api.HostInfo) {
	if !v.hidesJobs() {
		return
	}
	var hidden []job.Key
	standIn := func(key job.Key) job.Key {
		if !slices.Contains(hidden, key) {
			hidden = append(hidden, key)
		}
		return job.Key{Index: 1 + slices.Index(hidden, key)}
	}
	for i, hold := range h.Holds {
		if v.sightOf(hold.Job) == conf.Hidden {
			h.Holds[i].Job, h.Holds[i].User = standIn(hold.Job), api.Hidden
		}
	}
	for i, kept := range h.Kept {
		if v.sightOf(kept.Job) == conf.Hidden {
			h.Kept[i].Job = standIn(kept.Job)
		}
	}
}
