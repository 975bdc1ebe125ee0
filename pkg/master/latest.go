package master

import (
	"cmp"
	"errors"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/sched"
)

var errEnough = errors.New("enough jobs have been found")

// maxLatestWeight bounds an answer that comes in one part.
const maxLatestWeight = 8 << 20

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
	s, err := c.searchFew(q, func(j *job.Job) error {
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
	v, weight := c.viewer(), 0
	for _, j := range kept {
		if weight > maxLatestWeight {
			break // Total tells that there are more
		}
		info := v.describeJob(j, api.Whole)
		weight += weightInAnswer(info.Job)
		if q.Query.Explain {
			info.Reasons, info.Plan = v.reasons(j, explainer.Reasons(j)), v.plan(planOf(explainer.Plan(j)))
		}
		list.Jobs = append(list.Jobs, info)
	}
	list.Missing, list.Warning = s.missing, s.warning
	return list, nil
}

// searchFew visits at least the jobs that are asked for, and one more if there is one.
func (c *call) searchFew(few api.LatestQuery, visit func(*job.Job) error) (s *search, err error) {
	q := few.Query
	s = &search{call: c, query: q}
	if few.First && q.ByID {
		s.order = idOrder
	} else if few.First {
		s.order = shownOrder
	}
	if len(q.Filter.Targets) > 0 || q.Filter.Host != "" || q.History || q.EveryRun || q.Arrays || len(q.Statuses) > 0 && !slices.Contains(q.Statuses, job.Pending) {
		return c.search(q, s.order, nil, visit)
	} else if s.filter, err = c.selectorFor(q); err != nil {
		return nil, err
	}
	s.visit = func(j *job.Job) { s.failure = visit(j) }
	line, take := s.lineup(), s.visit
	if few.First {
		take = line.add
	}
	c.view.OfferFew(s.filter.oneUser(), s.filter.Queue, few.Count+1, !few.First, func(j *job.Job) (taken bool) {
		s.offer(j, func(j *job.Job) {
			take(j)
			taken = true
		})
		return taken
	})
	if slices.Contains(q.Statuses, job.Done) || slices.Contains(q.Statuses, job.Exited) {
		for j := range c.view.Ended() {
			s.offer(j, take)
		}
	}
	line.sort()
	line.visitAll()
	return s, s.failure
}

func listReservations(c *call, _ api.None) (list api.JobList, _ error) {
	v := c.viewer()
	for _, r := range c.reservations() {
		if v.sight(r.Job.Spec) == conf.Hidden {
			continue
		}
		info := v.describeJob(r.Job, api.Whole)
		info.Plan = v.plan(planOf(r))
		list.Jobs = append(list.Jobs, info)
	}
	return list, nil
}
