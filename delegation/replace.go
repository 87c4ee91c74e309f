package delegation

import (
	"context"
	"errors"
	"time"

	"github.com/writlet/writlet/internal/limit"
)

// Replace is [Grant.Delegate] for a task that already holds old. The new link has
// old's expiry in place of t's, and old's limits as well as t's, and each ends when
// the other stops.
func (g *Grant) Replace(ctx context.Context, old *Grant, t Terms) (*Grant, error) {
	if err := old.Err(ctx); err != nil {
		return nil, err
	}
	if limit.Counts(old.leaf().Limits) {
		return nil, denied(old.ID(), errors.New("a second link would double its budgets"))
	}
	t.TTL = max(1, old.leaf().Expires.Sub(old.verifier.now().Truncate(time.Second)))
	t.Limits = t.Limits.Intersect(old.leaf().Limits)
	replacement, err := g.Delegate(ctx, t)
	if err != nil {
		return nil, err
	}
	replacement.EndWith(old)
	return replacement, nil
}

// EndWith has g and old, which it follows in one task, both end when either expires or is
// revoked, and when old is ended. Work that began under one then does not outlast the other.
func (g *Grant) EndWith(old *Grant) {
	old.OnEnd(g.End)
	go endTogether(old, g, old.End)
	go endTogether(g, old, old.End)
}

// endTogether calls end if g stops for good and other would go on. A store that fails stops
// both, and only for as long as it does.
func endTogether(g, other *Grant, end func()) {
	for {
		watched, unwatch := g.Watch(context.Background())
		<-watched.Done()
		unwatch()
		switch cause := context.Cause(watched); {
		case errors.Is(cause, ErrExpired) && errors.Is(other.Err(watched), ErrExpired):
			return
		case errors.Is(cause, ErrExpired), errors.Is(cause, ErrRevoked), errors.Is(cause, ErrEnded):
			end()
			return
		}
	}
}
