package master

import (
	"context"
	"slices"
	"time"

	"basalt/pkg/conf"
	"basalt/pkg/job"
	"basalt/pkg/state"
)

// keepTime puts the passing of time into the log: timers, expiry, windows and silent hosts.
func (r *reign) keepTime() {
	var checked time.Time
	var config *conf.Config
	for timer := time.NewTimer(0); ; {
		select {
		case <-r.ctx.Done():
			return
		case <-r.timersChanged:
		case <-timer.C:
		}
		s, now := r.state(), time.Now()
		next, anyTimer := s.NextTimer()
		// Timers change with many a job, so the slower checks go by the clock alone.
		if routine := now.Sub(checked) >= time.Second || config != s.Config; routine || anyTimer && next <= job.At(now) {
			checked, config = now, s.Config
			commands := slices.Concat(windowSwitches(s, now), r.abandonedRuns(s))
			if due := s.Due(job.At(now)); due != nil {
				commands = append(commands, state.Command{Tick: due})
			}
			if long := r.longAgo.Load(); s.HasReceiptBefore(job.Time(long)) {
				commands = append(commands, state.Command{Tick: &state.Tick{Receipts: job.Time(long)}})
			}
			for _, command := range commands {
				_, _ = r.commit(command) // a failure ends the reign
			}
			next, anyTimer = r.state().NextTimer()
		}
		wait := time.Until(checked.Add(time.Second))
		if anyTimer {
			wait = min(wait, time.Until(next.Local()))
		}
		timer.Reset(wait)
	}
}

// ageReceipts notes what the state's time was ReceiptLife ago. It counts that off itself, since
// a wall clock that is ahead would make a new leader forget requests that are still being retried.
func (m *master) ageReceipts(ctx context.Context) {
	const period = 15 * time.Second
	var marks []job.Time
	for {
		if marks = append(marks, m.fsm.view.Load().Now); len(marks) > int(state.ReceiptLife/period) {
			m.longAgo.Store(int64(marks[0]))
			marks = marks[1:]
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(period):
		}
	}
}

// windowSwitches returns the commands that make the state agree with the leader's clock and time zone.
func windowSwitches(s *state.State, now time.Time) (commands []state.Command) {
	set := func(which conf.Switch, name string, is, want bool) {
		if is == want {
			return
		}
		i := slices.IndexFunc(commands, func(c state.Command) bool { return c.Switch.Switch == which && c.Switch.On == want })
		if i < 0 {
			i, commands = len(commands), append(commands, state.Command{Switch: &state.Switch{Switch: which, On: want}})
		}
		commands[i].Switch.Names = append(commands[i].Switch.Names, name)
	}
	for _, configured := range s.Config.Queues {
		q, runs := s.Queue(configured.Name), configured.RunWindow.Open(now)
		set(conf.QueueOutsideWindow, q.Name, q.OutsideWindow, !runs || !configured.DispatchWindow.Open(now))
		set(conf.QueuePaused, q.Name, q.Paused, !runs)
	}
	for h := range s.Hosts() {
		set(conf.HostOutsideWindow, h.Name, h.OutsideWindow, !h.Conf.Window.Open(now))
	}
	return commands
}

func (r *reign) abandonedRuns(s *state.State) []state.Command {
	var runs []job.RunID
	for h := range s.Hosts() {
		if len(h.Bookings) == 0 || !r.hosts.silent(h.Name) {
			continue
		}
		for _, b := range h.Bookings {
			if b.Job.Spec.Rerunnable {
				runs = append(runs, b.Job.RunID())
			}
		}
	}
	if len(runs) == 0 {
		return nil
	}
	return []state.Command{{GiveUp: &state.GiveUp{Runs: runs}}}
}
