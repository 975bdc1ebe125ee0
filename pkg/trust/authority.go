// Package trust makes and loads a cluster's keys. Each cluster has its own
// authority, and each certificate names a host and a role. There is no built-in
// key and no fallback.
package trust

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"strconv"
	"time"

	"basalt/pkg/conf"
)

// Role is what a certificate allows.
type Role string

// The roles.
const (
	Master Role = "master" // speaks raft and orders jobs
	Host   Role = "host"   // vouches for its users and reports on its own jobs
)

const (
	authorityName = "authority"
	authorityLife = 20 * 365 * 24 * time.Hour
	clockSlack    = 24 * time.Hour
)

// Authority signs one cluster's certificates. Every master has it, so that it outlasts any one of them.
type Authority struct {
	cert *x509.Certificate
	key  ed25519.PrivateKey
}

// NewAuthority makes the keys of a new cluster.
func NewAuthority(cluster string) (*Authority, error) {
	template := &x509.Certificate{
		Subject: pkix.Name{Organization: []string{cluster}, CommonName: authorityName},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	a := &Authority{template, newKey()}
	der, err := a.sign(template, a.key.Public(), authorityLife)
	if err == nil {
		a.cert, err = x509.ParseCertificate(der)
	}
	return a, err
}

func newKey() ed25519.PrivateKey {
	_, key, _ := ed25519.GenerateKey(nil) // the system's generator does not fail
	return key
}

// LoadAuthority reads it from a master's keys.
func LoadAuthority(dir string) (*Authority, error) {
	pair, err := loadPair(dir, authorityName)
	if err != nil {
		return nil, err
	}
	return &Authority{pair.Leaf, pair.PrivateKey.(ed25519.PrivateKey)}, nil
}

// Secret is an authority as it is sent to a new master, or kept in a backup.
type Secret struct {
	Certificate []byte `cbor:"1,keyasint,omitempty"`
	Seed        []byte `cbor:"2,keyasint,omitempty"`
}

// Secret returns all that the authority is.
func (a *Authority) Secret() Secret { return Secret{a.cert.Raw, a.key.Seed()} }

// Open returns the authority.
func (s Secret) Open() (*Authority, error) {
	cert, err := x509.ParseCertificate(s.Certificate)
	if err != nil || len(s.Seed) != ed25519.SeedSize || len(cert.Subject.Organization) != 1 {
		return nil, errors.Join(errors.New("the cluster's keys are damaged"), err)
	}
	return &Authority{cert, ed25519.NewKeyFromSeed(s.Seed)}, nil
}

// Cluster returns the name that it signs for.
func (a *Authority) Cluster() string { return a.cert.Subject.Organization[0] }

// Equal reports whether both are one cluster's.
func (a *Authority) Equal(other *Authority) bool { return a.key.Equal(other.key) }

func (a *Authority) sign(template *x509.Certificate, key crypto.PublicKey, life time.Duration) ([]byte, error) {
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSlack), time.Now().Add(life)
	return x509.CreateCertificate(rand.Reader, template, a.cert, key, a.key)
}

// Certify returns a certificate for an identity's name, role, generation and key.
func (a *Authority) Certify(id Identity, life time.Duration) ([]byte, error) {
	return a.sign(&x509.Certificate{
		Subject: pkix.Name{
			Organization: a.cert.Subject.Organization, OrganizationalUnit: []string{string(id.Role)}, CommonName: id.Name,
			SerialNumber: strconv.FormatUint(id.Generation, 10),
		},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{id.Name},
	}, id.Key, life)
}

// Renew gives credentials on this machine a new certificate.
func (a *Authority) Renew(c *Credentials, life time.Duration) error {
	cert, err := a.Certify(c.Identity(), life)
	if err != nil {
		return err
	}
	return c.Install(cert)
}

// Enrol writes into dir what a host of a new cluster needs to act in a role.
func (a *Authority) Enrol(dir, name string, role Role) error {
	return a.Equip(dir, Identity{Name: name, Role: role}, conf.DefaultCertificateLife)
}

// Equip writes a new key for an identity into dir, with all that goes with it.
func (a *Authority) Equip(dir string, id Identity, life time.Duration) error {
	key := newKey()
	id.Key = key.Public()
	cert, err := a.Certify(id, life)
	if err == nil {
		err = errors.Join(writePair(dir, string(id.Role), cert, key), writeCert(dir, authorityName, a.cert.Raw))
	}
	if err == nil && id.Role == Master {
		err = writePair(dir, authorityName, a.cert.Raw, a.key)
	}
	return err
}
