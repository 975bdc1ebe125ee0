package state

import (
	"fmt"
	"slices"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

// Leftover is a run that the masters have ended without word from its host, as bkill -r does.
// Its slots are free. Its GPUs are not until the host has reported, since its processes may hang on to them.
type Leftover struct {
	Run    job.RunID   `cbor:"1,keyasint,omitempty"`
	Grants []job.Grant `cbor:"2,keyasint,omitempty"`
}

// abandon notes a job's run as a leftover on each host that has yet to report its end.
func (s *State) abandon(j *job.Job) {
	if s.Format() < Format4 {
		return
	}
	for _, share := range j.Allocation.Shares {
		if !share.Over {
			s.updateHost(share.Host, func(h *Host) { h.Leftovers = append(slices.Clip(h.Leftovers), Leftover{j.RunID(), share.Grants}) })
		}
	}
}

// HasLeftover reports whether a run is among the host's leftovers.
func (h *Host) HasLeftover(run job.RunID) bool {
	return slices.ContainsFunc(h.Leftovers, func(l Leftover) bool { return l.Run == run })
}

func (s *State) dropLeftover(name string, run job.RunID) {
	s.updateHost(name, func(h *Host) {
		h.Leftovers = slices.DeleteFunc(slices.Clone(h.Leftovers), func(l Leftover) bool { return l.Run == run })
	})
}

// WithLeftovers returns one of the host's GPUs with what leftovers hold of it marked as unusable.
func (h *Host) WithLeftovers(g *host.GPU) *host.GPU {
	for _, l := range h.Leftovers {
		for _, grant := range l.Grants {
			if grant.GPU != g.UUID {
				continue
			}
			g = new(*g)
			why := fmt.Sprintf("the processes of job <%v> have been killed, and have yet to end", l.Run.Key)
			if grant.Place != nil {
				g.Stuck |= grant.Place.Mask()
				g.WhyStuck = why
			} else if g.Fault == "" {
				g.Fault = why
			}
		}
	}
	return g
}
