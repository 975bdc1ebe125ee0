package agent

import (
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"basalt/pkg/api"
	"basalt/pkg/job"
	"basalt/pkg/trust"
)

// life tells this lim from those before it, whose spent tickets it does not know.
var life = rand.Uint64()

// spentTickets remembers tickets until they expire.
type spentTickets struct {
	mu      sync.Mutex
	expiry  map[uint64]job.Time // by nonce
	pruneAt int                 // entries
}

func (s *spentTickets) spend(ticket api.Ticket, now job.Time) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, spent := s.expiry[ticket.Nonce]; spent {
		return false
	} else if s.expiry == nil {
		s.expiry = map[uint64]job.Time{}
	}
	if s.expiry[ticket.Nonce] = ticket.Expires; len(s.expiry) > s.pruneAt {
		maps.DeleteFunc(s.expiry, func(_ uint64, expires job.Time) bool { return now > expires })
		s.pruneAt = 2 * len(s.expiry)
	}
	return true
}

// takeTicket accepts a ticket once, from the host and with the request that a master signed it for.
func (a *agent) takeTicket(admission api.Admission, from string) (ticket api.Ticket, _ *api.Error) {
	switch err, now := a.keys.Verify(admission.Ticket, &ticket), job.At(time.Now()); {
	case err != nil, ticket.From != from, ticket.To != a.settings.Host, ticket.Request != trust.Sum(admission.Attachment):
		return ticket, api.Errorf("User permission denied: the ticket is not valid on %s", a.settings.Host)
	case now > ticket.Expires:
		return ticket, api.Errorf("The ticket has expired on %s; see that its clock agrees with the master's", a.settings.Host)
	case ticket.Life != life:
		return ticket, unsent("the ticket is for an earlier lim on " + a.settings.Host)
	case !a.tickets.spend(ticket, now):
		return ticket, api.Errorf("User permission denied: the ticket has been used on %s", a.settings.Host)
	}
	return ticket, nil
}
