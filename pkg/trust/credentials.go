package trust

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"time"
)

// Protocol is what a connection carries, chosen in the TLS handshake.
type Protocol string

// The protocols.
const (
	Raft    Protocol = "basalt-raft"
	Link    Protocol = "basalt-link"
	History Protocol = "basalt-history"
	Stream  Protocol = "basalt-stream"
)

// speakers gives the one role that may call with each protocol, and the one that may answer.
var speakers = map[Protocol]struct{ caller, server Role }{
	Raft: {Master, Master}, History: {Master, Master}, Link: {Host, Master}, Stream: {Host, Host},
}

// checkRoles is run by both ends of a handshake.
func (c *Credentials) checkRoles(s tls.ConnectionState, calling bool) error {
	peer := identityOf(s.PeerCertificates[0])
	caller, server := peer, c.Identity
	if calling {
		caller, server = server, caller
	}
	if roles, known := speakers[Protocol(s.NegotiatedProtocol)]; !known || caller.Role != roles.caller || server.Role != roles.server {
		return fmt.Errorf("%s %q may not speak %q to %s %q", caller.Role, caller.Name, s.NegotiatedProtocol, server.Role, server.Name)
	}
	return nil
}

const handshakeTimeout = 5 * time.Second

// Identity is what a certificate says.
type Identity struct {
	Cluster string
	Role    Role
	Name    string
}

func identityOf(cert *x509.Certificate) Identity {
	s := cert.Subject
	if len(s.Organization) != 1 || len(s.OrganizationalUnit) != 1 {
		return Identity{}
	}
	return Identity{s.Organization[0], Role(s.OrganizationalUnit[0]), s.CommonName}
}

// Credentials is one host's key in one role.
type Credentials struct {
	Identity
	cert      tls.Certificate
	authority *x509.CertPool
}

// Load reads what Enrol wrote. It refuses a key that anyone else could read.
func Load(dir string, role Role) (*Credentials, error) {
	key := keyFile(dir, string(role))
	info, err := os.Stat(key)
	if err != nil {
		return nil, fmt.Errorf("this host has no usable %s key: %w", role, err)
	}
	if mode := info.Mode().Perm(); mode&0o077 != 0 {
		return nil, fmt.Errorf("%s has mode %04o, so others can reach it; run chmod 600 on it", key, mode)
	}
	cert, err := tls.LoadX509KeyPair(certFile(dir, string(role)), key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	authority, err := os.ReadFile(certFile(dir, authorityName))
	if err != nil {
		return nil, err
	}
	c := &Credentials{identityOf(cert.Leaf), cert, x509.NewCertPool()}
	if !c.authority.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("%s holds no certificate; copy it from a master", certFile(dir, authorityName))
	}
	return c, nil
}

// Accept shakes hands as a server. The peer's role allows the protocol that it returns.
func (c *Credentials) Accept(ctx context.Context, raw net.Conn) (net.Conn, Protocol, Identity, error) {
	conn := tls.Server(raw, &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{c.cert},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: c.authority,
		NextProtos: []string{string(Raft), string(Link), string(History), string(Stream)}, SessionTicketsDisabled: true,
		VerifyConnection: func(s tls.ConnectionState) error { return c.checkRoles(s, false) },
	})
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, "", Identity{}, err
	}
	s := conn.ConnectionState()
	return conn, Protocol(s.NegotiatedProtocol), identityOf(s.PeerCertificates[0]), nil
}

// Dial connects to the named master or host.
func (c *Credentials) Dial(ctx context.Context, name, address string, protocol Protocol) (net.Conn, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: handshakeTimeout}, Config: &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{c.cert},
		RootCAs: c.authority, ServerName: name, NextProtos: []string{string(protocol)},
		VerifyConnection: func(s tls.ConnectionState) error { return c.checkRoles(s, true) },
	}}
	return dialer.DialContext(ctx, "tcp", address)
}
