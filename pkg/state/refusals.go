package state

import (
	"slices"

	"basalt/pkg/host"
)

// refusing says that a host starts none of a user's jobs.
type refusing struct{ user, host string }

func (a refusing) less(b refusing) bool {
	return a.user < b.user || a.user == b.user && a.host < b.host
}

func refusalsOf(inventory *host.Inventory) []host.Refusal {
	if inventory == nil {
		return nil
	}
	return inventory.Refusals
}

// indexRefusals follows a change of a host's inventory. Either may be nil.
func (s *State) indexRefusals(name string, old, next *host.Inventory) {
	if slices.Equal(refusalsOf(old), refusalsOf(next)) {
		return
	}
	for _, r := range refusalsOf(old) {
		s.refusing.Delete(refusing{r.User, name})
	}
	for _, r := range refusalsOf(next) {
		s.refusing.Set(refusing{r.User, name})
	}
	s.refusals++
	s.changes.Everywhere = true
}

// RefusingHosts returns the hosts that start none of a user's jobs, by name.
func (s *State) RefusingHosts(user string) (names []string) {
	s.refusing.Ascend(refusing{user: user}, func(r refusing) bool {
		if r.user == user {
			names = append(names, r.host)
		}
		return r.user == user
	})
	return names
}

// Refusals changes whenever RefusingHosts does for any user. It is no part of what the masters agree on.
func (s *State) Refusals() uint64 { return s.refusals }

// refusal returns why the host starts none of a user's jobs, or "".
func (h *Host) refusal(user string) string {
	for _, r := range refusalsOf(h.Inventory) {
		if r.User == user {
			return r.Why
		}
	}
	return ""
}
