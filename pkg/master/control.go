package master

import (
	"slices"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

func control(c *call, request api.JobControl) ([]job.Outcome, error) {
	result, err := c.change(func() (state.Command, error) {
		if request.Action != job.ActionKill && request.Action != job.ActionResume {
			return state.Command{}, api.Errorf("This cluster has no action %q", request.Action)
		}
		ids, err := c.targets(request)
		return state.Command{Control: &state.Control{Action: request.Action, Jobs: ids, User: c.Caller.User, Admin: c.admin()}}, err
	})
	return result.Outcomes, err
}

// targets returns the jobs to act on. One that is named is passed on even if it is unknown, to get its refusal.
func (c *call) targets(request api.JobControl) (ids []job.ID, err error) {
	f := request.Filter
	if err := c.checkFilter(f); err != nil {
		return nil, err
	}
	for _, id := range f.IDs {
		if j := c.view.Job(id); j == nil || c.selects(f, j) {
			ids = append(ids, id)
		}
	}
	if len(f.IDs) == 0 {
		for j := range c.selected(f, c.view.Unfinished()) {
			if request.Action != job.ActionResume || j.Held {
				ids = append(ids, j.ID)
			}
		}
	}
	switch {
	case len(ids) == 0:
		return nil, api.Errorf("No matching job found")
	case len(f.IDs) == 0 && !request.All:
		return ids[len(ids)-1:], nil
	}
	return ids, nil
}

// longPoll is how long one Wait lasts, so that a caller who has gone costs little.
const longPoll = 30 * time.Second

func awaitEnd(c *call, id job.ID) (*job.End, error) {
	ended, forget := c.endings.watch(id)
	defer forget()
	for timeout := time.After(longPoll); ; ended = nil {
		if j := c.state().Job(id); j == nil {
			return nil, api.Errorf("Job <%d> is not found", id)
		} else if j.End != nil {
			return j.End, nil
		}
		select {
		case <-ended:
		case <-timeout:
			return nil, nil
		case <-c.ctx.Done():
			return nil, errNoLeader
		}
	}
}

// endings wakes those who wait for a job to end.
type endings struct {
	mu       sync.Mutex
	watchers map[job.ID][]chan struct{}
}

func (e *endings) watch(id job.ID) (_ <-chan struct{}, forget func()) {
	ended := make(chan struct{})
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.watchers == nil {
		e.watchers = map[job.ID][]chan struct{}{}
	}
	e.watchers[id] = append(e.watchers[id], ended)
	return ended, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.watchers[id] = slices.DeleteFunc(e.watchers[id], func(c chan struct{}) bool { return c == ended }); len(e.watchers[id]) == 0 {
			delete(e.watchers, id)
		}
	}
}

func (e *endings) announce(ids []job.ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, id := range ids {
		for _, ended := range e.watchers[id] {
			close(ended)
		}
		delete(e.watchers, id)
	}
}
