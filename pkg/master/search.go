package master

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"basalt/pkg/api"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// search finds the jobs of one query.
type search struct {
	*call
	query   api.JobQuery
	order   order
	filter  selector
	visit   func(*job.Job)
	scratch *state.Scratch
	failure error // of the visitor, which is then left alone
	missing []job.Target
	warning string
}

type order int

const (
	anyOrder   order = iota
	shownOrder       // that of bjobs, unless the query is ByID
	idOrder
)

// search takes a scratch only for a visitor that keeps no job.
func (c *call) search(q api.JobQuery, order order, scratch *state.Scratch, visit func(*job.Job) error) (s *search, err error) {
	if s = (&search{call: c, query: q, order: order, scratch: scratch}); order == shownOrder && q.ByID && !q.EveryRun {
		s.order = idOrder
	}
	s.filter, err = c.selectorFor(q)
	if err != nil {
		return nil, err
	}
	arrays := map[job.ID]bool{}
	s.visit = func(j *job.Job) {
		if s.failure != nil || q.Arrays && arrays[j.ID] {
			return
		} else if q.Arrays {
			arrays[j.ID] = true
		}
		s.failure = visit(j)
	}
	if len(q.Filter.Targets) > 0 {
		err = s.named()
	} else {
		err = s.all()
	}
	return s, cmp.Or(err, s.failure)
}

// offer yields what the query takes of a record.
func (s *search) offer(j *job.Job, yield func(*job.Job)) {
	if q := &s.query; (!q.Arrays || j.Spec.Array != nil) && (len(q.Statuses) == 0 || slices.Contains(q.Statuses, j.Status())) {
		s.filter.narrow(j, yield)
	}
}

func (s *search) lineup() *lineup { return &lineup{search: s, priorities: map[string]int{}} }

func byKey(a, b *job.Job) int { return a.Key().Compare(b.Key()) }

// maxLinedUp bounds a request that names one large array again and again.
const maxLinedUp = 2 * job.MaxArray

func (s *search) named() error {
	line := s.lineup()
	for i, target := range s.query.Filter.Targets {
		records, err := s.recordsOf(target)
		if err = cmp.Or(err, s.failure); err != nil {
			return err
		}
		found := false
		for record, j := range picked(records, target) {
			found = true
			if s.query.EveryRun { // runs go by their ends
				s.offer(j, s.visit)
			} else {
				s.offer(j, func(j *job.Job) { line.addStored(state.Unpacked(record), j) })
			}
		}
		if !found && (len(records) > 0 || !s.hasYetToEnd(target.ID)) {
			s.missing = append(s.missing, target)
		}
		if len(line.places) > maxLinedUp {
			return api.Errorf("More than %d jobs are named; name fewer at a time", maxLinedUp)
		}
		if s.order != idOrder || i == len(s.query.Filter.Targets)-1 {
			line.sort()
			line.visitAll()
		}
	}
	return nil
}

// hasYetToEnd reports whether a job of which a query for every run finds none exists all the same.
func (s *search) hasYetToEnd(id job.ID) bool {
	return s.query.EveryRun && slices.ContainsFunc(s.view.Family(id), func(j *job.Job) bool { return s.filter.sees(j.Spec) })
}

// recordsOf returns at least the records that a target names, of those that the caller may see. The others seem not to exist.
func (s *search) recordsOf(target job.Target) (records []*job.Job, err error) {
	sees := s.filter.sees
	switch size := s.view.Tally(job.Key{ID: target.ID}).Total; {
	case s.query.EveryRun && target.ID <= s.view.LastID:
		s.warning, err = s.scanHistory(history.Query{ID: target.ID}, func(r job.Record) error {
			records = append(records, r.Job)
			return nil
		})
	case s.query.History && size == 0:
		records, s.warning, err = s.latestRuns(history.Query{ID: target.ID})
		sees = s.filter.seesInHistory
	case len(target.Indices) > 0 && target.Indices.Len() < min(size, fewElements): // these must not cost what the array does
		for index := range target.Indices.All() {
			if j := s.view.Job(job.Key{ID: target.ID, Index: index}); j != nil {
				records = append(records, j)
			}
		}
	default:
		records = s.view.Family(target.ID)
	}
	return slices.DeleteFunc(records, func(j *job.Job) bool { return !sees(j.Spec) }), err
}

// fewElements is how many are made at once. More are made as they are sent.
const fewElements = 1024

// picked yields what a target names of some records, each after the record that it is, or is an element of.
func picked(records []*job.Job, target job.Target) iter.Seq2[*job.Job, *job.Job] {
	return func(yield func(record, j *job.Job) bool) {
		wanted := slices.Sorted(target.Indices.All())
		for _, record := range records {
			_, named := slices.BinarySearch(wanted, record.Index)
			if (named || len(wanted) == 0) && !yield(record, record) {
				return
			}
			if len(record.Indices) == 0 || len(wanted) == 0 {
				continue
			}
			_, indices := record.Indices.Split(wanted)
			for _, index := range indices {
				if !yield(record, record.Element(index)) {
					return
				}
			}
		}
	}
}

