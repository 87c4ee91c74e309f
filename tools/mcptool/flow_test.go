package mcptool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/pending"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool"
	"github.com/writlet/writlet/tools/nettool"
)

// afterEcho has "echo" bring a label, under which all else is denied.
var afterEcho = capability.Flow(capability.Label{
	Name: "private", From: capability.Source{Tools: []string{"echo"}}, Deny: true,
})

// elsewhere returns a guard that trusts the site's issuer, and has a store of its own.
func (s *site) elsewhere(t *testing.T) *tools.Guard {
	anchors := []delegation.Anchor{s.Issuer.Anchor()}
	verifier, err := delegation.NewVerifier(delegation.Config{Anchors: anchors, Store: new(delegation.MemoryStore)})
	must(t, err)
	guard, err := tools.NewGuard(tools.Config{Verifier: verifier, Log: s.Log, Workspace: s.work})
	must(t, err)
	return guard
}

func (s *site) presenting(t *testing.T) *mcp.ClientSession {
	return connect(t, pipes(start(t.Context(), t, s.server(t))), stateless, nil, mcptool.Present(audience))
}

func TestAServerOnAnotherStoreRefusesATokenWithLabels(t *testing.T) {
	s := newSite(t)
	session := s.presenting(t)
	own := s.Context(grant("send", "echo"), afterEcho)
	lacks(t, call(own, session, "send", "{}"), isError, "failed")
	nothing := func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }
	_, err := tools.WrapJSON(s.Guard, "echo", nothing).Call(own, nil)
	must(t, err)
	_, err = session.ListTools(own, nil)
	must(t, err)

	other := s.elsewhere(t)
	chain, key := s.Issue(grant("send", "echo"), afterEcho)
	ctx, done, err := other.Hold(t.Context(), chain, key)
	must(t, err)
	defer done()
	contains(t, call(ctx, session, "send", "{}"), "share the caller's store")
	_, err = tools.WrapJSON(other, "echo", nothing).Call(ctx, nil)
	must(t, err)
	contains(t, call(ctx, session, "send", "{}"), `the label "private"`)
	s.wantSent(t, 1)
}

func TestAReaderCallsNoServer(t *testing.T) {
	s := newSite(t)
	session := s.presenting(t)
	_, err := s.Guard.Consult(s.Context(grant("send")), "", []string{"done"}, func(ctx context.Context) (string, error) {
		contains(t, call(ctx, session, "send", "{}"), "a reader")
		return "done", nil
	}, grant("send"))
	must(t, err)
	s.wantSent(t, 0)
}

// answerAll says yes to each question that waits, and returns their texts.
func (s *site) answerAll(t *testing.T) (texts string) {
	store := s.Store.(delegation.Lister)
	questions, err := pending.List(t.Context(), store)
	must(t, err)
	for _, q := range questions {
		_, err := pending.Reply(t.Context(), store, q.ID, true, "the desk", s.Issuer)
		must(t, err)
		texts += q.Text
	}
	return texts
}

// newWaiting is newHosted with nobody to ask, and a store that keeps questions.
func newWaiting(t *testing.T) *hosted {
	h := newHosted(t, stateless)
	h.askNobody()
	return h
}

func (h *hosted) askNobody(adjust ...func(*tools.Config)) {
	t := h.t
	verifier, err := delegation.NewVerifier(delegation.Config{
		Anchors: []delegation.Anchor{h.Issuer.Anchor()}, Store: h.Store, Audience: audience,
	})
	must(t, err)
	config := tools.Config{Verifier: verifier, Log: h.Log, Workspace: h.work}
	for _, f := range adjust {
		f(&config)
	}
	h.site.Guard, err = tools.NewGuard(config)
	must(t, err)
	h.Config = mcptool.Config{Guard: h.site.Guard, Audience: audience}
	h.Remote.Transport = nettool.New(h.site.Guard, nettool.Config{})
}

