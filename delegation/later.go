package delegation

import (
	"context"
	"math"
	"slices"
	"strings"
)

// laterPrefix has its format's version. After it come a link's id, a colon, and the id of a
// link or key that the same task relied on later.
const laterPrefix = "later1:"

// NoteLater tells the store that later follows g in one task. Revoking later then stops what
// [Verifier.Recall] makes of g, of the first grant that g is tied to, and of all below those, in any
// process. It does nothing unless the store is a [Lister].
func (g *Grant) NoteLater(ctx context.Context, later *Grant) error {
	if g.isZero() || later.isZero() {
		return errNoGrant()
	}
	if _, canList := g.verifier.store.(Lister); !canList {
		return nil
	}
	charges := g.laterCharges(later)
	if first := g.withPeers()[0]; first.ID() != g.ID() {
		charges = append(charges, first.laterCharges(later)...)
	}
	if charges == nil {
		return nil
	}
	if _, err := g.verifier.store.Add(ctx, charges); err != nil {
		return unreachable(err)
	}
	return nil
}

func (g *Grant) laterCharges(later *Grant) (charges []Charge) {
	keep := g.leaf().Expires.Sub(g.verifier.now()) + retention
	known := g.appendRevocable(nil)
	for _, name := range later.appendRevocable(nil) {
		if !slices.Contains(known, name) {
			known = append(known, name)
			counter := laterPrefix + g.ID() + ":" + strings.TrimPrefix(name, revokedPrefix)
			charges = append(charges, Charge{Counter: counter, Amount: 1, Limit: math.MaxInt64, Keep: keep})
		}
	}
	return charges
}

// Origins returns the first grant of each task that g stops with, unless that is g or above it.
// Recalling them and g shows whether any link of those tasks has been revoked.
func (g *Grant) Origins() (firsts []*Grant) {
	for _, peers := range g.tasks() {
		firsts = append(firsts, (*peers)[0])
	}
	for above := g; above != nil; above = above.parent {
		firsts = slices.DeleteFunc(firsts, func(first *Grant) bool { return first == above })
	}
	return firsts
}

// laterThan returns the ids that [Grant.NoteLater] has stored for any of the links.
func (v *Verifier) laterThan(ctx context.Context, links []*link) (ids []string, err error) {
	store, canList := v.store.(Lister)
	if !canList {
		return nil, nil
	}
	for _, l := range links {
		prefix := laterPrefix + l.ID + ":"
		names, err := store.List(ctx, prefix)
		if err != nil {
			return nil, unreachable(err)
		}
		for _, name := range names {
			ids = append(ids, strings.TrimPrefix(name, prefix))
		}
	}
	return ids, nil
}
