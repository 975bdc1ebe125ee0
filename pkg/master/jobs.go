package master

import (
	"basalt/pkg/api"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/sched"
)

// jobsPerPart keeps the memory for a long listing small.
const jobsPerPart = 512

func listJobs(c *call, q api.JobQuery, send func(api.JobList) error) (list api.JobList, err error) {
	explainer, arrays := sched.NewExplainer(c.input(), c.outlook.Load()), map[job.ID]bool{}
	var part [1]api.BriefJobs
	brief := &part[0]
	s, err := c.search(q, func(j *job.Job) (err error) {
		if q.Arrays && (j.Spec.Array == nil || arrays[j.ID]) {
			return nil
		}
		info := c.describeJob(j, q.Detail)
		if q.Arrays {
			arrays[j.ID] = true
			if info.Tally, err = c.tallyArray(j.ID); err != nil {
				return err
			}
		}
		if q.Explain {
			if info.Reasons = explainer.Reasons(j); q.Detail != api.Brief {
				info.Plan = planOf(explainer.Plan(j))
			}
		}
		if q.Detail != api.Brief {
			list.Jobs = append(list.Jobs, info)
		} else if brief.Add(info); list.Brief == nil {
			list.Brief = part[:]
		}
		if len(list.Jobs) == jobsPerPart || len(brief.IDs) == 4*jobsPerPart {
			err = send(list)
			list.Jobs, list.Brief, *brief = list.Jobs[:0], nil, api.BriefJobs{}
		}
		return err
	})
	if err == nil {
		list.Missing, list.Warning = s.missing, s.warning
	}
	return list, err
}

func (c *call) tallyArray(id job.ID) (*job.Tally, error) {
	tally := c.view.Tally(job.Key{ID: id})
	if tally.Total > 0 {
		return &tally, nil
	}
	past, _, err := c.latestRuns(history.Query{ID: id})
	for _, j := range past {
		tally = tally.With(j, 1)
	}
	return &tally, err
}

func (c *call) describeJob(j *job.Job, detail api.Detail) api.JobInfo {
	info := api.JobInfo{Job: c.shown(j), Status: j.Status()}
	if j.Booked() && info.Status != job.Pending && c.hosts.unknown(j.Allocation) {
		info.Status = job.Unknown
	}
	if j.Booked() && detail != api.Brief {
		info.Usage = c.hosts.usage(j)
	}
	if detail == api.Long {
		info.Requirements = c.requirements(j)
	}
	return info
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
		accounts.Missing, accounts.Warning = s.missing, s.warning
	}
	return accounts, err
}
