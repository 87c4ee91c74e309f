package delegation_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// signText signs any header and payload, so that a fuzzer gets past the signature.
func signText(signer int, header, payload string) string {
	signed := b64([]byte(header)) + "." + b64([]byte(payload))
	return signed + "." + b64(ed25519.Sign(rawKey(signer), []byte(signed)))
}

func partOf(jws string, n int) string {
	return string(must(base64.RawURLEncoding.DecodeString(strings.Split(jws, ".")[n])))
}

func hashOf(jws string) string { return digest(jws[:strings.LastIndexByte(jws, '.')]) }

// membersOf reads an object with encoding/json, heeding the case of names.
func membersOf(text string) (members object) {
	_ = json.Unmarshal([]byte(text), &members) // a vast number is left out
	return members
}

func numberIn(members object, name string) float64 {
	n, _ := members[name].(float64)
	return n
}

// FuzzSignedLinks signs any text as a root and its child. What verifies must keep
// the rules of a chain, and a verifier that has seen it before must agree.
func FuzzSignedLinks(f *testing.F) {
	const parentHash = "PARENT"
	for _, c := range []change{
		scopes(onX(upToFive), onX(`{"constraint_type":"exact","value":1}`)),
		both(header("crit", []string{"writlet"}), header("writlet", true), rootClaim("aud", rawAudience), claim("writlet_purpose", "test"),
			claim("writlet", json.RawMessage(`{"v":1,"budgets":{"calls":1},"ask":["t"],"timeout_ms":5}`))),
	} {
		d := newDraft("", 2)
		both(c, claim("par_hash", parentHash))(d)
		chain := d.sign().Chain
		f.Add(partOf(chain[0], 1), partOf(chain[1], 0), partOf(chain[1], 1))
	}
	warm := ownFile().verifier(rawNow)
	f.Fuzz(func(t *testing.T, rootText, headerText, childText string) {
		rootLink := signText(0, `{"alg":"Ed25519","typ":"aat+jwt"}`, rootText)
		childText = strings.Replace(childText, parentHash, hashOf(rootLink), 1)
		chain, err := delegation.ParseChain([]byte(rootLink + "~" + signText(1, headerText, childText)))
		if err != nil {
			return
		}
		links, err := ownFile().verifier(rawNow).Links(chain)
		if _, again := warm.Links(chain); stepOf(err) == "?" || stepOf(again) != stepOf(err) {
			t.Fatalf("a new verifier says %v, and one in use %v", err, again)
		}
		if err != nil {
			return
		}
		root, head, child := membersOf(rootText), membersOf(headerText), membersOf(childText)
		rises := func(values ...float64) bool {
			return values[0] <= values[1] && values[1] <= values[2]
		}
		for rule, holds := range map[string]bool{
			"header":   head["alg"] == "Ed25519" && head["typ"] == "aat+jwt" && (head["crit"] == nil || child["writlet"] != nil),
			"issuer":   root["iss"] == rawIssuer && links[0].Holder.ID() == must(delegation.NewKey(rawKey(1))).Public().ID(),
			"parent":   child["par_hash"] == hashOf(rootLink) && child["jti"] != root["jti"] && root["par_hash"] == nil,
			"depth":    root["del_depth"] == 0.0 && child["del_depth"] == 1.0,
			"ceiling":  rises(1, numberIn(child, "del_max_depth"), numberIn(root, "del_max_depth")) && numberIn(root, "del_max_depth") <= 8,
			"start":    rises(numberIn(root, "iat"), numberIn(child, "iat"), rawNow+30),
			"end":      rises(rawNow+1, numberIn(child, "exp"), numberIn(root, "exp")) && float64(links[1].Expires.Unix()) == child["exp"],
			"lifetime": numberIn(root, "exp")-numberIn(root, "iat") <= 90*24*3600,
			"scope":    links[0].Scope.Subsumes(links[1].Scope) == nil,
			"limits":   links[1].Limits.Err() == nil,
		} {
			if !holds {
				t.Errorf("accepted a chain that breaks the rule on its %s", rule)
			}
		}
	})
}

