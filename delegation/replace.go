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
// stop together: see [Grant.EndWith]. Its lifetime and timeout are cut to g's. If old has labels,
// g must be of the same conversation.
func (g *Grant) Replace(ctx context.Context, old *Grant, t Terms) (*Grant, error) {
	if err := old.Err(ctx); err != nil {
		return nil, err
	}
	if g.isZero() {
		return nil, errNoGrant()
	}
	if limit.Counts(old.leaf().Limits) {
		return nil, denied(old.ID(), errors.New("a second link would double its budgets"))
	}
	if labels, _ := old.Scope().Flow(); len(labels) > 0 && g.labelled() != old.labelled() {
		return nil, denied(old.ID(), errors.New("its labels would not hold under another root token"))
	}
	now := old.verifier.now().Truncate(time.Second)
	t.TTL = max(1, min(old.leaf().Expires.Sub(now), g.leaf().Expires.Sub(now)))
	t.Limits = t.Limits.Intersect(old.leaf().Limits)
	if most := g.Limits().Timeout; most != 0 {
		t.Limits.Timeout = min(t.Limits.Timeout, most)
	}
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
	if err := old.NoteLater(ctx, replacement); err != nil { // for what the task has staged
		replacement.End()
		return nil, err
	}
	replacement.EndWith(old)
	return replacement, nil
}

// labelled names where the store has the grant's labels.
func (g *Grant) labelled() string {
	root := g.links[0]
	return limit.Labelled(root.ID, root.Issuer, root.Identity)
}

// tying is held while the peers of any grant change.
var tying sync.Mutex

// EndWith has g follow old in one task. From then on, if any of that task's grants expires, is
// revoked or is ended, [Grant.Err] says so of them all, and of all that they delegated. Work that
// began under one then does not outlast another.
func (g *Grant) EndWith(old *Grant) {
	switch {
	case g.isZero():
	case old.isZero():
		g.End()
	case g.tie(old): // only once, or each would wait for the other to end
		old.OnEnd(g.endAndDetach)
	}
}

// tie reports false if the two were tied already.
func (g *Grant) tie(old *Grant) bool {
	tying.Lock()
	defer tying.Unlock()
	if slices.Contains(old.withPeers(), g) {
		return false
	}
	peers := slices.Concat(old.withPeers(), g.withPeers())
	for _, peer := range peers {
		peer.peers.Store(&peers)
	}
	return true
}

func (g *Grant) withPeers() []*Grant {
	if peers := g.peers.Load(); peers != nil {
		return *peers
	}
	return []*Grant{g}
}

// tasks returns the grants of each task that g stops with: its own, those above it, and those above
// any of their grants, which may have different parents. A task with one grant is left out.
func (g *Grant) tasks() (tasks []*[]*Grant) {
	addFrom := func(above *Grant) {
		for ; above != nil; above = above.parent {
			if peers := above.peers.Load(); peers != nil && !slices.Contains(tasks, peers) {
				tasks = append(tasks, peers)
			}
		}
	}
	addFrom(g)
	for i := 0; i < len(tasks); i++ { // which grows
		for _, peer := range *tasks[i] {
			addFrom(peer.parent)
		}
	}
	return tasks
}

// withTied yields g, and then the other grants of [Grant.tasks].
func (g *Grant) withTied(yield func(*Grant) bool) {
	if !yield(g) {
		return
	}
	for _, peers := range g.tasks() {
		for _, peer := range *peers {
			if peer != g && !yield(peer) {
				return
			}
		}
	}
}
