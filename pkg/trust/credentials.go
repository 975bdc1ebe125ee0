package trust

import (
	"crypto"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"
)

// Identity is what a certificate says.
type Identity struct {
	Cluster    string
	Role       Role
	Name       string
	Generation uint64 // of the host's keys; the masters know which are revoked
	Key        crypto.PublicKey
	Expires    time.Time
}

func identityOf(cert *x509.Certificate) Identity {
	s := cert.Subject
	if len(s.Organization) != 1 || len(s.OrganizationalUnit) != 1 {
		return Identity{}
	}
	generation, _ := strconv.ParseUint(s.SerialNumber, 10, 64) // none is the first
	return Identity{s.Organization[0], Role(s.OrganizationalUnit[0]), s.CommonName, generation, cert.PublicKey, cert.NotAfter}
}

// RenewIn returns how long it is until half of a life is left. A certificate that would last far longer is due at once.
func (id Identity) RenewIn(life time.Duration) time.Duration {
	if left := time.Until(id.Expires); left < 2*life {
		return left - life/2
	}
	return 0
}

// Credentials is one host's key in one role.
type Credentials struct {
	Cluster string

	dir       string
	cert      atomic.Pointer[tls.Certificate]
	authority *x509.Certificate
	roots     *x509.CertPool
}

// Load reads a host's keys.
func Load(dir string, role Role) (*Credentials, error) {
	pair, err := loadPair(dir, string(role))
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(certFile(dir, authorityName))
	if err != nil {
		return nil, err
	}
	c := &Credentials{Cluster: identityOf(pair.Leaf).Cluster, dir: dir, roots: x509.NewCertPool()}
	if block, _ := pem.Decode(content); block != nil {
		c.authority, _ = x509.ParseCertificate(block.Bytes)
	}
	if c.authority == nil {
		return nil, fmt.Errorf("%s holds no certificate; copy it from a master", certFile(dir, authorityName))
	}
	c.roots.AddCert(c.authority)
	c.cert.Store(pair)
	return c, nil
}

// Identity returns what the latest certificate says.
func (c *Credentials) Identity() Identity { return identityOf(c.cert.Load().Leaf) }

// Install takes a renewed certificate, for all later connections.
func (c *Credentials) Install(der []byte) error {
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return err
	} else if _, err := cert.Verify(x509.VerifyOptions{Roots: c.roots}); err != nil {
		return err
	}
	key, now, next := c.cert.Load().PrivateKey.(ed25519.PrivateKey), c.Identity(), identityOf(cert)
	if !key.Public().(ed25519.PublicKey).Equal(cert.PublicKey) || next.Name != now.Name || next.Role != now.Role {
		return errors.New("the certificate is another's")
	}
	// A link that stands needs it for its calls, even if the disk is full.
	c.cert.Store(&tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: cert})
	if stored, err := loadPair(c.dir, string(now.Role)); err != nil || !key.Equal(stored.PrivateKey) {
		return errors.Join(errors.New("the key has been replaced; restart the daemon"), err)
	}
	return writeCert(c.dir, string(now.Role), der)
}
