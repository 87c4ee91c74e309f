package delegation_test

import (
	"encoding/json"
	"strings"
)

// A stepCase is one change to a valid presentation of so many links, and the
// step of the draft's section 8 that must refuse it: "" if none may.
type stepCase struct {
	step, name string
	links      int
	change     change
}

const (
	upToFive      = `{"constraint_type":"range","max":5}`
	maybeUpToFive = `{"constraint_type":"range","max":5,"optional":true}`
	wildcard      = `{"constraint_type":"wildcard"}`
	day           = 24 * 60 * 60
)

func limited(claimed string) change {
	return both(header("crit", []string{"writlet"}), header("writlet", true), claim("writlet", json.RawMessage(claimed)))
}

func holder(name string, v any) change {
	return func(d *draft) { d.leaf().claims["cnf"].(object)["jwk"].(object)[name] = v }
}

func nestedAll(depth int) string {
	return strings.Repeat(`{"constraint_type":"all","constraints":[`, depth-1) + wildcard + strings.Repeat(`]}`, depth-1)
}

var (
	unchanged = both()
	forged    = func(d *draft) { d.leaf().signer = 99 }
	twoGrants = claim("authorization_details", append(rawDetails(`{"t":{}}`), rawDetails(`{}`)...))
)

var permitted = []stepCase{
	{"", "a root alone", 1, unchanged},
	{"", "three links that narrow", 3, scopes(`{"t":{},"u":{}}`, onX(upToFive), onX(`{"constraint_type":"exact","value":1}`))},
	{"", "limits", 1, limited(`{"v":1,"budgets":{"calls":1},"ask":["u"],"timeout_ms":5}`)},
	{"", "an identity", 1, limited(`{"v":1,"sub":"u","claims":{"tenant":"acme"}}`)},
	{"", "nine links", 9, unchanged},
	{"", "a link and a chain of the largest size", 4, padded(64<<10, 64<<10, 64<<10, 64<<10)},
	{"", "unknown claims and headers", 2, both(claim("sub", 1), header("jwk", rawJWK(99)), holder("use", "enc"), proofClaim("x", 1))},
	{"", "details of another type", 1, claim("authorization_details", append(rawDetails(`{"t":{}}`), object{"type": "other"}))},
	{"", "audiences", 2, both(rootClaim("aud", rawAudience), claim("aud", []string{"other", rawAudience}))},
	{"", "the last second", 1, claim("exp", rawNow+1)},
	{"", "clocks 30 seconds apart", 2, both(claim("iat", rawNow+30), proofClaim("iat", rawNow-30))},
	{"", "90 days", 1, claim("exp", rawNow-60+90*day)},
	{"", "nesting of 32", 1, scopes(onX(nestedAll(32)))},
	{"", "another spelling of the arguments", 1, func(d *draft) { d.args = ` { "\u0078" : 1.0e0 } ` }},
	{"", "a proof with no audience", 1, proofClaim("aat_aud", nil)},
	{"", "an optional argument dropped", 2, both(scopes(`{"t":{"x":`+upToFive+`,"y":`+maybeUpToFive+`}}`, onX(upToFive)))},
	{"", "a nonce", 1, both(proofClaim("nonce", "n"), func(d *draft) { d.nonce = "n" })},
}

