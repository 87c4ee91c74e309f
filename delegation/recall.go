package delegation

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"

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

// ChargeOnce is like [Grant.Charge], but charges each budget only what the usage is above all that
// it has been charged for the same receipt, by any grant, and not refunded. It lets work that a crash
// interrupted be tried again, or added to. Do not use one receipt concurrently.
func (g *Grant) ChargeOnce(ctx context.Context, receipt string, usage Usage) (refund func(), err error) {
	claims, err := g.claims(Cost{Usage: usage})
	if err != nil {
		return nil, err
	}
	if len(claims) == 0 {
		return func() {}, nil
	}
	receipts := make([]string, len(claims))
	for i, c := range claims {
		receipts[i] = paidCounter("%s %q", c.Counter, receipt)
	}
	// An earlier release stored one for a grant's exact usage, and its receipts ended before any slash.
	short, _, _ := strings.Cut(receipt, "/")
	paid, err := g.verifier.read(ctx, append(receipts, paidCounter("%s %q %v", g.ID(), short, usage)))
	if err != nil {
		return nil, err
	}
	var charges []Charge
	for i, c := range claims {
		if c.Amount -= paid[i]; c.Amount > 0 { // the receipt is stored with the charge or not at all
			charges = append(charges, c.Charge, Charge{receipts[i], c.Amount, math.MaxInt64, c.Keep})
		}
	}
	if charges == nil || paid[len(claims)] != 0 {
		return func() {}, nil
	}
	slices.SortFunc(charges, func(a, b Charge) int { return strings.Compare(a.Counter, b.Counter) })
	return g.add(ctx, claims, charges)
}

func paidCounter(format string, args ...any) string {
	return fmt.Sprintf("paid:%x", sha256.Sum256(fmt.Appendf(nil, format, args...)))
}
