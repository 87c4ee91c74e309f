package tools_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func (o *office) widen(ctx context.Context, times int) {
	o.t.Helper()
	for range times {
		if err := o.Guard.RequestAccess(ctx, maySend, ""); err != nil {
			o.t.Fatal(err)
		}
	}
}

func TestEndingATasksNewestLinkEndsAllOfIt(t *testing.T) {
	o := newOffice(t, grantsAccess)
	root := o.Context(maySend)
	ctx, _ := o.delegate(root, maySend)
	child, _ := o.delegate(ctx, maySend)
	o.widen(ctx, 2)
	tools.GrantFrom(ctx).End()
	for _, ctx := range []context.Context{ctx, child} {
		if cause := context.Cause(ctx); !errors.Is(cause, delegation.ErrEnded) {
			t.Errorf("the context's cause is %v", cause)
		}
	}
	o.allowed(root, toOps)
}

func TestAStoppedTokenReplacesNothing(t *testing.T) {
	o := newOffice(t)
	ctx, ended, revoked := o.Context(maySend), tools.GrantFrom(o.Context(maySend)), tools.GrantFrom(o.Context(maySend))
	ended.End()
	must(0, delegation.Revoke(ctx, o.Store, revoked.ID()))
	for want, grant := range map[error]*delegation.Grant{delegation.ErrEnded: ended, delegation.ErrRevoked: revoked} {
		if err := o.Guard.Replace(ctx, grant); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		o.allowed(ctx, toOps)
	}
}

func TestATaskThatGoesBackToATokenCanEnd(t *testing.T) {
	o := newOffice(t)
	ctx := o.Context(maySend)
	first, second := tools.GrantFrom(ctx), tools.GrantFrom(o.Context(maySend))
	for _, grant := range []*delegation.Grant{first, second, first} {
		must(0, o.Guard.Replace(ctx, grant))
	}
	first.End()
	if err := second.Err(ctx); !errors.Is(err, delegation.ErrEnded) {
		t.Errorf("got %v", err)
	}
}

func TestAnAuthorNamesEachLinkOnce(t *testing.T) {
	const depth, times = 4, 4
	o := newOffice(t, grantsAccess)
	ctx := o.Context(maySend)
	first := tools.FirstLinks(ctx)
	for range depth {
		ctx, _ = o.delegate(ctx, maySend)
		first = append(first, tools.GrantFrom(ctx).ID())
		o.widen(ctx, times)
	}
	if got, want := len(must(tools.AuthorOf(ctx))), 1+depth*times; got != want {
		t.Errorf("it has %d chains, want %d", got, want)
	}
	if got := tools.FirstLinks(ctx); !slices.Equal(got, first) {
		t.Errorf("its first links are %q, want %q", got, first)
	}
}

func TestDoneLogsTheEndOfEachOfATasksLinks(t *testing.T) {
	o := newOffice(t, grantsAccess)
	parent, _ := o.delegate(o.Context(maySend), maySend)
	o.widen(parent, 1)
	ctx, done := o.delegate(parent, maySend)
	o.widen(ctx, 2)
	done()
	var ended []string
	for _, r := range o.Records(provenance.Filter{}) {
		if r.Tool == "delegation.ended" {
			ended = append(ended, r.Token)
		}
	}
	if held := tools.HeldLinks(ctx); !slices.Equal(ended, held) {
		t.Errorf("%q ended, and it held %q", ended, held)
	}
}

func TestACallStaysOneAfterItsTokenIsReplaced(t *testing.T) {
	o := newOffice(t)
	issue := func() context.Context {
		return o.Context(maySend, capability.Read("."), capability.Budget(capability.Calls, 1))
	}
	ctx := issue()
	call := must(o.Guard.Begin(ctx, tools.Action{Tool: "send", Args: []byte(toOps)}))
	must(0, o.Guard.Replace(ctx, tools.GrantFrom(issue())))
	path := disk.ToToken(filepath.Join(o.Guard.Workspace(), "src", "a.go"))
	read := tools.Effect{Effect: capability.Effect{Kind: capability.EffectRead, Target: path}}
	for i := range 2 {
		op, err := o.Guard.Begin(call.Context(), tools.Action{Label: "read", Effects: []tools.Effect{read}})
		if err != nil {
			t.Fatal(err)
		}
		if op.Outermost() != call {
			t.Errorf("effect %d is no part of its call", i)
		}
		must(0, op.End(tools.Result{}))
	}
	must(0, call.End(tools.Result{}))
	o.allowed(ctx, toOps)
	_ = o.denied(ctx, toOps, "used up")
}

func TestAProofThatReplacesATokenIsForItsOwnCall(t *testing.T) {
	o := newOffice(t)
	ctx := o.Context(maySend)
	call := must(o.Guard.Begin(ctx, tools.Action{Tool: "send", Args: []byte(toOps)}))
	defer func() { must(0, call.End(tools.Result{})) }()
	send := delegation.Invocation{Tool: "send", Args: []byte(toOps)}
	proven := must(o.Verifier.Verify(ctx, must(tools.GrantFrom(o.Context(maySend)).Prove(ctx, send)), send))
	must(0, o.Guard.Replace(ctx, proven))
	o.allowed(call.Context(), toOps)
	if err := proven.Err(ctx); !errors.Is(err, delegation.ErrEnded) {
		t.Errorf("after its call, got %v", err)
	}
}
