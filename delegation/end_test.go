package delegation_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/delegation/internal/storetest"
)

// A flakyStore is a memory store that can be made to fail or to hang.
type flakyStore struct {
	delegation.MemoryStore
	down, hung atomic.Bool
}

var errDown = errors.New("down")

func (s *flakyStore) fault(ctx context.Context) error {
	if s.hung.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	if s.down.Load() {
		return errDown
	}
	return nil
}

func (s *flakyStore) Add(ctx context.Context, charges []delegation.Charge) (string, error) {
	if err := s.fault(ctx); err != nil {
		return "", err
	}
	return s.MemoryStore.Add(ctx, charges)
}

func (s *flakyStore) Read(ctx context.Context, names []string) ([]int64, error) {
	if err := s.fault(ctx); err != nil {
		return nil, err
	}
	return s.MemoryStore.Read(ctx, names)
}

// stands fails the test unless each grant is denied for that cause, or stands
// if it is nil.
func stands(t *testing.T, cause error, grants ...*delegation.Grant) {
	t.Helper()
	for i, g := range grants {
		if err := g.Err(t.Context()); !errors.Is(err, cause) || err != nil && !errors.Is(err, capability.ErrDenied) {
			t.Errorf("grant %d: got %v, want %v", i, err, cause)
		}
	}
}

func TestEndReachesDescendantsOnly(t *testing.T) {
	ctx, root := t.Context(), newHost(t, anyCall).root
	child, sibling := must(root.Delegate(ctx, anyCall)), must(root.Delegate(ctx, anyCall))
	grandchild := must(child.Delegate(ctx, anyCall))
	var ran atomic.Int64
	grandchild.OnEnd(func() { ran.Add(1) })
	child.OnEnd(func() { ran.Add(10) })()
	sibling.OnEnd(func() { ran.Add(100) })
	child.End()
	child.End()
	child.OnEnd(func() { ran.Add(1000) })
	if ran.Load() != 1001 {
		t.Errorf("the hooks that ran add up to %d", ran.Load())
	}
	stands(t, delegation.ErrEnded, child, grandchild)
	stands(t, nil, root, sibling)
	says(t, "Delegate", errOf(grandchild.Delegate(ctx, anyCall)), "ended")
	says(t, "Prove", errOf(grandchild.Prove(ctx, theCall)), "ended")
}

func TestEndRacesDelegation(t *testing.T) {
	root := newHost(t, anyCall).root
	var open atomic.Int64
	var started, finished sync.WaitGroup
	started.Add(8)
	for range 8 {
		finished.Go(func() {
			for n := 0; ; n++ {
				child, err := root.Delegate(t.Context(), anyCall)
				if n == 0 {
					started.Done()
				}
				if err != nil {
					return
				}
				open.Add(1)
				child.OnEnd(func() { open.Add(-1) })
				if n%2 == 1 {
					child.End()
				}
			}
		})
	}
	started.Wait()
	root.End()
	if finished.Wait(); open.Load() != 0 {
		t.Errorf("%d children outlived their parent", open.Load())
	}
}

func TestRevoke(t *testing.T) {
	for name, c := range map[string]struct {
		id      func(h host, child delegation.Link) string
		rootToo bool
	}{
		"a link":           {func(_ host, child delegation.Link) string { return child.ID }, false},
		"in upper case":    {func(_ host, child delegation.Link) string { return strings.ToUpper(child.ID) }, false},
		"its holder's key": {func(_ host, child delegation.Link) string { return child.Holder.ID() }, false},
		"the root":         {func(h host, _ delegation.Link) string { return h.chain.ID() }, true},
		"the issuer's key": {func(h host, _ delegation.Link) string { return h.issuer.Public().ID() }, true},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, h, key := t.Context(), newHost(t, anyCall), delegation.GenerateKey()
			child, sibling := must(h.root.Delegate(ctx, anyCall)), must(h.root.Delegate(ctx, anyCall))
			below := must(child.Attenuate(ctx, key.Public(), anyCall))
			grandchild := must(h.verifier.Hold(ctx, below, key))
			stands(t, nil, h.root, child, sibling, grandchild)
			for range 2 {
				check(t, delegation.Revoke(ctx, h.store, c.id(h, child.Links()[1])))
			}
			stands(t, delegation.ErrRevoked, child, grandchild)
			stands(t, map[bool]error{true: delegation.ErrRevoked}[c.rootToo], h.root, sibling)
			says(t, "Hold", errOf(h.verifier.Hold(ctx, below, key)), "revoked")
			says(t, "Verify", errOf(h.verifier.Verify(ctx, must(delegation.Prove(below, key, theCall)), theCall)), "revoked")
		})
	}
	h := newHost(t, anyCall)
	for _, id := range []string{"", h.chain.ID()[:12], h.root.Links()[0].JTI} {
		says(t, id, delegation.Revoke(t.Context(), h.store, id), "neither")
	}
}

