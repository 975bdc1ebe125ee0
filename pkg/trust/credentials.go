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

// Protocol is what a connection to a master carries, chosen in the TLS handshake.
type Protocol string

// The protocols.
const (
	Raft Protocol = "basalt-raft"
	Link Protocol = "basalt-link"
)

// speakers gives the one role that may use each protocol.
var speakers = map[Protocol]Role{Raft: Master, Link: Host}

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

// Accept shakes hands as a master. The peer's role allows the protocol that it returns.
func (c *Credentials) Accept(ctx context.Context, raw net.Conn) (net.Conn, Protocol, Identity, error) {
	conn := tls.Server(raw, &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{c.cert},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: c.authority,
		NextProtos: []string{string(Raft), string(Link)}, SessionTicketsDisabled: true,
		VerifyConnection: func(s tls.ConnectionState) error {
			role, known := speakers[Protocol(s.NegotiatedProtocol)]
			if peer := identityOf(s.PeerCertificates[0]); !known || peer.Role != role {
				return fmt.Errorf("%s %q may not speak %q", peer.Role, peer.Name, s.NegotiatedProtocol)
			}
			return nil
		},
	})
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, "", Identity{}, err
	}
	s := conn.ConnectionState()
	return conn, Protocol(s.NegotiatedProtocol), identityOf(s.PeerCertificates[0]), nil
}

// Dial connects to the named master. Only masters' certificates can serve.
func (c *Credentials) Dial(ctx context.Context, master, address string, protocol Protocol) (net.Conn, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: handshakeTimeout}, Config: &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{c.cert},
		RootCAs: c.authority, ServerName: master, NextProtos: []string{string(protocol)},
	}}
	return dialer.DialContext(ctx, "tcp", address)
}
