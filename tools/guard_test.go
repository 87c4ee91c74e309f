package tools_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func TestNoTokenNoEffect(t *testing.T) {
	o := newOffice(t)
	o.allowed(o.Context(maySend), toOps)

	_ = o.denied(t.Context(), toOps, "carries no token")
	_ = o.denied(tools.WithGrant(t.Context(), nil), toOps, "carries no token")
	_ = o.denied(tools.WithGrant(t.Context(), new(delegation.Grant)), toOps, "not made by this guard's verifier")
	_ = o.denied(newOffice(t).Context(maySend), toOps, "not made by this guard's verifier")
	_ = o.denied(o.Context(capability.Read(".")), toOps, "not granted")
}

func TestExpiredGrantHasNoEffect(t *testing.T) {
	var skew atomic.Int64
	issuer := delegation.GenerateKey()
	o := newOffice(t, func(c *tools.Config) {
		c.Verifier = must(delegation.NewVerifier(delegation.Config{
			Anchors: []delegation.Anchor{issuer.Anchor()},
			Now:     func() time.Time { return time.Now().Add(time.Duration(skew.Load())) },
		}))
	})
	o.Issuer = issuer
	chain, key := o.Issue(maySend, capability.TTL(time.Hour))
	ctx := o.Context(maySend, capability.TTL(time.Hour))
	o.allowed(ctx, toOps)

	skew.Store(int64(time.Hour))
	if err := o.denied(ctx, toOps, "expired"); !errors.Is(err, delegation.ErrExpired) {
		t.Errorf("%v is not ErrExpired", err)
	}
	_ = o.refused("expired", func() error { _, _, err := o.Guard.Hold(ctx, chain, key); return err })
}

func TestTamperedChainsHaveNoEffect(t *testing.T) {
	o := newOffice(t)
	narrow := must(capability.NewScope(map[string]capability.Args{"send": {"to": capability.Exact("ops@example.com")}}))
	holder := delegation.GenerateKey()
	threeLinks := func() []string {
		chain, key := o.Issue(maySend)
		for _, next := range []*delegation.Key{delegation.GenerateKey(), holder} {
			chain, key = must(delegation.Attenuate(chain, key, next.Public(), delegation.Terms{Scope: narrow})), next
		}
		return strings.Split(chain.String(), "~")
	}
	a, b := threeLinks(), threeLinks()
	parts := strings.Split(a[2], ".")
	payload := strings.Replace(string(must(base64.RawURLEncoding.DecodeString(parts[1]))), "ops@", "all@", 1)
	widened := parts[0] + "." + base64.RawURLEncoding.EncodeToString([]byte(payload)) + "." + parts[2]
	forged := must(delegation.Issue(delegation.GenerateKey(), holder.Public(), delegation.Terms{Scope: narrow, Issuer: o.Issuer.Anchor().Issuer}))

	// The starting context has authority, which a failed Hold must not hand on.
	hold := func(links ...string) (context.Context, error) {
		ctx, done, err := o.Guard.Hold(o.Context(maySend), must(delegation.ParseChain([]byte(strings.Join(links, "~")))), holder)
		t.Cleanup(done)
		return ctx, err
	}
	o.allowed(must(hold(a...)), toOps)
	for reason, links := range map[string][]string{
		"step 3b":      {forged.String()},
		"link 2":       {a[0], a[1], widened},
		"link 1":       {a[0], a[2], a[1]},
		"step 4b":      {a[0], a[1], b[2]},
		"link 0":       {a[1], a[2]},
		"not that key": {a[0]},
	} {
		var ctx context.Context
		_ = o.refused(reason, func() (err error) { ctx, err = hold(links...); return err })
		_ = o.denied(ctx, toOps, "no token")
	}
}

func TestUnloggableCallIsDeniedAndCostsNothing(t *testing.T) {
	o := newOffice(t)
	ctx := o.Context(maySend, capability.Read("."), capability.Budget(capability.Calls, 5))
	o.allowed(ctx, toOps)
	read := must(o.Guard.Begin(ctx, effect(capability.EffectRead, o.Guard.Workspace())))
	if err := o.Log.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := o.send.Call(ctx, []byte(toOps)); !errors.Is(err, capability.ErrDenied) || o.sent.Load() != 1 {
		t.Errorf("with no log: %v, and %d were sent", err, o.sent.Load())
	}
	if err := read.End(tools.Result{}); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("a read that cannot be logged ended with %v", err)
	}
	if left := must(tools.GrantFrom(ctx).Remaining(ctx))[capability.Calls]; left != 3 {
		t.Errorf("%d calls are left, want 3", left)
	}
}

