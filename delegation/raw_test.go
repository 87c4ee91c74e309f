package delegation_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
)

// This file signs presentations with the standard library alone, so that it can
// make what the package would refuse to, and shares none of its mistakes.

const (
	rawNow      = 1_800_000_000
	rawIssuer   = "https://issuer.example.com"
	rawAudience = "https://tools.example.com"
)

type object = map[string]any

var b64 = base64.RawURLEncoding.EncodeToString

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return b64(sum[:])
}

// rawKey returns the issuer's key for 0, and the key of link n-1's holder for n.
func rawKey(n int) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{byte(n + 1)}, ed25519.SeedSize))
}

func rawJWK(n int) object {
	return object{"kty": "OKP", "crv": "Ed25519", "x": b64(rawKey(n)[ed25519.SeedSize:])}
}

func rawDetails(tools string) []any {
	return []any{object{"type": "attenuating_agent_token", "tools": json.RawMessage(tools)}}
}

// A rawJWS leaves out each member whose value is nil.
type rawJWS struct {
	header, claims object
	signer         int
	extra          string // members to add as text, which can repeat one
}

func (j rawJWS) sign(hashClaim, hashed string) string {
	encode := func(o object) string {
		maps.DeleteFunc(o, func(_ string, v any) bool { return v == nil })
		return string(must(json.Marshal(o)))
	}
	claims := object{}
	if hashed != "" {
		claims[hashClaim] = digest(hashed[:strings.LastIndexByte(hashed, '.')])
	}
	maps.Copy(claims, j.claims)
	payload := strings.TrimSuffix(encode(claims), "}") + j.extra + "}"
	signed := b64([]byte(encode(maps.Clone(j.header)))) + "." + b64([]byte(payload))
	return signed + "." + b64(ed25519.Sign(rawKey(j.signer), []byte(signed)))
}

// A draft is a valid presentation until a test changes it.
type draft struct {
	links      []*rawJWS
	proof      rawJWS
	tool, args string
	nonce      string
	// after changes the presentation once it is signed.
	after func(*presentation)
}

type presentation struct {
	Chain []string `json:"aat_chain"`
	Proof string   `json:"aat_pop"`
}

func newDraft(id string, links int) *draft {
	d := &draft{tool: "t", args: `{"x":1}`, after: func(*presentation) {}}
	for depth := range links {
		issuer := rawIssuer
		if depth > 0 {
			issuer = "urn:ietf:params:oauth:jwk-thumbprint:sha-256:" + digest(string(must(json.Marshal(rawJWK(depth)))))
		}
		d.links = append(d.links, &rawJWS{header: object{"alg": "Ed25519", "typ": "aat+jwt"}, signer: depth, claims: object{
			"jti": fmt.Sprint(depth), "iss": issuer, "iat": rawNow - 60, "exp": rawNow + 60, "cnf": object{"jwk": rawJWK(depth + 1)},
			"del_depth": depth, "del_max_depth": 8, "authorization_details": rawDetails(`{"t":{}}`),
		}})
	}
	d.proof = rawJWS{header: object{"alg": "Ed25519", "typ": "aat-pop+jwt"}, signer: links, claims: object{
		"jti": id, "iat": rawNow, "aat_id": fmt.Sprint(links - 1), "aat_tool": d.tool, "hta": json.RawMessage(d.args), "aat_aud": rawAudience,
	}}
	return d
}

func (d *draft) leaf() *rawJWS { return d.links[len(d.links)-1] }

func (d *draft) sign() presentation {
	p, last := presentation{Chain: []string{}}, ""
	for _, l := range d.links {
		last = l.sign("par_hash", last)
		p.Chain = append(p.Chain, last)
	}
	p.Proof = d.proof.sign("aat_hash", last)
	d.after(&p)
	return p
}

// A change makes one difference to a draft. Those that name no link change the last.
type change func(*draft)

func both(changes ...change) change {
	return func(d *draft) {
		for _, c := range changes {
			c(d)
		}
	}
}

func claim(name string, v any) change      { return func(d *draft) { d.leaf().claims[name] = v } }
func rootClaim(name string, v any) change  { return func(d *draft) { d.links[0].claims[name] = v } }
func header(name string, v any) change     { return func(d *draft) { d.leaf().header[name] = v } }
func proofClaim(name string, v any) change { return func(d *draft) { d.proof.claims[name] = v } }
func signed(f func(*presentation)) change  { return func(d *draft) { d.after = f } }

// scopes gives each link, from the root, its "tools" object.
func scopes(tools ...string) change {
	return func(d *draft) {
		for i, text := range tools {
			d.links[i].claims["authorization_details"] = rawDetails(text)
		}
	}
}

// onX is the tools object that puts one constraint on argument x of tool t.
func onX(constraint string) string { return `{"t":{"x":` + constraint + `}}` }

// calling sets the arguments of the call and of its proof.
func calling(args string) change {
	return func(d *draft) { d.args, d.proof.claims["hta"] = args, json.RawMessage(args) }
}

// padded brings each link, from the root, to exactly that many bytes.
func padded(sizes ...int) change {
	return func(d *draft) {
		for i, size := range sizes {
			// No base64 text is one more than a multiple of four, so the header has to help.
			for _, kid := range []string{"", "k"} {
				d.links[i].header["kid"], d.links[i].claims["pad"] = kid, ""
				short := size - len(d.sign().Chain[i])
				for n := short*3/4 - 1; n <= short*3/4+1 && len(d.sign().Chain[i]) != size; n++ {
					d.links[i].claims["pad"] = strings.Repeat("p", n)
				}
				if len(d.sign().Chain[i]) == size {
					break
				}
			}
			if len(d.sign().Chain[i]) != size {
				panic("no padding gives that size")
			}
		}
	}
}
