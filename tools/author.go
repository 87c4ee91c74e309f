package tools

import (
	"context"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// An Author records whose authority staged a change: a task's own chain, and then
// any earlier ones that it depends on.
type Author []delegation.Chain

// AuthorOf returns the author of what is done under ctx.
func AuthorOf(ctx context.Context) (Author, error) {
	a := authorityOf(ctx)
	if a == nil || a.grant.ID() == "" {
		return nil, errNoToken()
	}
	author := Author{a.grant.Chain()}
	// A context from WithGrant knows nothing of the links that came before its own.
	isKnown := func(first *delegation.Grant) bool { return slices.Contains(a.dependsOn, first) }
	for _, earlier := range append(slices.DeleteFunc(a.grant.Origins(), isKnown), a.dependsOn...) {
		author = append(author, earlier.Chain())
	}
	return author, nil
}

// BeginAs is [Guard.Begin] for the action that applies what author staged, in place
// of any token in ctx. It is not counted as a call, and its usage is charged once
// for each receipt.
//
// It rests on [delegation.Verifier.Recall], and so asks for no key or proof. Give it
// only an author that [AuthorOf] returned, and that no agent could change since.
func (g *Guard) BeginAs(ctx context.Context, author Author, receipt string, action Action) (*Op, error) {
	if g == nil || g.log == nil {
		return nil, errNoGuard()
	}
	ctx = WithGrant(ctx, nil)
	if len(author) == 0 || receipt == "" {
		return nil, g.Refuse(ctx, action, &capability.Denial{Rule: "it names no author or no receipt"})
	}
	var grants []*delegation.Grant
	for _, chain := range author {
		grant, err := g.verifier.Recall(ctx, chain)
		if err != nil {
			return nil, g.Refuse(ctx, action, err)
		}
		grants = append(grants, grant)
	}
	for _, earlier := range grants[1:] {
		grants[0].EndWith(earlier)
	}
	taskOf(ctx).start(grants[0], grants[1:])
	action.receipt = receipt
	return g.Begin(ctx, action)
}
