package launch

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/job"
)

// watch is a run's limits, its suspension and its killing.
type watch struct {
	steering  api.Steering
	delivered int // of steering.Signals

	stoppedAt time.Time // zero unless the processes are stopped
	stopped   time.Duration
	warned    bool
	tooShort  bool      // the run began with no more time than its warning gives, and its limits are still those
	afterJob  time.Time // the deadline of a post-exec command, during which the job's own limits are off

	reason     job.Reason       // why the run is being killed
	signals    []syscall.Signal // still to be sent for that
	nextSignal time.Time
	noticeDue  bool // the job has not yet been told of its preemption

	answering  []int // the processes that handle a signal which they have been sent
	answersDue time.Time
	heldPipes  map[string]int // res's descriptors, by the pipes' names in /proc

	meter
}

// steer takes a new Steering, and does what it asks that has not been done.
func (s *supervisor) steer(next api.Steering) {
	before := s.steering
	s.steering = next
	s.boundMemory(before.Limits)
	if next.Limits[job.RunLimit] != before.Limits[job.RunLimit] || next.Deadline != before.Deadline {
		s.renewWarning()
	}
	if s.reason == job.TermPreempt && next.Kill != "" && next.Kill != job.TermPreempt {
		s.reason, s.noticeDue, s.nextSignal = next.Kill, false, time.Now() // bkill does not wait for a save
	}
	switch {
	case next.Kill == "":
	case next.Kill == job.TermPreempt && s.afterJob.IsZero():
		s.noticeDue = s.noticeDue || s.reason == ""
		s.kill(next.Kill)
	case next.Interval == 0:
		s.kill(next.Kill)
		s.signals, s.nextSignal = nil, time.Now()
	case s.afterJob.IsZero():
		s.kill(next.Kill)
	case before.Kill == "" && (next.Kill == job.TermOwner || next.Kill == job.TermAdmin):
		// The command has ended, so bkill is meant for what follows it, which may hang.
		s.afterJob = time.Now().Add(min(time.Until(s.afterJob), next.Interval))
	}
	s.catchUp()
}

// catchUp stops, continues and signals the processes, once there are any.
func (s *supervisor) catchUp() {
	if !s.anyChild {
		return
	}
	switch suspend := s.steering.Suspended && s.reason == "" && s.afterJob.IsZero(); {
	case suspend:
		if s.plan.offspring(syscall.SIGSTOP); s.stoppedAt.IsZero() {
			s.stoppedAt = time.Now()
		}
	case !s.stoppedAt.IsZero():
		s.plan.offspring(syscall.SIGCONT)
		s.stopped, s.stoppedAt = s.stopped+time.Since(s.stoppedAt), time.Time{}
	}
	for ; s.delivered < len(s.steering.Signals); s.delivered++ {
		s.signalJob(syscall.Signal(s.steering.Signals[s.delivered]))
	}
	s.holdStill(true)
}

// holdStill freezes a suspended job, so that nothing of its own can continue it, or lifts that for a moment.
func (s *supervisor) holdStill(on bool) {
	if s.plan.Cgroup != nil && !s.stoppedAt.IsZero() {
		s.plan.Cgroup.Freeze(on)
	}
}

// kill starts to end the run: with any first signals, and then with bkill's.
func (s *supervisor) kill(reason job.Reason, first ...syscall.Signal) {
	if s.reason == "" {
		s.reason, s.signals, s.nextSignal = reason, slices.Concat(first, []syscall.Signal{syscall.SIGINT, syscall.SIGTERM}), time.Now()
		if s.plan.Gentle {
			s.signals = []syscall.Signal{syscall.SIGTERM}
		}
		s.catchUp()
	}
}

// giveNotice tells a job of its preemption, and returns how long it has to save its work.
func (s *supervisor) giveNotice() time.Duration {
	told := s.plan.WarnSignal != 0 && (s.warn() || len(s.plan.Argv) == 0)
	if !told {
		s.signalJob(syscall.SIGTERM)
	}
	if grace := s.steering.Grace; grace != nil {
		return *grace
	}
	return cmp.Or(s.plan.WarnBefore, api.DefaultGrace)
}

