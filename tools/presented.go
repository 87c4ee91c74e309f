package tools

import (
	"context"
	"encoding/json"

	"github.com/writlet/writlet/delegation"
)

// CallWithNonce is [Tool.CallWithProof] for a proof that must also have this nonce,
// by which a protocol binds it to more than a call's arguments.
func (t *Tool) CallWithNonce(
	ctx context.Context, presentation []byte, audience, nonce string, args json.RawMessage,
) (json.RawMessage, error) {
	if err := t.Err(); err != nil {
		return nil, err
	}
	call := delegation.Invocation{Tool: t.name, Args: args, Audience: audience, Nonce: nonce}
	grant, err := t.guard.verifier.Verify(ctx, presentation, call)
	ctx = WithGrant(ctx, grant)
	if err != nil {
		return nil, t.refuse(ctx, t.action(args, nil, nil), err)
	}
	defer grant.End()
	return t.Call(ctx, args)
}
