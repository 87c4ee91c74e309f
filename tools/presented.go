package tools

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools/internal/spec"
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
	if nonceOf(grant.Proof()) == spec.NeedsStore {
		if err := taskOf(ctx).Arrive(ctx); err != nil {
			return nil, t.refuse(ctx, t.action(args, nil, nil), err)
		}
	}
	served := *t
	served.spec.Server = cmp.Or(t.spec.Server, audience)
	return served.Call(ctx, args)
}

// nonceOf reads a proof that has been verified.
func nonceOf(proof string) string {
	_, rest, _ := strings.Cut(proof, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, _ := base64.RawURLEncoding.DecodeString(encoded)
	nonce, _ := strictjson.StringMember(payload, "nonce")
	return nonce
}
