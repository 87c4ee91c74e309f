package tools

import (
	"context"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/private"
	"github.com/writlet/writlet/tools/internal/spec"
)

// Author is for [spec.AuthorOf].
func (t *task) Author() (author spec.Author, err error) {
	a := t.current.Load()
	for _, grant := range append([]*delegation.Grant{a.grant}, a.dependsOn...) {
		var links []string
		for _, l := range grant.Links() {
			links = append(links, l.JWS)
		}
		chain, err := delegation.ParseChain([]byte(strings.Join(links, "~")))
		if err != nil {
			return nil, err
		}
		author = append(author, chain)
	}
	return author, nil
}

// beginAs is [Guard.Begin] under a context from [spec.AsAuthor].
func (g *Guard) beginAs(ctx context.Context, author spec.Author, receipt string, action Action) (*Op, error) {
	if g == nil || g.log == nil {
		return nil, errNoGuard()
	}
	ctx = WithGrant(ctx, nil)
	if len(author) == 0 || receipt == "" {
		return nil, g.Refuse(ctx, action, &capability.Denial{Rule: "it names no author or no receipt"})
	}
	grants := make([]*delegation.Grant, len(author))
	for i, chain := range author {
		var err error
		if grants[i], err = private.Of(g.verifier).Recall(ctx, chain); err != nil {
			return nil, g.Refuse(ctx, action, err)
		}
	}
	taskOf(ctx).start(grants[0], grants[1:])
	action.receipt = receipt
	return g.Begin(ctx, action)
}

// charge counts the action against its token's budgets.
func (op *Op) charge() (refund func(), err error) {
	if op.action.receipt != "" {
		return private.Of(op.grant).ChargeOnce(op.ctx, op.action.receipt, op.action.Usage)
	}
	return op.grant.Charge(op.ctx, op.usage())
}