func TestAnAnswerThatWaitsIsGoodOnlyAtItsServer(t *testing.T) {
	h := newWaiting(t)
	staging := h.dial(stateless, grant("echo"), ask("echo"))
	h.Name = "production"
	production := h.dial(stateless, grant("echo"), ask("echo"))
	contains(t, staging.call("echo", "{}"), "waits")
	asked := h.answerAll(t)
	contains(t, production.call("echo", "{}"), "waits")
	lacks(t, staging.call("echo", "{}"), isError)
	contains(t, asked, "hosted")

	config := audit.Config{Key: h.Log.PublicKey(), Anchors: []delegation.Anchor{h.Issuer.Anchor()}}
	result, err := audit.Verify(t.Context(), h.LogDir(), config)
	must(t, err)
	lacks(t, fmt.Sprint(result.Replay.Gaps), "approval")
}

func TestACallThatBothTokensAskAboutCanPass(t *testing.T) {
	h := newWaiting(t)
	w := h.dial(stateless, grant("echo"), ask("echo"))
	chain, key := h.Issue(grant("echo"), ask("echo"))
	present := func() string { return w.call("echo", "{}", presentation(t, chain, key, "echo", "{}")) }
	for range 3 {
		contains(t, present(), "waits")
		h.answerAll(t)
	}
	lacks(t, present(), isError)
}

func TestBothTokensAtAProxyFollowOneCall(t *testing.T) {
	h := newHosted(t, stateless)
	p, err := policy.Parse("policy.yaml", fmt.Appendf(nil, `{net: {allow: %q}, tools: {echo: any, other: any},
  flow: {private: {from: {tools: echo}, then: {tools: {other: {args: {to: {vouched: person}}}}}, else: deny}},
  vouch: {person: [{tool: echo, path: $.to}]}}`, h.host()))
	must(t, err)
	scope, err := p.Resolve(h.work)
	must(t, err)
	key := delegation.GenerateKey()
	issue := func() delegation.Chain {
		chain, err := delegation.Issue(h.Issuer, key.Public(), delegation.Terms{Scope: scope})
		must(t, err)
		return chain
	}
	own, done, err := h.site.Guard.Hold(t.Context(), issue(), key)
	must(t, err)
	t.Cleanup(done)
	w, chain := dial(own, t, h.Proxy, stateless), issue()
	present := func(name, args string) string { return w.call(name, args, presentation(t, chain, key, name, args)) }
	lacks(t, present("echo", `{"to":"ops"}`), isError)
	lacks(t, present("other", `{"to":"ops"}`), isError)
	contains(t, present("other", `{"to":"all"}`), "the label")
	contains(t, present("echo", "{}"), "the label")
	contains(t, w.call("echo", "{}"), "the label")
}

func TestAQuestionAfterItsCallHasEndedWaits(t *testing.T) {
	h := newWaiting(t)
	var job context.Context
	keep := tools.WrapJSON(h.site.Guard, "keep", func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		job = context.WithoutCancel(ctx)
		return nil, nil
	})
	server, err := mcptool.NewServer(mcptool.Config{Guard: h.site.Guard, Elicit: delegation.GenerateKey()}, keep)
	must(t, err)
	lacks(t, dial(h.Context(grant("keep", "send"), ask("send")), t, server, stateless).call("keep", "{}"), isError)
	_, err = h.site.Guard.Begin(job, tools.Action{Tool: "send", Args: []byte("{}")})
	contains(t, fmt.Sprint(err), "waits")
}

