package state

// Generation orders the keys that a host has had. Its certificates carry theirs, and those of an earlier one are revoked.
type Generation = uint64

// Rekey revokes a host's keys, and begins a generation for its next.
type Rekey struct {
	Host string      `cbor:"1,keyasint,omitempty"`
	From *Generation `cbor:"2,keyasint,omitempty"` // of a token, which is refused unless that is still the host's
}

// Generation returns the earliest that the host may use. It outlasts the host's removal.
func (s *State) Generation(host string) Generation {
	g, _ := s.generations.Get(host)
	return g
}

func (s *State) rekey(c *Rekey) Result {
	current := s.Generation(c.Host)
	if c.From != nil && *c.From != current {
		return Result{Refusal: "the token has been used, or the host's keys have changed since it was made; make another with basalt token"}
	}
	// Going by the time keeps it above those that a restore has forgotten.
	next := max(current+1, Generation(s.Now))
	s.generations.Set(c.Host, next)
	s.changes.noteHost(c.Host)
	return Result{Generation: next}
}
