package tools

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

// An AccessRequest is a task asking for more than it was delegated.
type AccessRequest struct {
	// Token is the id of the task's link, and Purpose what it is for.
	Token, Purpose string
	// Want is what would be added. The task's parent holds all of it.
	Want capability.Request
	// Reason is in the agent's words. Escape it before showing it.
	Reason string
}

// RequestAccess asks the host, through [Config].OnAccessRequest, to add to the
// task that ctx carries, typically the Missing grant of a denial.
//
// If the host agrees, the task's parent delegates to it again: what it had and
// what it wants, until the same time, with what was left of its budgets. Later
// calls under ctx use the new link. So only a task made by [Guard.Delegate] can
// ask, and only for what its parent holds.
func (g *Guard) RequestAccess(ctx context.Context, want capability.Request, reason string) error {
	if err := g.requestAccess(ctx, want, reason); err != nil {
		return g.Refuse(ctx, Action{Label: "request_access"}, err)
	}
	return nil
}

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
	held, parent := t.current.Load(), t.parent.current.Load()
	want.Tools = widenedTools(held.grant.Scope(), want.Tools)
	kept := t.request
	kept.Tools = maps.Clone(kept.Tools)
	maps.DeleteFunc(kept.Tools, func(name string, _ capability.Args) bool { _, ok := want.Tools[name]; return ok })
	request, err := capability.Merge(kept, want)
	if err != nil {
		return err
	}
	// The host is not troubled with what could not be given.
	if _, err := policy.Narrow(parent.grant.Scope(), request, g.workspace); err != nil {
		return err
	}
	yes, err := g.onAccessRequest(ctx, AccessRequest{Token: held.grant.ID(), Purpose: t.purpose, Want: want, Reason: reason})
	if err != nil || !yes {
		return &capability.Denial{Rule: cmp.Or(err, ErrDeclined).Error(), Err: cmp.Or(err, ErrDeclined)}
	}
	return g.redelegate(ctx, t, request)
}

func (g *Guard) redelegate(ctx context.Context, t *task, request capability.Request) error {
	held, err := g.authenticate(ctx)
	if err != nil {
		return err
	}
	left, err := held.grant.Surrender(ctx)
	if err != nil {
		return err
	}
	links := held.grant.Links()
	request.TTL = max(1, links[len(links)-1].Expires.Sub(time.Now().Truncate(time.Second)))
	request.Limits = request.Limits.Intersect(capability.Limits{Budgets: left})
	grant, err := g.delegate(ctx, t.parent.current.Load().grant, t.purpose, request)
	if err != nil {
		return err
	}
	// Whatever stops the earlier link stops this one: its id is what people know.
	held.grant.OnEnd(grant.End)
	earlier, unwatch := held.grant.Watch(context.Background())
	context.AfterFunc(earlier, grant.End)
	grant.OnEnd(unwatch)

	t.request = request
	t.current.Store(&authority{grant: grant, limits: grant.Limits(), dependsOn: append(slices.Clip(held.dependsOn), held.grant)})
	if err := g.Note(ctx, "delegation.widened", "in place of link "+held.grant.ID()); err != nil {
		return unlogged(err)
	}
	return nil
}

// widenedTools returns, for each wanted tool, constraints that allow what is held
// as well: a token has only one entry for a tool.
func widenedTools(held capability.Scope, wanted map[string]capability.Args) map[string]capability.Args {
	widened := maps.Clone(wanted)
	for name, want := range wanted {
		if has, ok := held.Args(name); ok && want != nil {
			widened[name] = union(has, want)
		}
	}
	return widened
}

func union(has, want capability.Args) capability.Args {
	both := capability.Args{}
	for name, c := range has {
		if both[name] = c; name != "*" {
			if _, ok := want[name]; !ok {
				both[name] = c.Optional()
			}
		}
	}
	_, open := has["*"]
	for name, c := range want {
		switch held, ok := has[name]; {
		case name == "*":
			both[name] = c
		case ok:
			both[name] = held.Or(c)
		case !open:
			both[name] = c.Optional()
		}
	}
	return both
}
