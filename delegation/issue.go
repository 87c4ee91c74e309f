package delegation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/strictjson"
)

const defaultTTL = 24 * time.Hour

// Terms are what one link grants.
//
// A lifetime counts from the start of the second of issue.
type Terms struct {
	// Purpose says what the link is for, to whoever reads the token or the log.
	Purpose string
	// Identity says for whom a root acts. Other links inherit it, and any part of
	// it that their terms give must be the same.
	Identity capability.Identity
	Scope    capability.Scope
	// Limits add to those of the links above. Each tool or secret that they name
	// must be in Scope.
	Limits capability.Limits
	// TTL is the lifetime, in whole seconds from the start of the present one,
	// and at most 90 days. Zero means the rest of the parent's, or 24 hours for
	// a root.
	TTL time.Duration
	// Delegations is how many more links may follow. Zero means as many as the
	// parent allows, or 8 for a root. A negative number means none.
	Delegations int
	// Audience, if not empty, names the only verifiers that accept the chain.
	Audience []string
	// Issuer is the URI by which verifiers know the key that signs a root. It
	// defaults to that of [Key.Anchor], and does not apply to other links.
	Issuer string
}

type claims struct {
	JTI        string        `json:"jti"`
	Issuer     string        `json:"iss"`
	IssuedAt   int64         `json:"iat"`
	Expires    int64         `json:"exp"`
	Audience   []string      `json:"aud,omitempty"`
	Holder     confirmation  `json:"cnf"`
	Depth      int           `json:"del_depth"`
	MaxDepth   int           `json:"del_max_depth"`
	ParentHash string        `json:"par_hash,omitempty"`
	Details    []details     `json:"authorization_details"`
	Purpose    string        `json:"writlet_purpose,omitempty"`
	Profile    *profileClaim `json:"writlet,omitempty"`
}

type confirmation struct {
	JWK PublicKey `json:"jwk"`
}

type details struct {
	Type  string           `json:"type"`
	Tools strictjson.Value `json:"tools"`
}

// Issue signs a root token that gives the holder these terms.
func Issue(issuer *Key, holder PublicKey, t Terms) (Chain, error) {
	anchor := Anchor{cmp.Or(t.Issuer, issuer.Public().uri()), issuer.Public()}
	chain, _, err := issue(issuer, holder, t, []Anchor{anchor}, time.Now())
	return chain, err
}

// Issue signs a root token to a fresh key, and returns its grant. The issuer must be one
// that v trusts. End the grant when its work is over.
func (v *Verifier) Issue(ctx context.Context, issuer *Key, t Terms) (*Grant, error) {
	if v.isZero() {
		return nil, errNoVerifier
	}
	key := GenerateKey()
	chain, root, err := issue(issuer, key.Public(), t, *v.anchors.Load(), v.now())
	if err != nil {
		return nil, err
	}
	return v.hold(ctx, chain, []*link{root}, key)
}

func issue(issuer *Key, holder PublicKey, t Terms, anchors []Anchor, now time.Time) (Chain, *link, error) {
	err := t.Identity.Err()
	if err != nil {
		return Chain{}, nil, err
	}
	if t.Scope, err = t.Scope.Bind(t.Identity); err != nil {
		return Chain{}, nil, err
	}
	if t.Limits, err = t.boundLimits(t.Identity); err != nil {
		return Chain{}, nil, err
	}
	c, err := t.claims(holder, now, 0, maxDepth)
	if err != nil {
		return Chain{}, nil, err
	}
	c.Issuer = cmp.Or(t.Issuer, issuer.Public().uri())
	c.Expires = expiry(now, cmp.Or(t.TTL, defaultTTL))
	return Chain{}.sign(issuer, c, func(j jws) (*link, error) { return readLink(nil, j, anchors) })
}

func (t Terms) boundLimits(id capability.Identity) (capability.Limits, error) {
	limits, err := limit.Bind(t.Limits, t.Scope)
	return limits, cmp.Or(err, limits.CheckClaims(id))
}