// FuzzSignedProof signs any text as a proof. What passes must be for that token,
// call, audience and time, and must pass only once.
func FuzzSignedProof(f *testing.F) {
	d := newDraft("proof", 1)
	both(calling(`{"x":[1.0,"é",{"b":null,"a":true}]}`), proofClaim("nonce", "n"))(d)
	valid := d.sign()
	f.Add(partOf(valid.Proof, 0), partOf(valid.Proof, 1), d.args, "")
	f.Add(partOf(valid.Proof, 0), partOf(valid.Proof, 1), `{"x":[1e0,"\u00e9",{"a":true,"b":null}]}`, "n")
	f.Fuzz(func(t *testing.T, headerText, payload, args, nonce string) {
		presented := must(json.Marshal(presentation{valid.Chain, signText(1, headerText, payload)}))
		verifier, call := ownFile().verifier(rawNow), delegation.Invocation{Tool: "t", Args: []byte(args), Nonce: nonce}
		_, err := verifier.Verify(t.Context(), presented, call)
		if stepOf(err) == "?" {
			t.Fatalf("a refusal with no step: %v", err)
		} else if err != nil {
			return
		}
		head, proof, called := membersOf(headerText), membersOf(payload), membersOf(args)
		_, again := verifier.Verify(t.Context(), presented, call)
		for rule, holds := range map[string]bool{
			"header":    head["alg"] == "Ed25519" && head["typ"] == "aat-pop+jwt" && head["crit"] == nil,
			"token":     proof["aat_hash"] == hashOf(valid.Chain[0]) && proof["aat_id"] == "0",
			"call":      proof["aat_tool"] == "t" && (reflect.DeepEqual(proof["hta"], called) || called == nil && reflect.DeepEqual(proof["hta"], object{})),
			"audience":  proof["aat_aud"] == nil || proof["aat_aud"] == rawAudience,
			"time":      numberIn(proof, "iat") >= rawNow-30 && numberIn(proof, "iat") <= rawNow+30,
			"nonce":     nonce == "" || proof["nonce"] == nonce,
			"later use": stepOf(again) == "7i",
		} {
			if !holds {
				t.Errorf("accepted a proof that breaks the rule on its %s", rule)
			}
		}
	})
}

// FuzzSignedApproval is the same for an approval.
func FuzzSignedApproval(f *testing.F) {
	f.Add(`{"alg":"Ed25519","typ":"writlet-approval+jwt"}`, fmt.Sprintf(`{"jti":"a","iat":%d,"sub":"call"}`, rawNow))
	approver := must(delegation.NewKey(rawKey(1))).Public()
	f.Fuzz(func(t *testing.T, headerText, payload string) {
		verifier, approval := ownFile().verifier(rawNow), delegation.Approval(signText(1, headerText, payload))
		if err := verifier.UseApproval(t.Context(), approval, approver, "call"); errors.Is(err, capability.ErrDenied) {
			return
		}
		claims := membersOf(payload)
		age := time.Duration(rawNow-numberIn(claims, "iat")) * time.Second
		if membersOf(headerText)["typ"] != "writlet-approval+jwt" || claims["sub"] != "call" || age > 5*time.Minute || age < -30*time.Second {
			t.Error("accepted an approval of another type, subject or time")
		}
		if verifier.UseApproval(t.Context(), approval, approver, "call") == nil {
			t.Error("accepted an approval twice")
		}
	})
}

// FuzzKey checks that a key or trust file reads back the same, and that a private
// key signs for the public one that it claims.
func FuzzKey(f *testing.F) {
	p256 := must(delegation.NewKey(must(ecdsa.ParseRawPrivateKey(elliptic.P256(), bytes.Repeat([]byte{1}, 32)))))
	holder := must(delegation.NewKey(rawKey(1)))
	for _, key := range []*delegation.Key{holder, p256} {
		f.Add(must(key.JWK()))
		f.Add(append([]byte("\ufeff"), must(key.Public().MarshalJSON())...))
		f.Add(must(json.Marshal([]delegation.Anchor{key.Anchor()})))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		public, publicErr := delegation.ParsePublicKey(data)
		if publicErr == nil && must(delegation.ParsePublicKey(must(public.MarshalJSON()))).ID() != public.ID() {
			t.Fatal("the public key reads back as another")
		}
		if anchors, err := delegation.ParseAnchors(data); err == nil {
			if text := must(json.Marshal(anchors)); !bytes.Equal(must(json.Marshal(must(delegation.ParseAnchors(text)))), text) {
				t.Fatal("the anchors read back as others")
			}
		}
		key, err := delegation.ParseKey(data)
		if err != nil {
			return
		}
		if publicErr == nil || must(delegation.ParseKey(must(key.JWK()))).Public().ID() != key.Public().ID() {
			t.Fatal("the private key passes for a public one, or reads back as another")
		}
		if _, err := delegation.Issue(key, holder.Public(), delegation.Terms{}); err != nil {
			t.Fatal(err)
		}
	})
}
