package delegation

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/writlet/writlet/capability"
)

// A Grant is verified authority: the handle that calls need. Only a [Verifier]
// makes one, and a nil or zero Grant allows nothing. It is safe for concurrent
// use.
//
// A Grant decides; it does not enforce. Its checks say what the scopes allow,
// and [Grant.Err] whether the authority still stands. A tools.Guard asks both,
// charges budgets and logs.
type Grant struct {
	verifier *Verifier
	chain    Chain
	links    []*link
	budgets  []budget
	quotas   []quota
	scope    func() capability.Scope

	key    *Key    // nil if made from a proof
	proven *proven // nil if held
	parent *Grant  // nil unless delegated in this process

	later []string // if recalled, the ids from [Verifier.laterThan]

	peers     atomic.Pointer[[]*Grant] // all of its task's, itself too; nil unless it has had several
	lastCheck atomic.Pointer[revocationCheck]
	ending    ending
}

func (v *Verifier) newGrant(chain Chain, links []*link) *Grant {
	g := &Grant{verifier: v, chain: chain, links: links, budgets: budgetsOf(links), quotas: quotasOf(links)}
	g.scope = sync.OnceValue(func() capability.Scope {
		scope := links[0].Scope
		for _, l := range links[1:] {
			scope = scope.Intersect(l.Scope)
		}
		return scope
	})
	return g
}

func (g *Grant) isZero() bool { return g == nil || g.verifier == nil }

func errNoGrant() error { return denied("", errNoToken) }

func (g *Grant) leaf() *link { return g.links[len(g.links)-1] }

// ID returns the id of the last link.
func (g *Grant) ID() string {
	if g.isZero() {
		return ""
	}
	return g.leaf().ID
}

func (g *Grant) String() string { return "grant " + g.ID() }

// Store returns that of its verifier, in which its usage is counted.
func (g *Grant) Store() Store {
	if g.isZero() {
		return nil
	}
	return g.verifier.store
}

// Links returns the verified chain, root first.
func (g *Grant) Links() []Link {
	if g.isZero() {
		return nil
	}
	return exported(g.links)
}

// Chain returns the token, which confers nothing without its holder's key.
func (g *Grant) Chain() Chain {
	if g.isZero() {
		return Chain{}
	}
	return g.chain
}

// Anchor returns the trusted issuer on which the grant rests.
func (g *Grant) Anchor() Anchor {
	if g.isZero() {
		return Anchor{}
	}
	return g.links[0].anchor
}

// Identity returns the subject and claims that the issuer gave the chain.
func (g *Grant) Identity() capability.Identity {
	if g.isZero() {
		return capability.Identity{}
	}
	id := g.links[0].Identity
	id.Claims = maps.Clone(id.Claims)
	return id
}

// Scope returns what all the links allow.
func (g *Grant) Scope() capability.Scope {
	if g.isZero() {
		return capability.Scope{}
	}
	return g.scope()
}

// Limits returns the tightest of the limits of all the links.
func (g *Grant) Limits() capability.Limits {
	var limits capability.Limits
	if !g.isZero() {
		for _, l := range g.links {
			limits = limits.Intersect(l.limits())
		}
	}
	return limits
}

// MayAsk reports whether any call could need an approval.
func (g *Grant) MayAsk() bool {
	limits := g.Limits()
	labels, _ := g.Scope().Flow()
	return len(limits.Ask)+len(limits.AskUnless) > 0 ||
		slices.ContainsFunc(limits.Quotas, func(q capability.Quota) bool { return q.AskAbove != 0 }) ||
		slices.ContainsFunc(labels, func(r capability.FlowRule) bool { return !r.Deny })
}

// Check returns nil if the scope of every link allows the call, and it has the
// numbers that quotas add up.
func (g *Grant) Check(call capability.Call) error {
	if g.isZero() {
		return errNoGrant()
	}
	if err := checkAll(g.links, func(s capability.Scope) error { return s.Check(call) }); err != nil {
		return err
	}
	for _, q := range g.quotas {
		if _, err := q.Amount(call); err != nil {
			return q.link.refused(err)
		}
	}
	return nil
}

// CheckEffect returns nil if the scope of every link allows the effect. A grant
// made from a proof has no effects until its call has begun.
func (g *Grant) CheckEffect(e capability.Effect) error {
	if g.isZero() {
		return errNoGrant()
	}
	if g.proven != nil && !g.proven.redeemed.Load() {
		return denied(g.ID(), errOneCall)
	}
	return checkAll(g.links, func(s capability.Scope) error { return s.CheckEffect(e) })
}

// checkAll does not stop at the leaf, so that a fault in subsumption cannot
// widen authority.
func checkAll(links []*link, check func(capability.Scope) error) error {
	for _, l := range slices.Backward(links) {
		if err := check(l.Scope); err != nil {
			return l.refused(err)
		}
	}
	return nil
}

var errOneCall = errors.New("a proof covers only the one call that it was made for")

// Proof returns the holder's signed proof, or "" if the grant is held by key.
func (g *Grant) Proof() string {
	if g.isZero() || g.proven == nil {
		return ""
	}
	return g.proven.jws
}

// Redeem begins the call that a grant made from a proof covers. It succeeds
// once, and for that tool and those arguments only; the caller should End the
// grant after the call. For a grant held by key it does nothing.
func (g *Grant) Redeem(tool string, args []byte) error {
	if g.isZero() {
		return errNoGrant()
	}
	if g.proven == nil {
		return nil
	}
	canonical, err := Invocation{Args: args}.canonicalArgs()
	isProven := err == nil && tool == g.proven.tool && bytes.Equal(canonical, g.proven.args)
	if !isProven || g.proven.redeemed.Swap(true) {
		return denied(g.ID(), errOneCall)
	}
	return nil
}

// Delegate signs a link with these terms to a fresh key, and returns its grant.
// End it when its task is over.
func (g *Grant) Delegate(ctx context.Context, t Terms) (*Grant, error) {
	key := GenerateKey()
	chain, l, err := g.attenuate(ctx, key.Public(), t)
	if err != nil {
		return nil, err
	}
	links := append(slices.Clip(g.links), l)
	if err := g.verifier.checkAudience(links); err != nil {
		return nil, err
	}
	child := g.verifier.newGrant(chain, links)
	child.key = key
	child.parent = g
	child.ending.detach = g.OnEnd(child.end)
	return child, nil
}

// Attenuate is [Attenuate] with the grant's own chain and key, for a holder in
// another process. Ending g does not end that chain: [Revoke] it.
func (g *Grant) Attenuate(ctx context.Context, holder PublicKey, t Terms) (Chain, error) {
	chain, _, err := g.attenuate(ctx, holder, t)
	return chain, err
}

func (g *Grant) attenuate(ctx context.Context, holder PublicKey, t Terms) (Chain, *link, error) {
	if err := g.canSign(ctx); err != nil {
		return Chain{}, nil, err
	}
	return attenuate(g.chain, g.links, g.key, holder, t, g.verifier.now())
}

// Prove is [Prove] with the grant's own chain and key.
func (g *Grant) Prove(ctx context.Context, call Invocation) ([]byte, error) {
	if err := g.canSign(ctx); err != nil {
		return nil, err
	}
	return prove(g.chain, g.leaf(), g.key, call, g.verifier.now())
}

func (g *Grant) canSign(ctx context.Context) error {
	if err := g.Err(ctx); err != nil {
		return err
	}
	if g.key == nil {
		return denied(g.ID(), errOneCall)
	}
	return nil
}
