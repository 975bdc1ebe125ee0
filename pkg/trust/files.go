package trust

import (
	"cmp"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"basalt/pkg/disk"
)

func certFile(dir, name string) string { return filepath.Join(dir, name+".crt") }
func keyFile(dir, name string) string  { return filepath.Join(dir, name+".key") }

// loadPair refuses a key that anyone else could read.
func loadPair(dir, name string) (*tls.Certificate, error) {
	file, err := os.Open(keyFile(dir, name))
	if err != nil {
		return nil, fmt.Errorf("this host has no usable %s key: %w; basalt join gets one", name, err)
	}
	defer file.Close()
	var stat syscall.Stat_t
	switch err := syscall.Fstat(int(file.Fd()), &stat); {
	case err != nil:
		return nil, err
	case stat.Mode&0o077 != 0:
		return nil, fmt.Errorf("%s has mode %04o, so others can reach it; run chmod 600 on it", file.Name(), stat.Mode&0o777)
	case int(stat.Uid) != os.Geteuid():
		return nil, fmt.Errorf("%s belongs to user ID %d; run this as that user, or chown the key", file.Name(), stat.Uid)
	}
	key, keyErr := io.ReadAll(file)
	cert, certErr := os.ReadFile(certFile(dir, name))
	pair, err := tls.X509KeyPair(cert, key)
	if _, usable := pair.PrivateKey.(ed25519.PrivateKey); !usable {
		return nil, fmt.Errorf("%s: %w", file.Name(), cmp.Or(keyErr, certErr, err, errors.New("it is no Ed25519 key")))
	}
	return &pair, nil
}

func writePair(dir, name string, cert []byte, key ed25519.PrivateKey) error {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err = cmp.Or(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	return errors.Join(replace(keyFile(dir, name), &pem.Block{Type: "PRIVATE KEY", Bytes: der}), writeCert(dir, name, cert))
}

func writeCert(dir, name string, cert []byte) error {
	return replace(certFile(dir, name), &pem.Block{Type: "CERTIFICATE", Bytes: cert})
}

func replace(path string, block *pem.Block) error {
	return disk.Replace(path, pem.EncodeToMemory(block), 0o600)
}