func TestAReadIsNotBarredByTheLabelThatItBringsToBothTokens(t *testing.T) {
	h := newHosted(t, stateless)
	p, err := policy.Parse("policy.yaml", fmt.Appendf(nil, `{net: {allow: %q}, tools: {echo: any},
  flow: {private: {from: {tools: echo}, then: {}, else: deny}}}`, h.host()))
	must(t, err)
	scope, err := p.Resolve(h.work)
	must(t, err)
	key := delegation.GenerateKey()
	issue := func(conversation string) delegation.Chain {
		terms := delegation.Terms{Scope: scope, Identity: capability.Identity{Conversation: conversation}}
		chain, err := delegation.Issue(h.Issuer, key.Public(), terms)
		must(t, err)
		return chain
	}
	own, done, err := h.site.Guard.Hold(t.Context(), issue("ours"), key)
	must(t, err)
	t.Cleanup(done)
	w := dial(own, t, h.Proxy, stateless)
	present := func(conversation string) string {
		return w.call("echo", "{}", presentation(t, issue(conversation), key, "echo", "{}"))
	}
	lacks(t, present("ours"), isError)
	contains(t, present("ours"), "the label")
	contains(t, present("another"), "the label")

	config := audit.Config{Key: h.Log.PublicKey(), Anchors: []delegation.Anchor{h.Issuer.Anchor()}}
	result, err := audit.Verify(t.Context(), h.LogDir(), config)
	must(t, err)
	lacks(t, fmt.Sprint(result.Replay.Gaps), "label")
}

func TestAnAnswerThatWaitsIsGoodOnlyAtItsAudience(t *testing.T) {
	h := newWaiting(t)
	nothing := func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }
	chain, key := h.Issue(grant("send"), ask("send"))
	at := func(name string) string {
		verifier, err := delegation.NewVerifier(delegation.Config{
			Anchors: []delegation.Anchor{h.Issuer.Anchor()}, Store: h.Store, Audience: name,
		})
		must(t, err)
		guard, err := tools.NewGuard(tools.Config{Verifier: verifier, Log: h.Log, Workspace: h.work})
		must(t, err)
		send := tools.WrapJSON(guard, "send", nothing)
		server, err := mcptool.NewServer(mcptool.Config{Guard: guard, Audience: name}, send)
		must(t, err)
		call := delegation.Invocation{Tool: "send", Args: []byte("{}"), Audience: name}
		proof, err := delegation.Prove(chain, key, call)
		must(t, err)
		meta := fmt.Sprintf("%q:%s", mcptool.MetaKey, proof)
		return dial(t.Context(), t, server, stateless).call("send", "{}", meta)
	}
	contains(t, at("https://staging.example.com"), "waits")
	h.answerAll(t)
	contains(t, at("https://production.example.com"), "waits")
	lacks(t, at("https://staging.example.com"), isError)
}

func TestAProxysOwnRefusalIsFree(t *testing.T) {
	h := newWaiting(t)
	w := h.dial(stateless, grant("echo"), ask("echo"))
	chain, key := h.Issue(grant("echo"), capability.Budget(capability.CallsTo("echo"), 1))
	present := func() string { return w.call("echo", "{}", presentation(t, chain, key, "echo", "{}")) }
	contains(t, present(), "waits")
	h.answerAll(t)
	lacks(t, present(), isError)
	lacks(t, present(), "waits")

	config := audit.Config{Key: h.Log.PublicKey(), Anchors: []delegation.Anchor{h.Issuer.Anchor()}}
	_, err := audit.Verify(t.Context(), h.LogDir(), config)
	must(t, err)
}

func TestAPresentedCallVouchesToAProxyWithoutLabels(t *testing.T) {
	h := newHosted(t, stateless)
	w := h.dial(stateless, grant("echo"), capability.Tool("other", capability.Args{"to": capability.Vouched("person")}),
		capability.Request{Vouch: []capability.Voucher{{Kind: "person", Tool: "echo", Path: "$.to"}}})
	chain, key := h.Issue(grant("echo", "other"))
	present := func(name, args string) string { return w.call(name, args, presentation(t, chain, key, name, args)) }
	lacks(t, present("echo", `{"to":"ops"}`), isError)
	lacks(t, present("other", `{"to":"ops"}`), isError)
	contains(t, present("other", `{"to":"all"}`), "vouched")
}

// A hookedStore runs next, once, before a reading.
type hookedStore struct {
	delegation.Store
	next atomic.Pointer[func()]
}

func (s *hookedStore) Read(ctx context.Context, counters []string) ([]int64, error) {
	if f := s.next.Swap(nil); f != nil {
		(*f)()
	}
	return s.Store.Read(ctx, counters)
}

