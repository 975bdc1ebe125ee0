package master

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/history"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

const (
	maxUserWatches = 256
	// maxNewsWeight is small, since each stream that is not read holds one part.
	maxNewsWeight = 64 << 10
	// maxSubscription keeps a Watch, which never ends, from holding one of the few large requests that its host may have.
	maxSubscription = 48 << 10
)

// watcher serves one Watch.
type watcher struct {
	*call
	wanted api.Filter
	filter selector
	named  map[job.ID][]job.Target
	send   func(api.News) error
	news   api.News // that has yet to be sent
	weight int      // of that
	told   time.Time
	next   int // the feed's batch that comes next

	renewed    time.Time // the filter
	catchingUp bool      // and so bound to one view
}

func watch(c *call, s api.Subscription, send func(api.News) error) (_ api.News, err error) {
	w := &watcher{
		call: c, wanted: s.Filter, named: map[job.ID][]job.Target{}, send: send,
		told: time.Now(), renewed: time.Now(), news: api.News{Cursor: s.After},
	}
	if len(c.Request.Args) > maxSubscription {
		return api.News{}, api.Errorf("Too many jobs are named for one stream; choose them by name, project or group")
	} else if w.filter, err = c.selectorFor(api.JobQuery{Filter: s.Filter}); err != nil {
		return api.News{}, err
	} else if !c.doors.watches.TryTake(c.Caller.User, 1) {
		return api.News{}, api.Errorf("You have %d streams of events open, which is the limit; one can carry all your jobs", maxUserWatches)
	}
	defer c.doors.watches.Give(c.Caller.User, 1)
	defer c.doors.feed.join()()
	for _, target := range s.Filter.Targets {
		w.named[target.ID] = append(w.named[target.ID], target)
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	go func() { // the caller sends nothing more, so this ends when it has gone
		_ = c.stream.SetReadDeadline(time.Time{})
		_, _ = c.stream.Read(make([]byte, 1))
		cancel()
	}()
	for err == nil {
		if err = w.catchUpInTurn(); err == nil {
			err = w.follow(ctx)
		}
	}
	return api.News{}, err
}

func isTarget(t job.Target, key job.Key) bool {
	return t.ID == key.ID && (len(t.Indices) == 0 || key.Index == 0 || t.Indices.Position(key.Index) >= 0)
}

func (w *watcher) offer(j *job.Job) error {
	if (len(w.named) == 0 || slices.ContainsFunc(w.named[j.ID], func(t job.Target) bool { return isTarget(t, j.Key()) })) && w.filter.takes(j) {
		v := w.filter.viewer
		info := api.JobInfo{Job: v.shown(j), Status: j.Status(), Summary: v.sight(j.Spec) != conf.Details}
		w.news.Jobs = append(w.news.Jobs, info)
		w.weight += weightInAnswer(info.Job)
	}
	if w.weight < maxNewsWeight && !w.quiet() {
		return nil
	}
	return w.flush()
}

// quiet reports whether a sign of life is due.
func (w *watcher) quiet() bool { return time.Since(w.told) > api.Heartbeat/3 }

func (w *watcher) flush() error {
	view := w.view
	if !w.catchingUp {
		view, w.view = nil, nil // a stream that is not read must keep no old state in memory
	}
	err := w.send(w.news)
	w.view, w.weight = cmp.Or(view, w.state()), 0
	clear(w.news.Jobs)
	w.news, w.told = api.News{Jobs: w.news.Jobs[:0], Cursor: w.news.Cursor}, time.Now()
	return err
}

// catchUpInTurn takes an outlet if there is something to catch up with, since that holds as much memory as a listing.
func (w *watcher) catchUpInTurn() error {
	if w.news.Cursor.Epoch != 0 || len(w.named) > 0 {
		w.view = nil
		w.aside(w.openOutlet)
		defer w.closeOutlet()
		w.view = w.state()
	}
	w.catchingUp = true
	defer func() { w.catchingUp = false }()
	return w.catchUp()
}

// renewFilter follows changes of the configuration and of groups, so that an old stream sees no more than a new one.
func (w *watcher) renewFilter() (err error) {
	if w.view.Config == w.filter.viewer.config && time.Since(w.renewed) < membershipLife {
		return nil
	}
	w.renewed = time.Now()
	w.filter, err = w.selectorFor(api.JobQuery{Filter: w.wanted})
	return err
}

// catchUp needs nothing that was kept for it: history has every end, and each other job the time of its latest change.
func (w *watcher) catchUp() (err error) {
	after, least := w.news.Cursor, cursorOf(w.view)
	view, next := w.doors.feed.now()
	for ; view == nil || view.Now < least.At || view.LastRecord < least.Record && view.Epoch == least.Epoch; view, next = w.doors.feed.now() { // an entry is being applied, or a new leader's first is due
		if time.Sleep(time.Millisecond); w.ctx.Err() != nil {
			return errNoLeader
		}
	}
	w.view, w.next = view, next
	if err := w.renewFilter(); err != nil {
		return err
	}
	switch {
	case after.Epoch == view.Epoch && after.At <= least.At && after.Record <= least.Record:
		err = w.offerMissed(after)
	case after.Epoch != 0:
		err = &api.Error{Message: api.StaleCursor}
	case len(w.named) > 0:
		var s *search
		if s, err = w.search(api.JobQuery{Filter: w.wanted, History: true}, idOrder, nil, w.offer); err == nil && len(s.missing) > 0 {
			err = errNoJob(s.missing[0])
		}
	}
	if err != nil {
		return err
	}
	w.news.Cursor, w.news.Current = cursorOf(view), true
	return w.flush()
}

func errNoJob(target job.Target) error { return api.Errorf("%v: %s", target, state.NoSuchJob) }

func (w *watcher) offerMissed(after api.Cursor) error {
	if after.Record < w.view.LastRecord {
		warning, err := w.wholeHistory()
		if err != nil {
			return err
		}
		err = w.archive.Scan(w.ctx, history.Query{Serials: history.Span{First: after.Record + 1, Last: w.view.LastRecord}}, func(r job.Record) error {
			if w.news.Cursor.Record = r.Serial; r.Job.End.Requeued || w.isHiddenInHistory(r.Job) {
				return nil
			}
			return w.offer(r.Job)
		})
		if w.news.Warning = warning; err != nil {
			return err
		}
	}
	var scratch state.Scratch
	for stored := range w.candidates() {
		if j := stored.Open(&scratch); j.End == nil && changedAt(j) >= after.At {
			if err := w.offer(stored.Open(nil)); err != nil {
				return err
			}
		}
	}
	return nil
}

// isHiddenInHistory keeps an old cursor from reaching more than bhist does.
func (w *watcher) isHiddenInHistory(j *job.Job) bool {
	return !w.filter.seesInHistory(j.Spec) && w.view.Tally(job.Key{ID: j.ID}).Total == 0
}

// candidates yields at least the unfinished records that the filter takes.
func (w *watcher) candidates() iter.Seq[state.Stored] {
	if len(w.named) == 0 {
		return (&search{call: w.call, filter: w.filter}).unfinished()
	}
	var records []state.Stored
	for _, id := range slices.Sorted(maps.Keys(w.named)) {
		for _, j := range w.view.Family(id) {
			records = append(records, state.Unpacked(j))
		}
	}
	return slices.Values(records)
}

// follow passes on the feed, and returns nil once it has fallen behind that.
func (w *watcher) follow(ctx context.Context) error {
	beat := time.NewTicker(api.Heartbeat / 2)
	defer beat.Stop()
	for ctx.Err() == nil {
		batches, more := w.doors.feed.from(w.next)
		if w.view = w.state(); batches == nil && more == nil {
			return nil
		}
		if err := w.renewFilter(); err != nil {
			return err
		}
		for _, b := range batches {
			if b.after.Epoch != w.news.Cursor.Epoch {
				return &api.Error{Message: api.StaleCursor}
			}
			for _, j := range b.jobs {
				if err := w.offer(j); err != nil {
					return err
				}
			}
			w.news.Cursor, w.next = b.after, w.next+1
		}
		if len(w.news.Jobs) > 0 || w.quiet() {
			if err := w.flush(); err != nil {
				return err
			}
		}
		if more != nil {
			w.aside(func() {
				select {
				case <-more:
				case <-beat.C:
				case <-ctx.Done():
				}
			})
		}
	}
	return errNoLeader
}

// changedAt returns the state's time when a job came to have its status.
func changedAt(j *job.Job) job.Time {
	if j.End != nil {
		return cmp.Or(j.End.Noted, j.End.At)
	}
	return max(j.Since, j.SubmittedAt)
}
