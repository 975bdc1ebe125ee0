package master

import (
	"cmp"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/history"
	"basalt/pkg/job"
)

// search finds the jobs of one query.
type search struct {
	*call
	query   api.JobQuery
	filter  selector
	visit   func(*job.Job)
	missing []job.Target
	warning string
}

func (c *call) search(q api.JobQuery, visit func(*job.Job) error) (s *search, err error) {
	s = &search{call: c, query: q}
	if s.filter, err = c.live(q.Filter); q.History {
		s.filter, err = c.selector(q.Filter)
	}
	if err != nil {
		return nil, err
	}
	var failure error
	taken := func(j *job.Job) {
		if failure == nil && (len(q.Statuses) == 0 || slices.Contains(q.Statuses, j.Status())) {
			failure = visit(j)
		}
	}
	s.visit = func(j *job.Job) { s.filter.narrow(j, taken) }
	for _, target := range q.Filter.Targets {
		if err := s.byTarget(target); err != nil {
			return nil, err
		}
	}
	if len(q.Filter.Targets) == 0 {
		err = s.all(func() error { return failure })
	}
	return s, cmp.Or(err, failure)
}

func (s *search) byTarget(target job.Target) (err error) {
	records := s.view.Family(target.ID)
	switch {
	case s.query.EveryRun && target.ID <= s.view.LastID:
		known := len(records) > 0
		records = nil
		s.warning, err = s.scanHistory(history.Query{ID: target.ID}, func(r job.Record) error {
			records = append(records, r.Job)
			return nil
		})
		if known && len(records) == 0 {
			return err
		}
	case s.query.History && len(records) == 0:
		records, s.warning, err = s.latestRuns(history.Query{ID: target.ID})
	}
	var found []*job.Job
	for _, record := range records {
		if len(target.Indices) == 0 || target.Indices.Position(record.Index) >= 0 {
			found = append(found, record)
		}
		for index := range target.Indices.All() {
			if len(record.Indices) == 0 {
				break
			} else if record.Indices.Position(index) >= 0 {
				found = append(found, record.Element(index))
			}
		}
	}
	if len(found) == 0 {
		s.missing = append(s.missing, target)
	}
	for _, j := range s.inOrder(found) {
		s.visit(j)
	}
	return err
}

// inOrder puts started jobs first, then pending ones in dispatch order, and then those that have ended.
func (s *search) inOrder(jobs []*job.Job) []*job.Job {
	priority := map[string]int{}
	for _, queue := range s.view.Config.Queues {
		priority[queue.Name] = queue.Priority
	}
	var started, waiting, ended []*job.Job
	for _, j := range jobs {
		switch {
		case j.Booked():
			started = append(started, j)
		case j.Queued():
			waiting = append(waiting, j)
		default:
			ended = append(ended, j)
		}
	}
	slices.SortFunc(waiting, func(a, b *job.Job) int {
		if a.Spec.Queue != b.Spec.Queue && priority[a.Spec.Queue] != priority[b.Spec.Queue] {
			return priority[b.Spec.Queue] - priority[a.Spec.Queue]
		}
		return a.Rank().Compare(b.Rank())
	})
	return slices.Concat(started, waiting, ended)
}

func (s *search) all(stop func() error) (err error) {
	q := s.query
	if !q.EveryRun {
		var unfinished []*job.Job
		keep := func(j *job.Job) { unfinished = append(unfinished, j) }
		for j := range s.view.Unfinished() {
			if len(q.Statuses) == 0 || slices.Contains(q.Statuses, j.Status()) {
				s.filter.narrow(j, keep)
			}
		}
		for _, j := range s.inOrder(unfinished) {
			s.visit(j)
		}
	}
	if !slices.Contains(q.Statuses, job.Done) && !slices.Contains(q.Statuses, job.Exited) && !q.EveryRun {
		return nil
	}
	if q.History {
		if s.warning, err = s.scanPast(stop); err != nil || q.EveryRun {
			return err
		}
	}
	for j := range s.view.Ended() {
		s.visit(j)
	}
	return nil
}

// scanPast visits history: every run, or else the jobs that the state no longer has.
func (s *search) scanPast(stop func() error) (warning string, err error) {
	f := s.filter
	narrowed := history.Query{EndedFrom: max(f.Ended.From, f.Started.From, f.Submitted.From), EndedBefore: f.Ended.Before}
	if !f.isGroup {
		narrowed.User = f.User
	}
	// An index has only the name without an array's indices.
	if narrowed.Name = f.Name; strings.ContainsAny(f.Name, "[]") {
		narrowed.Name = f.Name[:strings.IndexAny(f.Name, "*[]")] + "*"
	}
	if _, err := s.wholeHistory(); err != nil {
		return "", err
	}
	revived, err := s.archive.Revived(s.ctx)
	if err != nil {
		return "", err
	}
	return s.scanHistory(narrowed, func(r job.Record) error {
		j := r.Job
		switch unvisited, isRevived := revived[j.ID]; {
		case s.query.EveryRun:
			s.visit(j)
		case j.End.Requeued || j.ID > s.view.LastID || s.view.Tally(job.Key{ID: j.ID}).Total > 0:
		case !isRevived:
			s.visit(j)
		case unvisited: // some of its records have been replaced
			revived[j.ID] = false
			jobs, _, err := s.latestRuns(history.Query{ID: j.ID})
			for _, j := range jobs {
				s.visit(j)
			}
			return cmp.Or(err, stop())
		}
		return stop()
	})
}
