package master

import (
	"fmt"
	"slices"

	"basalt/pkg/api"
	"basalt/pkg/history"
	"basalt/pkg/job"
)

func (c *call) scanHistory(q history.Query, visit func(job.Record) error) (warning string, err error) {
	if warning, err = c.wholeHistory(); err != nil {
		return "", err
	}
	if c.view.LastRecord == 0 {
		return warning, nil
	}
	q.Serials = history.Span{First: 1, Last: c.view.LastRecord} // so that two scans of one call agree
	return warning, c.archive.Scan(c.ctx, q, visit)
}

// wholeHistory makes all that the state has recorded readable, or says why it cannot.
// The warning is for records that no master has.
func (c *call) wholeHistory() (warning string, err error) {
	gaps, lost, err := c.gaps()
	switch {
	case err != nil:
		return "", &api.Error{Message: "history cannot be written: " + err.Error(), Retry: true}
	case !lost:
		if len(gaps) > 0 {
			return "", &api.Error{Message: "the leader is fetching history from the other masters", Retry: true}
		}
	case len(gaps) > 0:
		warning = fmt.Sprintf("No master has the history of some finished jobs (records %d to %d), so this answer may lack them; "+
			"basalt restore brings back those that a backup has", gaps[0].First, gaps[len(gaps)-1].Last)
	}
	return warning, nil
}

// latestRuns returns how each job or element that a query finds in history last ended, by key.
func (c *call) latestRuns(q history.Query) (jobs []*job.Job, warning string, err error) {
	if q.ID > c.view.LastID || q.ID == 0 && q.Name == "" {
		return nil, "", nil
	}
	warning, err = c.scanHistory(q, func(r job.Record) error {
		jobs = append(jobs, r.Job)
		return nil
	})
	return latest(jobs), warning, err
}

// latest drops the records that a later one replaces, as after a requeue. It takes them in the order of their ends.
func latest(records []*job.Job) (jobs []*job.Job) {
	own := map[job.Key]bool{}
	for _, j := range slices.Backward(records) {
		if !own[j.Key()] {
			own[j.Key()], jobs = true, append(jobs, j)
		}
	}
	slices.SortFunc(jobs, byKey)
	for i, rest := range jobs {
		if len(rest.Indices) == 0 {
			continue
		}
		var later []int // sorted, as the jobs are
		for _, element := range jobs[i+1:] {
			if element.ID != rest.ID {
				break
			}
			later = append(later, element.Index)
		}
		if left, taken := rest.Indices.Split(later); len(taken) > 0 {
			rest.Indices, rest.End.Requeued = left, len(left) == 0 // it has just been decoded, and is nobody else's
		}
	}
	return slices.DeleteFunc(jobs, func(j *job.Job) bool { return j.End.Requeued })
}
