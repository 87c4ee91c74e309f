package mcptool_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
)

// termsFor returns those of a policy that also grants the server, all for one subject and conversation.
func (h *hosted) termsFor(rules string) delegation.Terms {
	p, err := policy.Parse("policy.yaml", fmt.Appendf(nil, `{net: {allow: %q}, %s}`, h.host(), rules))
	must(h.t, err)
	scope, err := p.Resolve(h.work)
	must(h.t, err)
	id := capability.Identity{Subject: "user-17", Conversation: "ticket-7"}
	return delegation.Terms{Scope: scope, Limits: p.Request().Limits, Identity: id}
}

func (h *hosted) issue(rules string) context.Context {
	ctx, done, err := h.site.Guard.Issue(h.t.Context(), h.Issuer, h.termsFor(rules), "")
	must(h.t, err)
	h.t.Cleanup(done)
	return ctx
}

// twoRoots returns what calls "echo" at a proxy with one policy, presenting a token with another.
func (h *hosted) twoRoots(own, presented string) func(args string) string {
	w, key := dial(h.issue(own), h.t, h.Proxy, stateless), delegation.GenerateKey()
	chain, err := delegation.Issue(h.Issuer, key.Public(), h.termsFor(presented))
	must(h.t, err)
	return func(args string) string { return w.call("echo", args, presentation(h.t, chain, key, "echo", args)) }
}

func (h *hosted) replays() {
	config := audit.Config{Key: h.Log.PublicKey(), Anchors: []delegation.Anchor{h.Issuer.Anchor()}}
	_, err := audit.Verify(h.t.Context(), h.LogDir(), config)
	must(h.t, err)
}

func summing(limit string) string {
	return `tools: {echo: {args: any, sum: {n: {by: subject, per: 1h, ` + limit + `}}}}`
}

func TestATotalThatBothTokensShareIsChargedOnce(t *testing.T) {
	for _, limits := range [][2]string{{"max: 10", "max: 10"}, {"max: 10", "max: 99"}, {"max: 99", "max: 10"}} {
		t.Run(fmt.Sprint(limits), func(t *testing.T) {
			h := newWaiting(t)
			present := h.twoRoots(summing(limits[0]), summing(limits[1]))
			contains(t, present(`{"n":11}`), "used up")
			lacks(t, present(`{"n":6}`), isError)
			contains(t, present(`{"n":5}`), "used up")
			lacks(t, present(`{"n":4}`), isError)
			contains(t, present(`{"n":1}`), "used up")
			h.replays()
		})
	}
}

func TestASharedTotalIsReplayedOnceAcrossAnArchive(t *testing.T) {
	for _, own := range []string{"max: 10", "max: 11"} {
		t.Run(own, func(t *testing.T) {
			h := newWaiting(t)
			lacks(t, h.twoRoots(summing(own), summing("max: 10"))(`{"n":6}`), isError)
			parts := slices.DeleteFunc(h.Records(provenance.Filter{}), func(r provenance.Record) bool {
				return r.Kind != provenance.KindIntent || r.Tool != "echo"
			})
			_, err := audit.Archive(t.Context(), h.Log, provenance.ArchiveConfig{Before: parts[1].Time, To: t.TempDir()})
			must(t, err)
			isKept := func(part provenance.Record) bool {
				return slices.ContainsFunc(h.Records(provenance.Filter{}), func(r provenance.Record) bool {
					return r.ID == part.ID
				})
			}
			if isKept(parts[0]) || !isKept(parts[1]) {
				t.Fatal("the log was not cut between the call's parts")
			}
			h.replays()
		})
	}
}

func TestAThresholdOfASharedTotalAsksOnce(t *testing.T) {
	const asking = "max: 99, ask_above: 10"
	for _, limits := range [][2]string{{asking, asking}, {asking, "max: 99"}, {"max: 99", asking}} {
		t.Run(fmt.Sprint(limits), func(t *testing.T) {
			h := newWaiting(t)
			present := h.twoRoots(summing(limits[0]), summing(limits[1]))
			lacks(t, present(`{"n":10}`), isError)
			contains(t, present(`{"n":1}`), "waits")
			h.answerAll(t)
			lacks(t, present(`{"n":1}`), isError)
			contains(t, present(`{"n":1}`), "waits")
			h.replays()
		})
	}
}

func TestAShadowTakesBothPartsAtAProxyForOneCall(t *testing.T) {
	const labelled = `tools: {echo: any}, flow: {private: {from: {tools: echo}, then: {}, else: deny}}`
	for _, rules := range []string{summing("max: 10"), labelled} {
		t.Run(rules, func(t *testing.T) {
			h, key := newHosted(t, stateless), delegation.GenerateKey()
			verifier, err := delegation.NewVerifier(delegation.Config{
				Anchors: []delegation.Anchor{key.Anchor()}, Store: new(delegation.MemoryStore),
			})
			must(t, err)
			h.askNobody(func(c *tools.Config) {
				c.Shadow = func(ctx context.Context) (*delegation.Grant, error) {
					return verifier.Issue(ctx, key, h.termsFor(rules))
				}
			})
			present := h.twoRoots(`tools: {echo: any}, limits: {calls: 99}`, `tools: {echo: any}`)
			lacks(t, present(`{"n":10}`), isError)
			lacks(t, h.logged(), "shadow.denied")
			lacks(t, present(`{"n":1}`), isError)
			contains(t, h.logged(), "shadow.denied")
		})
	}
}

func TestRequestsToAServerAreNoCallsUnderALaterToken(t *testing.T) {
	const rules = `tools: {echo: any}, limits: {calls: 2}`
	h := newWaiting(t)
	own := h.issue(rules)
	w := dial(own, t, h.Proxy, stateless)
	must(t, h.site.Guard.Replace(own, tools.GrantFrom(h.issue(rules))))
	lacks(t, w.call("echo", "{}"), isError)
	lacks(t, w.call("echo", "{}"), isError)
	contains(t, w.call("echo", "{}"), "used up")
	h.replays()
}