func TestAnchorsRotate(t *testing.T) {
	ctx, h, next := t.Context(), newHost(t, anyCall), delegation.GenerateKey()
	chain := must(delegation.Issue(next, h.holder.Public(), with(func(t *delegation.Terms) { t.Issuer = h.issuer.Anchor().Issuer })))
	anchors := []delegation.Anchor{h.issuer.Anchor(), {Issuer: h.issuer.Anchor().Issuer, Key: next.Public()}}
	says(t, "before", errOf(h.verifier.Hold(ctx, chain, h.holder)), "step 3b")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { says(t, "SetAnchors", h.verifier.SetAnchors(anchors), "") })
		wg.Go(func() { says(t, "meanwhile", errOf(h.verifier.Hold(ctx, h.chain, h.holder)), "") })
	}
	wg.Wait()
	renewed := must(h.verifier.Hold(ctx, chain, h.holder))
	says(t, "no anchors", h.verifier.SetAnchors(nil), "at least one")
	stands(t, nil, h.root, renewed)
	check(t, h.verifier.SetAnchors(anchors[1:]))
	stands(t, delegation.ErrRevoked, h.root)
	stands(t, nil, renewed)
	says(t, "a cached chain", errOf(h.verifier.Hold(ctx, h.chain, h.holder)), "step 3b")
}

// The tests below run on a simulated clock.

func TestWatchStopsWork(t *testing.T) {
	for name, c := range map[string]struct {
		stop   func(*testing.T, host)
		cause  error
		within time.Duration
	}{
		"End":    {func(_ *testing.T, h host) { h.root.End() }, delegation.ErrEnded, 0},
		"expiry": {func(_ *testing.T, h host) { time.Sleep(time.Until(h.root.Links()[0].Expires)) }, delegation.ErrExpired, time.Second},
		"Revoke in another process": {func(t *testing.T, h host) {
			storetest.Add(t, h.store, "", storetest.Charge("revoked:"+h.chain.ID(), 1, 1))
		}, delegation.ErrRevoked, time.Second},
		"a store that fails": {func(_ *testing.T, h host) { h.store.down.Store(true) }, errDown, time.Second},
		"a store that hangs": {func(_ *testing.T, h host) { h.store.hung.Store(true) }, context.DeadlineExceeded, 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHost(t, lasting(time.Minute))
				watched, stop := must(h.root.Delegate(t.Context(), anyCall)).Watch(t.Context())
				defer stop()
				time.Sleep(10*time.Second + time.Millisecond)
				check(t, watched.Err())
				c.stop(t, h)
				time.Sleep(c.within)
				if cause := context.Cause(watched); !errors.Is(cause, c.cause) || !errors.Is(cause, capability.ErrDenied) {
					t.Errorf("the cause is %v", cause)
				}
			})
		})
	}
}

func TestAStoreThatIsDownDeniesUntilItIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, h := t.Context(), newHost(t, budgeted(delegation.Usage{capability.Calls: 9}))
		presented := must(h.root.Prove(ctx, theCall))
		for _, want := range []string{"cannot be reached", ""} {
			h.store.down.Store(want != "")
			time.Sleep(time.Second)
			for i, err := range []error{
				h.root.Err(ctx), errOf(h.root.Charge(ctx, delegation.Usage{capability.Calls: 1})), errOf(h.root.Remaining(ctx)),
				errOf(h.verifier.Hold(ctx, h.chain, h.holder)), errOf(h.verifier.Verify(ctx, presented, theCall)),
			} {
				says(t, i, err, want)
			}
		}
	})
}

func TestExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, h := t.Context(), newHost(t, lasting(time.Hour))
		child := must(h.root.Delegate(ctx, lasting(time.Minute)))
		time.Sleep(time.Minute - time.Nanosecond)
		stands(t, nil, child)
		time.Sleep(time.Nanosecond)
		stands(t, delegation.ErrExpired, child)
		stands(t, nil, h.root)
		time.Sleep(time.Hour)
		says(t, "a cached chain", errOf(h.verifier.Hold(ctx, h.chain, h.holder)), "step 3e")
		says(t, "Attenuate", errOf(delegation.Attenuate(h.chain, h.holder, h.issuer.Public(), anyCall)), "expired")
	})
}

func TestTheStoreRemembersForAsLongAsItMatters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lifetime = 90 * 24 * time.Hour
		ctx, one := t.Context(), delegation.Usage{capability.Calls: 1}
		h := newHost(t, with(func(t *delegation.Terms) { t.TTL, t.Limits.Budgets = lifetime, one }))
		revoked := must(h.root.Delegate(ctx, anyCall))
		check(t, delegation.Revoke(ctx, h.store, revoked.ID()))
		must(h.root.Charge(ctx, one))
		presented := must(h.root.Prove(ctx, theCall))
		for second := range 200 {
			if err := errOf(h.verifier.Verify(ctx, presented, theCall)); (err == nil) != (second == 0) {
				t.Fatalf("after %d seconds the proof gave %v", second, err)
			}
			time.Sleep(time.Second)
		}
		time.Sleep(time.Until(revoked.Links()[0].Expires) - time.Second)
		stands(t, delegation.ErrRevoked, revoked)
		says(t, "the budget", errOf(h.root.Charge(ctx, one)), "used up")
		time.Sleep(31 * 24 * time.Hour)
		storetest.Holds(t, h.store, "revoked:"+revoked.ID(), 1)
		if left := must(h.root.Remaining(ctx)); left[capability.Calls] != 1 {
			t.Errorf("the budget is still counted: %v", left)
		}
	})
}
