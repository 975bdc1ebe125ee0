package master

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/conf"
	"basalt/pkg/daemon"
	"basalt/pkg/job"
	"basalt/pkg/sched"
	"basalt/pkg/state"
)

// reign is one unbroken term as leader. All that it knows beyond the state ends with it.
type reign struct {
	*master
	ctx       context.Context
	end       context.CancelCauseFunc
	id        api.Reign
	proposals chan proposal
	hosts     *presence
	endings   endings

	planDue daemon.Bell
	newsMu  sync.Mutex
	freed   []string
	reset   bool
}

var errDeposed = errors.New("raft's leader changed")

// reign leads until that ends, and returns why it did.
func (m *master) reign(ctx context.Context) error {
	r := &reign{master: m, proposals: make(chan proposal, 1024), hosts: newPresence(), planDue: daemon.NewBell()}
	r.ctx, r.end = context.WithCancelCause(ctx)
	var duties sync.WaitGroup
	duties.Go(func() {
		select {
		case <-m.raft.LeaderCh():
			r.end(errDeposed)
		case <-r.ctx.Done():
		}
	})
	duties.Go(r.commitProposals)
	if err := r.begin(); err != nil {
		r.end(err)
	} else {
		slog.Info("leading", "term", r.id.Term)
		duties.Go(r.schedule)
		duties.Go(r.expire)
		m.setReign(r)
	}
	duties.Wait()
	m.setReign(nil)
	m.fsm.observer.Store(nil)
	return context.Cause(r.ctx)
}

// begin catches up with all that earlier leaders committed. The first leader ever reads the files.
func (r *reign) begin() error {
	r.id.Term = r.raft.CurrentTerm()
	if err := r.raft.Barrier(0).Error(); err != nil {
		return err
	}
	r.id.Epoch = r.state().Epoch
	r.fsm.observer.Store(new(r.observe))
	if r.state().Config != nil {
		return nil
	}
	config, problems := conf.Load(os.ReadFile, r.settings.EnvDir)
	if err := daemon.Report(problems); err != nil {
		r.stop(fatalError{err})
		return err
	}
	_, err := r.commit(state.Command{Configure: config})
	return err
}

// state returns all that has been applied.
func (r *reign) state() *state.State { return r.fsm.view.Load() }

// confirm makes sure that no other leader has committed what this one lacks.
func (r *reign) confirm() error {
	if r.raft.VerifyLeader().Error() != nil || r.raft.CurrentTerm() != r.id.Term {
		r.end(errDeposed)
		return errNoLeader
	}
	return nil
}

// observe runs on raft's goroutine, so it only wakes others.
func (r *reign) observe(changes state.Changes) {
	if changes.Waiting || changes.Configured || len(changes.Freed) > 0 {
		r.replan(changes.Configured, changes.Freed...)
	}
	r.hosts.wake(changes.Hosts)
	r.endings.announce(changes.Ended)
}

func (r *reign) replan(everything bool, freed ...string) {
	r.newsMu.Lock()
	r.freed, r.reset = append(r.freed, freed...), r.reset || everything
	r.newsMu.Unlock()
	r.planDue.Ring()
}

// schedule makes a pass whenever something has changed, and never otherwise.
func (r *reign) schedule() {
	var scheduler sched.Scheduler
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-r.planDue:
		}
		// The news is taken first, so the state that follows holds all of it.
		r.newsMu.Lock()
		freed, reset := r.freed, r.reset
		r.freed, r.reset = nil, false
		r.newsMu.Unlock()
		if reset {
			scheduler.Reset()
		}
		plan, more := scheduler.Plan(sched.Input{State: r.state(), Up: r.hosts.up, Freed: freed})
		if len(plan) > 0 {
			_, _ = r.commit(state.Command{Dispatch: &state.Dispatch{Placements: plan}}) // a failure ends the reign
		}
		if more {
			r.planDue.Ring()
		}
	}
}

func (r *reign) expire() {
	for {
		select {
		case <-r.ctx.Done():
			return
		case now := <-time.After(min(max(r.state().Config.CleanPeriod/10, time.Second), 10*time.Second)):
			if due := r.state().Expiry(job.At(now)); due != nil {
				r.propose(state.Command{Expire: due})
			}
		}
	}
}
