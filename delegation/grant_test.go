package delegation_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

var (
	anyCall = delegation.Terms{Scope: must(capability.Effects{Env: []string{"CI"}}.Scope(map[string]capability.Args{"t": capability.AnyArgs()}))}
	theCall = delegation.Invocation{Tool: "t", Args: []byte(`{"x":1}`)}
	seeCI   = capability.Effect{Kind: capability.EffectEnv, Target: "CI"}
)

// with returns anyCall, changed.
func with(change func(*delegation.Terms)) delegation.Terms {
	terms := anyCall
	change(&terms)
	return terms
}

func lasting(d time.Duration) delegation.Terms {
	return with(func(t *delegation.Terms) { t.TTL = d })
}

func budgeted(budgets map[capability.Meter]int64) delegation.Terms {
	return with(func(t *delegation.Terms) { t.Limits.Budgets = budgets })
}

type host struct {
	issuer, holder *delegation.Key
	chain          delegation.Chain
	store          *flakyStore
	verifier       *delegation.Verifier
	root           *delegation.Grant
}

func newHost(t *testing.T, terms delegation.Terms) host {
	h := host{issuer: delegation.GenerateKey(), holder: delegation.GenerateKey(), store: new(flakyStore)}
	h.chain = must(delegation.Issue(h.issuer, h.holder.Public(), terms))
	h.verifier = must(delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{h.issuer.Anchor()}, Store: h.store, Audience: "here"}))
	h.root = must(h.verifier.Hold(t.Context(), h.chain, h.holder))
	return h
}

func TestTermsAreChecked(t *testing.T) {
	h := newHost(t, with(func(t *delegation.Terms) {
		t.TTL, t.Delegations = time.Hour, 3
		t.Limits = capability.Limits{Budgets: map[capability.Meter]int64{capability.Calls: 5}, Timeout: time.Minute}
	}))
	// Its link restates no limit, so those below are held to the root's.
	middle := must(h.root.Delegate(t.Context(), anyCall))
	for want, terms := range map[string]delegation.Terms{
		"delegating other": {Scope: must(capability.NewScope(map[string]capability.Args{"other": {}}))},
		"a lifetime of 2h": lasting(2 * time.Hour),
		"more than zero":   lasting(-1),
		"6 calls":          budgeted(map[capability.Meter]int64{capability.Calls: 6}),
		"unknown budget":   budgeted(map[capability.Meter]int64{"call": 1}),
		"a timeout of 2m":  with(func(t *delegation.Terms) { t.Limits.Timeout = 2 * time.Minute }),
		"2 further":        with(func(t *delegation.Terms) { t.Delegations = 2 }),
		"64 KiB":           with(func(t *delegation.Terms) { t.Purpose = strings.Repeat("p", 64<<10) }),
		"as JSON":          with(func(t *delegation.Terms) { t.Purpose = "\xff" }),
		"audience":         with(func(t *delegation.Terms) { t.Audience = []string{"elsewhere"} }),
		"":                 lasting(time.Hour),
	} {
		says(t, "Delegate", errOf(middle.Delegate(t.Context(), terms)), want)
	}
	stranger := delegation.GenerateKey()
	for want, err := range map[string]error{
		"90 days":        errOf(delegation.Issue(h.issuer, stranger.Public(), lasting(90*24*time.Hour+time.Second))),
		"":               errOf(delegation.Issue(h.issuer, stranger.Public(), lasting(90*24*time.Hour))),
		"not a URI":      errOf(delegation.Issue(h.issuer, stranger.Public(), with(func(t *delegation.Terms) { t.Issuer = "me" }))),
		"key of its own": errOf(delegation.Attenuate(h.chain, h.holder, h.holder.Public(), anyCall)),
		"not that key":   errOf(delegation.Attenuate(h.chain, stranger, h.issuer.Public(), anyCall)),
		"held by key":    errOf(h.verifier.Hold(t.Context(), h.chain, stranger)),
	} {
		says(t, "signing", err, want)
	}
}

func TestDelegationStopsAtItsLimits(t *testing.T) {
	for _, c := range []struct {
		root, each delegation.Terms
		links      int
		want       string
	}{
		{anyCall, anyCall, 9, "limit of 8"},
		{with(func(t *delegation.Terms) { t.Delegations = 2 }), anyCall, 3, "limit of 2"},
		{anyCall, with(func(t *delegation.Terms) { t.Delegations = -1 }), 2, "limit of 1"},
		{anyCall, with(func(t *delegation.Terms) { t.Purpose = strings.Repeat("p", 45<<10) }), 5, "256 KiB"},
	} {
		g := newHost(t, c.root).root
		for len(g.Links()) < c.links {
			g = must(g.Delegate(t.Context(), c.each))
		}
		says(t, c.want, errOf(g.Delegate(t.Context(), c.each)), c.want)
	}
}

