package state

import (
	"basalt/pkg/host"
	"basalt/pkg/job"
)

// Dispatch is a scheduler's plan.
type Dispatch struct {
	Placements []Placement `cbor:"1,keyasint,omitempty"`
}

// Placement puts one job on one host.
type Placement struct {
	Job    job.ID      `cbor:"1,keyasint,omitempty"`
	Host   string      `cbor:"2,keyasint,omitempty"`
	Grants []job.Grant `cbor:"3,keyasint,omitempty"`
}

// dispatch books each placement that is still possible. A kill or a closed host
// may have come between the plan and its commit.
func (s *State) dispatch(c *Dispatch) {
	for _, p := range c.Placements {
		if !s.book(p) {
			// The plan counted on room that is free after all.
			s.changes.Freed = append(s.changes.Freed, p.Host)
		}
	}
}

func (s *State) book(p Placement) bool {
	j, h := s.Job(p.Job), s.Host(p.Host)
	if j == nil || h == nil || !j.Waiting() || s.Queue(j.Spec.Queue).Inactive ||
		h.Obstacle(j.Spec, s.Config.Queue(j.Spec.Queue)) != "" {
		return false
	}
	next := *j
	next.Run++
	next.Allocation = &job.Allocation{Host: p.Host, At: s.Now, Grants: p.Grants}
	if !h.admitsGrants(&next, s.Config.Policy.ManageMIG) {
		return false
	}
	s.put(j, &next)
	return true
}

// Report is news from a host. Whatever is stale, repeated or about another host's job is ignored.
type Report struct {
	Host      string          `cbor:"1,keyasint,omitempty"`
	Inventory *host.Inventory `cbor:"2,keyasint,omitempty"` // nil if unchanged
	Runs      []job.Progress  `cbor:"3,keyasint,omitempty"`
}

func (s *State) report(c *Report) {
	if c.Inventory != nil {
		s.updateHost(c.Host, func(h *Host) { h.Inventory = c.Inventory })
	}
	for _, p := range c.Runs {
		j := s.Job(p.Run.Job)
		if j == nil || !j.Booked() || j.RunID() != p.Run || j.Allocation.Host != c.Host {
			continue
		}
		s.update(j, func(j *job.Job) { s.advance(j, p) })
	}
}

func (s *State) advance(j *job.Job, p job.Progress) {
	if j.Start == nil {
		j.Start = p.Start
	}
	switch {
	case p.End != nil:
		// The host knows when it ended, but its clock may be wrong.
		end := *p.End
		end.At, end.Noted = min(max(end.At, j.Allocation.At), s.Now), s.Now
		j.End = &end
	case p.Declined && j.Start == nil:
		j.Allocation = nil
		s.endIfKilled(j)
	}
}
