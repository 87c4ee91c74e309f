package audit

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/recent"
	"github.com/writlet/writlet/internal/redact"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/internal/subject"
	"github.com/writlet/writlet/provenance"
)

// signedBy reports whether the anchor signed a root.
func signedBy(root delegation.Link, a delegation.Anchor) bool {
	v, err := delegation.NewVerifier(delegation.Config{
		Anchors: []delegation.Anchor{a},
		Now:     func() time.Time { return root.IssuedAt }, // it may have expired since
	})
	if err != nil {
		return false
	}
	chain, err := delegation.ParseChain([]byte(root.JWS))
	if err == nil {
		_, err = v.Links(chain)
	}
	return err == nil
}

// present has v verify a logged proof, as the guard did.
func present(
	ctx context.Context, v *delegation.Verifier, links []delegation.Link, proof string, call delegation.Invocation,
) error {
	p := struct {
		Chain []string `json:"aat_chain"`
		Proof string   `json:"aat_pop"`
	}{Proof: proof}
	for _, l := range links {
		p.Chain = append(p.Chain, l.JWS)
	}
	presentation, err := strictjson.Marshal(p)
	if err == nil {
		_, err = v.Verify(ctx, presentation, call)
	}
	return err
}

// claims reads a JWS unverified, to learn what to have a verifier check it for.
func claims(jws string) strictjson.Members {
	_, rest, _ := strings.Cut(jws, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, _ := base64.RawURLEncoding.DecodeString(encoded)
	members, _ := strictjson.Object(payload)
	return members
}

func (p *replayer) useAudience(audience string) (err error) {
	if p.verifier == nil || audience != p.audience {
		p.audience = audience
		p.verifier, err = delegation.NewVerifier(delegation.Config{
			Anchors: p.config.Anchors, Audience: audience, Store: &p.used, Now: func() time.Time { return p.now },
		})
	}
	return err
}

// checkProof checks that the token's holder signed this very call, once.
func (p *replayer) checkProof(v *verdict, c *chain, r *provenance.Record, at time.Time, asked bool) {
	if r.WithheldProof != nil {
		v.lacks(gapProof)
	}
	if r.Proof == "" {
		return
	}
	signed := claims(r.Proof)
	audience, _ := strictjson.String(signed["aat_aud"])
	if audience == "" {
		audience = sharedAudience(c.links)
	}
	// The proof was checked a little before the call was logged, or as long
	// before as an approver took.
	seconds, _ := strictjson.Integer(signed["iat"])
	p.now = at
	if last := time.Unix(seconds, 0).Add(clockSkew); at.After(last) && (asked || at.Sub(last) <= grace) {
		p.now = last
	}
	if expires := c.leaf().Expires; !p.now.Before(expires) {
		p.now = expires.Add(-time.Nanosecond) // lateness has been judged already
	}
	err := p.useAudience(audience)
	if err == nil {
		err = present(p.ctx, p.verifier, c.links, r.Proof, delegation.Invocation{Tool: r.Tool, Args: r.Args})
	}
	v.fail(err)
}

// sharedAudience returns a name that every link accepts, if any names one.
func sharedAudience(links []delegation.Link) string {
	for _, l := range links {
		for _, name := range l.Audience {
			refuses := func(l delegation.Link) bool { return l.Audience != nil && !slices.Contains(l.Audience, name) }
			if !slices.ContainsFunc(links, refuses) {
				return name
			}
		}
	}
	return ""
}

// An approval is a guard's note that a call was approved.
type approval struct {
	token    idKey
	approver delegation.PublicKey
	signed   delegation.Approval // empty if it would reveal a sensitive argument
	time     time.Time
	name     string // of who gave it, as the note says
	grounds  string // the labels and totals that called for it
}

// maxApproval is several times the size of a real one.
const maxApproval = 2 << 10

func readApproval(r *provenance.Record) approval {
	args, _ := strictjson.Object(r.Args)
	approver, _ := delegation.ParsePublicKey(args["approver"])        // the zero key verifies nothing
	signed := strings.Clone(r.Proof[:min(len(r.Proof), maxApproval)]) // so as not to keep a long one alive
	grounds, _ := strictjson.String(args["grounds"])
	return approval{
		keyOf(r.Token), approver, delegation.Approval(signed), r.Time,
		strings.Clone(strings.TrimPrefix(r.Reason, "given by ")), strings.Clone(grounds[:min(len(grounds), maxApproval)]),
	}
}

func needsApproval(c *chain, r *provenance.Record) bool {
	for i := range c.links {
		for _, name := range c.links[i].Limits.Ask {
			namesEffect := slices.ContainsFunc(r.Effects, func(e provenance.Effect) bool {
				kind := capability.Reserved + e.Name
				return name == kind || kind == string(capability.EffectSecret) && name == kind+":"+e.Target
			})
			if tool, sure := isTool(c, r); namesEffect || name == r.Tool && tool && sure {
				return true
			}
		}
	}
	return false
}

// meetsCondition reports whether the arguments call for an approval, as far as the log has them.
func meetsCondition(v *verdict, c *chain, r *provenance.Record) bool {
	for _, l := range c.links {
		for _, condition := range limitsOf(l).AskUnless {
			if condition.Tool != r.Tool {
				continue
			}
			isWithheld := r.WithheldArgs != nil
			for name := range r.Withheld {
				_, isNamed := condition.Unless[name]
				isWithheld = isWithheld || isNamed || name == "method"
			}
			call, _ := callOf(v, r) // checkTool has failed one that is malformed
			if isWithheld {
				v.lacks(gapArguments)
			} else if condition.Asks(call, l.Identity) {
				return true
			}
		}
	}
	return false
}

// checkApproval reports whether the call had one.
func (p *replayer) checkApproval(v *verdict, c *chain, r *provenance.Record) bool {
	a, ok := p.approvals.Get(keyOf(r.ID))
	p.approvals.Remove(keyOf(r.ID))
	switch {
	case !ok || a.token != keyOf(r.Token):
		if needsApproval(c, r) || meetsCondition(v, c, r) {
			v.fail(errors.New("it needed approval, and the log holds none"))
		}
		return false
	case a.signed == "":
		v.lacks(gapUnsigned)
	default:
		digest, _ := strictjson.String(claims(string(a.signed))["sub"])
		p.now = a.time
		v.fail(p.verifier.UseApproval(p.ctx, a.signed, a.approver, digest))
		if a.name != redact.Text(a.signed.Name()) {
			v.fail(errors.New("its approval was not given by the one that the log names"))
		}
		if !couldBeSubject(digest, a.grounds, c, r) {
			v.lacks(gapSubject)
		}
	}
	isApprover := func(k delegation.PublicKey) bool { return k.ID() == a.approver.ID() }
	// An issuer could as well have signed a token that needs no approval.
	isIssuer := func(anchor delegation.Anchor) bool {
		return anchor.Issuer == c.links[0].Issuer && isApprover(anchor.Key)
	}
	if !slices.ContainsFunc(p.config.Approvers, isApprover) && !slices.ContainsFunc(p.config.Anchors, isIssuer) {
		v.lacks(gapApprover)
	}
	return true
}

// couldBeSubject reports whether a guard would have had digest signed for the call,
// if that acts on no state. Nothing else can be worked out from a record.
func couldBeSubject(digest, grounds string, c *chain, r *provenance.Record) bool {
	effects := slices.Clone(r.Effects)
	for i := range effects {
		effects[i].Host = "" // the log adds a request's
	}
	// The log has one field for a tool, a label, and the name of the first effect.
	for _, call := range []subject.Call{{Tool: r.Tool}, {Label: r.Tool}, {}} {
		call.Token, call.Effects, call.Args = r.Token, effects, r.Args
		standing := call.Standing(c.links[0].Issuer, c.leaf().Identity, grounds)
		if call.Digest() == digest || standing.Digest() == digest {
			return true
		}
	}
	return false
}

// usedIDs is the store of a verifier that looks back. It knows of no revocation,
// which the replayer judges by its time, and remembers recent single-use ids.
type usedIDs struct {
	ids recent.Map[idKey, struct{}]
}

func (u *usedIDs) Add(_ context.Context, charges []delegation.Charge) (string, error) {
	for _, c := range charges {
		if _, used := u.ids.Get(keyOf(c.Counter)); used {
			return c.Counter, nil
		}
		u.ids.Put(keyOf(c.Counter), struct{}{}, 1)
	}
	return "", nil
}

// Read takes every value as vouched for, as [callOf] does.
func (u *usedIDs) Read(_ context.Context, counters []string) ([]int64, error) {
	values := make([]int64, len(counters))
	for i, name := range counters {
		if strings.HasPrefix(name, limit.VouchedPrefix) {
			values[i] = 1
		}
	}
	return values, nil
}
