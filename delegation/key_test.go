package delegation_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/text/encoding/unicode"

	"github.com/writlet/writlet/delegation"
)

// says fails the test unless err mentions want, or is nil if want is "".
func says(t *testing.T, what any, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%.200v: got %v, want %q", what, err, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func p256() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// A vault signs without giving up its key, or fails if it is sealed.
type vault struct {
	crypto.Signer
	sealed bool
}

var errSealed = errors.New("the vault is sealed")

func (v vault) Sign(random io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	if v.sealed {
		return nil, errSealed
	}
	return v.Signer.Sign(random, digest, opts)
}

// namedEd25519 lets go-jose check a signature under the draft's name for EdDSA.
type namedEd25519 ed25519.PublicKey

func (k namedEd25519) VerifyPayload(payload, signature []byte, _ jose.SignatureAlgorithm) error {
	if !ed25519.Verify(ed25519.PublicKey(k), payload, signature) {
		return errors.New("bad signature")
	}
	return nil
}

func joseVerifies(text string, key crypto.PublicKey) error {
	if ed, ok := key.(ed25519.PublicKey); ok {
		key = namedEd25519(ed)
	}
	signed, err := jose.ParseSignedCompact(text, []jose.SignatureAlgorithm{"Ed25519", jose.ES256})
	if err == nil {
		_, err = signed.Verify(key)
	}
	return err
}

func TestIssuersOfEachKind(t *testing.T) {
	holder, worker := must(delegation.NewKey(rawKey(1))), must(delegation.NewKey(rawKey(2)))
	for name, signer := range map[string]crypto.Signer{
		"Ed25519": rawKey(0), "P-256": p256(), "Ed25519 in a vault": vault{Signer: rawKey(0)}, "P-256 in a vault": vault{Signer: p256()},
	} {
		issuer := must(delegation.NewKey(signer))
		root := must(delegation.Issue(issuer, holder.Public(), anyCall))
		chain := must(delegation.Attenuate(root, holder, worker.Public(), anyCall))
		presented := must(delegation.Prove(chain, worker, theCall))
		anchors := must(delegation.ParseAnchors(must(json.Marshal([]delegation.Anchor{issuer.Anchor()}))))
		says(t, name, errOf(must(delegation.NewVerifier(delegation.Config{Anchors: anchors})).Verify(t.Context(), presented, theCall)), "")

		other := must(delegation.NewKey(p256())).Anchor()
		other.Issuer = issuer.Anchor().Issuer
		strangers := []delegation.Anchor{other, {Issuer: other.Issuer, Key: worker.Public()}}
		says(t, name, errOf(must(delegation.NewVerifier(delegation.Config{Anchors: strangers})).Verify(t.Context(), presented, theCall)), "step 3b")

		var p presentation
		check(t, json.Unmarshal(presented, &p))
		says(t, name, errors.Join(
			joseVerifies(p.Chain[0], signer.Public()), joseVerifies(p.Chain[1], rawKey(1).Public()), joseVerifies(p.Proof, rawKey(2).Public()),
		), "")
		if _, kept := signer.(vault); kept {
			says(t, name, errOf(issuer.JWK()), "key type")
		} else if again := must(delegation.ParseKey(must(issuer.JWK()))); again.Public().ID() != issuer.Public().ID() {
			t.Errorf("%s came back as another key", name)
		}
	}
	sealed := must(delegation.NewKey(vault{rawKey(0), true}))
	says(t, "a sealed vault", errOf(delegation.Issue(sealed, holder.Public(), anyCall)), errSealed.Error())
	says(t, "a P-256 holder", errOf(delegation.Issue(holder, must(delegation.NewKey(p256())).Public(), anyCall)), "Ed25519")
}

func TestBadKeys(t *testing.T) {
	// Points of order 1, 2, 4 and 8, and second spellings of two of them.
	for _, point := range []string{
		"01" + strings.Repeat("00", 31), "ec" + strings.Repeat("ff", 30) + "7f", strings.Repeat("00", 32),
		"26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
		"ee" + strings.Repeat("ff", 30) + "7f", "01" + strings.Repeat("00", 30) + "80",
	} {
		raw := must(hex.DecodeString(point))
		jwk := must(json.Marshal(object{"kty": "OKP", "crv": "Ed25519", "x": b64(raw)}))
		if errOf(delegation.ParsePublicKey(jwk)) == nil {
			t.Errorf("accepted the point %s", point)
		}
		says(t, point, errOf(delegation.NewKey(ed25519.PrivateKey(append(make([]byte, 32), raw...)))), "small order")
	}
	key := delegation.GenerateKey()
	mismatched := rawJWK(1)
	mismatched["d"] = b64(rawKey(2).Seed())
	for want, err := range map[string]error{
		"is a private key": errOf(delegation.ParsePublicKey(must(key.JWK()))),
		"is a public key":  errOf(delegation.ParseKey(must(key.Public().MarshalJSON()))),
		"JWK":              errOf(delegation.ParseKey(must(json.Marshal(mismatched)))),
		"not a JWK":        errOf(delegation.ParseKey([]byte("-----BEGIN PRIVATE KEY-----"))),
		"for a seed":       errOf(delegation.NewKey(ed25519.PrivateKey(rawKey(0).Seed()))),
		"Ed25519 or P-256": errOf(delegation.NewKey(must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)))),
		"must be a URI":    errOf(delegation.ParseAnchors(must(json.Marshal([]object{{"iss": "me", "jwk": rawJWK(0)}})))),
		"expected [":       errOf(delegation.ParseAnchors([]byte(`{}`))),
	} {
		says(t, "a bad key", err, want)
	}
}

