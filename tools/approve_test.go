package tools_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// A desk is an approver elsewhere, which may answer with anything.
type desk struct {
	key    *delegation.Key
	answer func(tools.Question) (delegation.Approval, error)
}

func (d *desk) Key() delegation.PublicKey { return d.key.Public() }

func (d *desk) Approve(_ context.Context, q tools.Question) (delegation.Approval, error) {
	return d.answer(q)
}

func TestWithNoApproverTheCallIsDenied(t *testing.T) {
	o := newOffice(t)
	parent := o.Context(maySend, capability.Write("."), asks("send"), capability.Ask(capability.EffectDelete))
	child, _ := o.delegate(parent, maySend, capability.Write("."))
	_ = o.denied(child, toOps, "nobody to ask")
	_ = o.refused("nobody to ask", func() error {
		_, err := o.Guard.Begin(child, effect(capability.EffectDelete, o.Guard.Workspace()+"/a"))
		return err
	})
	if err := must(o.Guard.Begin(child, effect(capability.EffectWrite, o.Guard.Workspace()+"/a"))).End(tools.Result{}); err != nil {
		t.Error(err)
	}
}

func TestAskNamesASecret(t *testing.T) {
	o := newOffice(t)
	ctx := o.Context(capability.Net("example.com"), asks("writlet:secret:A"), capability.Request{Secrets: map[string][]string{"A": {"example.com"}, "B": {"example.com"}}})
	use := func(name string) error {
		_, err := o.Guard.Begin(ctx, tools.Action{Effects: []tools.Effect{{Effect: capability.Effect{Kind: capability.EffectSecret, Target: name, Host: "example.com"}}}})
		return err
	}
	_ = o.refused("nobody to ask", func() error { return use("A") })
	if err := use("B"); err != nil {
		t.Error(err)
	}
	child, _ := o.delegate(ctx, capability.Net("example.com"), asks("net"))
	_ = o.refused("nobody to ask", func() error {
		_, err := o.Guard.Begin(child, effect(capability.EffectNet, "https://example.com/"))
		return err
	})
}

func TestApprovalIsSignedBoundAndSingleUse(t *testing.T) {
	d := &desk{key: delegation.GenerateKey()}
	o := newOffice(t, func(c *tools.Config) { c.Approver = d })
	ctx := o.Context(maySend, asks("send"), capability.Budget(capability.Calls, 2))
	var given delegation.Approval

	d.answer = func(q tools.Question) (delegation.Approval, error) {
		given = must(delegation.Approve(d.key, q.Subject))
		return delegation.Approve(delegation.GenerateKey(), q.Subject)
	}
	_ = o.denied(ctx, toOps, "not signed by the approver")

	d.answer = func(tools.Question) (delegation.Approval, error) { return given, nil }
	_ = o.denied(ctx, `{"to":"ops@example.com","body":"more"}`, "for another call")
	_ = o.denied(o.Context(maySend, asks("send")), toOps, "for another call")
	o.allowed(ctx, toOps)
	_ = o.denied(ctx, toOps, "used before")
	if left := must(tools.GrantFrom(ctx).Remaining(ctx))[capability.Calls]; left != 1 {
		t.Errorf("the refusals were charged: %d is left", left)
	}

	notes := o.Records(provenance.Filter{Tool: "approval"})
	intent := o.Records(provenance.Filter{Tool: "send", Decision: provenance.Allowed})[0]
	if len(notes) != 1 || notes[0].Proof != string(given) || notes[0].Cause != intent.ID {
		t.Errorf("logged %+v", notes)
	}
}

