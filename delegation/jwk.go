package delegation

import (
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
	return nil, errHalves
}

// decodeJWK gives go-jose only the members that have a say: no other member,
// padding or certificate does.
func decodeJWK(m strictjson.Members) (*jose.JSONWebKey, error) {
	members := map[string]string{}
	members["kty"], _ = strictjson.String(m["kty"])
	members["crv"], _ = strictjson.String(m["crv"])
	for _, name := range []string{"x", "y", "d"} {
		if m[name] == nil {
			continue
		}
		members[name], _ = strictjson.String(m[name])
		if number, ok := decodeSegment(members[name]); !ok || len(number) != 32 {
			return nil, fmt.Errorf("the JWK's %q must be 32 bytes in unpadded base64url", name)
		}
	}
	data, err := strictjson.Marshal(members)
	key := new(jose.JSONWebKey)
	if err != nil || key.UnmarshalJSON(data) != nil {
		return nil, errors.New("the JWK is not a valid Ed25519 or P-256 key")
	}
	return key, nil
}
