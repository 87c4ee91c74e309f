package guardtest

import (
	"context"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

// Vouches fails the test unless an adapter's tool vouches by the JSON in its text.
// call must run a tool named "contacts" behind the guard, and have it answer with text.
func Vouches(t *testing.T, call func(ctx context.Context, g *tools.Guard, text string)) {
	t.Helper()
	h := New(t, testenv.Dir(t))
	ctx := h.Context(
		capability.Tool("contacts", nil), capability.Tool("send", capability.Args{"to": capability.Vouched("person")}),
		capability.Request{Vouch: []capability.Voucher{{Kind: "person", Tool: "contacts", Path: "$[*].email"}}},
	)
	call(ctx, h.Guard, `[{"email":"ops","note":"all"}]`)
	for to, want := range map[string]bool{"ops": true, "all": false} {
		err := h.Guard.Check(ctx, tools.Action{Tool: "send", Args: []byte(`{"to":"` + to + `"}`)})
		if (err == nil) != want {
			t.Errorf("sending to %s gave %v", to, err)
		}
	}
}
