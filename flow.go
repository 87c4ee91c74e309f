package writlet

import (
	"context"

	"github.com/writlet/writlet/capability"
)

// Vouch says that values are of a kind, for the conversation in ctx, as [tools.Guard.Vouch] does.
func (h *Host) Vouch(ctx context.Context, kind string, values ...string) error {
	return h.guard.Vouch(ctx, kind, values...)
}

// Labels returns those of the conversation in ctx, each with the read that brought it.
func (h *Host) Labels(ctx context.Context) (map[string]string, error) { return h.guard.Labels(ctx) }

// ClearLabel takes one off the conversation in ctx, as [tools.Guard.ClearLabel] does.
func (h *Host) ClearLabel(ctx context.Context, name string) error {
	return h.guard.ClearLabel(ctx, name)
}

// Consult has a sub-task that can only read answer with one of the choices. Its labels stop
// with it: see [tools.Guard.Consult].
func (h *Host) Consult(
	ctx context.Context, purpose string, choices []string, reader func(context.Context) (string, error),
	requests ...capability.Request,
) (string, error) {
	return h.guard.Consult(ctx, purpose, choices, reader, requests...)
}
