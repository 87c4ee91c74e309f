package delegation

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"errors"

	"filippo.io/edwards25519"
	"github.com/go-jose/go-jose/v4"

	"github.com/writlet/writlet/internal/limit"
)

const (
	algEd25519 = "Ed25519"
	algES256   = "ES256"
)

// A PublicKey is Ed25519 or, for an issuer only, P-256. Its JSON form is a JWK.
type PublicKey struct {
	key crypto.PublicKey
	alg string
	id  string
}

func newPublicKey(key crypto.PublicKey) (PublicKey, error) {
	public := PublicKey{key: key}
	switch key := key.(type) {
	case ed25519.PublicKey:
		// Anyone can sign for a key of small order, and crypto/ed25519 accepts one.
		point, err := new(edwards25519.Point).SetBytes(key)
		if err != nil || point.MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 1 {
			return PublicKey{}, errors.New("the Ed25519 key is invalid or of small order")
		}
		public.alg = algEd25519
	case *ecdsa.PublicKey:
		if key.Curve == elliptic.P256() {
			public.alg = algES256
		}
	}
	if public.alg == "" {
		return PublicKey{}, errors.New("the key must be Ed25519 or P-256")
	}
	thumbprint, err := (&jose.JSONWebKey{Key: key}).Thumbprint(crypto.SHA256)
	if err != nil {
		return PublicKey{}, err
	}
	public.id = b64.EncodeToString(thumbprint)
	return public, nil
}

// ID returns the key's RFC 7638 thumbprint, or "" for the zero PublicKey.
func (k PublicKey) ID() string { return k.id }

func (k PublicKey) uri() string { return limit.KeyURI + k.id }

// MarshalJSON returns the key as a JWK.
func (k PublicKey) MarshalJSON() ([]byte, error) {
	if k.key == nil {
		return nil, errors.New("the zero PublicKey is no key")
	}
	return jose.JSONWebKey{Key: k.key}.MarshalJSON()
}

// UnmarshalJSON is [ParsePublicKey].
func (k *PublicKey) UnmarshalJSON(jwk []byte) (err error) {
	*k, err = ParsePublicKey(jwk)
	return err
}

// A Key is a private key. It prints as its public id, and only [Key.JWK] gives
// up the secret.
type Key struct {
	public PublicKey
	signer func() crypto.Signer // a function, so that no reflection prints it
}

// GenerateKey returns a new Ed25519 key.
func GenerateKey() *Key {
	_, private, _ := ed25519.GenerateKey(nil) // the system's random source does not fail
	key, err := NewKey(private)
	if err != nil {
		panic(err) // no seed gives a key of small order
	}
	return key
}

// NewKey wraps an Ed25519 or P-256 signer, such as one whose secret stays in
// a hardware module or key service.
func NewKey(signer crypto.Signer) (*Key, error) {
	if signer == nil {
		return nil, errors.New("no signer")
	}
	if private, ok := signer.(ed25519.PrivateKey); ok && len(private) != ed25519.PrivateKeySize {
		return nil, errors.New("an Ed25519 private key is 64 bytes; for a seed, use ed25519.NewKeyFromSeed")
	}
	public, err := newPublicKey(signer.Public())
	if err != nil {
		return nil, err
	}
	return &Key{public, func() crypto.Signer { return signer }}, nil
}

// Public returns the public half.
func (k *Key) Public() PublicKey {
	if k == nil {
		return PublicKey{}
	}
	return k.public
}

// Anchor returns what a verifier needs to trust the tokens that k issues.
func (k *Key) Anchor() Anchor { return Anchor{k.Public().uri(), k.Public()} }

// JWK returns the private key. It fails for a signer that keeps its secret.
func (k *Key) JWK() ([]byte, error) {
	if k.Public().key == nil {
		return nil, errNoKey
	}
	return jose.JSONWebKey{Key: k.signer()}.MarshalJSON()
}

func (k *Key) String() string { return "key " + k.Public().id }

var errNoKey = errors.New("no key; make one with GenerateKey, ParseKey or NewKey")
