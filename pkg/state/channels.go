package state

import (
	"cmp"
	"math"
	"slices"

	"basalt/pkg/host"
	"basalt/pkg/job"
)

// giveChannel gives an allocation over several hosts of one NVLink domain an IMEX channel that no other there has.
// Whoever has a channel can map the GPU memory that others share on it. Only format 4 stores a GPU's domain.
func (s *State) giveChannel(a *job.Allocation) {
	domains, count := s.sharedDomains(a)
	if count == 0 {
		return
	}
	taken := s.channelsIn(domains)
	// Channel 0 comes last, since a site may have opened it to all.
	for n := 1; n <= count; n++ {
		if channel := n % count; !taken[channel] {
			for i := range a.Shares {
				grants := slices.Clone(a.Shares[i].Grants)
				for k := range grants {
					grants[k].Channel = &channel
				}
				a.Shares[i].Grants = grants
			}
			return
		}
	}
}

// channelsIn returns the channels that runs have in any of the domains.
func (s *State) channelsIn(domains []string) map[int]bool {
	taken := map[int]bool{}
	for h := range s.Hosts() {
		note := func(grants []job.Grant) {
			for _, grant := range grants {
				if grant.Channel != nil && slices.Contains(domains, h.gpu(grant.GPU).Domain) {
					taken[*grant.Channel] = true
				}
			}
		}
		for _, b := range h.Bookings {
			note(b.Grants)
		}
		for _, l := range h.Leftovers {
			note(l.Grants)
		}
	}
	return taken
}

// sharedDomains returns the NVLink domains of an allocation's GPUs, and how many channels all their hosts have.
// That is 0 unless it has two hosts in one domain.
func (s *State) sharedDomains(a *job.Allocation) (domains []string, channels int) {
	if len(a.Shares) < 2 {
		return nil, 0
	}
	shared, channels := false, math.MaxInt
	for _, share := range a.Shares {
		onEarlierHosts := len(domains)
		for _, grant := range share.Grants {
			g := s.Host(share.Host).gpu(grant.GPU)
			if g.Domain == "" {
				continue
			}
			shared = shared || slices.Contains(domains[:onEarlierHosts], g.Domain)
			channels = min(channels, g.Channels)
			if !slices.Contains(domains, g.Domain) {
				domains = append(domains, g.Domain)
			}
		}
	}
	if !shared {
		return nil, 0
	}
	return domains, channels
}

// gpu returns an empty GPU for one that the host no longer lists.
func (h *Host) gpu(uuid string) *host.GPU {
	return cmp.Or(cmp.Or(h.Inventory, &host.Inventory{}).GPU(uuid), &host.GPU{})
}
