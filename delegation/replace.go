package delegation

import (
	"context"
	"errors"
	"time"
)

// Replace is [Grant.Delegate] for a task that already holds old. The new link has
// old's expiry and limits in place of t's, and each ends when the other stops.
func (p privateGrant) Replace(ctx context.Context, old *Grant, t Terms) (*Grant, error) {
	if err := old.Err(ctx); err != nil {
		return nil, err
	}
	if len(old.leaf().Limits.Budgets) > 0 {
		return nil, denied(old.ID(), errors.New("a second link would double its budgets"))
	}
	t.TTL, t.Limits = max(1, old.leaf().Expires.Sub(old.verifier.now().Truncate(time.Second))), old.leaf().Limits
	replacement, err := p.Of.Delegate(ctx, t)
	if err != nil {
		return nil, err
	}
	old.OnEnd(replacement.End)
	// Ending old ends both, and so both watches.
	for _, g := range []*Grant{old, replacement} {
		watched, _ := g.Watch(context.Background())
		context.AfterFunc(watched, old.End)
	}
	return replacement, nil
}
