package delegation

import (
	"bytes"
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

// appendSegment accepts one spelling of any bytes. Go's decoder skips line
// ends even when strict.
func appendSegment(buf, segment []byte) ([]byte, bool) {
	out, err := b64.AppendDecode(buf, segment)
	return out, err == nil && b64.EncodedLen(len(out)-len(buf)) == len(segment)
}

func decodeSegment(s string) ([]byte, bool) { return appendSegment(nil, []byte(s)) }

// A jws is a compact JWS, split but not verified.
//
// go-jose signs, but does not verify: it checks a re-encoding of the token, and
// so accepts a second spelling of a link, whose id would differ. That would
// shed the link's revocation and its budgets.
type jws struct {
	text                       string
	signed                     []byte // "header.payload", as presented
	header, payload, signature []byte
	claims                     strictjson.Fields // the payload's members, once it has been found sound
}

func splitJWS(text string) (jws, error) {
	if strings.Count(text, ".") != 2 {
		return jws{}, errors.New("it is not a compact JWS of three parts")
	}
	buf := append(make([]byte, 0, len(text)+b64.DecodedLen(len(text))), text...) // and then its parts, decoded
	j, rest := jws{text: text, signed: buf[:strings.LastIndexByte(text, '.')]}, buf
	for _, into := range [...]*[]byte{&j.header, &j.payload, &j.signature} {
		var segment []byte
		segment, rest, _ = bytes.Cut(rest, []byte("."))
		start, ok := len(buf), false
		if buf, ok = appendSegment(buf, segment); !ok {
			return jws{}, errors.New("it is not canonical, unpadded base64url")
		}
		*into = slices.Clip(buf[start:])
	}
	return j, nil
}

// jti finds that claim even in a faulty payload, which is refused only after its
// signature has been checked.
func (j *jws) jti() (string, bool) {
	if j.claims, _ = strictjson.ParseObject(j.payload); j.claims != nil {
		return j.claims.Get("jti").Text()
	}
	return strictjson.StringMember(j.payload, "jti")
}

func (j jws) hash() [sha256.Size]byte { return sha256.Sum256(j.signed) }

type header struct {
	alg     string
	profile bool // "crit" announces the writlet claim
}

// readHeader ignores any key in the header: keys come from the anchor or parent.
func (j jws) readHeader(typ string) (header, error) {
	if usual, ok := bytes.CutPrefix(j.header, []byte(`{"alg":"`+algEd25519+`","typ":"`)); ok && string(usual) == typ+`"}` {
		return header{alg: algEd25519}, nil
	}
	m, err := strictjson.ParseObject(j.header)
	if err != nil {
		return header{}, fmt.Errorf("header: %w", err)
	}
	h := header{profile: !m.Get("crit").Absent()}
	if h.alg, _ = m.Get("alg").Text(); h.alg != algEd25519 && h.alg != algES256 {
		return h, fmt.Errorf("algorithm %.32q is not accepted", h.alg)
	}
	if got, _ := m.Get("typ").Text(); got != typ {
		return h, fmt.Errorf("its type is %.32q, not %q", got, typ)
	}
	critical, _ := m.Get("crit").Texts()
	if h.profile && (typ != typeLink || !slices.Equal(critical, []string{profileName}) || string(m.Get(profileName).Value()) != "true") {
		return h, errors.New("it has a critical extension that this version does not know")
	}
	return h, nil
}

func (j jws) signedBy(key PublicKey) bool {
	switch key := key.key.(type) {
	case ed25519.PublicKey:
		return ed25519.Verify(key, j.signed, j.signature)
	case *ecdsa.PublicKey:
		digest := j.hash()
		return len(j.signature) == 64 &&
			ecdsa.Verify(key, digest[:], new(big.Int).SetBytes(j.signature[:32]), new(big.Int).SetBytes(j.signature[32:]))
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
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(k.public.alg), Key: opaque}, options)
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
