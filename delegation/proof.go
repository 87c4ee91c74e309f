package delegation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/strictjson"
)

// maxPresentation is a full chain, and a proof of 16 MiB of arguments in base64.
const maxPresentation = 2*maxChainSize + (16<<20)/3*4

// An Invocation is the one call that a proof is for.
type Invocation struct {
	// Tool is the name as a token has it.
	Tool string
	// Args is a JSON object. Empty means no arguments.
	Args []byte
	// Audience and Nonce, where not empty, are put in the proof by [Prove] and
	// required of it by [Verifier.Verify]. Over a network, always set Audience:
	// without it, one server can replay a proof to another.
	Audience, Nonce string
}

func (i Invocation) canonicalArgs() (strictjson.Value, error) {
	if len(bytes.TrimSpace(i.Args)) == 0 {
		return strictjson.Value("{}"), nil
	}
	return strictjson.Canonical(i.Args)
}

func (i Invocation) parse() (capability.Call, strictjson.Value, error) {
	call, err := capability.ParseCall(i.Tool, i.Args)
	if err != nil {
		return call, nil, err
	}
	args, err := i.canonicalArgs()
	return call, args, err
}

type proofClaims struct {
	JTI      string           `json:"jti"`
	IssuedAt int64            `json:"iat"`
	LinkJTI  string           `json:"aat_id"`
	LinkHash string           `json:"aat_hash"`
	Tool     string           `json:"aat_tool"`
	Args     strictjson.Value `json:"hta"`
	Audience string           `json:"aat_aud,omitempty"`
	Nonce    string           `json:"nonce,omitempty"`
}

type presentation struct {
	Chain []string `json:"aat_chain"`
	Proof string   `json:"aat_pop"`
}

// Prove returns a presentation, as JSON: the chain, and its holder's signature
// over one call. It is good for that call, once, for 30 seconds.
func Prove(chain Chain, key *Key, call Invocation) ([]byte, error) {
	links, err := chain.walkUntrusted()
	if err != nil {
		return nil, err
	}
	return prove(chain, links[len(links)-1], key, call, time.Now())
}

func prove(chain Chain, leaf *link, key *Key, call Invocation, now time.Time) ([]byte, error) {
	if err := leaf.checkHolder(key); err != nil {
		return nil, err
	}
	if call.Tool == "" {
		return nil, errors.New("a proof needs the name of a tool")
	}
	_, args, err := call.parse()
	if err != nil {
		return nil, err
	}
	id, err := uuid.NewV7()
	if err != nil {
		return nil, err
	}
	payload, err := strictjson.Marshal(proofClaims{
		JTI:      id.String(),
		IssuedAt: now.Unix(),
		LinkJTI:  leaf.JTI,
		LinkHash: b64.EncodeToString(leaf.hash[:]),
		Tool:     call.Tool,
		Args:     args,
		Audience: call.Audience,
		Nonce:    call.Nonce,
	})
	if err != nil {
		return nil, err
	}
	proof, err := key.sign(typeProof, false, payload)
	if err != nil {
		return nil, err
	}
	presented, err := strictjson.Marshal(presentation{chain.links, proof})
	if len(presented) > maxPresentation { // 1e20 is 21 bytes in canonical form
		return nil, fmt.Errorf("in canonical form, the arguments pass the limit of %d MiB for a presentation",
			maxPresentation>>20)
	}
	return presented, err
}

// A proven is the call that a grant made from a proof is good for.
type proven struct {
	jws      string
	tool     string
	args     strictjson.Value
	redeemed atomic.Bool
}

