package replay

import (
	"cmp"
	"slices"

	"basalt/pkg/job"
)

// FromHistory turns the records of finished jobs into submissions to a cluster, and returns how they really fared.
// A job that had a dependency is submitted at the time when it started, since that is all that is known of when it could.
func FromHistory(c Cluster, records []*job.Job) (jobs []Job, actual []Outcome) {
	records = slices.DeleteFunc(slices.Clone(records), func(j *job.Job) bool { return j.End == nil || j.Allocation == nil || j.End.Requeued })
	slices.SortFunc(records, func(a, b *job.Job) int {
		return cmp.Or(cmp.Compare(eligible(a), eligible(b)), a.Key().Compare(b.Key()))
	})
	for _, j := range records {
		spec := *j.Spec
		spec.Script, spec.Env, spec.Array, spec.Depend, spec.Begin, spec.Deadline, spec.Requeue = "", "", nil, nil, 0, 0, nil
		spec.Hosts = slices.DeleteFunc(slices.Clone(spec.Hosts), func(h job.HostChoice) bool { return c.Config.Host(h.Name) == nil })
		if c.Config.Queue(spec.Queue) == nil {
			spec.Queue = c.Config.Params.DefaultQueues[0]
		}
		suspended := j.Spent.UserSuspended + j.Spent.SystemSuspended
		submitted := Job{Label: j.Key().String(), Submit: eligible(j), Run: max(j.RunTime(j.End.At)-suspended, 0), Spec: &spec}
		jobs, actual = append(jobs, submitted), append(actual, Outcome{Job: submitted, Start: j.Allocation.At, End: j.End.At, Shares: j.Allocation.Shares})
	}
	return jobs, actual
}

func eligible(j *job.Job) job.Time {
	if j.Spec.Depend != nil {
		return j.Allocation.At
	}
	return min(max(j.SubmittedAt.Add(j.Spent.Held), j.Spec.Begin), j.Allocation.At)
}
