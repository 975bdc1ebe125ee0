package trust

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Protocol is what a connection carries, chosen in the TLS handshake.
type Protocol string

// The protocols.
const (
	Raft    Protocol = "basalt-raft"
	History Protocol = "basalt-history"
	Status  Protocol = "basalt-status"
	Steward Protocol = "basalt-steward" // from basalt on a master
	Link    Protocol = "basalt-orders"  // a host's reports, and the leader's orders
	Calls   Protocol = "basalt-calls"   // of a host's users
	// SharedLink carries both of those, to and from a daemon that a rolling patch has yet to reach.
	SharedLink Protocol = "basalt-link"
	Stream     Protocol = "basalt-stream"
	Join       Protocol = "basalt-join" // from a host that has a token, and no certificate
)

// speakers gives the one role that may call with each protocol, and the one that may answer.
var speakers = map[Protocol]struct{ caller, server Role }{
	Raft: {Master, Master}, History: {Master, Master}, Status: {Master, Master}, Steward: {Master, Master},
	Link: {Host, Master}, Calls: {Host, Master}, SharedLink: {Host, Master}, Stream: {Host, Host}, Join: {"", Master},
}

// Protocols returns them all.
func Protocols() []Protocol { return slices.Sorted(maps.Keys(speakers)) }

func peerOf(s tls.ConnectionState) Identity {
	if len(s.PeerCertificates) == 0 {
		return Identity{}
	}
	return identityOf(s.PeerCertificates[0])
}

// checkRoles is run by both ends of a handshake.
func checkRoles(s tls.ConnectionState, caller, server Identity) error {
	if roles, known := speakers[Protocol(s.NegotiatedProtocol)]; !known || caller.Role != roles.caller || server.Role != roles.server {
		return fmt.Errorf("%s %q may not speak %q to %s %q", caller.Role, caller.Name, s.NegotiatedProtocol, server.Role, server.Name)
	}
	return nil
}

const handshakeTimeout = 5 * time.Second

// Accept shakes hands as a server. The peer's role allows the protocol that it returns.
// Thousands of hosts may come at once, so one calls awaitTurn, with Link or Calls, before any of the costly work.
func (c *Credentials) Accept(ctx context.Context, raw net.Conn, awaitTurn func(Protocol)) (net.Conn, Protocol, Identity, error) {
	began := time.Now()
	conn := tls.Server(raw, &tls.Config{MinVersion: tls.VersionTLS13, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		switch offers := func(p Protocol) bool { return slices.Contains(hello.SupportedProtos, string(p)) }; {
		case offers(Link), offers(SharedLink):
			awaitTurn(Link)
		case offers(Calls):
			awaitTurn(Calls)
		default:
			return c.serverConfig(hello), nil
		}
		if time.Since(began) > handshakeTimeout/2 { // work for a host that is about to give up would be wasted
			return nil, errors.New("too many hosts are connecting, so this one must try again")
		}
		return c.serverConfig(hello), nil
	}})
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, "", Identity{}, err
	}
	s := conn.ConnectionState()
	return conn, Protocol(s.NegotiatedProtocol), peerOf(s), nil
}

func (c *Credentials) serverConfig(hello *tls.ClientHelloInfo) *tls.Config {
	config := &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{*c.cert.Load()}, SessionTicketsDisabled: true,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: c.roots, NextProtos: hello.SupportedProtos,
		VerifyConnection: func(s tls.ConnectionState) error { return checkRoles(s, peerOf(s), c.Identity()) },
	}
	if slices.Contains(hello.SupportedProtos, string(Link)) {
		config.NextProtos = []string{string(Link)}
	} else if slices.Equal(hello.SupportedProtos, []string{string(Join)}) {
		own := &config.Certificates[0]
		config.ClientAuth, own.Certificate = tls.NoClientCert, [][]byte{own.Leaf.Raw, c.authority.Raw}
	}
	return config
}

// Spoken returns the protocol of a connection that Dial has made.
func Spoken(conn net.Conn) Protocol {
	return Protocol(conn.(*tls.Conn).ConnectionState().NegotiatedProtocol)
}

// Dial connects to the named master or host. A Link may turn out a SharedLink.
func (c *Credentials) Dial(ctx context.Context, name, address string, protocol Protocol) (net.Conn, error) {
	return dial(ctx, address, protocol, &tls.Config{
		Certificates: []tls.Certificate{*c.cert.Load()}, RootCAs: c.roots, ServerName: name,
		VerifyConnection: func(s tls.ConnectionState) error { return checkRoles(s, c.Identity(), peerOf(s)) },
	})
}

func dial(ctx context.Context, address string, protocol Protocol, config *tls.Config) (net.Conn, error) {
	config.MinVersion, config.NextProtos = tls.VersionTLS13, []string{string(protocol)}
	// The kernel ends a link whose peer has been cut off for this long, whether or not there is anything to send.
	const patience = 15 * time.Second
	tcp := &net.Dialer{Timeout: handshakeTimeout, KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: patience / 3, Interval: patience / 3}}
	if protocol == Link { // a master that knows only the one takes the first that is offered
		config.NextProtos = []string{string(SharedLink), string(Link)}
	}
	if protocol == Link || protocol == Calls {
		tcp.Control = func(_, _ string, raw syscall.RawConn) (err error) {
			controlErr := raw.Control(func(fd uintptr) {
				err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(patience.Milliseconds()))
			})
			return errors.Join(controlErr, err)
		}
	}
	dialer := tls.Dialer{NetDialer: tcp, Config: config}
	return dialer.DialContext(ctx, "tcp", address)
}