func TestLinksSayWhatWasSigned(t *testing.T) {
	limits := capability.Limits{Budgets: map[capability.Meter]int64{capability.Calls: 5}, Ask: []string{"t"}, Timeout: time.Minute}
	h := newHost(t, with(func(t *delegation.Terms) { t.Limits = limits }))
	child := must(h.root.Delegate(t.Context(), delegation.Terms{Purpose: "idle"}))
	links := child.Links()
	root, leaf := links[0], links[1]
	if root.ID != h.chain.ID() || root.Expires.Sub(root.IssuedAt) != 24*time.Hour || !leaf.Expires.Equal(root.Expires) || leaf.Purpose != "idle" {
		t.Errorf("got %+v", links)
	}
	root.Limits.Budgets[capability.Calls], root.Limits.Ask[0] = 99, "other"
	if got := child.Limits(); fmt.Sprint(got) != fmt.Sprint(limits) {
		t.Errorf("the child's limits are %v", got)
	}
	// Only a link with limits is closed to verifiers that would ignore them.
	if !strings.HasPrefix(leaf.JWS, b64([]byte(`{"alg":"Ed25519","typ":"aat+jwt"}`))+".") ||
		!strings.HasPrefix(root.JWS, b64([]byte(`{"alg":"Ed25519","crit":["writlet"],"typ":"aat+jwt","writlet":true}`))+".") {
		t.Errorf("unexpected headers: %s and %s", root.JWS, leaf.JWS)
	}
	d, _ := errors.AsType[*capability.Denial](child.Check(must(capability.ParseCall("t", nil))))
	if d == nil || d.Link != leaf.ID || child.CheckEffect(seeCI) == nil || h.root.CheckEffect(seeCI) != nil {
		t.Errorf("an empty child gave %v", d)
	}
}

func TestAGrantFromAProofCoversOneCall(t *testing.T) {
	h := newHost(t, anyCall)
	g := must(h.verifier.Verify(t.Context(), must(h.root.Prove(t.Context(), theCall)), theCall))
	const oneCall = "only the one call"
	says(t, "an effect before the call", g.CheckEffect(seeCI), oneCall)
	says(t, "another tool", g.Redeem("u", theCall.Args), oneCall)
	says(t, "other arguments", g.Redeem("t", []byte(`{"x":2}`)), oneCall)
	says(t, "the call", g.Redeem("t", []byte(`{"x": 1.0}`)), "")
	says(t, "the call again", g.Redeem("t", theCall.Args), oneCall)
	says(t, "its effect", g.CheckEffect(seeCI), "")
	says(t, "Delegate", errOf(g.Delegate(t.Context(), anyCall)), oneCall)
	says(t, "Attenuate", errOf(g.Attenuate(t.Context(), h.issuer.Public(), anyCall)), oneCall)
	says(t, "Prove", errOf(g.Prove(t.Context(), theCall)), oneCall)
	if g.Proof() == "" || h.root.Proof() != "" || !h.verifier.Made(g) || newHost(t, anyCall).verifier.Made(g) {
		t.Error("the grant is not known for what it is")
	}
}

func TestAProofIsUsedOnceAndOnlyWhenItPasses(t *testing.T) {
	h := newHost(t, anyCall)
	bound := delegation.Invocation{Tool: "t", Audience: "here", Nonce: "n"}
	presented := must(h.root.Prove(t.Context(), bound))
	says(t, "another call", errOf(h.verifier.Verify(t.Context(), presented, theCall)), "step 7f")
	says(t, "no audience", errOf(h.verifier.Verify(t.Context(), must(h.root.Prove(t.Context(), delegation.Invocation{Tool: "t"})), bound)), "step 7d")
	var passed atomic.Int64
	var wg sync.WaitGroup
	for range 32 {
		wg.Go(func() {
			if errOf(h.verifier.Verify(t.Context(), presented, bound)) == nil {
				passed.Add(1)
			}
		})
	}
	if wg.Wait(); passed.Load() != 1 {
		t.Errorf("it passed %d times", passed.Load())
	}
	verifier := ownFile().verifier(rawNow)
	for links := range 2 {
		p := must(json.Marshal(newDraft("the same jti", links+1).sign()))
		says(t, "another holder's jti", errOf(verifier.Verify(t.Context(), p, theCall)), "")
	}
}

// The clock is simulated, so that a slow machine cannot outlast the proof.
func TestProofsAtTheirLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t, anyCall)
		largest := delegation.Invocation{Tool: "t", Args: []byte(`{"x":"` + strings.Repeat("a", 16<<20-8) + `"}`)}
		says(t, "a huge presentation", errOf(h.verifier.Verify(t.Context(), make([]byte, 22<<20), theCall)), "21 MiB")
		for want, call := range map[string]delegation.Invocation{
			"16 MiB":         {Tool: "t", Args: append(largest.Args, ' ')},
			"as a string":    {Tool: "t", Args: []byte(`{"id":9007199254740993}`)},
			"name of a tool": {},
		} {
			says(t, "Prove", errOf(h.root.Prove(t.Context(), call)), want)
		}
		if racing {
			return
		}
		says(t, "the largest call", errOf(h.verifier.Verify(t.Context(), must(h.root.Prove(t.Context(), largest)), largest)), "")
		swelling := delegation.Invocation{Tool: "t", Args: []byte(`{"x":[` + strings.Repeat("1e20,", 1e5) + `"` + strings.Repeat("a", 15<<20) + `"]}`)}
		says(t, "numbers that swell", errOf(h.root.Prove(t.Context(), swelling)), "canonical form")
	})
}