func TestAnApprovalInTheLogConfirmsNoGuess(t *testing.T) {
	const bound = "plain words of ours"
	t.Setenv("BOUND", bound)
	body := func(text string) []byte { return []byte(`{"to":"ops@example.com","body":"` + text + `"}`) }
	const password = "curl -u me:hunter22"
	for name, c := range map[string]struct {
		action   tools.Action
		isLogged bool
	}{
		"plain":          {tools.Action{Tool: "send", Args: body("hello")}, true},
		"bulky":          {tools.Action{Tool: "send", Args: body(password), Bulky: []string{"body"}}, true},
		"a plain URL":    {effect(capability.EffectNet, "https://example.com/a"), true},
		"sensitive":      {tools.Action{Tool: "send", Args: body("hello"), Sensitive: []string{"body"}}, false},
		"a password":     {tools.Action{Tool: "send", Args: body(password)}, false},
		"a bound secret": {tools.Action{Tool: "send", Args: body(bound)}, false},
		"a query":        {effect(capability.EffectNet, "https://example.com/a?pin=1234"), false},
	} {
		t.Run(name, func(t *testing.T) {
			yes := func(context.Context, tools.Question) (bool, error) { return true, nil }
			o := newOffice(t, func(c *tools.Config) { c.Approver = tools.NewApprover(delegation.GenerateKey(), yes) })
			secrets := capability.Request{Secrets: map[string][]string{"BOUND": {"example.com"}}}
			ctx := o.Context(maySend, capability.Net("example.com"), secrets, asks("send", "net"))
			if err := must(o.Guard.Begin(ctx, c.action)).End(tools.Result{}); err != nil {
				t.Fatal(err)
			}
			notes := o.Records(provenance.Filter{Tool: "approval"})
			if len(notes) != 1 || (notes[0].Proof != "") != c.isLogged {
				t.Errorf("logged %+v", notes)
			}
		})
	}
}

func TestApprovalDoesNotOutliveWhatItWasFor(t *testing.T) {
	o := newOffice(t)
	state, meanwhile := "one", func() {}
	action := tools.Action{Tool: "send", Args: []byte(toOps), State: func() (string, error) { return state, nil }}
	ctx := tools.WithApprover(o.Context(maySend, asks("send")), tools.NewApprover(delegation.GenerateKey(),
		func(context.Context, tools.Question) (bool, error) { meanwhile(); return true, nil }))
	begin := func() error { _, err := o.Guard.Begin(ctx, action); return err }
	if err := begin(); err != nil {
		t.Fatal(err)
	}
	meanwhile = func() { state = "two" }
	_ = o.refused("as they were before", begin)
	meanwhile = func() { _ = delegation.Revoke(ctx, o.Store, tools.GrantFrom(ctx).ID()) }
	_ = o.refused("revoked", begin)
}

func TestPrompt(t *testing.T) {
	var screen strings.Builder
	ask := tools.Prompt(strings.NewReader("y\nn\n\nyes please\n YES \r\ny"), &screen)
	o := newOffice(t, func(c *tools.Config) { c.Approver = tools.NewApprover(delegation.GenerateKey(), ask) })
	ctx := o.Context(maySend, asks("send"))
	o.allowed(ctx, "{\"to\":\"ops@example.com\",\r\"body\":\"\u009b2J\u202e\"}")
	for range 3 {
		if err := o.denied(ctx, toOps, "declined"); !errors.Is(err, tools.ErrDeclined) {
			t.Errorf("%v is not ErrDeclined", err)
		}
	}
	o.allowed(ctx, `{"to":"ops@example.com","body":"`+strings.Repeat("a", 20000)+`"}`)
	_ = o.denied(ctx, toOps, "EOF")
	for _, want := range []string{`,\r"body":"\u009b2J\u202e"`, "MORE BYTES OF ARGUMENTS ARE NOT SHOWN"} {
		if !strings.Contains(screen.String(), want) {
			t.Errorf("the screen lacks %s:\n%.400s", want, screen.String())
		}
	}
}

func TestPromptIsWithdrawnWithItsContext(t *testing.T) {
	keyboard, keys := io.Pipe()
	ask := tools.Prompt(keyboard, io.Discard)
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	if yes, err := ask(ctx, tools.Question{}); yes || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, %v", yes, err)
	}
	if err := keys.Close(); err != nil {
		t.Fatal(err)
	}
}
