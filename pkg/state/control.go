package state

import "basalt/pkg/job"

// Control acts on jobs for a user.
type Control struct {
	Action job.Action `cbor:"1,keyasint,omitempty"`
	Jobs   []job.ID   `cbor:"2,keyasint,omitempty"`
	User   string     `cbor:"3,keyasint,omitempty"`
	Admin  bool       `cbor:"4,keyasint,omitempty"`
}

func (s *State) control(c *Control) Result {
	outcomes := make([]job.Outcome, len(c.Jobs))
	for i, id := range c.Jobs {
		outcomes[i] = job.Outcome{Job: id, Refusal: s.controlOne(c, s.Job(id))}
	}
	return Result{Outcomes: outcomes}
}

func (s *State) controlOne(c *Control, j *job.Job) (refusal string) {
	switch {
	case j == nil:
		return "No matching job found"
	case j.Spec.User != c.User && !c.Admin:
		return "User permission denied"
	case j.End != nil:
		return "Job has already finished"
	case c.Action == job.ActionKill:
		s.kill(j, c.User)
	case !j.Held:
		return "Job is not in a suspended state"
	default:
		s.update(j, func(j *job.Job) { j.Held = false })
	}
	return ""
}

// kill ends a job that is on no host. Any other ends when its host says so.
func (s *State) kill(j *job.Job, by string) {
	if j.Kill != nil {
		return
	}
	kill := &job.Kill{By: by, At: s.Now, Reason: job.TermAdmin}
	if by == j.Spec.User {
		kill.Reason = job.TermOwner
	}
	s.update(j, func(j *job.Job) {
		j.Kill = kill
		s.endIfKilled(j)
	})
}

func (s *State) endIfKilled(j *job.Job) {
	if j.Kill != nil && j.Allocation == nil {
		j.End = &job.End{At: s.Now, Noted: s.Now, Code: job.NoCode, Reason: j.Kill.Reason}
	}
}
