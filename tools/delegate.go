package tools

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/resolve"
	"github.com/writlet/writlet/tools/internal/spec"
)

// Delegate signs a link for a sub-task to a fresh key, and returns a context
// that carries it. The child gets what the requests ask for and no more, under
// its parent's exceptions, limits, approvals and lifetime. Asking for more than
// the parent has is an error that names the excess, and may list what the parent
// holds: it is for the parent, and not for the child.
//
// Calling done ends the authority of the child and its descendants, cancels the
// context, and returns once their processes are gone. On an error, the context
// carries no authority and done does nothing.
func (g *Guard) Delegate(
	ctx context.Context, purpose string, requests ...capability.Request,
) (child context.Context, done func(), err error) {
	t, err := g.newTask(ctx, purpose, requests)
	if err != nil {
		if errors.Is(err, capability.ErrDenied) {
			err = g.Refuse(ctx, Action{Label: "delegate"}, err)
		}
		return WithGrant(ctx, nil), func() {}, err
	}
	child, cancel := context.WithCancelCause(context.WithValue(ctx, spec.TaskKey{}, t))
	t.first.grant.OnEnd(func() { cancel(delegation.ErrEnded) })
	return child, sync.OnceFunc(func() {
		t.first.grant.End()
		last := t.current.Load()
		for _, earlier := range last.dependsOn {
			if slices.Contains(last.earlier, earlier.ID()) {
				g.noteEnd(WithGrant(child, earlier))
			}
		}
		g.noteEnd(child)
		g.endBudgetLink(child, t)
	}), nil
}

func (g *Guard) newTask(ctx context.Context, purpose string, requests []capability.Request) (*task, error) {
	parent, err := g.authenticate(ctx)
	if err != nil {
		return nil, err
	}
	t := &task{parent: taskOf(ctx), purpose: purpose, workspace: taskOf(ctx).workspace}
	if t.request, err = capability.Merge(requests...); err != nil {
		return nil, err
	}
	scope, err := resolve.Narrow(parent.grant.Scope(), t.request, g.WorkspaceOf(ctx))
	if err != nil {
		return nil, err
	}
	terms := delegation.Terms{Purpose: purpose, Scope: scope, Limits: t.request.Limits, TTL: t.request.TTL}
	if g.onAccessRequest != nil {
		// The limits may be about what the task has yet to ask for.
		if terms.Limits, err = limit.Bind(limit.Resolve(terms.Limits, scope), parent.grant.Scope()); err != nil {
			return nil, err
		}
		if len(terms.Limits.Budgets)+len(terms.Limits.Quotas) > 0 {
			if t.budgetLink, err = g.beginBudgetLink(ctx, parent.grant, terms); err != nil {
				return nil, err
			}
			terms.TTL = 0 // the budget link has the lifetime
		}
		terms.Limits = t.limitsFor(scope)
	}
	grant, err := cmp.Or(t.budgetLink, parent.grant).Delegate(ctx, terms)
	if err != nil {
		g.endBudgetLink(ctx, t)
		return nil, err
	}
	t.start(grant, parent.dependsOn)
	t.first.reader = parent.reader
	if err := g.Note(context.WithValue(ctx, spec.TaskKey{}, t), "delegation.began", ""); err != nil {
		grant.End()
		g.endBudgetLink(ctx, t)
		return nil, unlogged(err)
	}
	return t, nil
}

// limitsFor returns the limits for a link of a task that may ask for more. Its budgets
// are not among them: they are in the link above.
func (t *task) limitsFor(scope capability.Scope) capability.Limits {
	return uncounted(t.request.Limits, scope)
}

// uncounted returns the limits that bear on scope, but for budgets and quotas.
func uncounted(limits capability.Limits, scope capability.Scope) capability.Limits {
	limits = limit.Within(limit.Resolve(limits, scope), scope)
	limits.Budgets, limits.Quotas = nil, nil
	return limits
}

// beginBudgetLink signs a link with all of the parent's scope, and the budgets and lifetime
// of a task that may ask for more. Each link that the task gets is below this one, so
// they share one budget. No context that leaves this package carries it.
func (g *Guard) beginBudgetLink(
	ctx context.Context, parent *delegation.Grant, t delegation.Terms,
) (*delegation.Grant, error) {
	budgetLink, err := parent.Delegate(ctx, delegation.Terms{
		Purpose: "budgets",
		Scope:   parent.Scope(),
		Limits:  capability.Limits{Budgets: t.Limits.Budgets, Quotas: t.Limits.Quotas},
		TTL:     t.TTL,
	})
	if err != nil {
		return nil, err
	}
	if err := g.Note(WithGrant(ctx, budgetLink), "delegation.began", ""); err != nil {
		budgetLink.End()
		return nil, unlogged(err)
	}
	return budgetLink, nil
}

func (g *Guard) endBudgetLink(ctx context.Context, t *task) {
	if t.budgetLink != nil {
		t.budgetLink.End()
		g.noteEnd(WithGrant(ctx, t.budgetLink))
	}
}

// noteEnd lets replay fail later calls under the token in ctx, and an archive drop its link.
func (g *Guard) noteEnd(ctx context.Context) {
	_ = g.Note(ctx, "delegation.ended", "") // it has ended, logged or not
}

// Issue signs a root token with an issuer that the guard's verifier trusts, and returns a
// context that carries it, in place of any that ctx does. Its relative paths start at
// workspace, unless that is empty. The results are as for [Guard.Delegate].
func (g *Guard) Issue(
	ctx context.Context, issuer *delegation.Key, terms delegation.Terms, workspace string,
) (held context.Context, done func(), err error) {
	ctx = WithGrant(ctx, nil)
	if g == nil {
		return ctx, func() {}, errNoGuard()
	}
	t := new(task)
	if workspace != "" {
		own, err := workspaceAt(workspace)
		if err != nil {
			return ctx, func() {}, err
		}
		t.workspace = &own
	}
	grant, err := g.verifier.Issue(ctx, issuer, terms)
	if err != nil {
		return ctx, func() {}, err
	}
	t.start(grant, nil)
	held, cancel := context.WithCancelCause(context.WithValue(ctx, spec.TaskKey{}, t))
	grant.OnEnd(func() { cancel(delegation.ErrEnded) })
	return held, sync.OnceFunc(func() {
		grant.End()
		g.noteEnd(WithGrant(held, grant)) // and not any that replaced it, which others may hold
	}), nil
}

// Hold verifies a token whose holder's key is in this process, and returns a
// context that carries it, in place of any that ctx does. A token that does not
// verify is logged as a denial. The results are as for [Guard.Delegate].
func (g *Guard) Hold(
	ctx context.Context, chain delegation.Chain, key *delegation.Key,
) (held context.Context, done func(), err error) {
	if g == nil {
		return WithGrant(ctx, nil), func() {}, errNoGuard()
	}
	grant, err := g.verifier.Hold(ctx, chain, key)
	ctx = WithGrant(ctx, grant)
	if err != nil {
		args := []byte(`{"unverified_token":"` + chain.ID() + `"}`) // an id is hex
		return ctx, func() {}, g.Refuse(ctx, Action{Label: "hold", Args: args}, err)
	}
	held, cancel := context.WithCancelCause(ctx)
	grant.OnEnd(func() { cancel(delegation.ErrEnded) })
	return held, grant.End, nil
}