// rearm lets a post-exec command run although the job was killed, unless all must end at once.
func (s *supervisor) rearm(limit time.Duration) {
	s.reason, s.noticeDue, s.afterJob = "", false, time.Now().Add(limit)
	if bound, _ := MemoryBounds(s.steering.Limits, s.plan.PerProcess); bound > 0 && s.plan.hasMemoryCgroup() {
		_ = s.plan.Cgroup.LimitMemory(0, 0) // what the job left in /dev/shm must not starve its clearing up
	}
	s.steer(s.steering)
}

// runsOut returns when the job's time ends and why, or the zero time. A suspended job uses none of its run limit.
func (s *supervisor) runsOut() (at time.Time, reason job.Reason) {
	if !s.afterJob.IsZero() {
		return s.afterJob, job.TermRunLimit
	} else if len(s.plan.Argv) == 0 {
		return at, "" // the first host keeps the time
	}
	return s.timeLimit()
}

func (s *supervisor) timeLimit() (at time.Time, reason job.Reason) {
	if limit, set := s.steering.Limits[job.RunLimit]; set && s.stoppedAt.IsZero() {
		at, reason = s.began.Add(s.stopped+time.Duration(limit)*time.Millisecond), job.TermRunLimit
	}
	if deadline := s.steering.Deadline.Local(); s.steering.Deadline != 0 && (at.IsZero() || deadline.Before(at)) {
		at, reason = deadline, job.TermDeadline
	}
	return at, reason
}

// warnsAt returns when the signal ahead of the run limit is due, or the zero time. Each host warns its own processes.
func (s *supervisor) warnsAt() time.Time {
	end, _ := s.timeLimit()
	if end.IsZero() || s.warned || s.tooShort || s.plan.WarnSignal == 0 || s.plan.WarnBefore == 0 || !s.afterJob.IsZero() {
		return time.Time{}
	}
	return end.Add(-s.plan.WarnBefore)
}

// skipWarningAtStart drops a warning that is due as the run begins, since it would kill a program that has no handler yet.
func (s *supervisor) skipWarningAtStart() {
	at := s.warnsAt()
	s.tooShort = !at.IsZero() && !at.After(s.began)
}

// renewWarning has a job that was warned, and has since been given more time, warned again before its new end.
func (s *supervisor) renewWarning() {
	s.tooShort = false
	if end, _ := s.timeLimit(); end.IsZero() || time.Until(end) > s.plan.WarnBefore {
		s.warned = false
	}
}

func (s *supervisor) nextDuty() time.Time {
	if s.reason != "" {
		return s.nextSignal
	}
	next := s.nextReading()
	end, _ := s.runsOut()
	for _, at := range []time.Time{end, s.warnsAt()} {
		if !at.IsZero() && at.Before(next) && (s.anyChild || at.Equal(end)) {
			next = at
		}
	}
	return next
}

func (s *supervisor) doDuties() {
	now := time.Now()
	due := func(at time.Time) bool { return !at.IsZero() && !at.After(now) }
	end, reason := s.runsOut()
	switch {
	case s.noticeDue:
		grace := s.giveNotice()
		s.noticeDue, s.nextSignal = false, now.Add(grace)
	case s.reason != "" && len(s.signals) > 0:
		s.signalJob(s.signals[0])
		s.signals, s.nextSignal = s.signals[1:], now.Add(s.steering.Interval)
	case s.reason != "":
		s.plan.offspring(syscall.SIGKILL)
		s.nextSignal = now.Add(time.Second)
	case due(s.warnsAt()) && s.anyChild:
		s.warned = true
		s.warn()
	case due(end):
		s.kill(reason, syscall.SIGUSR2)
	case due(s.nextReading()):
		s.read()
		s.checkTerminal()
	}
}