func TestFilesAsEditorsAndShellsSaveThem(t *testing.T) {
	h := newHost(t, anyCall)
	worker := delegation.GenerateKey()
	chain := must(h.root.Attenuate(t.Context(), worker.Public(), anyCall))
	var wrapped strings.Builder
	for i, c := range chain.String() {
		if wrapped.WriteRune(c); i%64 == 63 {
			wrapped.WriteString("\r\n  ")
		}
	}
	array := string(must(json.MarshalIndent(strings.Split(chain.String(), "~"), "", "\t")))
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s + "\r\n"))
		}
	}
	for name, save := range map[string]func(string) string{
		"a line end": func(s string) string { return s + "\n" },
		"blanks":     func(s string) string { return "\r\n\t " + s + " \r\n\r\n" },
		"a BOM":      func(s string) string { return "\ufeff" + s },
		"UTF-16LE":   utf16(unicode.LittleEndian),
		"UTF-16BE":   utf16(unicode.BigEndian),
	} {
		file := func(data []byte) []byte { return []byte(save(string(data))) }
		for _, text := range []string{chain.String(), `"` + chain.String() + `" `, "'" + chain.String() + "'", wrapped.String(), array} {
			if got, err := delegation.ParseChain([]byte(save(text))); err != nil || got.String() != chain.String() || got.ID() != chain.ID() {
				t.Errorf("%s: %.20q: %v", name, text, err)
			}
		}
		says(t, name, errors.Join(
			errOf(delegation.ParseKey(file(must(worker.JWK())))),
			errOf(delegation.ParsePublicKey(file(must(worker.Public().MarshalJSON())))),
			errOf(delegation.ParseAnchors(file(must(json.Marshal([]delegation.Anchor{h.issuer.Anchor()}))))),
			errOf(h.verifier.Verify(t.Context(), file(must(delegation.Prove(chain, worker, theCall))), theCall)),
		), "")
	}
	for text, want := range map[string]string{
		"": "empty", "\ufeff": "empty", "[]": "empty", chain.String() + "~": "link 2", `{"kty":"OKP"}`: "not a token", strings.Repeat("a", 2<<20): "256 KiB",
	} {
		says(t, text, errOf(delegation.ParseChain([]byte(text))), want)
	}
}

func TestKeysNeverPrint(t *testing.T) {
	h, key := newHost(t, anyCall), must(delegation.NewKey(rawKey(1)))
	grant := must(h.verifier.Hold(t.Context(), must(delegation.Issue(h.issuer, key.Public(), anyCall)), key))
	var out strings.Builder
	for _, v := range []any{key, *key, grant, struct{ k delegation.Key }{*key}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
			fmt.Fprintf(&out, verb, v)
		}
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
	}
	seed := rawKey(1).Seed()
	for _, secret := range []string{b64(seed), hex.EncodeToString(seed), string(seed), "2 2 2 2 2", "0x2, 0x2, 0x2, 0x2", `\x02\x02\x02\x02`} {
		if strings.Contains(out.String(), secret) {
			t.Errorf("the secret is printed as %q", secret)
		}
	}
	if !strings.Contains(out.String(), key.Public().ID()) {
		t.Error("a key does not print as its id")
	}
}
