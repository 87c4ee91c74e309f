package tools_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

func TestDelegateOnlyNarrows(t *testing.T) {
	o := newOffice(t)
	dir := o.Guard.Workspace()
	parent := o.Context(maySend, capability.Write("."), capability.Deny("*.pem"), capability.TTL(time.Hour), capability.Budget(capability.Calls, 9))
	child, _ := o.delegate(parent, capability.Write("src"))
	for path, want := range map[string]bool{"/src/a.go": true, "/docs/b.md": false, "/src/id.pem": false, "/src/.env": false} {
		if err := o.Guard.Check(child, effect(capability.EffectWrite, dir+path)); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
	o.allowed(parent, toOps)
	_ = o.denied(child, toOps, "not granted")

	for excess, request := range map[string]capability.Request{
		o.State:              capability.Read(o.State),
		"default protection": capability.Read(".env"),
		"net":                capability.Net("example.com"),
		`argument "to"`:      capability.Tool("send", capability.AnyArgs()),
		"lifetime of 2h":     capability.TTL(2 * time.Hour),
		"budget of 10":       capability.Budget(capability.Calls, 10),
	} {
		var failed context.Context
		_ = o.refused(excess, func() (err error) { failed, _, err = o.Guard.Delegate(parent, "greedy", request); return err })
		_ = o.denied(failed, toOps, "no token")
	}
}

func TestDoneEndsDescendantsAndNoOthers(t *testing.T) {
	o := newOffice(t)
	parent := o.Context(maySend)
	child, done := o.delegate(parent, maySend)
	sibling, _ := o.delegate(parent, maySend)
	grandchild, _ := o.delegate(child, maySend)
	o.allowed(grandchild, toOps)

	done()
	for _, ctx := range []context.Context{child, grandchild} {
		if !errors.Is(context.Cause(ctx), delegation.ErrEnded) {
			t.Errorf("the context's cause is %v", context.Cause(ctx))
		}
		_ = o.denied(context.WithoutCancel(ctx), toOps, "has ended")
	}
	o.allowed(parent, toOps)
	o.allowed(sibling, toOps)
}

func TestDelegationDepthIsLimited(t *testing.T) {
	o := newOffice(t)
	ctx := o.Context(maySend, capability.Write("."), capability.Exec())
	for range 8 {
		ctx, _ = o.delegate(ctx, maySend, capability.Write("."), capability.Exec())
	}
	o.allowed(ctx, toOps)
	_ = o.refused("limit of 8", func() error { _, _, err := o.Guard.Delegate(ctx, "", maySend); return err })
}

func missing(t *testing.T, err error) capability.Request {
	t.Helper()
	d, ok := errors.AsType[*capability.Denial](err)
	if !ok || d.Missing == nil {
		t.Fatalf("%v names no grant", err)
	}
	return *d.Missing
}

func TestRequestAccess(t *testing.T) {
	var asked []tools.AccessRequest
	o := newOffice(t, func(c *tools.Config) {
		c.OnAccessRequest = func(_ context.Context, r tools.AccessRequest) (bool, error) {
			asked = append(asked, r)
			return r.Reason == "please", nil
		}
	})
	const toDev = `{"to":"dev@example.com"}`
	to := func(addresses ...string) capability.Request {
		return capability.Tool("send", capability.Args{"to": capability.OneOf(addresses...)})
	}
	root := o.Context(to("ops@example.com", "dev@example.com", "hr@example.com"), capability.Read("."))
	ctx, done := o.delegate(root, to("ops@example.com"), capability.TTL(time.Hour), capability.Budget(capability.Calls, 3))
	first := tools.GrantFrom(ctx)
	earlier, _ := o.delegate(ctx, to("ops@example.com"))
	o.allowed(ctx, toOps)
	want := missing(t, o.denied(ctx, toDev, "must be"))

	_ = o.refused("declined", func() error { return o.Guard.RequestAccess(ctx, want, "now") })
	_ = o.denied(ctx, toDev, "must be")
	err := o.Guard.RequestAccess(ctx, capability.Net("example.com"), "please")
	if !errors.Is(err, capability.ErrDenied) {
		t.Errorf("for what the parent lacks: %v", err)
	}
	if denials := o.denials(); !strings.Contains(denials[len(denials)-1].Reason, "delegating net") {
		t.Errorf("the log says %q", denials[len(denials)-1].Reason)
	}
	_ = o.refused("takes no requests", func() error { return o.Guard.RequestAccess(root, want, "please") })
	if len(asked) != 1 || !strings.Contains(asked[0].Want.String(), `["dev@example.com", "ops@example.com"]`) {
		t.Errorf("the host was asked %v", asked)
	}

	if err := o.Guard.RequestAccess(ctx, want, "please"); err != nil {
		t.Fatal(err)
	}
	links := tools.GrantFrom(ctx).Links()
	if len(links) != 3 || links[0].ID != tools.GrantFrom(root).ID() || links[1].ID != first.Links()[1].ID || links[2].Expires.After(first.Links()[2].Expires) {
		t.Errorf("the new chain is %+v", links)
	}
	_ = o.denied(ctx, `{"to":"hr@example.com"}`, "must be")
	o.allowed(ctx, toDev)
	o.allowed(earlier, toOps)
	// Three calls in all, on whichever link.
	_ = o.denied(ctx, toOps, "used up")
	_ = o.denied(earlier, toOps, "used up")

	done()
	if err := tools.GrantFrom(ctx).Err(t.Context()); !errors.Is(err, delegation.ErrEnded) {
		t.Errorf("after done, the new link gives %v", err)
	}
}

func TestRequestAccessGrantsOnlyWhatTheHostSaw(t *testing.T) {
	var shown string
	o := newOffice(t, func(c *tools.Config) {
		c.OnAccessRequest = func(_ context.Context, r tools.AccessRequest) (bool, error) {
			shown = r.Want.String()
			return true, nil
		}
	})
	dir := o.Guard.Workspace()
	testenv.Write(t, dir, map[string]string{"a/held/file": "", "private/file": "", "notes/file": ""})
	ctx, _ := o.delegate(o.Context(capability.Write("."), capability.Budget(capability.Calls, 9)),
		capability.Read("a/held"), capability.Deny("*.pem"), capability.Budget(capability.Calls, 5))
	if err := errors.Join(os.RemoveAll(dir+"/a/held"), os.Symlink("../private", dir+"/a/held"), os.Symlink("../notes", dir+"/a/tmp")); err != nil {
		t.Fatal(err)
	}
	want := capability.Edit("a/tmp")
	want.Limits = capability.Budget(capability.FilesDeleted, -1).Limits
	if err := o.Guard.RequestAccess(ctx, want, ""); err != nil || shown != `{files: {edit: ["`+dir+`/notes/"]}}` {
		t.Fatalf("%v; the host saw %s", err, shown)
	}
	for path, want := range map[string]bool{"/notes/file": true, "/a/held/file": true, "/private/file": false, "/notes/id.pem": false} {
		if err := o.Guard.Check(ctx, effect(capability.EffectRead, dir+path)); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
	if left := must(tools.GrantFrom(ctx).Remaining(ctx)); len(left) != 1 || left[capability.Calls] != 5 {
		t.Errorf("the budgets are now %v", left)
	}
}

func grantsAccess(c *tools.Config) {
	c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
}

func TestRevokingAnyLinkOfATaskStopsAllOfItAtOnce(t *testing.T) {
	const links = 3
	for revoked := range links {
		o := newOffice(t, grantsAccess)
		ctx, _ := o.delegate(o.Context(maySend), maySend)
		all := []context.Context{ctx}
		for i := range links {
			if i > 0 {
				if err := o.Guard.RequestAccess(ctx, maySend, ""); err != nil {
					t.Fatal(err)
				}
			}
			child, _ := o.delegate(ctx, maySend)
			o.allowed(child, toOps)
			all = append(all, child)
		}
		if err := delegation.Revoke(ctx, o.Store, tools.HeldLinks(ctx)[revoked]); err != nil {
			t.Fatal(err)
		}
		for _, ctx := range all {
			ctx = context.WithoutCancel(ctx)
			_ = o.denied(ctx, toOps, "revoked")
			_, err := tools.GrantFrom(ctx).Attenuate(ctx, delegation.GenerateKey().Public(), delegation.Terms{})
			if !errors.Is(err, delegation.ErrRevoked) {
				t.Errorf("with link %d revoked, passing a token on gives %v", revoked, err)
			}
		}
	}
}

func TestALinkThatCannotBeLoggedIsNotTakenUp(t *testing.T) {
	o := newOffice(t, grantsAccess)
	root, other := o.Context(maySend), tools.GrantFrom(o.Context(maySend))
	child, _ := o.delegate(root)
	if err := o.Log.Close(); err != nil {
		t.Fatal(err)
	}
	for ctx, err := range map[context.Context]error{
		child: o.Guard.RequestAccess(child, maySend, ""), root: o.Guard.Replace(root, other),
	} {
		if held := tools.HeldLinks(ctx); !errors.Is(err, capability.ErrDenied) || len(held) != 1 {
			t.Errorf("%v, and it has held %q", err, held)
		}
	}
	other.End()
	if err := tools.GrantFrom(child).Err(t.Context()); err != nil {
		t.Errorf("the old token: %v", err)
	}
}

func TestTasksWithBudgetsNestWhereAccessCanBeRequested(t *testing.T) {
	o := newOffice(t, grantsAccess)
	wide := []capability.Request{maySend, capability.Write("."), capability.Deny("*.pem"), capability.Exec(), capability.Net("*.example.com")}
	outer, done := o.delegate(o.Context(wide...), append(wide, capability.Budget(capability.Calls, 2))...)
	inner, _ := o.delegate(outer, capability.Write("src/"), capability.Exec(), capability.Budget(capability.Calls, 2))
	_ = o.denied(inner, toOps, "not granted")
	if err := o.Guard.RequestAccess(inner, maySend, ""); err != nil {
		t.Fatal(err)
	}
	if err := o.Guard.Check(inner, effect(capability.EffectRead, o.Guard.Workspace()+"/other")); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("it holds what only the link with its budgets has: %v", err)
	}
	o.allowed(inner, toOps)
	o.allowed(outer, toOps)
	_ = o.denied(inner, toOps, "limit of 2")
	done()
	if err := tools.GrantFrom(inner).Err(t.Context()); !errors.Is(err, delegation.ErrEnded) {
		t.Errorf("after done: %v", err)
	}
}

func TestAnAskHoldsForWhatNeitherATaskNorItsParentHadAtFirst(t *testing.T) {
	o := newOffice(t, grantsAccess)
	outer, _ := o.delegate(o.Context(capability.Write(".")))
	inner, _ := o.delegate(outer, capability.Ask(capability.EffectWrite))
	for _, ctx := range []context.Context{outer, inner} {
		if err := o.Guard.RequestAccess(ctx, capability.Write("src"), ""); err != nil {
			t.Fatal(err)
		}
	}
	write := effect(capability.EffectWrite, o.Guard.Workspace()+"/src/a.go")
	if err := must(o.Guard.Begin(outer, write)).End(tools.Result{}); err != nil {
		t.Fatal(err)
	}
	_ = o.refused("needs approval", func() error { _, err := o.Guard.Begin(inner, write); return err })
}
