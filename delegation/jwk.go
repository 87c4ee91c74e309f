package delegation

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"

	"github.com/writlet/writlet/internal/strictjson"
)

var errHalves = errors.New("the JWK's public and private halves do not belong together")

// ParsePublicKey reads a JWK. One with a private member is refused.
func ParsePublicKey(jwk []byte) (PublicKey, error) {
	m, err := strictjson.ParseObject(asUTF8(jwk))
	if err != nil {
		return PublicKey{}, fmt.Errorf("not a JWK: %w", err)
	}
	return decodePublicKey(m, PublicKey{})
}

// decodePublicKey does not check a key again if it is the one that is known.
func decodePublicKey(m strictjson.Fields, known PublicKey) (PublicKey, error) {
	for _, private := range []string{"d", "p", "q", "dp", "dq", "qi", "oth", "k"} {
		if !m.Get(private).Absent() {
			return PublicKey{}, errors.New("the JWK is a private key where a public one is needed")
		}
	}
	material, err := materialOf(m)
	if err != nil {
		return PublicKey{}, err
	}
	if material.isEd25519() {
		if key, ok := known.key.(ed25519.PublicKey); ok && bytes.Equal(key, material.x) {
			return known, nil
		}
		return newPublicKey(ed25519.PublicKey(material.x))
	}
	key, err := material.decode()
	if err != nil {
		return PublicKey{}, err
	}
	return newPublicKey(key.Key)
}

// ParseKey reads a private JWK.
func ParseKey(jwk []byte) (*Key, error) {
	m, err := strictjson.ParseObject(asUTF8(jwk))
	if err != nil {
		return nil, fmt.Errorf("not a JWK: %w", err)
	}
	if m.Get("d").Absent() {
		return nil, errors.New("the JWK is a public key where a private one is needed")
	}
	material, err := materialOf(m)
	if err != nil {
		return nil, err
	}
	// A JWK states its public half, and holding a token rests on that being true.
	if material.isEd25519() {
		if private := ed25519.NewKeyFromSeed(material.d); bytes.Equal(private[ed25519.SeedSize:], material.x) {
			return derivedKey(private), nil
		}
		return nil, errHalves
	}
	parsed, err := material.decode()
	if err != nil {
		return nil, err
	}
	if private, ok := parsed.Key.(*ecdsa.PrivateKey); ok {
		d, _ := private.Bytes()
		if derived, err := ecdsa.ParseRawPrivateKey(private.Curve, d); err == nil && private.Equal(derived) {
			return NewKey(private)
		}
	}
	return nil, errHalves
}

// keyMaterial is all of a JWK that has a say: no other member, padding or
// certificate does. Each number is absent or 32 bytes.
type keyMaterial struct {
	kind, curve string
	x, y, d     []byte
}

func materialOf(m strictjson.Fields) (k keyMaterial, err error) {
	k.kind, _ = m.Get("kty").Text()
	k.curve, _ = m.Get("crv").Text()
	number := func(name string) []byte {
		if m.Get(name).Absent() || err != nil {
			return nil
		}
		text, _ := m.Get(name).Text()
		raw, ok := decodeSegment(text)
		if !ok || len(raw) != 32 {
			err = fmt.Errorf("the JWK's %q must be 32 bytes in unpadded base64url", name)
		}
		return raw
	}
	k.x, k.y, k.d = number("x"), number("y"), number("d")
	return k, err
}

// isEd25519 reports whether k is the kind of key that every link has, whose
// numbers need no further decoding.
func (k keyMaterial) isEd25519() bool { return k.kind == "OKP" && k.curve == "Ed25519" && k.x != nil }

// decode has go-jose read any other kind.
func (k keyMaterial) decode() (*jose.JSONWebKey, error) {
	members := map[string]string{"kty": k.kind, "crv": k.curve}
	for name, number := range map[string][]byte{"x": k.x, "y": k.y, "d": k.d} {
		if number != nil {
			members[name] = b64.EncodeToString(number)
		}
	}
	data, err := strictjson.Marshal(members)
	key := new(jose.JSONWebKey)
	if err != nil || key.UnmarshalJSON(data) != nil {
		return nil, errors.New("the JWK is not a valid Ed25519 or P-256 key")
	}
	return key, nil
}
