package tools_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// rewrap gives the office's tool these options.
func (o *office) rewrap(options ...tools.Option) {
	o.send = tools.Wrap(o.Guard, "send", func(_ context.Context, e email) (string, error) {
		o.sent.Add(1)
		return "sent to " + e.To, nil
	}, options...)
}

func denialIn(t *testing.T, err error) *capability.Denial {
	t.Helper()
	d, ok := errors.AsType[*capability.Denial](err)
	if !ok {
		t.Fatalf("got %v, want a denial", err)
	}
	return d
}

func TestBeforeRefusesAheadOfApprovalAndCharging(t *testing.T) {
	asked, checked := 0, 0
	yes := func(ctx context.Context, _ tools.Question) (bool, error) { asked++; return true, ctx.Err() }
	o := newOffice(t, func(c *tools.Config) { c.Approver = tools.NewApprover(delegation.GenerateKey(), yes) })
	errRude := errors.New("it is rude")
	o.rewrap(tools.Before(func(_ context.Context, e email) error {
		checked++
		switch e.Body {
		case "rude":
			return errRude
		case "long":
			return &capability.Denial{Code: "too_long", Arg: "body", Rule: "it is too long"}
		}
		return nil
	}))
	ctx := o.Context(maySend, asks("send"), capability.Budget(capability.Calls, 1))

	_ = o.denied(ctx, `{"to":"other@example.com"}`, "to")
	if checked != 0 {
		t.Error("the check saw a call that the token refuses")
	}
	err := o.denied(ctx, `{"to":"ops@example.com","body":"rude"}`, "it is rude")
	if d := denialIn(t, err); d.Code != capability.CodeRefused || d.Name != "send" || !errors.Is(err, errRude) {
		t.Errorf("got %+v", d)
	}
	d := denialIn(t, o.denied(ctx, `{"to":"ops@example.com","body":"long"}`, "too long"))
	if d.Code != "too_long" || d.Arg != "body" || o.denials()[2].Code != "too_long" {
		t.Errorf("got %+v, and logged %+v", d, o.denials()[2])
	}
	if asked != 0 {
		t.Error("a person was asked about a refused call")
	}
	o.allowed(ctx, toOps)
}

func TestBeforeKeepsASensitiveArgumentOutOfTheLog(t *testing.T) {
	o := newOffice(t)
	o.rewrap(tools.Sensitive("body"), tools.Before(func(_ context.Context, e email) error {
		return errors.New("no such card: " + e.Body)
	}))
	_, err := o.send.Invoke(o.Context(maySend), email{To: "ops@example.com", Body: "4711"})
	if !errors.Is(err, capability.ErrDenied) || !strings.Contains(err.Error(), "no such card: 4711") {
		t.Errorf("got %v", err)
	}
	if reason := o.denials()[0].Reason; strings.Contains(reason, "card") {
		t.Errorf("logged %q", reason)
	}
}

func TestAfterFiltersForEveryKindOfCaller(t *testing.T) {
	type customer struct {
		ID   int64  `json:"id"`
		Card string `json:"card,omitempty"`
	}
	const id = 1<<62 + 1
	o := newOffice(t)
	ctx := o.Context(capability.Tool("find", nil))
	find := func(context.Context, struct{}) (customer, error) { return customer{id, "4711"}, nil }
	if got := must(tools.Wrap(o.Guard, "find", find).Invoke(ctx, struct{}{})); got.Card != "4711" {
		t.Fatalf("unfiltered, got %+v", got)
	}

	filtered := tools.Wrap(o.Guard, "find", find,
		tools.After(func(_ context.Context, m map[string]any) (map[string]any, error) {
			delete(m, "card")
			return m, nil
		}))
	if got := must(filtered.Invoke(ctx, struct{}{})); got != (customer{ID: id}) {
		t.Errorf("Invoke gave %+v", got)
	}
	out := must(filtered.Call(ctx, nil))
	if string(out) != `{"id":4611686018427387905}` {
		t.Errorf("Call gave %s", out)
	}
	if all := o.Records(provenance.Filter{}); all[len(all)-1].Outcome.Digest != provenance.Digest(out) {
		t.Error("the log has the digest of another result")
	}

	for name, option := range map[string]tools.Option{
		"refuses": tools.After(func(_ context.Context, c customer) (customer, error) {
			return c, &capability.Denial{Rule: "no"}
		}),
		"takes another type": tools.After(func(_ context.Context, s []string) ([]string, error) { return s, nil }),
		"is nil":             tools.After[json.RawMessage](nil),
	} {
		got, err := tools.Wrap(o.Guard, "find", find, option).Invoke(ctx, struct{}{})
		if got != (customer{}) || err == nil || errors.Is(err, capability.ErrDenied) {
			t.Errorf("with a filter that %s, got %+v, %v", name, got, err)
		}
	}
}

func TestEachKindOfDenialHasItsCode(t *testing.T) {
	no := func(context.Context, tools.Question) (bool, error) { return false, nil }
	o := newOffice(t)
	ended, done := o.delegate(o.Context(maySend), maySend)
	done()
	revoked := o.Context(maySend)
	if err := delegation.Revoke(revoked, o.Store, tools.GrantFrom(revoked).ID()); err != nil {
		t.Fatal(err)
	}
	asking := o.Context(maySend, asks("send"))
	for _, c := range []struct {
		ctx       context.Context
		args, arg string
		code      capability.Code
	}{
		{t.Context(), toOps, "", capability.CodeNoToken},
		{o.Context(), toOps, "", capability.CodeNotGranted},
		{o.Context(maySend), `{"to":"other@example.com"}`, "to", capability.CodeArgument},
		{o.Context(maySend), `{}`, "to", capability.CodeArgument},
		{o.Context(maySend, capability.Budget(capability.Calls, 0)), toOps, "", capability.CodeExhausted},
		{context.WithoutCancel(ended), toOps, "", capability.CodeEnded},
		{revoked, toOps, "", capability.CodeRevoked},
		{asking, toOps, "", capability.CodePending},
		{tools.WithApprover(asking, tools.NewApprover(o.Issuer, no)), toOps, "", capability.CodeDeclined},
	} {
		d := denialIn(t, o.denied(c.ctx, c.args, ""))
		logged := o.denials()
		if d.Code != c.code || d.Arg != c.arg || logged[len(logged)-1].Code != string(c.code) {
			t.Errorf("got %q of %q for %v, want %q of %q", d.Code, d.Arg, d, c.code, c.arg)
		}
	}
	_, err := o.send.CallWithProof(t.Context(), []byte("{}"), "", []byte(toOps))
	if d := denialIn(t, err); d.Code != capability.CodeInvalidToken {
		t.Errorf("got %q for %v", d.Code, d)
	}
}
