package master

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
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
	watchers  watchers
	welcomes  daemon.Turnstile
	judging   sync.Mutex
	judged    sched.Prospects
	appending sync.Mutex
	shares

	confirming   atomic.Int32
	reconfigured daemon.Bell
	masterList   atomic.Pointer[masterList]

	rebootsChanged daemon.Bell
	timersChanged  daemon.Bell
	planDue        daemon.Bell
	outlook        atomic.Pointer[sched.Outlook]
	watchesLoad    atomic.Bool
	newsMu         sync.Mutex
	news           sched.Input // what has changed since the last pass
	reset          bool
}

var errDeposed = errors.New("raft's leader changed")

// reign leads until that ends, and returns why it did.
func (m *master) reign(ctx context.Context) error {
	r := &reign{
		master: m, proposals: make(chan proposal, 1024), hosts: newPresence(m.settings.UnknownAfter),
		reset: true, planDue: daemon.NewBell(), timersChanged: daemon.NewBell(), reconfigured: daemon.NewBell(), shares: newShares(),
		welcomes:       daemon.NewTurnstile(),
		rebootsChanged: daemon.NewBell(),
	}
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
		duties.Go(r.keepTime)
		duties.Go(r.keepQuorum)
		duties.Go(r.keepReboots)
		r.note(state.Deed{Subject: state.OfMaster, Names: []string{m.settings.Host}, Action: "began to lead"})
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
	r.confirming.Store(byEntry) // until keepQuorum has looked
	r.fsm.observer.Store(new(r.observe))
	if r.state().Config == nil {
		config, problems := conf.Load(os.ReadFile, r.settings.EnvDir)
		if err := daemon.Report(problems); err != nil {
			r.stop(fatalError{err})
			return err
		}
		// The format comes first, since the configuration may need it.
		if _, err := r.commit(state.Command{Finalize: &state.Finalize{Format: state.FormatVersion}}); err != nil {
			return err
		}
		_, err := r.commit(state.Command{Configure: config})
		return err
	}
	return nil
}

// state returns all that has been applied.
func (r *reign) state() *state.State { return r.fsm.view.Load() }

// confirm makes sure that no other leader has committed what this one lacks.
func (r *reign) confirm() error {
	var err error
	switch r.confirming.Load() {
	case byEntry:
		_, err = r.commit(state.Command{})
	case byHeartbeat:
		err = r.raft.VerifyLeader().Error()
	}
	if err != nil || r.ctx.Err() != nil || r.raft.CurrentTerm() != r.id.Term {
		r.end(errDeposed)
		return errNoLeader
	}
	return nil
}

// observe runs on raft's goroutine, so it only wakes others.
func (r *reign) observe(changes state.Changes) {
	r.newsMu.Lock()
	r.news.Changed, r.news.Buckets = append(r.news.Changed, changes.Hosts...), append(r.news.Buckets, changes.Buckets...)
	piledUp := len(r.news.Changed) > 1<<16
	r.newsMu.Unlock()
	if piledUp || changes.Waiting || changes.Everywhere || len(changes.Freed) > 0 {
		r.replan(changes.Everywhere, changes.Freed...)
	}
	for _, deed := range changes.Deeds {
		logDeed(deed)
	}
	if changes.Reconfigured {
		r.reconfigured.Ring()
	}
	if changes.Reboots || changes.Replaced {
		r.rebootsChanged.Ring()
	}
	if changes.Timers {
		r.timersChanged.Ring()
	}
	r.hosts.wake(changes.Ordered)
	r.watchers.announce(changes.Jobs)
}

// noteLoad makes a pass only if some job waits for the load to change.
func (r *reign) noteLoad(host string) {
	if r.watchesLoad.Load() {
		r.newsMu.Lock()
		r.news.Reloaded = append(r.news.Reloaded, host)
		r.newsMu.Unlock()
		r.planDue.Ring()
	}
}

func (r *reign) replan(everything bool, freed ...string) {
	r.newsMu.Lock()
	r.news.Freed, r.reset = append(r.news.Freed, freed...), r.reset || everything
	r.newsMu.Unlock()
	r.planDue.Ring()
}

// schedule makes a pass whenever something has changed, or when the last pass asked for one.
func (r *reign) schedule() {
	var scheduler sched.Scheduler
	again := time.NewTimer(0)
	defer again.Stop()
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-r.planDue:
		case <-again.C:
		}
		// The news is taken first, so the state that follows holds all of it.
		r.newsMu.Lock()
		in, reset := r.news, r.reset
		r.news, r.reset = sched.Input{}, false
		r.newsMu.Unlock()
		if reset {
			scheduler.Reset()
		}
		in.State, in.Load = r.state(), r.hosts.load
		in.WholeLoad = r.hosts.wholeLoad
		// A window that has closed must be in the state before a job could start in it.
		if reset {
			for _, command := range windowSwitches(in.State, time.Now()) {
				_, _ = r.commit(command)
				in.State = r.state()
			}
		}
		began := time.Now()
		in.Now = job.At(began)
		var plan sched.Plan
		if survive(func() error { plan = scheduler.Plan(in); return nil }) != nil {
			// The cluster still answers, so the job that is to blame can be killed.
			scheduler, plan = sched.Scheduler{}, sched.Plan{Again: in.Now.Add(time.Second)}
		}
		r.doors.meters.Passed(time.Since(began))
		r.outlook.Store(scheduler.Outlook())
		r.watchesLoad.Store(scheduler.WatchesLoad())
		if !plan.Empty() {
			_, _ = r.commit(state.Command{Dispatch: &plan.Dispatch}) // a failure ends the reign
		}
		if plan.More {
			r.planDue.Ring()
		}
		if again.Stop(); plan.Again != 0 {
			again.Reset(time.Until(plan.Again.Local()))
		}
	}
}
