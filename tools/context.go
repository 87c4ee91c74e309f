package tools

import (
	"context"
	"sync/atomic"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

type (
	authorityKey struct{}
	opKey        struct{}
)

// An authority is a grant, with what is worked out once and not on each call.
type authority struct {
	grant    *delegation.Grant
	limits   capability.Limits
	loggedBy atomic.Pointer[Guard] // whose log is known to hold the chain
}

// WithGrant returns a context whose calls are made under grant, in place of any
// that ctx carries.
func WithGrant(ctx context.Context, grant *delegation.Grant) context.Context {
	return context.WithValue(ctx, authorityKey{}, &authority{grant: grant, limits: grant.Limits()})
}

// GrantFrom returns the grant that ctx carries, or nil, which allows nothing.
func GrantFrom(ctx context.Context) *delegation.Grant {
	if a := authorityOf(ctx); a != nil {
		return a.grant
	}
	return nil
}

func authorityOf(ctx context.Context) *authority {
	a, _ := ctx.Value(authorityKey{}).(*authority)
	return a
}

// opOf returns the call within which ctx was made, or nil.
func opOf(ctx context.Context) *Op {
	op, _ := ctx.Value(opKey{}).(*Op)
	return op
}
