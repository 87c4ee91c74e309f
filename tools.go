package writlet

import (
	"context"
	"slices"

	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/toolset"
)

// Tools returns the built-in tools that the token in ctx can use, to show to a
// model. They hold no authority: each call is made under its own context.
func (h *Host) Tools(ctx context.Context) []*tools.Tool {
	return slices.DeleteFunc(h.Builtins(), func(t *tools.Tool) bool { return !t.Usable(ctx) })
}

// Builtins returns every built-in tool, for a server whose callers bring their
// own tokens.
func (h *Host) Builtins() []*tools.Tool {
	return toolset.New(h.guard, h.stage, h.runner, h.transport)
}
