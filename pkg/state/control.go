package state

import (
	"slices"

	"basalt/pkg/job"
)

// Actor is a user who acts on jobs.
type Actor struct {
	User   string   `cbor:"1,keyasint,omitempty"`
	Admin  bool     `cbor:"2,keyasint,omitempty"`
	Queues []string `cbor:"3,keyasint,omitempty"` // those that the user administers
}

// May reports whether the actor may act on a job.
func (a Actor) May(j *job.Job) bool { return j.Spec.User == a.User || a.Administers(j.Spec.Queue) }

// Administers reports whether the actor is an administrator of the cluster or of that queue.
func (a Actor) Administers(queue string) bool { return a.Admin || slices.Contains(a.Queues, queue) }

// Control acts on jobs for a user.
type Control struct {
	Action  job.Action   `cbor:"1,keyasint,omitempty"`
	Targets []job.Target `cbor:"2,keyasint,omitempty"`
	Actor   Actor        `cbor:"3,keyasint,omitempty"`
	Only    []job.Status `cbor:"4,keyasint,omitempty"` // if not empty, only jobs in these states
	// Records is one step of a long command, in place of Targets.
	Records []Record `cbor:"5,keyasint,omitempty" format:"4,A command in several steps"`
}

// Record names one element, or with no index the one record that is stored under its ID.
type Record struct {
	Key   job.Key `cbor:"1,keyasint,omitempty"`
	Whole bool    `cbor:"2,keyasint,omitempty"` // the user named its whole array
}

// Report returns the key under which the record's outcome is reported.
func (r Record) Report() job.Key {
	if r.Whole {
		return job.Key{ID: r.Key.ID}
	}
	return r.Key
}

// Refusals, in LSF's words.
const (
	NoSuchJob  = "No matching job found"
	Denied     = "User permission denied"
	Finished   = "Job has already finished"
	notStarted = "Job has not started yet"
	// Started refuses what only a pending job allows.
	Started = "Job has already started"
	// StoppedByAdmin refuses the owner what would undo an administrator's bstop.
	StoppedByAdmin = Denied + ": an administrator has stopped the job"
)

func (s *State) control(command *Control) Result {
	c := &mover{Control: command}
	var outcomes []job.Outcome
	for _, r := range c.Records {
		outcome := job.Outcome{Job: r.Report(), Refusal: s.controlOne(c, s.Job(r.Key))}
		if last := len(outcomes) - 1; last < 0 || outcomes[last].Job != outcome.Job {
			outcomes = append(outcomes, outcome)
		} else if outcomes[last].Refusal != "" { // an array succeeds if any element does
			outcomes[last] = outcome
		}
	}
	for _, target := range c.Targets {
		if len(target.Indices) == 0 {
			outcomes = append(outcomes, job.Outcome{Job: job.Key{ID: target.ID}, Refusal: s.controlFamily(c, target.ID)})
		}
		for index := range target.Indices.All() {
			key := job.Key{ID: target.ID, Index: index}
			outcomes = append(outcomes, job.Outcome{Job: key, Refusal: s.controlOne(c, s.Job(key))})
		}
	}
	return Result{Outcomes: outcomes}
}

// controlFamily succeeds if the action works on any element.
func (s *State) controlFamily(c *mover, id job.ID) string {
	s.shrink(id)
	refusal := NoSuchJob
	for _, j := range s.Family(id) {
		if j.Spec.Array == nil || len(c.Only) == 0 || slices.Contains(c.Only, j.Status()) {
			if why := s.controlOne(c, j); refusal != "" {
				refusal = why
			}
		}
	}
	return refusal
}

func (s *State) controlOne(c *mover, j *job.Job) (refusal string) {
	switch {
	case j == nil:
		return NoSuchJob
	case !c.Actor.May(j):
		return Denied
	case j.End != nil && c.Action.Verb != job.Requeue && c.Action.Verb != job.Post:
		return Finished
	case len(c.Only) > 0 && !slices.Contains(c.Only, j.Status()):
		if j.End != nil {
			return Finished
		}
		return NoSuchJob
	}
	change, refusal := s.changeFor(c, j)
	if refusal == "" {
		s.update(s.own(j.Key()), change)
	}
	return refusal
}

// maxSignals bounds those that one run remembers.
const maxSignals = 4096

