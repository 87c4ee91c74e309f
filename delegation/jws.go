package delegation

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/cryptosigner"

	"github.com/writlet/writlet/internal/strictjson"
)

const (
	typeLink  = "aat+jwt"
	typeProof = "aat-pop+jwt"
)

var b64 = base64.RawURLEncoding.Strict()

// decodeSegment accepts one spelling of any bytes. Go's decoder skips line
// ends even when strict.
func decodeSegment(segment string) ([]byte, bool) {
	data, err := b64.DecodeString(segment)
	return data, err == nil && b64.EncodedLen(len(data)) == len(segment)
}

// A jws is a compact JWS, split but not verified.
//
// go-jose signs, but does not verify: it checks a re-encoding of the token, and
// so accepts a second spelling of a link, whose id would differ. That would
// shed the link's revocation and its budgets.
type jws struct {
	text                       string
	signed                     []byte // "header.payload", as presented
	header, payload, signature []byte
}

func splitJWS(text string) (jws, error) {
	parts := strings.SplitN(text, ".", 4)
	if len(parts) != 3 {
		return jws{}, errors.New("it is not a compact JWS of three parts")
	}
	j := jws{text: text, signed: []byte(parts[0] + "." + parts[1])}
	for i, into := range []*[]byte{&j.header, &j.payload, &j.signature} {
		var ok bool
		if *into, ok = decodeSegment(parts[i]); !ok {
			return jws{}, errors.New("it is not canonical, unpadded base64url")
		}
	}
	return j, nil
}

// jti finds that claim even in a faulty payload, which is refused only after its
// signature has been checked.
func (j jws) jti() (string, bool) { return strictjson.StringMember(j.payload, "jti") }

func (j jws) hash() [sha256.Size]byte { return sha256.Sum256(j.signed) }

type header struct {
	alg     string
	profile bool // "crit" announces the writlet claim
}

// readHeader ignores any key in the header: keys come from the anchor or parent.
func (j jws) readHeader(typ string) (header, error) {
	m, err := strictjson.Object(j.header)
	if err != nil {
		return header{}, fmt.Errorf("header: %w", err)
	}
	h := header{profile: m["crit"] != nil}
	h.alg, _ = strictjson.String(m["alg"])
	if h.alg != algEd25519 && h.alg != algES256 {
		return h, fmt.Errorf("algorithm %.32q is not accepted", h.alg)
	}
	if got, _ := strictjson.String(m["typ"]); got != typ {
		return h, fmt.Errorf("its type is %.32q, not %q", got, typ)
	}
	critical, _ := strictjson.Strings(m["crit"])
	isProfile := typ == typeLink && slices.Equal(critical, []string{profileName}) && string(m[profileName]) == "true"
	if h.profile && !isProfile {
		return h, errors.New("it has a critical extension that this version does not know")
	}
	return h, nil
}

func (j jws) signedBy(key PublicKey) bool {
	switch key := key.key.(type) {
	case ed25519.PublicKey:
		return ed25519.Verify(key, j.signed, j.signature)
	case *ecdsa.PublicKey:
		if len(j.signature) != 64 {
			return false
		}
		r := new(big.Int).SetBytes(j.signature[:32])
		s := new(big.Int).SetBytes(j.signature[32:])
		digest := j.hash()
		return ecdsa.Verify(key, digest[:], r, s)
	}
	return false
}

func (k *Key) sign(typ string, profile bool, payload []byte) (string, error) {
	if k.Public().key == nil {
		return "", errNoKey
	}
	options := new(jose.SignerOptions).WithType(jose.ContentType(typ))
	if profile {
		options.WithHeader("crit", []string{profileName}).WithHeader(profileName, true)
	}
	opaque := cryptosigner.Opaque(k.signer())
	if k.public.alg == algEd25519 {
		opaque = ed25519Signer{k.signer()}
	}
	signingKey := jose.SigningKey{Algorithm: jose.SignatureAlgorithm(k.public.alg), Key: opaque}
	signer, err := jose.NewSigner(signingKey, options)
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		return "", fmt.Errorf("signing: %w", err)
	}
	return signed.CompactSerialize()
}

// An ed25519Signer signs under the name "Ed25519", which the draft requires
// and go-jose does not have.
type ed25519Signer struct{ signer crypto.Signer }

func (s ed25519Signer) Public() *jose.JSONWebKey { return &jose.JSONWebKey{Key: s.signer.Public()} }

func (ed25519Signer) Algs() []jose.SignatureAlgorithm { return []jose.SignatureAlgorithm{algEd25519} }

func (s ed25519Signer) SignPayload(payload []byte, _ jose.SignatureAlgorithm) ([]byte, error) {
	return s.signer.Sign(rand.Reader, payload, crypto.Hash(0))
}
