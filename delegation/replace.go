package delegation

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/writlet/writlet/internal/limit"
)

// Replace is [Grant.Delegate] for a task that already holds old. The new link has
// old's expiry in place of t's, and old's limits and labels as well as t's, and the two
// stop together: see [Grant.EndWith].
func (g *Grant) Replace(ctx context.Context, old *Grant, t Terms) (*Grant, error) {
	if err := old.Err(ctx); err != nil {
		return nil, err
	}
	if limit.Counts(old.leaf().Limits) {
		return nil, denied(old.ID(), errors.New("a second link would double its budgets"))
	}
	t.TTL = max(1, old.leaf().Expires.Sub(old.verifier.now().Truncate(time.Second)))
	t.Limits = t.Limits.Intersect(old.leaf().Limits)
	rules, _ := t.Scope.Flow()
	kept, _ := old.leaf().Scope.Flow()
	var err error
	if t.Scope, err = t.Scope.WithFlow(append(rules, kept...), nil); err != nil {
		return nil, err
	}
	replacement, err := g.Delegate(ctx, t)
	if err != nil {
		return nil, err
	}
	replacement.EndWith(old)
	return replacement, nil
}

// tying is held while the peers of any grant change.
var tying sync.Mutex

// EndWith has g follow old in one task. From then on, if any of that task's grants expires, is
// revoked or is ended, [Grant.Err] says so of them all, and of all that they delegated. Work that
// began under one then does not outlast another. Ending old also ends g.
func (g *Grant) EndWith(old *Grant) {
	if !g.isZero() && !old.isZero() {
		g.tie(old)
	}
	old.OnEnd(g.End)
}

func (g *Grant) tie(old *Grant) {
	tying.Lock()
	defer tying.Unlock()
	if slices.Contains(old.withPeers(), g) {
		return
	}
	peers := slices.Concat(old.withPeers(), g.withPeers())
	for _, peer := range peers {
		peer.peers.Store(&peers)
	}
}

func (g *Grant) withPeers() []*Grant {
	if peers := g.peers.Load(); peers != nil {
		return *peers
	}
	return []*Grant{g}
}

// peersErr returns why one of the grants that are tied to g has stopped, if any has.
func (g *Grant) peersErr(ctx context.Context) error {
	peers := g.peers.Load()
	if peers == nil {
		return nil
	}
	for _, peer := range *peers {
		if err := peer.chainErr(ctx); err != nil {
			return err
		}
	}
	return nil
}