// Attenuate extends a chain with a link that passes narrower terms on to another
// holder. It needs the key of the chain's present holder, and no network or
// issuer. The new link inherits path exceptions, as in [capability.Scope.Narrow].
// Terms beyond the parent's are an error that names the excess.
func Attenuate(parent Chain, key *Key, holder PublicKey, t Terms) (Chain, error) {
	links, err := parent.walkUntrusted()
	if err != nil {
		return Chain{}, err
	}
	chain, _, err := attenuate(parent, links, key, holder, t, time.Now())
	return chain, err
}

func attenuate(
	chain Chain, links []*link, key *Key, holder PublicKey, t Terms, now time.Time,
) (Chain, *link, error) {
	parent := links[len(links)-1]
	if err := parent.checkHolder(key); err != nil {
		return Chain{}, nil, err
	}
	if err := parent.checkTime(now); err != nil {
		return Chain{}, nil, atLink(parent.Depth, err)
	}
	if holder.id == parent.Holder.id {
		return Chain{}, nil, errors.New(
			"the new holder needs a key of its own: with this one it could use the wider token")
	}
	if parent.Depth == parent.MaxDepth {
		rule := fmt.Sprintf("the chain is at its limit of %d delegations", parent.MaxDepth)
		return Chain{}, nil, parent.excess("further", rule)
	}
	err := parent.checkInherits(t.Identity)
	if err != nil {
		return Chain{}, nil, err
	}
	t.Identity = capability.Identity{} // which only the root states
	if t.Scope, err = t.Scope.Bind(parent.Identity); err != nil {
		return Chain{}, nil, err
	}
	if t.Scope, err = parent.Scope.Narrow(t.Scope); err != nil {
		return Chain{}, nil, parent.refused(err)
	}
	if t.Scope, err = withoutInherited(t.Scope, links); err != nil {
		return Chain{}, nil, err
	}
	if t.Limits, err = t.boundLimits(parent.Identity); err != nil {
		return Chain{}, nil, err
	}
	c, err := t.claims(holder, now, parent.Depth+1, parent.MaxDepth)
	if err != nil {
		return Chain{}, nil, err
	}
	if err := t.checkWithin(links, now); err != nil {
		return Chain{}, nil, err
	}
	c.Issuer = parent.Holder.uri()
	c.ParentHash = b64.EncodeToString(parent.hash[:])
	c.IssuedAt = max(c.IssuedAt, parent.IssuedAt.Unix()) // the parent's signer may have a faster clock
	c.Expires = parent.Expires.Unix()
	if t.TTL != 0 {
		c.Expires = min(c.Expires, max(expiry(now, t.TTL), c.IssuedAt+1))
	}
	return chain.sign(key, c, func(j jws) (*link, error) { return readChild(parent, j) })
}

// withoutInherited leaves out the labels that a link above has, and so binds with.
func withoutInherited(scope capability.Scope, links []*link) (capability.Scope, error) {
	rules, _ := scope.Flow()
	for _, l := range links {
		held, _ := l.Scope.Flow()
		rules = slices.DeleteFunc(rules, func(r capability.FlowRule) bool { return slices.ContainsFunc(held, r.Equal) })
	}
	return scope.WithFlow(rules, nil)
}

func expiry(now time.Time, ttl time.Duration) int64 {
	return now.Unix() + max(1, int64(ttl/time.Second))
}

// claims returns those that do not depend on being a root or not.
func (t Terms) claims(holder PublicKey, now time.Time, depth, ceiling int) (claims, error) {
	switch {
	case t.TTL < 0 || t.TTL > MaxTTL:
		return claims{}, errors.New("a lifetime must be more than zero and at most 90 days")
	case slices.Contains(t.Audience, ""):
		return claims{}, errors.New("an audience cannot be empty: no verifier would accept the token")
	case holder.alg != algEd25519:
		return claims{}, errors.New("a holder needs an Ed25519 key")
	case t.Delegations > ceiling-depth:
		return claims{}, fmt.Errorf("%d further delegations are more than the %d that the chain allows",
			t.Delegations, ceiling-depth)
	case t.Delegations != 0:
		ceiling = depth + max(0, t.Delegations)
	}
	scope, err := t.Scope.MarshalToken()
	if err != nil {
		return claims{}, fmt.Errorf("the terms cannot be written as JSON: %w", err)
	}
	id, err := uuid.NewV7()
	return claims{
		JTI:      id.String(),
		IssuedAt: now.Unix(),
		Audience: t.Audience,
		Holder:   confirmation{holder},
		Depth:    depth,
		MaxDepth: ceiling,
		Details:  []details{{detailsType, scope}},
		Purpose:  t.Purpose,
		Profile:  encodeProfile(t),
	}, err
}

