package delegation_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

func TestRecallAllowsOnlyChangesUntilRevokedOrForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := must(capability.NewPathSet([]string{"/work/"}))
		h := newHost(t, with(func(terms *delegation.Terms) {
			effects := capability.Effects{Read: files, Write: files, Delete: files, Env: []string{"CI"}}
			terms.TTL, terms.Scope = time.Hour, must(effects.Scope(map[string]capability.Args{"t": capability.AnyArgs()}))
		}))
		h.root.End()
		time.Sleep(29 * 24 * time.Hour)
		g := must(h.verifier.Recall(t.Context(), h.chain))
		for e, want := range map[capability.Effect]bool{
			{Kind: capability.EffectWrite, Target: "/work/a"}:  true,
			{Kind: capability.EffectDelete, Target: "/work/a"}: true,
			{Kind: capability.EffectWrite, Target: "/other"}:   false,
			{Kind: capability.EffectRead, Target: "/work/a"}:   false,
			seeCI: false,
		} {
			if err := g.CheckEffect(e); (err == nil) != want {
				t.Errorf("%v: %v", e, err)
			}
		}
		if _, err := g.Delegate(t.Context(), delegation.Terms{}); err == nil || g.Check(must(capability.ParseCall("t", theCall.Args))) == nil {
			t.Error("a recalled grant delegated, or called a tool")
		}
		if _, err := h.verifier.Hold(t.Context(), h.chain, h.holder); !errors.Is(err, delegation.ErrExpired) {
			t.Errorf("holding a recalled chain: %v", err)
		}
		if _, err := newHost(t, anyCall).verifier.Recall(t.Context(), h.chain); err == nil {
			t.Error("another issuer's chain was recalled")
		}
		time.Sleep(2 * 24 * time.Hour)
		if _, err := h.verifier.Recall(t.Context(), h.chain); !errors.Is(err, delegation.ErrExpired) {
			t.Errorf("after its counters may have gone: %v", err)
		}
	})
}

func TestChargeOnceGoesByItsReceipt(t *testing.T) {
	g := newHost(t, budgeted(map[capability.Meter]int64{capability.FilesDeleted: 10})).root
	charge := func(receipt string, amount, left int64) (func(), error) {
		t.Helper()
		refund, err := g.ChargeOnce(t.Context(), receipt, delegation.Usage{capability.FilesDeleted: amount})
		if got := must(g.Remaining(t.Context()))[capability.FilesDeleted]; got != left {
			t.Errorf("%d for %q left %d, want %d", amount, receipt, got, left)
		}
		return refund, err
	}
	refund := must(charge("a", 6, 4))
	must(charge("a", 6, 4))
	for range 2 {
		if _, err := charge("b", 6, 4); !errors.Is(err, delegation.ErrExhausted) {
			t.Errorf("another receipt: %v", err)
		}
	}
	refund()
	must(charge("a", 6, 4))
	must(charge("a", 1, 4))
	refund = must(charge("a", 9, 1))
	if _, err := charge("a", 11, 1); !errors.Is(err, delegation.ErrExhausted) {
		t.Errorf("more than is left: %v", err)
	}
	refund()
	must(charge("a", 7, 3))
}
