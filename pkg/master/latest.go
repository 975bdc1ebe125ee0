package master

import (
	"cmp"
	"errors"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/sched"
)

var errEnough = errors.New("enough jobs have been found")

func listLatest(c *call, q api.LatestQuery) (list api.JobList, err error) {
	if q.Count < 1 || q.Count > api.MaxLatest {
		return list, api.Errorf("%d of the latest jobs cannot be listed; ask for 1 to %d", q.Count, api.MaxLatest)
	}
	var kept []*job.Job
	trim := func() {
		if !q.First {
			slices.SortFunc(kept, func(a, b *job.Job) int { return cmp.Or(cmp.Compare(changedAt(b), changedAt(a)), byKey(b, a)) })
		}
		kept = kept[:min(len(kept), q.Count)]
	}
	order := anyOrder
	if q.First {
		order = shownOrder
	}
	s, err := c.search(q.Query, order, func(j *job.Job) error {
		if list.Total, kept = list.Total+1, append(kept, j); q.First && list.Total > q.Count {
			return errEnough
		} else if len(kept) > 4*api.MaxLatest {
			trim()
		}
		return nil
	})
	if err != nil && !errors.Is(err, errEnough) {
		return list, err
	}
	trim()
	explainer := sched.NewExplainer(c.input(), c.outlook.Load())
	for _, j := range kept {
		info := c.describeJob(j, api.Whole)
		if q.Query.Explain {
			info.Reasons, info.Plan = explainer.Reasons(j), planOf(explainer.Plan(j))
		}
		list.Jobs = append(list.Jobs, info)
	}
	list.Missing, list.Warning = s.missing, s.warning
	return list, nil
}

func listReservations(c *call, _ api.None) (list api.JobList, _ error) {
	for _, r := range c.reservations() {
		info := c.describeJob(r.Job, api.Whole)
		info.Plan = planOf(r)
		list.Jobs = append(list.Jobs, info)
	}
	return list, nil
}
