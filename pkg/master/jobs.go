package master

import (
	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/sched"
)

// jobsPerPart keeps the memory for a long listing small.
const jobsPerPart = 512

func listJobs(c *call, q api.JobQuery, send func(api.JobList) error) (list api.JobList, err error) {
	explainer, arrays := sched.NewExplainer(c.input()), map[job.ID]bool{}
	s, err := c.search(q, func(j *job.Job) (err error) {
		if q.Arrays && (j.Spec.Array == nil || arrays[j.ID]) {
			return nil
		}
		info := c.describeJob(j, q.Detail)
		if q.Arrays {
			arrays[j.ID], info.Tally = true, new(c.view.Tally(job.Key{ID: j.ID}))
		}
		if q.Explain {
			info.Reasons = explainer.Reasons(j)
		}
		if list.Jobs = append(list.Jobs, info); len(list.Jobs) == jobsPerPart {
			err, list.Jobs = send(list), list.Jobs[:0]
		}
		return err
	})
	if err == nil {
		list.Missing, list.Warning = s.missing, s.warning
	}
	return list, err
}

func (c *call) describeJob(j *job.Job, detail api.Detail) api.JobInfo {
	info := api.JobInfo{Job: c.shown(j), Status: j.Status()}
	if j.Booked() && info.Status != job.Pending && c.hosts.unknown(j.Allocation) {
		info.Status = job.Unknown
	}
	if detail == api.Brief {
		info.Job = brief(info.Job)
		return info
	}
	if j.Booked() {
		info.Usage = c.hosts.usage(j)
	}
	if detail == api.Long {
		info.Requirements = c.requirements(j)
	}
	return info
}

// brief keeps what the plain table shows, since encoding is most of the cost of a long listing.
func brief(j *job.Job) *job.Job {
	spec := &job.Spec{User: j.Spec.User, Queue: j.Spec.Queue, FromHost: j.Spec.FromHost, Name: j.Spec.BareName()}
	short := &job.Job{ID: j.ID, Index: j.Index, Indices: j.Indices, SubmittedAt: j.SubmittedAt, Spec: spec}
	if j.Allocation != nil {
		short.Allocation = &job.Allocation{}
		for _, share := range j.Allocation.Shares {
			short.Allocation.Shares = append(short.Allocation.Shares, job.Share{Host: share.Host, Tasks: share.Tasks})
		}
	}
	return short
}

func (c *call) requirements(j *job.Job) *api.Requirements {
	unit := c.policy().Unit
	r := &api.Requirements{Combined: j.Spec.Needs.Format(unit), Effective: j.Effective(unit), GPUs: map[string]api.GPUInfo{}}
	want := j.Spec.Needs.Alternatives()[0].FirstGPU()
	for i := 0; j.Allocation != nil && i < len(j.Allocation.Shares); i++ {
		share := j.Allocation.Shares[i]
		if h := c.view.Host(share.Host); h != nil && h.Inventory != nil {
			for _, grant := range share.Grants {
				if g := h.Inventory.GPU(grant.GPU); g != nil {
					r.GPUs[g.UUID] = api.GPUInfo{Capability: g.Capability, NUMANode: g.NUMANode, Links: g.Links}
				}
			}
		}
		if i == 0 || want == nil {
			want = share.GPU
		}
	}
	if want != nil {
		r.GPU = want.Format(unit)
	}
	return r
}

func account(c *call, q api.JobQuery) (accounts api.Accounts, err error) {
	q.History, q.EveryRun = true, true
	s, err := c.search(q, func(j *job.Job) error {
		accounts.Add(j)
		return nil
	})
	if err == nil {
		accounts.Warning = s.warning
	}
	return accounts, err
}
