package patch

import (
	"cmp"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"basalt/pkg/conf"
	"basalt/pkg/text"
)

// A signature is plain Ed25519 over the manifest, and keys are PEM, so openssl can make and check all of them.

// KeysDir returns the directory of the public keys whose packages a host installs.
func KeysDir(dirs conf.Dirs) string { return filepath.Join(dirs.Local, "patch-keys") }

// NewKey writes a private key to path and its public key to path.pub. It replaces neither.
func NewKey(path string) error {
	public, private, _ := ed25519.GenerateKey(nil) // the system's generator does not fail
	secret, secretErr := x509.MarshalPKCS8PrivateKey(private)
	open, openErr := x509.MarshalPKIXPublicKey(public)
	if err := cmp.Or(secretErr, openErr); err != nil {
		return err
	}
	create := func(path string, mode fs.FileMode, block *pem.Block) error {
		file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, mode)
		if err != nil {
			return err
		}
		return cmp.Or(pem.Encode(file, block), file.Sync(), file.Close())
	}
	if err := create(path, 0o600, &pem.Block{Type: "PRIVATE KEY", Bytes: secret}); err != nil {
		return err
	} else if err := create(path+".pub", 0o644, &pem.Block{Type: "PUBLIC KEY", Bytes: open}); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func readKey[K any](path, kind string, parse func([]byte) (any, error)) (key K, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return key, err
	}
	if block, _ := pem.Decode([]byte(text.Decode(content))); block != nil {
		parsed, _ := parse(block.Bytes) // the message below says more
		if key, usable := parsed.(K); usable {
			return key, nil
		}
	}
	return key, fmt.Errorf("%s holds no %s Ed25519 key in PEM; basalt keygen FILE puts a private one in FILE and a public one in FILE.pub", path, kind)
}

// ReadPublicKey reads a key that signatures are checked with.
func ReadPublicKey(path string) (ed25519.PublicKey, error) {
	return readKey[ed25519.PublicKey](path, "public", x509.ParsePKIXPublicKey)
}

// Sign gives the package a signature, in place of any that it has.
func (p *Package) Sign(keyFile string) error {
	key, err := readKey[ed25519.PrivateKey](keyFile, "private", x509.ParsePKCS8PrivateKey)
	if err == nil {
		p.signature = ed25519.Sign(key, p.raw)
	}
	return err
}

// Signed reports whether it has a signature, be it anybody's.
func (p *Package) Signed() bool { return p.signature != nil }

// CheckSigned fails unless one of the *.pub files in keysDir holds the key that signed the package.
func (p *Package) CheckSigned(keysDir string) error {
	if !p.Signed() {
		return fmt.Errorf("build %s is not signed; basalt sign signs its package", p.Build)
	}
	failure := fmt.Errorf("build %s is signed by none of the keys in %s; have root put the signer's .pub file there", p.Build, keysDir)
	entries, err := os.ReadDir(keysDir)
	if errors.Is(err, fs.ErrNotExist) {
		return failure
	} else if err := cmp.Or(err, checkOwn(filepath.Dir(keysDir)), checkOwn(keysDir)); err != nil {
		return err
	}
	for _, entry := range entries {
		if path := filepath.Join(keysDir, entry.Name()); strings.HasSuffix(path, ".pub") {
			key, err := ReadPublicKey(path)
			if err = cmp.Or(checkOwn(path), err); err == nil && ed25519.Verify(key, p.raw, p.signature) {
				return nil
			}
			failure = errors.Join(failure, err)
		}
	}
	return failure
}

// checkOwn refuses what anyone but root and the caller could have changed. A link's mode is open to all.
func checkOwn(path string) error {
	var stat syscall.Stat_t
	if err := syscall.Lstat(path, &stat); err != nil {
		return &fs.PathError{Op: "stat", Path: path, Err: err}
	} else if stat.Uid != 0 && int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 {
		return fmt.Errorf("%s is not trusted, since it is a link or others can change it; give it to root, for root alone to write", path)
	}
	return nil
}
