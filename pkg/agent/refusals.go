package agent

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

// userFailure keeps the host from starting one user's jobs. Another host may start them, and this one may start others'.
type userFailure struct{ error }

// refusals is the users whose jobs the host has given back. It is reported, so that the scheduler sends no more of them.
type refusals struct {
	mu  sync.Mutex
	why map[string]string // by user
}

// add reports whether the user is new.
func (r *refusals) add(user, why string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.why == nil {
		r.why = map[string]string{}
	}
	_, known := r.why[user]
	r.why[user] = why
	return !known
}

func (r *refusals) remove(user string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.why, user)
}

func (r *refusals) list() (list []host.Refusal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, user := range slices.Sorted(maps.Keys(r.why)) {
		list = append(list, host.Refusal{User: user, Why: r.why[user]})
	}
	return list
}

// refuse keeps a user's jobs away from the host for as long as their account is of no use here.
func (a *agent) refuse(r *run, spec *job.Spec, err error) {
	a.noteWhy(r, err)
	user, root := spec.User, spec.Root
	if !a.refusals.add(user, err.Error()) {
		return
	}
	go func() {
		for refused := true; refused; {
			time.Sleep(pollPeriod)
			_, err := a.account(user, root)
			_, refused = errors.AsType[userFailure](err)
		}
		a.refusals.remove(user)
		a.news.Ring()
	}()
}
