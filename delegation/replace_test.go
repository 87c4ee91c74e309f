package delegation_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

// A patchyStore fails while it is down.
type patchyStore struct {
	delegation.MemoryStore
	down  atomic.Bool
	reads atomic.Int64
}

func (s *patchyStore) Read(ctx context.Context, names []string) ([]int64, error) {
	s.reads.Add(1)
	if s.down.Load() {
		return nil, errors.New("it is down")
	}
	return s.MemoryStore.Read(ctx, names)
}

func TestAReplacementOutlastsAnOutageAndNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		revoke int // which of the two, if either
		want   error
	}{
		"expiry":          {-1, delegation.ErrExpired},
		"the old revoked": {0, delegation.ErrRevoked},
		"the new revoked": {1, delegation.ErrRevoked},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, key, store := t.Context(), delegation.GenerateKey(), new(patchyStore)
				verifier := must(delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{key.Anchor()}, Store: store}))
				root := must(verifier.Hold(ctx, must(delegation.Issue(key, key.Public(), delegation.Terms{})), key))
				defer root.End()
				old := must(root.Delegate(ctx, delegation.Terms{TTL: time.Minute}))
				both := []*delegation.Grant{old, must(root.Replace(ctx, old, delegation.Terms{}))}

				store.down.Store(true)
				time.Sleep(5 * time.Second)
				store.down.Store(false)
				check(t, errors.Join(both[0].Err(ctx), both[1].Err(ctx)))

				if c.revoke >= 0 {
					check(t, delegation.Revoke(ctx, store, both[c.revoke].ID()))
				} else {
					time.Sleep(time.Minute)
				}
				for i, g := range both {
					if err := g.Err(ctx); !errors.Is(err, c.want) {
						t.Errorf("link %d: %v", i, err)
					}
				}
			})
		})
	}
}

func TestAReplacementStaysTiedOnceAWrongClockIsPutRight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, key, store := t.Context(), delegation.GenerateKey(), new(delegation.MemoryStore)
		var ahead atomic.Int64
		verifier := must(delegation.NewVerifier(delegation.Config{
			Anchors: []delegation.Anchor{key.Anchor()}, Store: store,
			Now: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) },
		}))
		root := must(verifier.Issue(ctx, key, delegation.Terms{}))
		defer root.End()
		old := must(root.Delegate(ctx, delegation.Terms{TTL: time.Hour}))
		replacement := must(root.Replace(ctx, old, delegation.Terms{}))
		ahead.Store(int64(2 * time.Hour))
		time.Sleep(time.Second)
		ahead.Store(0)
		stands(t, nil, old, replacement)

		work, stop := old.Watch(ctx)
		defer stop()
		check(t, delegation.Revoke(ctx, store, replacement.ID()))
		time.Sleep(time.Second)
		if cause := context.Cause(work); !errors.Is(cause, delegation.ErrRevoked) {
			t.Errorf("work under the old link: %v", cause)
		}
	})
}

func TestALinkWithItsOwnBudgetIsNotReplaced(t *testing.T) {
	root := newHost(t, anyCall).root
	defer root.End()
	old := must(root.Delegate(t.Context(), delegation.Terms{Limits: capability.Budget(capability.Calls, 1).Limits}))
	if _, err := root.Replace(t.Context(), old, delegation.Terms{}); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("it has a second budget: %v", err)
	}
}

func TestATasksLinksAreCheckedInOneRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, key, store := t.Context(), delegation.GenerateKey(), new(patchyStore)
		config := delegation.Config{Anchors: []delegation.Anchor{key.Anchor()}, Store: store}
		root := must(must(delegation.NewVerifier(config)).Issue(ctx, key, delegation.Terms{}))
		defer root.End()
		grant := must(root.Delegate(ctx, delegation.Terms{}))
		for range 20 {
			grant = must(root.Replace(ctx, grant, delegation.Terms{}))
		}
		time.Sleep(time.Second)
		store.reads.Store(0)
		check(t, grant.Err(ctx))
		if reads := store.reads.Load(); reads != 1 {
			t.Errorf("it took %d", reads)
		}
	})
}
