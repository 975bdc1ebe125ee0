package trust

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net"
	"strings"
	"time"

	"basalt/pkg/codec"
)

// Invitation is what a token says: one host may get keys, once.
type Invitation struct {
	Host       string `cbor:"1,keyasint,omitempty"`
	Master     bool   `cbor:"2,keyasint,omitempty"`
	Generation uint64 `cbor:"3,keyasint,omitempty"` // of the keys that the host has until then
	Expires    int64  `cbor:"4,keyasint,omitempty"` // in seconds since 1970
	Authority  []byte `cbor:"5,keyasint,omitempty"` // the SHA-256 of its certificate, by which the host knows the masters
	// The rest lets a host join that is not set up for the cluster.
	EnvDir  string            `cbor:"6,keyasint,omitempty"`
	Masters map[string]string `cbor:"7,keyasint,omitempty"` // their addresses, by name
}

var tokenContext = &ed25519.Options{Context: "basalt token"}

const tokenLife = 24 * time.Hour

// Invite returns a token.
func (a *Authority) Invite(i Invitation) (string, error) {
	sum := sha256.Sum256(a.cert.Raw)
	i.Authority, i.Expires = sum[:], time.Now().Add(tokenLife).Unix()
	message := codec.Marshal(i)
	signature, err := a.key.Sign(nil, message, tokenContext)
	return base64.RawURLEncoding.EncodeToString(append(signature, message...)), err
}

// ErrToken is for a token that no master would take.
var ErrToken = errors.New("the token is damaged or another cluster's; give all that basalt token printed")

func parseToken(token string) (i Invitation, signature, message []byte, err error) {
	raw, err := base64.RawURLEncoding.DecodeString(strings.Join(strings.Fields(token), ""))
	if err != nil || len(raw) < ed25519.SignatureSize || codec.Unmarshal(raw[ed25519.SignatureSize:], &i) != nil || len(i.Authority) != sha256.Size {
		return i, nil, nil, ErrToken
	}
	return i, raw[:ed25519.SignatureSize], raw[ed25519.SignatureSize:], nil
}

// Application is what a host sends to join.
type Application struct {
	Token   string `cbor:"1,keyasint,omitempty"`
	Key     []byte `cbor:"2,keyasint,omitempty"` // public; the private one never leaves the host
	Proof   []byte `cbor:"3,keyasint,omitempty"` // its signature of the token
	OwnDisk bool   `cbor:"4,keyasint,omitempty"` // the host wants a copy of the configuration
}

// Check returns what an application's token says, if it is this authority's and has not expired.
func (a *Authority) Check(app Application) (Invitation, error) {
	i, signature, message, err := parseToken(app.Token)
	switch {
	case err != nil || len(app.Key) != ed25519.PublicKeySize || ed25519.VerifyWithOptions(a.key.Public().(ed25519.PublicKey), message, signature, tokenContext) != nil:
		return i, ErrToken
	case !ed25519.Verify(app.Key, []byte(app.Token), app.Proof):
		return i, ErrToken
	case time.Now().Unix() > i.Expires:
		return i, errors.New("the token has expired; make another with basalt token")
	}
	return i, nil
}

// Membership is what a host gets for its application.
type Membership struct {
	Certificate []byte            `cbor:"1,keyasint,omitempty"`
	Authority   Secret            `cbor:"2,keyasint,omitempty"` // without its Seed, unless the host is to be a master
	Files       map[string][]byte `cbor:"3,keyasint,omitempty"` // of the configuration, by their paths below LSF_ENVDIR
}

// Grant answers an application that has passed Check.
func (a *Authority) Grant(app Application, i Invitation, generation uint64, life time.Duration) (m Membership, err error) {
	if m.Authority = a.Secret(); !i.Master {
		m.Authority.Seed = nil
	}
	m.Certificate, err = a.Certify(Identity{Role: Host, Name: i.Host, Generation: generation, Key: ed25519.PublicKey(app.Key)}, life)
	return m, err
}

// Applicant is a host that has a token and a new key.
type Applicant struct {
	Invitation
	Application Application
	key         ed25519.PrivateKey
}

// NewApplicant reads a token.
func NewApplicant(token string) (*Applicant, error) {
	i, _, _, err := parseToken(token)
	key := newKey()
	return &Applicant{i, Application{Token: token, Key: key.Public().(ed25519.PublicKey), Proof: ed25519.Sign(key, []byte(token))}, key}, err
}

// Dial connects to a master of the token's cluster.
func (a *Applicant) Dial(ctx context.Context, name, address string) (net.Conn, error) {
	// The chain is verified below, against the authority that the token names.
	return dial(ctx, address, Join, &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(s tls.ConnectionState) error {
		chain, roots := s.PeerCertificates, x509.NewCertPool()
		if len(chain) != 2 || sha256.Sum256(chain[1].Raw) != [sha256.Size]byte(a.Authority) {
			return ErrToken
		}
		roots.AddCert(chain[1])
		if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, DNSName: name}); err != nil {
			return err
		}
		return checkRoles(s, Identity{}, peerOf(s))
	}})
}

// Save writes the host's keys into dir.
func (a *Applicant) Save(dir string, m Membership) error {
	cert, err := x509.ParseCertificate(m.Certificate)
	if err != nil {
		return err
	} else if err := errors.Join(writePair(dir, string(Host), m.Certificate, a.key), writeCert(dir, authorityName, m.Authority.Certificate)); err != nil || !a.Master {
		return err
	}
	authority, err := m.Authority.Open()
	if err != nil {
		return err
	}
	id := identityOf(cert)
	id.Role = Master
	return authority.Equip(dir, id, time.Until(id.Expires))
}
