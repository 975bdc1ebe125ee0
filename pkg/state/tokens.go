package state

// Tokens is what the masters know of the API's tokens.
type Tokens struct{}

// TokenChange issues or revokes tokens.
type TokenChange struct{}

func (s *State) changeToken(*TokenChange) Result { return Result{} }