// Verify checks a presentation for one call, and uses its proof up. The grant
// covers that call and its effects, and cannot delegate.
func (v *Verifier) Verify(ctx context.Context, presented []byte, call Invocation) (*Grant, error) {
	p, err := parsePresentation(presented)
	if err != nil {
		return nil, err
	}
	chain := Chain{p.Chain}
	links, err := v.verifyChain(chain)
	if err != nil {
		return nil, err
	}
	// The signature comes before the constraints, so that only a holder can
	// have them evaluated.
	leaf := links[len(links)-1]
	r, err := leaf.openProof(p.Proof)
	if err != nil {
		return nil, err
	}
	parsed, args, err := call.parse()
	if err == nil {
		err = checkAll(links, func(s capability.Scope) error { return s.Check(parsed) })
	}
	if err != nil {
		refusal := &InvalidError{Step: "6b", Depth: -1, Err: err}
		if v.checkProof(r, leaf, call, args); r.err == nil {
			refusal.Grant = v.newGrant(chain, links)
			refusal.Grant.End()
		}
		return nil, refusal
	}
	if err := v.checkAudience(links); err != nil {
		return nil, err
	}
	jti := v.checkProof(r, leaf, call, args)
	if r.err != nil {
		return nil, r.err
	}
	g := v.newGrant(chain, links)
	g.proven = &proven{jws: p.Proof, tool: call.Tool, args: args}
	if err := g.Err(ctx); err != nil {
		return nil, err
	}
	if err := v.useProof(ctx, leaf, jti); err != nil {
		return nil, err
	}
	return g, nil
}

func parsePresentation(data []byte) (presentation, error) {
	if len(data) > maxPresentation {
		return presentation{}, invalid("2b", "the presentation is larger than the limit of %d MiB", maxPresentation>>20)
	}
	m, err := strictjson.Object(asUTF8(data))
	if err != nil {
		return presentation{}, invalid("1", `a presentation is {"aat_chain": [...], "aat_pop": "..."}: %w`, err)
	}
	if len(m["aat_chain"]) > maxChainText {
		return presentation{}, errChainSize()
	}
	chain, ok := strictjson.Strings(m["aat_chain"])
	if !ok {
		return presentation{}, invalid("1", `"aat_chain" must be an array of strings`)
	}
	proof, _ := strictjson.String(m["aat_pop"])
	return presentation{chain, proof}, nil
}

func (l *link) openProof(text string) (*reader, error) {
	j, err := splitJWS(text)
	if err != nil {
		return nil, invalid("7a", "the proof is missing or malformed: %w", err)
	}
	if _, err := l.checkSigned(j, typeProof, "7a", "7b"); err != nil {
		return nil, fmt.Errorf("the proof: %w", err)
	}
	r := newReader("7b", j)
	return r, r.err
}

// checkProof does steps 7c to 7h, and returns the proof's id.
func (v *Verifier) checkProof(r *reader, leaf *link, call Invocation, args strictjson.Value) string {
	jti := r.text("7c", "jti")
	tool := r.text("7c", "aat_tool")
	signedAt := r.time("7c", "iat")
	r.need("7c", r.claims["hta"].Kind() == '{', `the proof's "hta" must be an object`)
	isForLeaf := r.text("7c", "aat_id") == leaf.JTI && r.text("7c", "aat_hash") == b64.EncodeToString(leaf.hash[:])
	r.need("7c", isForLeaf, "the proof is for another token")
	if r.claims["aat_aud"] != nil || call.Audience != "" {
		audience := r.text("7d", "aat_aud")
		isForUs := audience == v.audience && (call.Audience == "" || audience == call.Audience)
		r.need("7d", isForUs, "the proof is for another audience")
	}
	r.need("7e", tool == call.Tool, "the proof is for another tool")
	signedArgs, err := strictjson.Canonical(r.claims["hta"]) // its signer may spell them otherwise
	r.try("7f", err)
	r.need("7f", bytes.Equal(signedArgs, args), "the proof is for other arguments")
	age := time.Unix(v.now().Unix(), 0).Sub(signedAt)
	r.need("7g", age.Abs() <= clockSkew, "the proof was not made within 30 seconds of now")
	if call.Nonce != "" {
		r.need("7h", r.text("7h", "nonce") == call.Nonce, "the proof has another nonce")
	}
	return jti
}

// useProof does step 7i. The id is the holder's choice, so it counts under the
// holder's link, where it cannot use up another's.
func (v *Verifier) useProof(ctx context.Context, leaf *link, jti string) error {
	const keep = 4 * clockSkew // the window, and as much again for replicas' clocks
	used, err := v.useOnce(ctx, "proof:", leaf.ID+jti, keep)
	switch {
	case err != nil:
		return err
	case used:
		return invalid("7i", "the proof has been used before")
	}
	return nil
}
