// Package trust makes and loads a cluster's keys. Each cluster has its own
// authority, and each certificate names a host and a role. There is no built-in
// key and no fallback.
package trust

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"time"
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
	lifetime      = 20 * 365 * 24 * time.Hour
	clockSlack    = 24 * time.Hour
)

// Authority signs one cluster's certificates.
type Authority struct {
	cert *x509.Certificate
	key  ed25519.PrivateKey
}

// NewAuthority makes the keys of a new cluster.
func NewAuthority(cluster string) (*Authority, error) {
	a := &Authority{}
	cert, key, err := a.sign(&x509.Certificate{
		Subject: pkix.Name{Organization: []string{cluster}, CommonName: authorityName},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	})
	return &Authority{cert, key}, err
}

// sign gives template a new key. An Authority with no key yet signs itself.
func (a *Authority) sign(template *x509.Certificate) (*x509.Certificate, ed25519.PrivateKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSlack), time.Now().Add(lifetime)
	parent, signer := a.cert, a.key
	if parent == nil {
		parent, signer = template, private
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return cert, private, err
}

// Enrol writes into dir what the named host needs to act in a role. A master
// also gets the authority's key, so that the cluster's keys outlast any one of them.
func (a *Authority) Enrol(dir, name string, role Role) error {
	template := &x509.Certificate{
		Subject:     pkix.Name{Organization: a.cert.Subject.Organization, OrganizationalUnit: []string{string(role)}, CommonName: name},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{name},
	}
	cert, key, err := a.sign(template)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	err = errors.Join(writeCert(dir, authorityName, a.cert), writeCert(dir, string(role), cert), writeKey(dir, string(role), key))
	if err == nil && role == Master {
		err = writeKey(dir, authorityName, a.key)
	}
	return err
}

func certFile(dir, name string) string { return filepath.Join(dir, name+".crt") }
func keyFile(dir, name string) string  { return filepath.Join(dir, name+".key") }

func writeCert(dir, name string, cert *x509.Certificate) error {
	return os.WriteFile(certFile(dir, name), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw}), 0o600)
}

func writeKey(dir, name string, key ed25519.PrivateKey) error {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return os.WriteFile(keyFile(dir, name), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600)
}
