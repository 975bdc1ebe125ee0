package master

import (
	"slices"
	"sync"
	"time"

	"basalt/pkg/admit"
	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
)

// longPoll is how long one Await lasts, so that a caller who has gone costs little.
const longPoll = 30 * time.Second

// maxAwaitedSteps bounds the conditions of one user together, since a short pattern may stand for many jobs.
const maxAwaitedSteps = 8 * job.MaxDependJobs

func await(c *call, written string) (awaited api.Awaited, err error) {
	condition, err := admit.Condition(c.context(conf.Person{Name: c.Caller.User}), written)
	if err != nil {
		return awaited, err
	}
	if !c.awaited.TryTake(c.Caller.User, len(condition.Steps)) {
		return awaited, &api.Error{Message: "you are waiting for more jobs at once than the leader takes from one user", Retry: true}
	}
	defer c.awaited.Give(c.Caller.User, len(condition.Steps))
	c.view = nil // so that the wait keeps no old state in memory
	var ids []job.ID
	for _, step := range condition.Steps {
		if step.Job.ID != 0 {
			ids = append(ids, step.Job.ID)
		}
	}
	changed, forget := c.watchers.watch(ids)
	defer forget()
	for timeout := time.After(longPoll); ; {
		s := c.state()
		if slices.ContainsFunc(ids, func(id job.ID) bool { return s.Tally(job.Key{ID: id}).Total == 0 }) {
			return awaited, &api.Error{Message: "a job has just left the state", Retry: true}
		}
		if awaited.Verdict = condition.Judge(0, s.Tally); awaited.Verdict != job.Unmet {
			return awaited, nil
		}
		over := true
		c.aside(func() {
			select {
			case <-changed:
				over = false
			case <-timeout:
			case <-c.ctx.Done():
				err = errNoLeader
			}
		})
		if over {
			return awaited, err
		}
	}
}

// watchers wakes those who wait for jobs to change.
type watchers struct {
	mu    sync.Mutex
	bells map[job.ID][]daemon.Bell
}

func (w *watchers) watch(ids []job.ID) (_ daemon.Bell, forget func()) {
	bell := daemon.NewBell()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bells == nil {
		w.bells = map[job.ID][]daemon.Bell{}
	}
	for _, id := range ids {
		w.bells[id] = append(w.bells[id], bell)
	}
	return bell, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, id := range ids {
			if w.bells[id] = slices.DeleteFunc(w.bells[id], func(b daemon.Bell) bool { return b == bell }); len(w.bells[id]) == 0 {
				delete(w.bells, id)
			}
		}
	}
}

func (w *watchers) announce(ids []job.ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range ids {
		for _, bell := range w.bells[id] {
			bell.Ring()
		}
	}
}