func (s *search) all() (err error) {
	q, line := s.query, s.lineup()
	if q.EveryRun {
		return s.scanPast(func(j *job.Job) { s.offer(j, s.visit) })
	}
	offerEach := func(jobs iter.Seq[*job.Job], yield func(*job.Job)) {
		for j := range jobs {
			s.offer(j, yield)
		}
	}
	ended := slices.Contains(q.Statuses, job.Done) || slices.Contains(q.Statuses, job.Exited)
	s.offerUnfinished(line)
	if ended && s.order == idOrder {
		offerEach(s.view.Ended(), line.add)
	}
	if line.sort(); s.order != idOrder {
		line.visitAll()
	}
	if ended && q.History {
		err = s.scanPast(func(j *job.Job) {
			line.visitBefore(j.ID)
			s.offer(j, s.visit)
		})
	}
	if err == nil && s.order == idOrder {
		line.visitAll()
	} else if err == nil && ended {
		offerEach(s.view.Ended(), s.visit)
	}
	return err
}

// offerUnfinished visits or lines up, by key, the unfinished records that the query takes.
func (s *search) offerUnfinished(line *lineup) {
	var stored state.Stored
	take := func(j *job.Job) {
		switch {
		case s.order != anyOrder:
			line.addStored(stored, j)
		case s.scratch == nil:
			s.visit(openAt(stored, j.Key(), nil))
		default:
			s.visit(j)
		}
	}
	var scratch state.Scratch
	for stored = range s.unfinished() {
		s.offer(stored.Open(&scratch), take)
	}
}

// manyPending is where a user's running jobs are sooner found among everybody's.
const manyPending = 32768

// unfinished yields, by key, at least the unfinished records that the query takes.
func (s *search) unfinished() iter.Seq[state.Stored] {
	wants := func(some ...job.Status) bool {
		return len(s.query.Statuses) == 0 || slices.ContainsFunc(some, func(status job.Status) bool { return slices.Contains(s.query.Statuses, status) })
	}
	queued, user := wants(job.Pending, job.Held), s.filter.oneUser()
	switch {
	case !queued && !wants(job.Running, job.UserSuspended, job.SystemSuspended):
		return slices.Values([]state.Stored(nil))
	case s.query.Arrays:
		return func(yield func(state.Stored) bool) {
			s.view.Arrays()(func(j *job.Job) bool { return j.End != nil || yield(state.Unpacked(j)) })
		}
	case (!queued || s.filter.Host != "") && (user == "" || s.view.User(user).Pending > manyPending):
		return func(yield func(state.Stored) bool) {
			s.view.Placed()(func(j *job.Job) bool { return yield(state.Unpacked(j)) })
		}
	}
	return s.view.AllStored(user)
}

// scanPast visits history: every run, or else the jobs that the state no longer has.
func (s *search) scanPast(visit func(*job.Job)) (err error) {
	f := s.filter
	narrowed := history.Query{User: f.oneUser(), EndedFrom: max(f.Ended.From, f.Started.From, f.Submitted.From), EndedBefore: f.Ended.Before, ByID: s.order == idOrder}
	// An index has only the name without an array's indices.
	if narrowed.Name = f.Name; strings.ContainsAny(f.Name, "[]") {
		narrowed.Name = f.Name[:strings.IndexAny(f.Name, "*[]")] + "*"
	}
	if _, err := s.wholeHistory(); err != nil {
		return err
	}
	revived, err := s.archive.Revived(s.ctx)
	if err != nil {
		return err
	}
	var family []*job.Job // in idOrder, those of one ID
	release := func() {
		slices.SortStableFunc(family, byKey)
		for _, j := range family {
			visit(j)
		}
		family = family[:0]
	}
	take := func(j *job.Job) {
		if len(family) > 0 && family[0].ID != j.ID {
			release()
		}
		if family = append(family, j); s.order != idOrder {
			release()
		}
	}
	s.warning, err = s.scanHistory(narrowed, func(r job.Record) error {
		j := r.Job
		switch unvisited, isRevived := revived[j.ID]; {
		case s.filter.viewer.ownHistoryOnly && !s.filter.seesInHistory(j.Spec):
		case s.query.EveryRun:
			take(j)
		case j.End.Requeued || j.ID > s.view.LastID || s.view.Tally(job.Key{ID: j.ID}).Total > 0:
		case !isRevived:
			take(j)
		case unvisited: // some of its records have been replaced
			revived[j.ID] = false
			jobs, _, err := s.latestRuns(history.Query{ID: j.ID})
			for _, j := range jobs {
				take(j)
			}
			return cmp.Or(err, s.failure)
		}
		return s.failure
	})
	release()
	return err
}
