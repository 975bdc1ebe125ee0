package slurm

import (
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/cli/compat"
	"basalt/pkg/cli/lsf"
	"basalt/pkg/job"
	"basalt/pkg/text"
)

// state is a job's, in Slurm's words. They are in the order in which it lists jobs.
type state struct {
	name, short string
	statuses    []job.Status // that such a job may have
}

var (
	started = []job.Status{job.Running, job.UserSuspended, job.SystemSuspended}
	exited  = []job.Status{job.Exited}
	states  = []state{
		{"COMPLETING", "CG", started}, {"PENDING", "PD", []job.Status{job.Pending, job.Held}}, {"RUNNING", "R", started[:1]}, {"SUSPENDED", "S", started[1:]},
		{"COMPLETED", "CD", []job.Status{job.Done}}, {"CANCELLED", "CA", exited}, {"FAILED", "F", exited}, {"TIMEOUT", "TO", exited},
		{"NODE_FAIL", "NF", exited}, {"PREEMPTED", "PR", exited}, {"DEADLINE", "DL", exited}, {"OUT_OF_MEMORY", "OOM", exited},
		// No job is ever in these, and tools ask for them.
		{"CONFIGURING", "CF", nil}, {"STOPPED", "ST", nil}, {"BOOT_FAIL", "BF", nil}, {"REQUEUED", "RQ", nil}, {"RESIZING", "RS", nil}, {"SPECIAL_EXIT", "SE", nil},
	}
)

func stateNamed(name string) int {
	return slices.IndexFunc(states, func(s state) bool { return strings.EqualFold(name, s.short) || strings.EqualFold(name, s.name) })
}

func stateIndex(short string) int {
	return slices.IndexFunc(states, func(s state) bool { return s.short == short })
}

func stateOf(info *api.JobInfo) string {
	switch j := info.Job; {
	case info.Status == job.Done:
		return "CD"
	case info.Status == job.Exited && j.End != nil:
		return endState(j.End.Reason)
	case j.Leaving():
		return "CG"
	case info.Status == job.Pending, info.Status == job.Held:
		return "PD"
	case info.Status == job.UserSuspended, info.Status == job.SystemSuspended:
		return "S"
	}
	return "R"
}

func endState(reason job.Reason) string {
	switch reason {
	case job.TermOwner, job.TermAdmin, job.TermForceOwner, job.TermForceAdmin, job.TermOrphan, job.TermDetached:
		return "CA"
	case job.TermRunLimit:
		return "TO"
	case job.TermMemoryLimit:
		return "OOM"
	case job.TermPreempt:
		return "PR"
	case job.TermDeadline:
		return "DL"
	}
	return either(reason.HostFailed(), "NF", "F")
}

// filter is the options by which squeue and scancel choose jobs. The cluster's takes one name of each kind, and these take lists.
type filter struct {
	users, partitions, names, accounts, nodes []string
	states                                    []string // short
	statuses                                  []job.Status
	mine                                      bool
}

func (f *filter) options(stateNames string) []compat.Option {
	return []compat.Option{
		compat.List("u user", "users", &f.users, "only the jobs of these users"),
		compat.Flag("me", &f.mine, "only your own"),
		compat.List("p partition", "queues", &f.partitions, "only jobs in these queues"),
		compat.List("n name jobname", "names", &f.names, "only jobs with these names"),
		compat.List("A account", "projects", &f.accounts, "only jobs of these projects"),
		hostsOption("w nodelist", &f.nodes, "only jobs on any of these nodes"),
		{Names: stateNames, Value: "states", Help: "only jobs in these states, such as PD,R, or all", Set: f.setStates},
	}
}

func hostsOption(names string, to *[]string, help string) compat.Option {
	return compat.Option{Names: names, Value: "nodes", Help: help, Set: func(value string) (err error) {
		if *to, err = job.UnfoldHosts(value); err == nil && len(*to) == 0 {
			return compat.ErrEmpty
		}
		return err
	}}
}

func (f *filter) setStates(value string) error {
	if f.states, f.statuses = nil, nil; len(text.SplitList(value)) == 0 {
		return compat.ErrEmpty
	}
	for _, name := range text.SplitList(value) {
		chosen := states
		if i := stateNamed(name); i >= 0 {
			chosen = states[i : i+1]
		} else if !strings.EqualFold(name, "all") {
			return fmt.Errorf("Invalid job state specified: %s; want such as PENDING, RUNNING, SUSPENDED, COMPLETED or all", name) //nolint:staticcheck // Slurm's sentence
		}
		for _, s := range chosen {
			f.states, f.statuses = append(f.states, s.short), append(f.statuses, s.statuses...)
		}
	}
	return nil
}

func (f *filter) isEmpty() bool {
	return !f.mine && len(f.users)+len(f.partitions)+len(f.names)+len(f.accounts)+len(f.nodes)+len(f.states) == 0
}

// query leaves to the cluster as much of the choice as it can make. takes makes the rest.
func (f *filter) query(s *compat.Session, targets []job.Target) (api.JobQuery, error) {
	only := func(names []string) string { return either(len(names) == 1, strings.Join(names, ""), "") }
	q := api.JobQuery{Statuses: f.statuses, Filter: api.Filter{Targets: targets, User: only(f.users), Name: only(f.names), Project: only(f.accounts)}}
	if !f.mine && q.Filter.User == "" {
		q.Filter.User = api.AllUsers
	} else if f.mine && len(targets)+len(f.users) > 0 { // with jobs named, no user means any
		users, err := lsf.Call(s.Door, api.Count, api.ByUser)
		if err != nil {
			return q, err
		}
		q.Filter.User = users[slices.IndexFunc(users, func(u api.Counted) bool { return u.Caller })].Name
	}
	return q, nil
}

func (f *filter) takes(info *api.JobInfo) bool {
	j := info.Job
	among := func(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
	chosenByLeader := len(f.users) == 1 && !f.mine && f.users[0] != api.AllUsers // which knows the members of a group
	return (chosenByLeader || among(f.users, j.Spec.User)) && among(f.partitions, j.Spec.Queue) &&
		among(f.names, j.Spec.BareName()) && among(f.accounts, j.Spec.Project) &&
		among(f.states, stateOf(info)) && (len(f.nodes) == 0 || slices.ContainsFunc(f.nodes, func(name string) bool { return j.Allocation.On(name) >= 0 }))
}
