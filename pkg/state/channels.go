package state

import (
	"cmp"
	"slices"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

// channelScope is where an allocation's IMEX channel must be no other run's.
type channelScope struct {
	hosts    []*Host
	domains  []string // of NVLink
	channels int      // how many all of those hosts have
}

// giveChannel gives an allocation an IMEX channel of its own, on those of its hosts that have channels.
// Whoever has a channel can map the GPU memory that others share on it. Only format 4 stores a host's channels.
// A job that spans no NVLink domain needs one too: CUDA refuses fabric memory without, and NCCL then fails.
func (s *State) giveChannel(a *job.Allocation) {
	scope := s.channelScopeOf(a)
	if scope.channels == 0 {
		return
	}
	taken := s.channelsIn(scope)
	if len(a.Shares) == 1 && len(scope.domains) > 0 && len(taken) >= scope.channels/2 {
		return // the rest are for jobs over several hosts, few of which can do without
	}
	// Channel 0 comes last, since a site may have opened it to all.
	for n := 1; n <= scope.channels; n++ {
		if channel := n % scope.channels; !taken[channel] {
			s.setChannel(a, channel)
			return
		}
	}
}

func (s *State) setChannel(a *job.Allocation, channel int) {
	for i, share := range a.Shares {
		grants := slices.Clone(share.Grants)
		for k := range grants {
			if s.Host(share.Host).gpu(grants[k].GPU).Channels > 0 {
				grants[k].Channel = &channel
			}
		}
		a.Shares[i].Grants = grants
	}
}

func (s *State) channelScopeOf(a *job.Allocation) (scope channelScope) {
	for _, share := range a.Shares {
		for _, grant := range share.Grants {
			h := s.Host(share.Host)
			g := h.gpu(grant.GPU)
			if g.Channels <= 0 {
				continue
			}
			scope.hosts = append(scope.hosts, h)
			scope.channels = min(cmp.Or(scope.channels, g.Channels), g.Channels)
			if g.Domain != "" && !slices.Contains(scope.domains, g.Domain) {
				scope.domains = append(scope.domains, g.Domain)
			}
		}
	}
	scope.hosts = slices.Compact(scope.hosts)
	return scope
}

// channelsIn returns the channels that runs have there.
func (s *State) channelsIn(scope channelScope) map[int]bool {
	hosts := slices.Clone(scope.hosts)
	if len(scope.domains) > 0 {
		for h := range s.Hosts() {
			if h.inAnyDomain(scope.domains) {
				hosts = append(hosts, h)
			}
		}
	}
	taken := map[int]bool{}
	note := func(grants []job.Grant) {
		for _, grant := range grants {
			if grant.Channel != nil {
				taken[*grant.Channel] = true
			}
		}
	}
	for _, h := range hosts {
		for _, b := range h.Bookings {
			note(b.Grants)
		}
		for _, l := range h.Leftovers {
			note(l.Grants)
		}
	}
	return taken
}

func (h *Host) inAnyDomain(domains []string) bool {
	return h.Inventory != nil && slices.ContainsFunc(h.Inventory.GPUs, func(g host.GPU) bool { return slices.Contains(domains, g.Domain) })
}

// gpu returns an empty GPU for one that the host no longer lists.
func (h *Host) gpu(uuid string) *host.GPU {
	if h.Inventory != nil {
		if g := h.Inventory.GPU(uuid); g != nil {
			return g
		}
	}
	return &host.GPU{}
}
