package delegation

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"errors"
	"fmt"

	"filippo.io/edwards25519"
	"github.com/go-jose/go-jose/v4"

	"github.com/writlet/writlet/internal/strictjson"
)

const (
	algEd25519 = "Ed25519"
	algES256   = "ES256"

	thumbprintURI = "urn:ietf:params:oauth:jwk-thumbprint:sha-256:"
)

// A PublicKey is Ed25519 or, for an issuer only, P-256. Its JSON form is a JWK.
type PublicKey struct {
	key crypto.PublicKey
	alg string
	id  string
}

func newPublicKey(key crypto.PublicKey) (PublicKey, error) {
	k := PublicKey{key: key}
	switch key := key.(type) {
	case ed25519.PublicKey:
		// Anyone can sign for a key of small order, and crypto/ed25519 accepts one.
		point, err := new(edwards25519.Point).SetBytes(key)
		if err != nil || point.MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 1 {
			return PublicKey{}, errors.New("the Ed25519 key is invalid or of small order")
		}
		k.alg = algEd25519
	case *ecdsa.PublicKey:
		if key.Curve == elliptic.P256() {
			k.alg = algES256
		}
	}
	if k.alg == "" {
		return PublicKey{}, errors.New("the key must be Ed25519 or P-256")
	}
	sum, err := (&jose.JSONWebKey{Key: key}).Thumbprint(crypto.SHA256)
	k.id = b64.EncodeToString(sum)
	return k, err
}

// ParsePublicKey reads a JWK. One with a private member is refused.
func ParsePublicKey(jwk []byte) (PublicKey, error) {
	m, err := strictjson.Object(asUTF8(jwk))
	if err != nil {
		return PublicKey{}, fmt.Errorf("not a JWK: %w", err)
	}
	for _, private := range []string{"d", "p", "q", "dp", "dq", "qi", "oth", "k"} {
		if m[private] != nil {
			return PublicKey{}, errors.New("the JWK is a private key where a public one is needed")
		}
	}
	key, err := decodeJWK(m)
	if err != nil {
		return PublicKey{}, err
	}
	return newPublicKey(key.Key)
}

// decodeJWK shows go-jose the key material only, and only at its exact length,
// so that no other member, padding or certificate has a say.
func decodeJWK(m strictjson.Members) (*jose.JSONWebKey, error) {
	material := map[string]string{}
	for _, name := range []string{"kty", "crv", "x", "y", "d"} {
		if m[name] == nil {
			continue
		}
		material[name], _ = strictjson.String(m[name])
		if raw, ok := decodeSegment(material[name]); len(name) == 1 && (!ok || len(raw) != 32) {
			return nil, fmt.Errorf("the JWK's %q must be 32 bytes in unpadded base64url", name)
		}
	}
	data, err := strictjson.Marshal(material)
	key := new(jose.JSONWebKey)
	if err != nil || key.UnmarshalJSON(data) != nil {
		return nil, errors.New("the JWK is not a valid Ed25519 or P-256 key")
	}
	return key, nil
}

// ID returns the key's RFC 7638 thumbprint, or "" for the zero PublicKey.
func (k PublicKey) ID() string { return k.id }

func (k PublicKey) uri() string { return thumbprintURI + k.id }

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
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		panic(err) // the system's random source does not fail
	}
	key, err := NewKey(private)
	if err != nil {
		panic(err) // nor is a generated key of small order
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

// ParseKey reads a private JWK.
func ParseKey(jwk []byte) (*Key, error) {
	m, err := strictjson.Object(asUTF8(jwk))
	if err != nil {
		return nil, fmt.Errorf("not a JWK: %w", err)
	}
	if m["d"] == nil {
		return nil, errors.New("the JWK is a public key where a private one is needed")
	}
	parsed, err := decodeJWK(m)
	if err != nil {
		return nil, err
	}
	// A JWK states its public half, and holding a token rests on that being true.
	switch private := parsed.Key.(type) {
	case ed25519.PrivateKey:
		if private.Equal(ed25519.NewKeyFromSeed(private.Seed())) {
			return NewKey(private)
		}
	case *ecdsa.PrivateKey:
		d, _ := private.Bytes()
		if derived, err := ecdsa.ParseRawPrivateKey(private.Curve, d); err == nil && private.Equal(derived) {
			return NewKey(private)
		}
	}
	return nil, errors.New("the JWK's public and private halves do not belong together")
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
