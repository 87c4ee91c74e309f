package delegation

import "context"

// Surrender uses up what is left of the last link's own budgets, and returns how
// much that was. The links above are not charged. It lets a parent replace a
// child's link with another, without the two having a budget each.
func (g *Grant) Surrender(ctx context.Context) (Usage, error) {
	if g.isZero() {
		return nil, errNoGrant()
	}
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
