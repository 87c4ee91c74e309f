package tools

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/resolve"
)

// An AccessRequest is a task asking for more than it was delegated.
type AccessRequest struct {
	// Token is the id of the task's link, and Purpose what it is for.
	Token, Purpose string
	// Want is exactly what would be added: paths and programs are real and
	// absolute. The task's parent holds all of it.
	Want capability.Request
	// Reason is in the agent's words. Escape it before showing it.
	Reason string
}

// RequestAccess asks the host, through [Config].OnAccessRequest, to add to the
// task that ctx carries, typically the Missing grant of a denial. Only the grants
// in want count, and not its lifetime or limits.
//
// If the host agrees, the task's parent delegates to it again: what it had and
// what it wants, until the same time, under the same budgets. Later
// calls under ctx use the new link. So only a task made by [Guard.Delegate] can
// ask, and only for what its parent holds. The error for anything else does not say
// what that is; the log does. A task with labels gets nothing once its root has been
// replaced, unless both tokens name one conversation.
//
// What the task held is not resolved again. A token has one entry for a tool, so a wanted value of
// an argument joins those already held, and [AccessRequest].Want shows the result. Later commands
// get a new sandbox, with an empty /tmp and a loopback of its own, while jobs go on in the old one
// with their ids and the old grants.
//
// So that both links draw on one budget, a task with budgets of its own gets an extra link above
// it, called "budgets", when OnAccessRequest is set. That takes one of the eight delegations, and
// the task can get only what its parent also held when it began, and nothing once the parent has a
// budget or quota that is tighter than the task's. A task that can ask may also have limits on tools
// that only its parent holds.
func (g *Guard) RequestAccess(ctx context.Context, want capability.Request, reason string) error {
	action := Action{Label: "request_access"}
	err := g.requestAccess(ctx, want, reason)
	if beyond, ok := errors.AsType[ungrantableError](err); ok {
		_ = g.Refuse(ctx, action, beyond.error) // for the log alone
		return &capability.Denial{Name: action.Label, Rule: "it cannot be granted"}
	}
	if err != nil {
		return g.Refuse(ctx, action, err)
	}
	return nil
}

// An ungrantableError is why a request does not fit within the parent's scope. It may
// tell of that scope, or of files outside the task's, so the task must not see it.
type ungrantableError struct{ error }

func (g *Guard) requestAccess(ctx context.Context, want capability.Request, reason string) error {
	if _, err := g.authenticate(ctx); err != nil {
		return err
	}
	t := taskOf(ctx)
	if t.parent == nil || g.onAccessRequest == nil {
		return &capability.Denial{Rule: "the host takes no requests for this token; ask the user to change the policy"}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	held := t.current.Load()
	if held.reader != "" {
		return &capability.Denial{Rule: "a reader gets nothing more"}
	}
	parent := t.parent.current.Load()
	source := cmp.Or(t.budgetLink, parent.grant)
	// Paths are resolved here and never again, since the task can swap symlinks.
	// What it holds already stays as it was signed.
	want.Deny = slices.Concat(want.Deny, t.request.Deny)
	want.ReadOnly = slices.Concat(want.ReadOnly, t.request.ReadOnly)
	want.TTL = 0
	want.Limits, want.Flow, want.Vouch = capability.Limits{}, nil, nil
	want.Without = slices.DeleteFunc(slices.Clone(t.request.Without), func(name string) bool {
		_, isWanted := want.Tools[name]
		return isWanted
	})
	wanted, err := resolve.Narrow(source.Scope(), want, g.WorkspaceOf(ctx))
	if err != nil {
		return ungrantableError{err}
	}
	scope, added, err := join(held.grant.Scope(), wanted, want.Tools)
	if err == nil {
		scope, err = fitUnder(scope, parent, source)
	}
	if err != nil {
		return ungrantableError{err}
	}
	request := AccessRequest{Token: held.grant.ID(), Purpose: t.purpose, Want: added, Reason: reason}
	if yes, err := g.onAccessRequest(ctx, request); err != nil || !yes {
		cause := cmp.Or(err, ErrDeclined)
		return &capability.Denial{Rule: cause.Error(), Err: cause}
	}
	now := t.parent.current.Load()
	if now != parent { // it may have been given less while the host decided
		if scope, err = fitUnder(scope, now, source); err != nil {
			return ungrantableError{err}
		}
	}
	terms := delegation.Terms{Purpose: t.purpose, Scope: scope, Limits: t.limitsFor(scope)}
	if !slices.ContainsFunc(source.Links(), func(l delegation.Link) bool { return l.ID == now.grant.ID() }) {
		terms.Limits = terms.Limits.Intersect(uncounted(now.limits, scope))
	}
	grant, err := source.Replace(ctx, held.grant, terms)
	if err != nil {
		return err
	}
	next, err := g.logNext(ctx, "delegation.widened", grant, parent.dependsOn)
	if err != nil {
		return err
	}
	t.current.Store(next)
	return nil
}

// fitUnder fits scope to the link that a task's parent holds, and to the one that is to sign it,
// which may come from an earlier link that held more.
func fitUnder(scope capability.Scope, parent *authority, source *delegation.Grant) (capability.Scope, error) {
	scope, err := parent.grant.Scope().Narrow(scope)
	if err != nil || source == parent.grant {
		return scope, err
	}
	if !countsAsTightly(source.Limits(), limit.Within(parent.limits, scope)) {
		return scope, errors.New("the parent has been given a budget or quota that would not bind the task")
	}
	return source.Scope().Narrow(scope)
}

// countsAsTightly reports whether has bounds all that the budgets and quotas of needs do.
func countsAsTightly(has, needs capability.Limits) bool {
	for _, q := range needs.Quotas {
		if !slices.ContainsFunc(has.Quotas, func(h capability.Quota) bool {
			isAlike := h.Tool == q.Tool && h.Sum == q.Sum && h.Per == q.Per && h.By == q.By
			return isAlike && h.Max <= q.Max && cmp.Or(h.AskAbove, h.Max) <= cmp.Or(q.AskAbove, q.Max)
		}) {
			return false
		}
	}
	return maps.Equal(has.Budgets, has.Intersect(needs).Budgets)
}