var refused = []stepCase{
	{"1", "no links", 1, signed(func(p *presentation) { p.Chain = []string{} })},
	{"1", "no chain", 1, signed(func(p *presentation) { p.Chain = nil })},
	{"2a", "a link one byte too large", 1, padded(64<<10 + 1)},
	{"2b", "a chain one byte too large", 5, padded(64<<10, 64<<10, 64<<10, 32<<10, 32<<10+1)},
	{"2b", "a million empty links", 1, signed(func(p *presentation) { p.Chain = make([]string, 1e6) })},
	{"2c", "a repeated jti", 2, claim("jti", "0")},
	{"2c", "a jti that is a number", 1, claim("jti", 1)},
	{"2c", "padding", 1, signed(func(p *presentation) { p.Chain[0] += "==" })},
	{"2c", "a line end in a link", 1, signed(func(p *presentation) { p.Chain[0] += "\n" })},

	{"3a", "no algorithm", 1, header("alg", "none")},
	{"3a", "EdDSA", 1, header("alg", "EdDSA")},
	{"3a", "an algorithm that is not the anchor's", 1, header("alg", "ES256")},
	{"3a", "a proof's type", 1, header("typ", "aat-pop+jwt")},
	{"3a", "an unknown crit", 1, header("crit", []string{"other"})},
	{"3a", "an empty crit", 1, header("crit", []string{})},
	{"3b", "a forged root that brings its own key", 1, both(forged, header("jwk", rawJWK(99)))},
	{"3b", "a repeated claim", 1, func(d *draft) { d.leaf().extra = `,"exp":1900000000` }},
	{"3b", "a time with a fraction", 1, claim("exp", json.RawMessage("1800000060.0"))},
	{"3b", "no iat", 1, claim("iat", nil)},
	{"3b", "reordered links", 2, signed(func(p *presentation) { p.Chain[0], p.Chain[1] = p.Chain[1], p.Chain[0] })},
	{"3b", "the root cut off", 2, signed(func(p *presentation) { p.Chain = p.Chain[1:] })},
	{"3c", "a root of depth 1", 1, claim("del_depth", 1)},
	{"3d", "a root with a parent", 1, claim("par_hash", digest(""))},
	{"3e", "an expired root", 1, claim("exp", rawNow)},
	{"3f", "a root from the future", 1, claim("iat", rawNow+31)},
	{"3g", "a root with no lifetime", 1, both(claim("iat", rawNow+9), claim("exp", rawNow+9))},
	{"3h", "90 days and a second", 1, claim("exp", rawNow-59+90*day)},
	{"3h", "the longest of times", 1, both(claim("iat", int64(1-1<<53)), claim("exp", int64(1<<53-1)))},
	{"3i", "a ceiling of 9", 1, claim("del_max_depth", 9)},
	{"3i", "a negative ceiling", 1, claim("del_max_depth", -1)},
	{"3j", "an empty jti", 1, claim("jti", "")},
	{"3k", "another issuer", 1, claim("iss", "https://other.example.com")},
	{"3l", "a private key as holder", 1, holder("d", digest(""))},
	{"3l", "a holder of small order", 1, holder("x", b64(make([]byte, 32)))},
	{"3l", "a short key", 1, holder("x", "AQ")},
	{"3m", "two grants", 1, twoGrants},
	{"3m", "a tool that is no object", 1, scopes(`{"t":[]}`)},
	{"3n", "an unknown constraint", 1, scopes(onX(`{"constraint_type":"regex"}`))},
	{"3n", "nesting of 33", 1, scopes(onX(nestedAll(33)))},
	{"3n", "limits of a later version", 1, limited(`{"v":2}`)},
	{"3n", "an unknown limit", 1, limited(`{"v":1,"pins":{}}`)},
	{"3n", "an unknown budget", 1, limited(`{"v":1,"budgets":{"tokens":1}}`)},
	{"3n", "an empty claim", 1, limited(`{"v":1,"claims":{"tenant":""}}`)},
	{"3n", "null budgets", 1, limited(`{"v":1,"budgets":null}`)},
	{"3n", "limits announced and absent", 1, both(limited(`{}`), claim("writlet", nil))},

	{"4a", "a child with no type", 2, header("typ", nil)},
	{"4a", "an algorithm that is not the holder's", 2, header("alg", "ES256")},
	{"4b", "a forged child", 2, forged},
	{"4b", "a child signed by the issuer", 2, func(d *draft) { d.leaf().signer = 0 }},
	{"4b1", "a child with an empty jti", 2, claim("jti", "")},
	{"4b2", "a child with no holder", 2, claim("cnf", nil)},
	{"4b3", "details that are no array", 2, claim("authorization_details", object{})},
	{"4b4", "a depth that is text", 2, claim("del_depth", "1")},
	{"4b5", "a child with no parent", 2, claim("par_hash", nil)},
	{"4c", "a child of another issuer", 2, claim("iss", rawIssuer)},
	{"4d", "a skipped depth", 2, claim("del_depth", 2)},
	{"4e", "a child of a last link", 2, rootClaim("del_max_depth", 0)},
	{"4g", "a raised ceiling", 2, rootClaim("del_max_depth", 7)},
	{"4h", "a child that outlives its parent", 2, claim("exp", rawNow+61)},
	{"4i", "an expired child", 2, claim("exp", rawNow)},
	{"4j", "a child older than its parent", 2, claim("iat", rawNow-61)},
	{"4k", "a child from the future", 2, claim("iat", rawNow+31)},
	{"4l", "a child with no lifetime", 2, both(claim("iat", rawNow+9), claim("exp", rawNow+9))},
	{"4m", "a child beneath its own ceiling", 2, claim("del_max_depth", 0)},
	{"4n", "a child with no grant", 2, claim("authorization_details", []any{})},
	{"4o", "an empty any", 2, scopes(`{"t":{}}`, onX(`{"constraint_type":"any","constraints":[]}`))},
	{"4o", "a child with a subject", 2, limited(`{"v":1,"sub":"u"}`)},
	{"4o", "a child with a claim", 2, limited(`{"v":1,"claims":{"tenant":"acme"}}`)},
	{"4p1", "an added tool", 2, scopes(`{"t":{}}`, `{"t":{},"u":{}}`)},
	{"4p2", "opened arguments", 2, scopes(onX(upToFive), `{"t":{}}`)},
	{"4p2", "an added argument", 2, scopes(onX(upToFive), `{"t":{"x":`+upToFive+`,"y":`+maybeUpToFive+`}}`)},
	{"4p2", "a constraint dropped under a star", 2, scopes(`{"t":{"x":`+maybeUpToFive+`,"*":`+wildcard+`}}`, `{"t":{}}`)},
	{"4p3", "a required argument made optional", 2, scopes(onX(upToFive), onX(maybeUpToFive))},
	{"4p4", "a widened constraint", 2, scopes(onX(upToFive), onX(wildcard))},
	{"4p4", "widened back to the root's", 3, scopes(onX(wildcard), onX(upToFive), onX(wildcard))},
	{"4q", "a child spliced onto another parent of its signer", 2, signed(func(p *presentation) {
		other := newDraft("", 1)
		other.leaf().claims["jti"] = "other"
		p.Chain[0] = other.sign().Chain[0]
	})},

	{"6b", "an argument out of range", 1, both(scopes(onX(upToFive)), calling(`{"x":6}`))},
	{"6b", "a tool that the leaf gave up", 2, scopes(`{"t":{}}`, `{}`)},
	{"6b", "a missing argument", 1, both(scopes(onX(upToFive)), calling(`{}`))},
	{"6b", "an inexact number", 1, calling(`{"x":9007199254740993}`)},
	{"6b", "a repeated argument", 1, func(d *draft) { d.args = `{"x":1,"x":1}` }},
	{"6c", "another audience", 1, claim("aud", "https://other.example.com")},
	{"6c", "an audience that a child drops", 2, rootClaim("aud", []string{"https://other.example.com"})},
	{"6c", "no audience at all", 1, claim("aud", []string{})},
	{"6c", "an audience that is a number", 1, claim("aud", 1)},

	{"7a", "a link as proof", 1, func(d *draft) { d.proof.header["typ"] = "aat+jwt" }},
	{"7a", "no proof", 1, signed(func(p *presentation) { p.Proof = "" })},
	{"7b", "a forged proof", 1, func(d *draft) { d.proof.signer = 99 }},
	{"7b", "the last link cut off", 2, signed(func(p *presentation) { p.Chain = p.Chain[:1] })},
	{"7b", "a repeated member of hta", 1, proofClaim("hta", json.RawMessage(`{"x":1,"x":1}`))},
	{"7c", "a proof for another link", 1, proofClaim("aat_hash", digest(""))},
	{"7c", "a proof for another jti", 1, proofClaim("aat_id", "other")},
	{"7c", "a proof with no jti", 1, proofClaim("jti", nil)},
	{"7c", "a proof with no arguments", 1, proofClaim("hta", nil)},
	{"7d", "a proof for another audience", 1, proofClaim("aat_aud", "https://other.example.com")},
	{"7e", "a proof for another tool", 1, proofClaim("aat_tool", "T")},
	{"7f", "a proof for other arguments", 1, proofClaim("hta", object{"x": 2})},
	{"7f", "a proof with an inexact number", 1, proofClaim("hta", json.RawMessage(`{"x":1.00000000000000001}`))},
	{"7g", "an old proof", 1, proofClaim("iat", rawNow-31)},
	{"7g", "a proof from the future", 1, proofClaim("iat", rawNow+31)},
	{"7h", "another nonce", 1, both(proofClaim("nonce", "m"), func(d *draft) { d.nonce = "n" })},
	{"7h", "no nonce", 1, func(d *draft) { d.nonce = "n" }},
}

// backstops are the steps that can fail only after an earlier one has. Each has
// a case that breaks its condition.
var backstops = map[string]stepCase{
	"4f": {"4e", "ten links", 10, unchanged},
	"5":  {"4b", "a link cut from the middle", 3, signed(func(p *presentation) { p.Chain = []string{p.Chain[0], p.Chain[2]} })},
	"6a": {"4n", "a leaf with two grants", 2, twoGrants},
}
