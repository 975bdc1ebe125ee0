package state

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"basalt/pkg/job"
)

// Tokens is what the masters know of the JSON API's tokens.
type Tokens struct {
	Issued []*Token `cbor:"1,keyasint,omitempty"` // by Hash; those that have lapsed go with the next change
}

// Token stands for a user as one host's lim vouched for them.
type Token struct {
	Hash       string     `cbor:"1,keyasint,omitempty"` // of its secret, which the masters never keep
	User       string     `cbor:"2,keyasint,omitempty"`
	UID        uint32     `cbor:"3,keyasint,omitempty"`
	Groups     []string   `cbor:"4,keyasint,omitempty"`
	Host       string     `cbor:"5,keyasint,omitempty"`
	Generation Generation `cbor:"6,keyasint,omitempty"` // of that host's keys
	Epoch      uint32     `cbor:"7,keyasint,omitempty"` // a restore could bring back one that was revoked
	Scope      string     `cbor:"8,keyasint,omitempty"`
	Name       string     `cbor:"9,keyasint,omitempty"`
	Issued     job.Time   `cbor:"10,keyasint,omitempty"`
	Expires    job.Time   `cbor:"11,keyasint,omitempty"`
	Yields     bool       `cbor:"12,keyasint,omitempty"` // to a newer one, once its user has too many
}

// TokenChange issues or revokes tokens.
type TokenChange struct {
	Issue  *Token   `cbor:"1,keyasint,omitempty"`
	Revoke []string `cbor:"2,keyasint,omitempty"` // hashes, sorted
}

// The most tokens of one user, and of all.
const (
	MaxUserTokens = 64
	maxTokens     = 1 << 16
)

// ID names the token in lists and logs.
func (t *Token) ID() string { return hex.EncodeToString([]byte(t.Hash[:min(len(t.Hash), 6)])) }

func findToken(tokens []*Token, hash string) (int, bool) {
	return slices.BinarySearchFunc(tokens, hash, func(t *Token, hash string) int { return strings.Compare(t.Hash, hash) })
}

func (s *State) lapsed(t *Token, now job.Time) bool {
	return max(now, s.Now) >= t.Expires || t.Epoch != s.Epoch || s.Host(t.Host) == nil || t.Generation < s.Generation(t.Host)
}

// Token returns the one with that hash if it is good now, or else nil.
func (s *State) Token(hash string, now job.Time) *Token {
	if i, found := findToken(s.Tokens.Issued, hash); found && !s.lapsed(s.Tokens.Issued[i], now) {
		return s.Tokens.Issued[i]
	}
	return nil
}

// GoodTokens returns those that are good now, by hash. The list is the caller's.
func (s *State) GoodTokens(now job.Time) []*Token {
	return slices.DeleteFunc(slices.Clone(s.Tokens.Issued), func(t *Token) bool { return s.lapsed(t, now) })
}

func (s *State) changeToken(c *TokenChange) (result Result) {
	tokens := slices.DeleteFunc(s.GoodTokens(s.Now), func(t *Token) bool {
		_, revoked := slices.BinarySearch(c.Revoke, t.Hash)
		return revoked
	})
	if c.Issue != nil {
		if tokens, result.Refusal = withToken(tokens, c.Issue); result.Refusal != "" {
			return result
		}
	}
	if s.Tokens = (Tokens{}); len(tokens) > 0 {
		s.Tokens.Issued = tokens
	}
	return result
}

func withToken(tokens []*Token, next *Token) (_ []*Token, refusal string) {
	var own int
	var spare *Token
	for _, t := range tokens {
		if t.User != next.User {
			continue
		} else if own++; t.Yields && (spare == nil || t.Issued < spare.Issued) {
			spare = t
		}
	}
	switch _, known := findToken(tokens, next.Hash); {
	case known:
		return nil, "That secret is in use; make another"
	case own >= MaxUserTokens && spare == nil:
		return nil, fmt.Sprintf("%s has %d tokens, which is the limit; revoke some with basalt web revoke", next.User, own)
	case own >= MaxUserTokens:
		tokens = slices.DeleteFunc(tokens, func(t *Token) bool { return t == spare })
	case len(tokens) >= maxTokens:
		return nil, fmt.Sprintf("The cluster has %d tokens, which is the limit; an administrator can revoke some with basalt web revoke", maxTokens)
	}
	i, _ := findToken(tokens, next.Hash)
	return slices.Insert(tokens, i, next), ""
}
