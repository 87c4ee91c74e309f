package delegation

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// An ending is whether a grant has been ended, and what is to happen when it is.
type ending struct {
	ended atomic.Bool
	once  sync.Once
	mu    sync.Mutex
	hooks map[*func()]struct{}
	// detach lets go of the parent's hook, once there is nothing left for it to wait on.
	detach func()
}

// Err returns nil while the grant's authority stands. Otherwise it returns a
// denial whose cause is [ErrEnded], [ErrExpired], [ErrRevoked], or the store's
// failure to say. That may be of a grant that it is tied to: see [Grant.EndWith].
func (g *Grant) Err(ctx context.Context) error {
	if g.isZero() {
		return errNoGrant()
	}
	// Noted before the store is read, so that a revocation meanwhile forces another check.
	check := revocationCheck{revocations.Load(), time.Now()}
	var due []*Grant
	for tied := range g.withTied {
		if err := tied.localErr(); err != nil {
			return err
		}
		if !tied.lastCheck.Load().covers(check) {
			due = append(due, tied)
		}
	}
	return checkRevoked(ctx, due, check)
}

// localErr is what is known of the grant's own links without the store.
func (g *Grant) localErr() error {
	for above := g; above != nil; above = above.parent {
		if above.ending.ended.Load() {
			return denied(above.ID(), ErrEnded)
		}
	}
	now := g.verifier.now()
	for _, l := range g.links {
		if !now.Before(l.Expires) {
			return denied(l.ID, fmt.Errorf("%w, at %s", ErrExpired, l.Expires.UTC().Format(time.RFC3339)))
		}
	}
	return nil
}

// End ends the grant, those tied to it and those delegated from them, and returns when all that
// they gave to [Grant.OnEnd] has run. It is local to this process.
func (g *Grant) End() {
	if g.isZero() {
		return
	}
	for _, peer := range g.withPeers() {
		peer.endAndDetach()
	}
}

func (g *Grant) endAndDetach() {
	g.end()
	if g.ending.detach != nil {
		g.ending.detach()
	}
}

func (g *Grant) end() {
	g.ending.once.Do(func() {
		g.ending.mu.Lock()
		g.ending.ended.Store(true)
		hooks := g.ending.hooks
		g.ending.hooks = nil
		g.ending.mu.Unlock()
		// Side by side, so that no child's processes outlast a sibling's slow clean-up.
		var wg sync.WaitGroup
		for hook := range hooks {
			wg.Go(*hook)
		}
		wg.Wait()
	})
}

// OnEnd has f run when the grant is ended, or now if it has been. Calling forget
// cancels that. f must not end this grant, one above it, or one tied to those.
func (g *Grant) OnEnd(f func()) (forget func()) {
	if g.isZero() || !g.ending.add(&f) {
		f()
		return func() {}
	}
	return func() {
		g.ending.mu.Lock()
		defer g.ending.mu.Unlock()
		delete(g.ending.hooks, &f)
	}
}

func (l *ending) add(hook *func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended.Load() {
		return false
	}
	if l.hooks == nil {
		l.hooks = map[*func()]struct{}{}
	}
	l.hooks[hook] = struct{}{}
	return true
}

// Watch returns a context that is cancelled within a second of the grant's
// authority stopping for any reason, with [Grant.Err] as its cause. It is for
// work that goes on after its check. A store that does not answer stops the work
// too, after two seconds more. Call stop when the work is over.
func (g *Grant) Watch(ctx context.Context) (watched context.Context, stop func()) {
	watched, cancel := context.WithCancelCause(ctx)
	forget := g.OnEnd(func() { cancel(g.Err(watched)) })
	// A timer and not a goroutine, since most work is over before it first fires.
	var mu sync.Mutex
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(recheckEvery, func() {
		// A store that hangs must not keep a revoked command running for long.
		const timeout = 2 * time.Second
		asking, done := context.WithTimeout(watched, timeout)
		defer done()
		if err := g.Err(asking); err != nil {
			cancel(err)
		}
		mu.Lock()
		defer mu.Unlock()
		if watched.Err() == nil {
			timer.Reset(recheckEvery)
		}
	})
	return watched, func() {
		cancel(nil)
		forget()
		timer.Stop()
	}
}
