package delegation

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/writlet/writlet/capability"
)

// Recall verifies afresh a chain under which changes to files were staged, so
// that they can be applied. The grant allows what the chain does of writing and
// deleting, and nothing else. It cannot delegate. Revocation stops it, and expiry
// does only after 30 days, which is how long its budgets are kept.
//
// No key or proof is asked for: give it only a chain that you recorded yourself,
// from a grant that was in use.
func (v *Verifier) Recall(ctx context.Context, chain Chain) (*Grant, error) {
	if v.isZero() {
		return nil, denied("", errNoVerifier)
	}
	anchors := *v.anchors.Load()
	links, err := chain.walk(func(parent *link, j jws) (*link, error) { return readLink(parent, j, anchors) })
	if err == nil {
		err = v.checkAudience(links)
	}
	if err != nil {
		return nil, err
	}
	for _, l := range links { // just parsed, so shared with no other grant
		l.Expires = l.Expires.Add(retention)
		l.Limits = l.limits() // while the scope still has the tools that they name
		if l.Scope, err = onlyChanges(l.Scope); err != nil {
			return nil, err
		}
	}
	g := v.newGrant(chain, links)
	if g.later, err = v.laterThan(ctx, links); err != nil {
		return nil, err
	}
	if err := g.Err(ctx); err != nil {
		return nil, err
	}
	return g, nil
}

func onlyChanges(scope capability.Scope) (capability.Scope, error) {
	kept := map[string]capability.Args{}
	for _, kind := range []capability.Kind{capability.EffectWrite, capability.EffectDelete} {
		if args, ok := scope.Args(string(kind)); ok {
			kept[string(kind)] = args
		}
	}
	changes, err := capability.NewScope(kept)
	if err != nil {
		return changes, err
	}
	rules, _ := scope.Flow()
	return changes.WithFlow(rules, nil)
}

// ChargeOnce is like [Grant.Charge], but charges nothing if this grant has been
// charged the same usage for the same receipt, and not refunded. It lets work that
// a crash interrupted be tried again. Do not use one receipt concurrently.
func (g *Grant) ChargeOnce(ctx context.Context, receipt string, usage Usage) (refund func(), err error) {
	if g.isZero() {
		return nil, errNoGrant()
	}
	if len(g.budgets) == 0 {
		return g.Charge(ctx, usage) // which stores nothing
	}
	const meter capability.Meter = "receipts"
	counter := fmt.Sprintf("paid:%x", sha256.Sum256(fmt.Appendf(nil, "%s %q %v", g.ID(), receipt, usage)))
	paid, err := g.verifier.read(ctx, []string{counter})
	if err != nil {
		return nil, err
	}
	if paid[0] != 0 {
		return func() {}, nil
	}
	// The receipt is one more budget, so that it is stored with the charge or not at all.
	both := &Grant{verifier: g.verifier, budgets: append(slices.Clip(g.budgets), budget{g.leaf(), meter, 1, counter})}
	all := Usage{meter: 1}
	maps.Copy(all, usage)
	return both.Charge(ctx, all)
}