// checkWithin refuses limits that the links above would make untrue.
func (t Terms) checkWithin(links []*link, now time.Time) error {
	leaf := links[len(links)-1]
	left := leaf.Expires.Sub(now)
	// The slack lets a policy be attenuated by one with the same ttl.
	if t.TTL > left+clockSkew {
		return leaf.excess("a lifetime of "+t.TTL.String(),
			fmt.Sprintf("the parent has %v left", left.Round(time.Second)))
	}
	for _, l := range links {
		if l.Limits.Timeout != 0 && t.Limits.Timeout > l.Limits.Timeout {
			return l.excess("a timeout of "+t.Limits.Timeout.String(), "the parent's is "+l.Limits.Timeout.String())
		}
		for _, held := range l.limits().Quotas {
			for _, asked := range t.Limits.Quotas {
				isAlike := asked.Tool == held.Tool && asked.Sum == held.Sum && asked.Per == held.Per && asked.By == held.By
				if isAlike && asked.Max > held.Max {
					return l.excess(asked.String(), "the parent has "+held.String())
				}
			}
		}
		budgets := l.limits().Budgets
		for _, meter := range slices.Sorted(maps.Keys(t.Limits.Budgets)) {
			asked := t.Limits.Budgets[meter]
			if held, ok := budgets[meter]; ok && asked > held {
				return l.excess(fmt.Sprintf("a budget of %d %s", asked, meter), fmt.Sprintf("the parent's is %d", held))
			}
		}
	}
	return nil
}

// sign appends a link, and reads it back as a verifier will, so that nothing is
// handed out that would later be refused.
func (c Chain) sign(key *Key, cl claims, read func(jws) (*link, error)) (Chain, *link, error) {
	payload, err := strictjson.Marshal(cl)
	if err != nil {
		return Chain{}, nil, fmt.Errorf("the terms cannot be written as JSON: %w", err)
	}
	text, err := key.sign(typeLink, cl.Profile != nil, payload)
	if err != nil {
		return Chain{}, nil, err
	}
	c = c.extended(text)
	j, err := splitJWS(text)
	if err = cmp.Or(err, c.checkSize()); err != nil {
		return Chain{}, nil, fmt.Errorf("the terms do not fit in a token: %w", err)
	}
	l, err := read(j)
	if err != nil {
		return Chain{}, nil, fmt.Errorf("the new link would not verify: %w", err)
	}
	return c, l, nil
}

func (l *link) checkHolder(key *Key) error {
	if key.Public().id != l.Holder.id {
		return denied(l.ID, fmt.Errorf("the token is held by key %s, and this is not that key", l.Holder.id))
	}
	return nil
}

// checkInherits refuses an identity that says anything which that of l does not.
func (l *link) checkInherits(id capability.Identity) error {
	const rule = "only the issuer sets the subject and claims"
	if id.Subject != "" && id.Subject != l.Identity.Subject {
		return l.excess("another subject", rule)
	}
	if id.Conversation != "" && id.Conversation != l.Identity.Conversation {
		return l.excess("another conversation", "only the issuer names it")
	}
	for _, name := range slices.Sorted(maps.Keys(id.Claims)) {
		if held, ok := l.Identity.Claims[name]; !ok || held != id.Claims[name] {
			return l.excess(fmt.Sprintf("another claim %.64q", name), rule)
		}
	}
	return nil
}

func (l *link) excess(what, rule string) error {
	return &capability.Denial{Code: capability.CodeNotGranted, Name: "delegating " + what, Rule: rule, Link: l.ID}
}

// refused adds the link to a denial by its scope.
func (l *link) refused(err error) error {
	if d, ok := errors.AsType[*capability.Denial](err); ok {
		d.Link = l.ID
	}
	return err
}