func (s *State) changeFor(c *mover, j *job.Job) (change func(*job.Job), refusal string) {
	a, by := c.Action, c.Actor.User
	signalled := func(name string, change func(*job.Job)) func(*job.Job) {
		return func(j *job.Job) {
			s.note(j, "Signal <%s> requested by user or administrator <%s>", name, by)
			change(j)
		}
	}
	switch {
	case a.Verb == job.Terminate, a.Verb == job.Send && j.Queued() && slices.Contains([]string{"INT", "TERM"}, job.SignalName(a.Signal)):
		return func(j *job.Job) { s.kill(j, a, by) }, ""
	case a.Verb == job.Requeue && j.Queued(), a.Verb == job.Send && j.Queued():
		return nil, notStarted
	case a.Verb == job.Requeue:
		return s.requeueChange(j, a, by)
	case a.Verb == job.Send && len(j.Signals) >= maxSignals:
		return nil, "Too many signals have been sent to this run"
	case a.Verb == job.Send:
		return signalled(job.SignalName(a.Signal), func(j *job.Job) { j.Signals = append(slices.Clip(j.Signals), a.Signal) }), ""
	case a.Verb == job.Stop:
		return signalled("STOP", func(j *job.Job) {
			j.Held, j.Stopped, j.StoppedByAdmin = j.Queued(), j.Booked(), by != j.Spec.User || j.StoppedByAdmin && (j.Held || j.Stopped)
		}), ""
	case a.Verb == job.Resume && !j.Held && !j.Stopped:
		return nil, "Job is not in a suspended state"
	case a.Verb == job.Resume && j.StoppedByAdmin && !c.Actor.Administers(j.Spec.Queue):
		return nil, StoppedByAdmin
	case a.Verb == job.Resume:
		return signalled("CONT", func(j *job.Job) { j.Held, j.Stopped, j.StoppedByAdmin = false, false, false }), ""
	case a.Verb == job.Post:
		return func(j *job.Job) {
			s.note(j, "External Message %q was posted from %q to message box 0", a.Text, by)
			j.Message = &job.Event{At: s.Now, Text: a.Text}
		}, ""
	case !j.Queued():
		return nil, Started
	}
	order := s.orderFor(c, j)
	return func(j *job.Job) {
		j.Order = order
		s.note(j, "Job moved to position %d relative to <%s> by user or administrator <%s>", a.Position, a.Verb, by)
	}, ""
}

func reasonFor(j *job.Job, by string, owner, admin job.Reason) job.Reason {
	if by == j.Spec.User {
		return owner
	}
	return admin
}

// kill ends a job that is on no host. Any other ends when its hosts say so, unless it is forced.
func (s *State) kill(j *job.Job, a job.Action, by string) {
	kill := &job.Kill{By: by, At: s.Now, Reason: reasonFor(j, by, job.TermOwner, job.TermAdmin), AsDone: a.AsDone, Comment: a.Text}
	kill.Now = job.SignalName(a.Signal) == "KILL"
	if a.Force {
		kill.Reason = reasonFor(j, by, job.TermForceOwner, job.TermForceAdmin)
	}
	if j.Kill == nil || j.Kill.Requeue || a.Force || kill.Now {
		j.Kill = kill
	}
	if j.Booked() && a.Force {
		s.abandon(j)
	}
	if j.Queued() || a.Force {
		s.endUnplaced(j, j.Kill.Reason)
	}
}

// endUnplaced ends a job without word from a host.
func (s *State) endUnplaced(j *job.Job, reason job.Reason) {
	j.End = &job.End{At: s.Now, Noted: s.Now, Code: job.NoCode, Reason: reason, AsDone: j.Kill != nil && j.Kill.AsDone}
}

func (s *State) requeueChange(j *job.Job, a job.Action, by string) (change func(*job.Job), refusal string) {
	switch {
	case j.Spec.Extras().Terminal != "":
		return nil, "Cannot requeue an interactive job"
	case j.Booked() && j.Kill != nil:
		return nil, "Operation is in progress"
	case j.Booked():
		kill := &job.Kill{By: by, At: s.Now, Reason: reasonFor(j, by, job.TermRequeueOwner, job.TermRequeueAdmin), Requeue: true, Hold: a.Hold}
		return func(j *job.Job) { j.Kill = kill }, ""
	case s.Format() >= Format4 && j.Gate != job.Met && s.lacksTarget(j.Spec):
		return nil, "Its dependency was never met, and a job that it names has aged out; submit it again"
	}
	return func(j *job.Job) {
		s.note(j, "Requeued by user or administrator <%s> after it had ended as %s", by, j.Status())
		s.toPending(j, a.Hold)
		j.Revived = true
		j.Run, j.Gate, j.Order = max(j.Run, 1), job.Met, s.orderLast()
		s.waitAgain(j)
	}, s.vet(j.Spec, true)
}

func (s *State) orderLast() int64 { return int64(s.LastID)*job.OrderGap + job.OrderGap/2 }