func TestAFailureThatCannotBeLoggedSaysBoth(t *testing.T) {
	o := newOffice(t)
	ctx, write, failure := o.Context(capability.Write(".")), effect(capability.EffectWrite, o.Guard.Workspace()), errors.New("it failed")
	logged, unlogged := must(o.Guard.Begin(ctx, write)), must(o.Guard.Begin(ctx, write))
	if err := errors.Join(logged.End(tools.Result{Err: failure}), o.Log.Close()); err == nil || err.Error() != failure.Error() {
		t.Errorf("with a log: %v", err)
	}
	if err := unlogged.End(tools.Result{Err: failure}); !errors.Is(err, failure) || !errors.Is(err, provenance.ErrClosed) {
		t.Errorf("with none: %v", err)
	}
}

func effect(kind capability.Kind, target string) tools.Action {
	return tools.Action{Effects: []tools.Effect{{Effect: capability.Effect{Kind: kind, Target: target}}}}
}

func TestIntentIsSealedBeforeTheEffect(t *testing.T) {
	o := newOffice(t)
	var seen []provenance.Record
	look := tools.WrapJSON(o.Guard, "look", func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		seen = o.Records(provenance.Filter{Tool: "look"})
		return []byte(`"ok"`), must(o.Guard.Begin(ctx, effect(capability.EffectRead, o.Guard.Workspace()))).End(tools.Result{})
	})
	ctx := o.Context(capability.Tool("look", nil), capability.Read("."))
	must(look.Call(ctx, nil))
	if len(seen) != 1 || seen[0].Kind != provenance.KindIntent || seen[0].State != provenance.Sealed {
		t.Fatalf("while the tool ran, the log held %+v", seen)
	}
	var kinds []string
	for i, r := range o.Records(provenance.Filter{}) {
		if kinds = append(kinds, string(r.Kind)); i > 1 && (r.Cause != seen[0].ID || r.Token != tools.GrantFrom(ctx).ID()) {
			t.Errorf("record %d is not tied to the call and its token: %+v", i, r)
		}
	}
	if got := strings.Join(kinds, " "); got != "link intent call result" {
		t.Errorf("the log holds: %s", got)
	}
}

func TestReservedPathsBeatAnyGrant(t *testing.T) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"state[1]/key": "", "real.yaml": ""})
	if err := os.Symlink("real.yaml", filepath.Join(dir, "policy.yaml")); err != nil {
		t.Fatal(err)
	}
	open := newOffice(t, func(c *tools.Config) { c.Workspace = dir })
	guarded := newOffice(t, func(c *tools.Config) {
		c.Workspace, c.Hidden, c.ReadOnly = dir, []string{dir + "/state[1]"}, []string{dir + "/policy.yaml"}
	})
	openCtx, ctx := open.Context(capability.Write(".")), guarded.Context(capability.Write("."))
	effects := must(guarded.Guard.Effects(ctx))
	sets := map[capability.Kind]capability.PathSet{capability.EffectRead: effects.Read, capability.EffectWrite: effects.Write, capability.EffectDelete: effects.Delete}
	for kind, set := range sets {
		for name, want := range map[string]bool{
			"state[1]/key": false, "STATE[1]": false, "state1": true,
			"policy.yaml": kind == capability.EffectRead, "real.yaml": kind == capability.EffectRead,
		} {
			action := effect(kind, dir+"/"+name)
			if err := open.Guard.Check(openCtx, action); err != nil {
				t.Errorf("unreserved: %v", err)
			}
			if err := guarded.Guard.Check(ctx, action); (err == nil) != want || set.Contains(dir+"/"+name, false) != want {
				t.Errorf("%v %s: %v; want allowed to be %v", kind, name, err, want)
			}
		}
	}
}

