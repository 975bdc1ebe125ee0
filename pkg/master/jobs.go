package master

import (
	"cmp"
	"maps"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

func listJobs(c *call, q api.JobQuery, send func(api.JobList) error) (list api.JobList, err error) {
	if q.Detail == api.Summed {
		return c.sumJobs(q)
	}
	explainer, counting := sched.NewExplainer(c.input(), c.outlook.Load()), q.Counted
	v, weight := c.viewer(), 0
	var part [1]api.BriefJobs
	var scratch *state.Scratch
	if q.Detail.InColumns() {
		scratch = new(state.Scratch)
	}
	s, err := c.search(q, shownOrder, scratch, func(j *job.Job) (err error) {
		info := v.describeJob(j, q.Detail)
		if q.Arrays {
			if info.Tally, err = c.tallyArray(j.ID); err != nil {
				return err
			}
		}
		if q.Explain {
			info.Reasons = v.reasons(j, explainer.Reasons(j))
			if !q.Detail.InColumns() {
				info.Plan = v.plan(planOf(explainer.Plan(j)))
			}
		}
		if !q.Detail.InColumns() {
			list.Jobs = append(list.Jobs, info)
			weight += weightInAnswer(info.Job)
		} else {
			part[0].Add(info)
			list.Brief = part[:]
			weight += len(info.Job.Spec.BareName())
		}
		if q.Detail == api.Fuller {
			part[0].AddFuller(info)
		}
		if counting {
			list.Total += j.Count()
		}
		if !list.Full() && weight < maxPartWeight {
			return nil
		}
		if counting {
			if list.Total, err = c.countJobs(q); err != nil {
				return err
			}
		}
		err = send(list)
		list, counting, weight = api.JobList{Jobs: list.Jobs[:0]}, false, 0
		part[0].Reset()
		return err
	})
	if err != nil {
		return list, err
	}
	if list.Missing, list.Warning = s.missing, s.warning; counting {
		list.Total += len(s.missing)
	}
	return list, nil
}

// countJobs searches once more, for a listing that must begin with its length.
func (c *call) countJobs(q api.JobQuery) (total int, err error) {
	s, err := c.search(q, anyOrder, new(state.Scratch), func(j *job.Job) error {
		total += j.Count()
		return nil
	})
	if err != nil {
		return 0, err
	}
	return total + len(s.missing), nil
}

func (c *call) sumJobs(q api.JobQuery) (list api.JobList, err error) {
	explainer, places := sched.NewExplainer(c.input(), c.outlook.Load()), map[api.JobSum]int{}
	v := c.viewer()
	add := func(j *job.Job, jobs int) {
		kind := api.JobSum{Status: c.status(j)}
		if q.Explain {
			if reasons := explainer.Reasons(j); len(reasons) > 0 {
				kind.Reason = v.reasons(j, reasons[:1])[0]
			}
		}
		i, known := places[kind]
		if !known {
			i = len(list.Sums)
			places[kind], list.Sums = i, append(list.Sums, kind)
		}
		list.Sums[i].Jobs += jobs
		list.Sums[i].Slots += jobs * j.Tasks()
	}
	ended := slices.Contains(q.Statuses, job.Done) || slices.Contains(q.Statuses, job.Exited)
	if f := q.Filter; len(f.Targets) == 0 && f.Name+f.Group == "" && f.Submitted == (api.Period{}) && !ended && !q.History && !q.Arrays && (!q.Explain || !explainer.GoesByName()) {
		filter, err := c.selectorFor(q)
		if err != nil {
			return list, err
		}
		s := search{call: c, query: q, filter: filter}
		c.view.Likes(filter.oneUser(), explainer.Reserved(), func(j *job.Job, jobs int) {
			s.offer(j, func(j *job.Job) { add(j, jobs) })
		})
		return list, nil
	}
	s, err := c.search(q, anyOrder, new(state.Scratch), func(j *job.Job) error {
		add(j, j.Count())
		return nil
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

func (c *call) status(j *job.Job) job.Status {
	status := j.Status()
	if j.Booked() && status != job.Pending && c.hosts.unknown(j.Allocation) {
		return job.Unknown
	}
	return status
}

func (v *viewer) describeJob(j *job.Job, detail api.Detail) api.JobInfo {
	info := api.JobInfo{Job: v.shown(j), Status: v.status(j), Summary: v.sight(j.Spec) != conf.Details}
	if j.Booked() && detail != api.Brief {
		info.Usage = v.hosts.usage(j)
	}
	if info.Summary {
		info.Usage = summaryOfUsage(info.Usage)
	} else if detail == api.Long {
		info.Requirements = v.requirements(j)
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
	if f := q.Filter; len(f.Targets) == 0 && f.Host+f.Name+f.Group == "" && cmp.Or(f.Submitted, f.Started) == (api.Period{}) {
		return c.accountBySums(q)
	}
	s, err := c.search(q, anyOrder, new(state.Scratch), func(j *job.Job) error {
		accounts.Add(j)
		return nil
	})
	if err == nil {
		accounts.Missing, accounts.Warning = s.missing, cmp.Or(s.warning, s.filter.sumWarning())
	}
	return accounts, err
}

// accountBySums serves the filters that tell no two jobs of one history.Kind apart, but by when they ended.
func (c *call) accountBySums(q api.JobQuery) (accounts api.Accounts, err error) {
	filter, err := c.selectorFor(q)
	if err != nil {
		return accounts, err
	}
	warning, err := c.wholeHistory()
	if err != nil {
		return accounts, err
	}
	ended := filter.Ended
	filter.Ended = api.Period{}
	byGroups := filter.hasGroup || filter.oneUser() != c.Caller.User && len(filter.viewer.groups) > 0
	unknown := map[string]bool{} // users whose groups only their records have
	accounts, err = c.archive.Account(c.ctx, filter.oneUser(), ended, func(k history.Kind) bool {
		if byGroups && !filter.viewer.owners.membership(k.User).known {
			unknown[k.User] = true
			return false
		}
		return (len(q.Statuses) == 0 || slices.Contains(q.Statuses, k.Status)) &&
			filter.takes(&job.Job{Spec: &job.Spec{User: k.User, Queue: k.Queue, Project: k.Project, App: k.App, UserGroup: k.UserGroup}})
	})
	if err != nil {
		return accounts, err
	}
	accounts.Warning = cmp.Or(warning, filter.sumWarning())
	filter.Ended = ended
	for _, user := range slices.Sorted(maps.Keys(unknown)) {
		_, err := c.scanHistory(history.Query{User: user, EndedFrom: ended.From, EndedBefore: ended.Before}, func(r job.Record) error {
			if (len(q.Statuses) == 0 || slices.Contains(q.Statuses, r.Job.Status())) && filter.takes(r.Job) {
				accounts.Add(r.Job)
			}
			return nil
		})
		if err != nil {
			return accounts, err
		}
	}
	return accounts, nil
}

// sumWarning keeps a sum that may lack hidden jobs from being taken for the whole.
func (s *selector) sumWarning() string {
	v := s.viewer
	if len(s.Targets) > 0 || s.oneUser() == v.Caller.User || !v.hidesJobs() && !v.ownHistoryOnly {
		return ""
	}
	return "Jobs that the cluster hides from you are not counted"
}
