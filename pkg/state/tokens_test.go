package state

import (
	"bytes"
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"basalt/pkg/conf"
	"basalt/pkg/job"
)

func clusterWithHost(t rapid.TB) *State {
	s := New()
	if refusal := s.Do(1, Command{Configure: &conf.Config{Hosts: []conf.Host{{Name: "h"}}}}).Refusal; refusal != "" {
		t.Fatal(refusal)
	}
	return s
}

func TestATokenIsGoodUntilItLapsesOrIsRevoked(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, now, expiries := clusterWithHost(t), job.Time(1), map[string]job.Time{}
		hashes := []string{"a", "b", "c", "d", "e"}
		t.Repeat(map[string]func(*rapid.T){
			"issue": func(t *rapid.T) {
				token := &Token{Hash: rapid.SampledFrom(hashes).Draw(t, "hash"), Host: "h", Generation: s.Generation("h"), Epoch: s.Epoch, Expires: now + job.Time(rapid.IntRange(1, 9).Draw(t, "life"))}
				inUse := expiries[token.Hash] > now
				if refusal := s.Do(now, Command{Token: &TokenChange{Issue: token}}).Refusal; (refusal != "") != inUse {
					t.Fatalf("the refusal is %q", refusal)
				} else if !inUse {
					expiries[token.Hash] = token.Expires
				}
			},
			"revoke": func(t *rapid.T) {
				hash := rapid.SampledFrom(hashes).Draw(t, "hash")
				s.Do(now, Command{Token: &TokenChange{Revoke: []string{hash}}})
				delete(expiries, hash)
			},
			"rekey": func(*rapid.T) {
				s.Do(now, Command{Rekey: &Rekey{Host: "h"}})
				clear(expiries)
			},
			"leave and return": func(*rapid.T) {
				s.Do(now, Command{Configure: &conf.Config{}})
				s.Do(now, Command{Configure: &conf.Config{Hosts: []conf.Host{{Name: "h"}}}})
				clear(expiries)
			},
			"wait": func(*rapid.T) { now++ },
			"restart": func(t *rapid.T) {
				var snapshot bytes.Buffer
				err := s.Save(&snapshot)
				if err == nil {
					s, err = Load(&snapshot)
				}
				if err != nil {
					t.Fatal(err)
				}
			},
			"": func(t *rapid.T) {
				for _, hash := range hashes {
					if good := s.Token(hash, now) != nil; good != (expiries[hash] > now) {
						t.Fatalf("at %d, %s is good: %v", now, hash, good)
					}
				}
			},
		})
	})
}

func TestOnlyALinkMakesWayForANewToken(t *testing.T) {
	s := clusterWithHost(t)
	issue := func(user string, n int) string {
		token := &Token{Hash: fmt.Sprint(user, n), User: user, Host: "h", Epoch: s.Epoch, Issued: job.Time(n), Expires: 1000, Yields: n == 3 || n == 7}
		return s.Do(1, Command{Token: &TokenChange{Issue: token}}).Refusal
	}
	for n := range MaxUserTokens + 1 {
		if refusal := issue("u", n); refusal != "" {
			t.Fatal(refusal)
		}
	}
	if s.Token("u3", 1) != nil || s.Token("u7", 1) == nil || s.Token("u0", 1) == nil {
		t.Error("another than the oldest link has gone")
	}
	if last, over, others := issue("u", 100), issue("u", 101), issue("v", 0); last != "" || over == "" || others != "" {
		t.Errorf("the refusals are %q, %q and %q", last, over, others)
	}
}