// The proxy's first token lacks the tool, and its next asks about it.
func TestAProxyHoldsACallToOneOfItsTokens(t *testing.T) {
	h := newHosted(t, stateless)
	store := &hookedStore{Store: h.Store}
	h.Store = store
	h.askNobody()
	hold := func(requests ...capability.Request) context.Context {
		chain, key := h.Issue(append(requests, capability.Net(h.host()))...)
		ctx, done, err := h.site.Guard.Hold(t.Context(), chain, key)
		must(t, err)
		t.Cleanup(done)
		return ctx
	}
	own, next := hold(grant("other")), tools.GrantFrom(hold(grant("echo"), ask("echo")))
	replace := func() { must(t, h.site.Guard.Replace(own, next)) }
	h.Options = func(string) []tools.Option {
		store.next.Store(&replace)
		return nil
	}
	chain, key := h.Issue(grant("echo"))
	w := dial(own, t, h.Proxy, stateless)
	contains(t, w.call("echo", "{}", presentation(t, chain, key, "echo", "{}")), isError)
}

// newWidening returns a proxy whose tasks are given whatever they ask for.
func newWidening(t *testing.T) *hosted {
	h := newHosted(t, stateless)
	h.askNobody(func(c *tools.Config) {
		c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
	})
	return h
}

func TestALinkAboveBothTokensAtAProxyPaysOnce(t *testing.T) {
	perHour := capability.Limit(capability.Quota{Tool: "echo", Max: 2, Per: time.Hour})
	for _, limit := range []capability.Request{capability.Budget(capability.CallsTo("echo"), 2), perHour} {
		for _, from := range []string{"its earlier link", "its parent"} {
			h := newWidening(t)
			guard := h.site.Guard
			root, _, err := guard.Issue(t.Context(), h.Issuer, h.termsOf(grant("echo", "other"), limit), "")
			must(t, err)
			own, done, err := guard.Delegate(root, "proxy", grant("echo"), capability.Net(h.host()))
			must(t, err)
			t.Cleanup(done)
			giver, key := tools.GrantFrom(own), delegation.GenerateKey()
			if from == "its parent" {
				giver = tools.GrantFrom(root)
			}
			chain, err := giver.Attenuate(t.Context(), key.Public(), delegation.Terms{Scope: giver.Scope()})
			must(t, err)
			must(t, guard.RequestAccess(own, grant("other"), ""))
			w := dial(own, t, h.Proxy, stateless)
			present := func() string { return w.call("echo", "{}", presentation(t, chain, key, "echo", "{}")) }
			lacks(t, present(), isError)
			lacks(t, present(), isError)
			contains(t, present(), "used up")

			config := audit.Config{Key: h.Log.PublicKey(), Anchors: []delegation.Anchor{h.Issuer.Anchor()}}
			_, err = audit.Verify(t.Context(), h.LogDir(), config)
			must(t, err)
		}
	}
}

func (h *hosted) termsOf(requests ...capability.Request) delegation.Terms {
	held := tools.GrantFrom(h.Context(append(requests, capability.Net(h.host()))...))
	return delegation.Terms{Scope: held.Scope(), Limits: held.Links()[0].Limits}
}

func TestRequestsToAServerAreNoCallsAfterMoreAccess(t *testing.T) {
	h := newWidening(t)
	root, _, err := h.site.Guard.Issue(t.Context(), h.Issuer, h.termsOf(grant("echo", "other")), "")
	must(t, err)
	own, done, err := h.site.Guard.Delegate(root, "proxy",
		grant("echo"), capability.Net(h.host()), capability.Budget(capability.Calls, 3))
	must(t, err)
	t.Cleanup(done)
	w := dial(own, t, h.Proxy, stateless) // connecting is the first
	must(t, h.site.Guard.RequestAccess(own, grant("other"), ""))
	lacks(t, w.call("echo", "{}"), isError)
	lacks(t, w.call("other", "{}"), isError)
	contains(t, w.call("echo", "{}"), "used up")
}
