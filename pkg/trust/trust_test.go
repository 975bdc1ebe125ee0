package trust

import (
	"errors"
	"net"
	"testing"
)

func enrolled(t *testing.T, a *Authority, name string, role Role) *Credentials {
	t.Helper()
	dir := t.TempDir()
	err := a.Enrol(dir, name, role)
	keys, loadErr := Load(dir, role)
	if err := errors.Join(err, loadErr); err != nil {
		t.Fatal(err)
	}
	return keys
}

func handshake(t *testing.T, caller, server *Credentials, protocol Protocol) error {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	accepted := make(chan error)
	go func() {
		raw, err := listener.Accept()
		if err == nil {
			_, _, _, err = server.Accept(t.Context(), raw, func(Protocol) {})
			raw.Close()
		}
		accepted <- err
	}()
	conn, err := caller.Dial(t.Context(), "m1", listener.Addr().String(), protocol)
	if err == nil {
		defer conn.Close()
	}
	return errors.Join(err, <-accepted)
}

func TestEachRoleSpeaksOnlyItsOwnProtocolInItsOwnCluster(t *testing.T) {
	ours, _ := NewAuthority("lab")
	theirs, _ := NewAuthority("lab")
	m1, m2, host := enrolled(t, ours, "m1", Master), enrolled(t, ours, "m2", Master), enrolled(t, ours, "h", Host)
	for name, tc := range map[string]struct {
		caller, server *Credentials
		protocol       Protocol
		works          bool
	}{
		"a master speaks raft":        {m2, m1, Raft, true},
		"a host links":                {host, m1, Link, true},
		"a host speaks raft":          {host, m1, Raft, false},
		"a master's key links":        {m2, m1, Link, false},
		"an unknown protocol":         {m2, m1, "other", false},
		"another cluster's host":      {enrolled(t, theirs, "h", Host), m1, Link, false},
		"another cluster's master":    {host, enrolled(t, theirs, "m1", Master), Link, false},
		"a host poses as a master":    {host, enrolled(t, ours, "m1", Host), Link, false},
		"one master poses as another": {host, m2, Link, false},
	} {
		if err := handshake(t, tc.caller, tc.server, tc.protocol); (err == nil) != tc.works {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
