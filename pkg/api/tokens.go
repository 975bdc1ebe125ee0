package api

import (
	"time"

	"basalt/pkg/job"
)

// The calls about the tokens of the web page, the JSON API and the metrics.
const (
	IssueToken   Method[TokenOrder, IssuedToken] = "issue-token"
	Tokens       Method[TokenQuery, []Token]     = "tokens"
	RevokeTokens Method[TokenQuery, []Token]     = "revoke-tokens"
	// WebURLs lists where the masters serve, with the leader first.
	WebURLs Method[None, []string] = "web-urls"
)

// Scope is how much of its user's rights a token carries.
type Scope string

// The scopes.
const (
	FullScope    Scope = "full"
	ReadScope    Scope = "read"
	PageScope    Scope = "page" // reads, and alone may stand in a link
	MetricsScope Scope = "metrics"
)

// TokenOrder asks for a token for the caller, who has made its secret.
type TokenOrder struct {
	Hash  string        `cbor:"1,keyasint,omitempty"` // SHA-256
	Scope Scope         `cbor:"2,keyasint,omitempty"`
	Name  string        `cbor:"3,keyasint,omitempty"`
	Life  time.Duration `cbor:"4,keyasint,omitempty"` // 0 for the scope's default
}

// Token describes one, without its secret.
type Token struct {
	ID      string   `cbor:"1,keyasint,omitempty"`
	User    string   `cbor:"2,keyasint,omitempty"`
	Host    string   `cbor:"3,keyasint,omitempty"` // where it was made, and so where its calls count as coming from
	Scope   Scope    `cbor:"4,keyasint,omitempty"`
	Name    string   `cbor:"5,keyasint,omitempty"`
	Issued  job.Time `cbor:"6,keyasint,omitempty"`
	Expires job.Time `cbor:"7,keyasint,omitempty"`
}

// IssuedToken is a new token, and where it is of use.
type IssuedToken struct {
	Token  Token  `cbor:"1,keyasint,omitempty"`
	Leader string `cbor:"2,keyasint,omitempty"`
	URL    string `cbor:"3,keyasint,omitempty"` // empty if none leads there from the caller's host
}

// TokenQuery selects tokens. Only administrators reach those of others.
type TokenQuery struct {
	IDs  []string `cbor:"1,keyasint,omitempty"` // empty means all of the user's
	User string   `cbor:"2,keyasint,omitempty"` // or AllUsers; empty is the caller when no ID is named
}
