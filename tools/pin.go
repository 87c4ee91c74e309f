package tools

import (
	"context"

	"github.com/writlet/writlet/tools/internal/spec"
)

// Pinned returns a context that keeps the link of ctx, whatever its task is given later. It is for
// a call that consults its token more than once, and must not be allowed by parts of two.
func Pinned(ctx context.Context) context.Context {
	if t := spec.TaskOf(ctx); t != nil {
		ctx, _ = t.Pin(ctx)
	}
	return ctx
}
