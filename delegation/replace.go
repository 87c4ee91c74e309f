package delegation

import (
	"context"
	"time"
)

// Replace is [Grant.Delegate] for a task that already holds old. The new link
// has old's expiry and limits in place of t's, and stops when old does. What is
// left of old's budgets moves to it, so that the two do not have one each.
func (p privateGrant) Replace(ctx context.Context, old *Grant, t Terms) (*Grant, error) {
	g := p.Of
	if err := old.Err(ctx); err != nil {
		return nil, err
	}
	t.TTL, t.Limits = max(1, old.leaf().Expires.Sub(old.verifier.now().Truncate(time.Second))), old.leaf().Limits
	// A trial, since budgets are not given back.
	if _, _, err := g.attenuate(ctx, GenerateKey().Public(), t); err != nil {
		return nil, err
	}
	var err error
	if t.Limits.Budgets, err = old.surrender(ctx); err != nil {
		return nil, err
	}
	replacement, err := g.Delegate(ctx, t)
	if err != nil {
		return nil, err
	}
	old.OnEnd(replacement.End)
	watched, unwatch := old.Watch(context.Background())
	context.AfterFunc(watched, replacement.End)
	replacement.OnEnd(unwatch)
	return replacement, nil
}

// surrender uses up what is left of the last link's own budgets, and returns how
// much that was. The links above are not charged.
func (g *Grant) surrender(ctx context.Context) (Usage, error) {
	own := budgetsOf(g.links[len(g.links)-1:])
	names := make([]string, len(own))
	for i, b := range own {
		names[i] = b.counter
	}
	for len(own) > 0 {
		used, err := g.verifier.read(ctx, names)
		if err != nil {
			return nil, err
		}
		left, charges := Usage{}, make([]Charge, len(own))
		for i, b := range own {
			left[b.meter] = max(0, b.limit()-used[i])
			charges[i] = Charge{Counter: b.counter, Amount: left[b.meter], Limit: b.limit(), Keep: maxLifetime + retention}
		}
		// Over the limit means that a call was charged in between.
		if over, err := g.verifier.store.Add(ctx, charges); err != nil {
			return nil, unreachable(err)
		} else if over == "" {
			return left, nil
		}
	}
	return nil, nil
}