func TestBudgets(t *testing.T) {
	o := newOffice(t)
	parent := o.Context(maySend, capability.Budget(capability.CallsTo("send"), 20))
	_ = o.denied(parent, `{"to":"all@example.com"}`, "must be")
	var wg sync.WaitGroup
	for range 8 {
		child, _ := o.delegate(parent, maySend)
		wg.Go(func() {
			for range 10 {
				_, _ = o.send.Call(child, []byte(toOps))
			}
		})
	}
	if wg.Wait(); o.sent.Load() != 20 {
		t.Errorf("%d were sent under a budget of 20", o.sent.Load())
	}
	if err := o.denied(parent, toOps, "limit of 20 calls:send"); !errors.Is(err, delegation.ErrExhausted) {
		t.Errorf("%v is not ErrExhausted", err)
	}
}

func TestACallIsChargedOnceAndARefusedOneNotAtAll(t *testing.T) {
	o := newOffice(t)
	ctx := o.Context(maySend, capability.Read("src"), capability.Budget(capability.Calls, 10))
	read := func(names ...string) {
		op := must(o.Guard.Begin(ctx, tools.Mediated(tools.Action{Tool: "send", Args: []byte(toOps)})))
		var err error
		for _, name := range names {
			var inner *tools.Op
			if inner, err = o.Guard.Begin(op.Context(), effect(capability.EffectRead, o.Guard.Workspace()+name)); err == nil {
				err = inner.End(tools.Result{})
			}
		}
		_ = op.End(tools.Result{Err: err})
	}
	for _, step := range []struct {
		names []string
		left  int64
	}{{[]string{"/src/a", "/src/b"}, 9}, {[]string{"/docs"}, 9}, {[]string{"/src/a", "/docs"}, 8}} {
		read(step.names...)
		if left := must(tools.GrantFrom(ctx).Remaining(ctx))[capability.Calls]; left != step.left {
			t.Errorf("after reading %v, %d calls are left, want %d", step.names, left, step.left)
		}
	}
}

func TestNoCallStartsAfterARevocation(t *testing.T) {
	o := newOffice(t)
	root := o.Context(capability.Read("."))
	ctx, _ := o.delegate(root, capability.Read("."))
	const workers, each = 8, 1250
	var revoked atomic.Bool
	var started, before, after atomic.Int64
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for range each {
				if started.Add(1) == workers*each/2 {
					if err := delegation.Revoke(ctx, o.Store, tools.GrantFrom(root).ID()); err != nil {
						t.Error(err)
					}
					revoked.Store(true)
				}
				count := &before
				if revoked.Load() {
					count = &after
				}
				if op, err := o.Guard.Begin(ctx, effect(capability.EffectRead, o.Guard.Workspace())); err == nil {
					count.Add(1)
					_ = op.End(tools.Result{})
				}
			}
		})
	}
	if wg.Wait(); before.Load() == 0 || after.Load() != 0 {
		t.Errorf("%d calls went through before the revocation and %d after", before.Load(), after.Load())
	}
}

func TestRevocationStopsACallUnderWay(t *testing.T) {
	o := newOffice(t)
	ctx := o.Context(capability.Tool("wait", nil))
	wait := tools.WrapJSON(o.Guard, "wait", func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		if err := delegation.Revoke(ctx, o.Store, tools.GrantFrom(ctx).ID()); err != nil {
			return nil, err
		}
		<-ctx.Done()
		return nil, context.Cause(ctx)
	})
	if _, err := wait.Call(ctx, nil); !errors.Is(err, delegation.ErrRevoked) {
		t.Errorf("got %v", err)
	}
}

func TestBadSetUpIsAnError(t *testing.T) {
	o := newOffice(t)
	for _, c := range []tools.Config{{}, {Verifier: o.Verifier}, {Verifier: o.Verifier, Log: o.Log, Workspace: o.State + "/absent"}} {
		if _, err := tools.NewGuard(c); err == nil {
			t.Errorf("NewGuard(%+v) succeeded", c)
		}
	}
	ctx := o.Context(maySend)
	for _, g := range []*tools.Guard{nil, {}} {
		_, beginErr := g.Begin(ctx, tools.Action{Tool: "send", Args: []byte(toOps)})
		_, _, delegateErr := g.Delegate(ctx, "")
		_, _, holdErr := g.Hold(ctx, delegation.Chain{}, nil)
		for _, err := range []error{beginErr, delegateErr, holdErr, g.Note(ctx, "event", ""), g.RequestAccess(ctx, maySend, "")} {
			if !errors.Is(err, capability.ErrDenied) {
				t.Errorf("with no guard: %v", err)
			}
		}
	}
	_ = o.refused("no tool and no effect", func() error { _, err := o.Guard.Begin(ctx, tools.Action{}); return err })
}