func TestBudgetsBindEveryLink(t *testing.T) {
	const calls, sent = capability.Calls, capability.BytesSent
	ctx, toT := t.Context(), capability.CallsTo("t")
	h := newHost(t, budgeted(delegation.Usage{calls: 3, sent: 10}))
	capped, free := must(h.root.Delegate(ctx, budgeted(delegation.Usage{toT: 1, calls: 2}))), must(h.root.Delegate(ctx, anyCall))
	left := func(g *delegation.Grant, want delegation.Usage) {
		t.Helper()
		if got := must(g.Remaining(ctx)); !maps.Equal(got, want) {
			t.Errorf("%v remains, want %v", got, want)
		}
	}
	refusedBy := func(link, g *delegation.Grant, usage delegation.Usage) {
		t.Helper()
		_, err := g.Charge(ctx, usage)
		if d, ok := errors.AsType[*capability.Denial](err); !ok || !errors.Is(err, delegation.ErrExhausted) || d.Link != link.ID() {
			t.Errorf("charging %v gave %v", usage, err)
		}
	}
	refund := must(capped.Charge(ctx, delegation.Usage{calls: 1, toT: 1}))
	refusedBy(capped, capped, delegation.Usage{calls: 1, toT: 1})
	refusedBy(h.root, free, delegation.Usage{calls: 1, sent: 11})
	left(capped, delegation.Usage{calls: 1, toT: 0, sent: 10})

	must(free.Charge(ctx, delegation.Usage{calls: 2, toT: 2, capability.FilesDeleted: 99}))
	refusedBy(h.root, capped, delegation.Usage{calls: 1})
	refusedBy(h.root, must(h.verifier.Hold(ctx, h.chain, h.holder)), delegation.Usage{calls: 1})
	refund()
	refund()
	left(capped, delegation.Usage{calls: 1, toT: 1, sent: 10})
	says(t, "negative usage", errOf(free.Charge(ctx, delegation.Usage{calls: -1})), "negative")
}

func TestZeroValuesRefuse(t *testing.T) {
	ctx, h := t.Context(), newHost(t, anyCall)
	var errs []error
	for _, g := range []*delegation.Grant{nil, {}} {
		watched, stop := g.Watch(ctx)
		errs = append(errs, watched.Err(), g.Err(ctx), g.Check(capability.Call{}), g.CheckEffect(seeCI), g.Redeem("t", nil), g.Scope().CheckEffect(seeCI),
			errOf(g.Charge(ctx, nil)), errOf(g.Remaining(ctx)), errOf(g.Delegate(ctx, anyCall)), errOf(g.Prove(ctx, theCall)),
			errOf(g.Attenuate(ctx, h.issuer.Public(), anyCall)))
		stop()
		g.End()
		if g.ID()+g.Proof()+g.Anchor().Issuer != "" || g.Links() != nil || g.Limits().Budgets != nil || h.verifier.Made(g) || g.String() == "" {
			t.Errorf("%#v has something", g)
		}
	}
	for _, k := range []*delegation.Key{nil, {}} {
		errs = append(errs, errOf(k.JWK()), errOf(k.Public().MarshalJSON()), errOf(delegation.Issue(k, h.holder.Public(), anyCall)),
			errOf(delegation.Issue(h.issuer, k.Public(), anyCall)), errOf(h.verifier.Hold(ctx, h.chain, k)), errOf(delegation.Prove(h.chain, k, theCall)),
			errOf(delegation.Attenuate(h.chain, k, h.issuer.Public(), anyCall)), h.verifier.SetAnchors([]delegation.Anchor{k.Anchor()}))
	}
	for _, v := range []*delegation.Verifier{nil, {}} {
		errs = append(errs, errOf(v.Hold(ctx, h.chain, h.holder)), errOf(v.Verify(ctx, must(h.root.Prove(ctx, theCall)), theCall)),
			v.SetAnchors([]delegation.Anchor{h.issuer.Anchor()}))
	}
	for _, s := range []delegation.Store{nil, (*delegation.FolderStore)(nil), new(delegation.FolderStore)} {
		errs = append(errs, delegation.Revoke(ctx, s, h.chain.ID()))
	}
	var chain delegation.Chain
	errs = append(errs, errOf(chain.UntrustedLinks()), errOf(h.verifier.Hold(ctx, chain, h.holder)), errOf(delegation.Prove(chain, h.holder, theCall)),
		errOf(delegation.Attenuate(chain, h.holder, h.issuer.Public(), anyCall)), errOf(h.verifier.Verify(ctx, nil, theCall)),
		errOf(delegation.NewVerifier(delegation.Config{})), errOf(delegation.NewKey(nil)))
	for i, err := range errs {
		if err == nil {
			t.Errorf("case %d passed", i)
		}
	}
}
