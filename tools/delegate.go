package tools

import (
	"context"
	"errors"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
)

// Delegate signs a link for a sub-task to a fresh key, and returns a context
// that carries it. The child gets what the requests ask for and no more, under
// its parent's exceptions, limits, approvals and lifetime. Asking for more than
// the parent has is an error that names the excess.
//
// Calling done ends the authority of the child and its descendants, and returns
// once their processes are gone. On an error, the context carries no authority
// and done does nothing.
func (g *Guard) Delegate(ctx context.Context, purpose string, requests ...capability.Request) (child context.Context, done func(), err error) {
	grant, err := g.delegate(ctx, purpose, requests)
	if err != nil {
		if errors.Is(err, capability.ErrDenied) {
			err = g.Refuse(ctx, Action{Label: "delegate"}, err)
		}
		return WithGrant(ctx, nil), func() {}, err
	}
	return g.enter(ctx, grant, "delegation")
}

func (g *Guard) delegate(ctx context.Context, purpose string, requests []capability.Request) (*delegation.Grant, error) {
	a, err := g.authenticate(ctx)
	if err != nil {
		return nil, err
	}
	request, err := capability.Merge(requests...)
	if err != nil {
		return nil, err
	}
	scope, err := policy.Narrow(a.grant.Scope(), request, g.workspace)
	if err != nil {
		return nil, err
	}
	return a.grant.Delegate(ctx, delegation.Terms{Purpose: purpose, Scope: scope, Limits: request.Limits, TTL: request.TTL})
}

// Hold verifies a token whose holder's key is in this process, and returns a
// context that carries it. A token that does not verify is logged as a denial.
// The context and done are as for [Guard.Delegate].
func (g *Guard) Hold(ctx context.Context, chain delegation.Chain, key *delegation.Key) (held context.Context, done func(), err error) {
	grant, err := g.verifier.Hold(ctx, chain, key)
	if err != nil {
		ctx = WithGrant(ctx, nil)
		return ctx, func() {}, g.Refuse(ctx, Action{Label: "hold", Args: unverified(chain)}, err)
	}
	return g.enter(ctx, grant, "hold")
}

func unverified(chain delegation.Chain) []byte {
	return []byte(`{"unverified_token":"` + chain.ID() + `"}`) // an id is hex
}

// enter logs the start and end of a grant's use, as event+".began" and ".ended".
func (g *Guard) enter(ctx context.Context, grant *delegation.Grant, event string) (context.Context, func(), error) {
	held, cancel := context.WithCancelCause(WithGrant(ctx, grant))
	if err := g.Note(held, event+".began", ""); err != nil {
		cancel(err)
		grant.End()
		return WithGrant(ctx, nil), func() {}, Action{Label: event}.named(unlogged(err))
	}
	grant.OnEnd(func() { cancel(delegation.ErrEnded) })
	return held, sync.OnceFunc(func() {
		grant.End()
		_ = g.Note(held, event+".ended", "") // the authority has ended, logged or not
	}), nil
}
