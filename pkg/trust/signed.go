package trust

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"errors"

	"basalt/pkg/codec"
)

// envelope is a message with the signature and certificate of its author.
type envelope struct {
	Message     []byte `cbor:"1,keyasint,omitempty"`
	Signature   []byte `cbor:"2,keyasint,omitempty"`
	Certificate []byte `cbor:"3,keyasint,omitempty"`
}

// signedContext keeps a signature from passing for one of a TLS handshake.
var signedContext = &ed25519.Options{Context: "basalt ticket"}

// Sign encodes and signs a value.
func (c *Credentials) Sign(value any) ([]byte, error) {
	message := codec.Marshal(value)
	cert := c.cert.Load()
	signature, err := cert.PrivateKey.(ed25519.PrivateKey).Sign(nil, message, signedContext)
	return codec.Marshal(envelope{message, signature, cert.Leaf.Raw}), err
}

// Verify decodes a value that a master of this cluster has signed.
func (c *Credentials) Verify(signed []byte, value any) error {
	var e envelope
	if err := codec.Unmarshal(signed, &e); err != nil {
		return err
	}
	cert, err := x509.ParseCertificate(e.Certificate)
	if err != nil {
		return err
	}
	if _, err := cert.Verify(x509.VerifyOptions{Roots: c.roots}); err != nil {
		return err
	}
	key, usable := cert.PublicKey.(ed25519.PublicKey)
	if !usable || identityOf(cert).Role != Master {
		return errors.New("no master has signed it")
	}
	if err := ed25519.VerifyWithOptions(key, e.Message, e.Signature, signedContext); err != nil {
		return err
	}
	return codec.Unmarshal(e.Message, value)
}

// Sum stands for a whole value in something that is signed.
func Sum(v any) [sha256.Size]byte { return sha256.Sum256(codec.Marshal(v)) }
