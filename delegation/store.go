package delegation

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"
)

// A Store keeps named counters. Revocations, budgets and single-use ids are all
// counters, so verifiers that share a store share those. Any error denies.
type Store interface {
	// Add applies all the charges or none, atomically with respect to every
	// other user of the store, and durably before it returns. If a positive
	// charge would take its counter past its limit, Add changes nothing and
	// returns that counter's name. No counter appears twice in one call. After
	// an error, the charges may or may not have been applied.
	Add(ctx context.Context, charges []Charge) (over string, err error)
	// Read returns the value of each counter: 0 for one that is not kept.
	Read(ctx context.Context, counters []string) ([]int64, error)
}

// A Lister is a [Store] that can also keep questions for a later approval, and a task's later
// links, in the names of counters. Each of Writlet's own stores is one.
type Lister interface {
	Store
	// List returns, in any order, the names of the counters above zero that begin with prefix.
	List(ctx context.Context, prefix string) ([]string, error)
}

// A Charge is a change to one counter.
type Charge struct {
	// Counter is any UTF-8 text with no NUL, of up to 256 bytes.
	Counter string
	// Amount is negative for a refund, which stops at zero.
	Amount, Limit int64
	// Keep is the least time from now for which the counter must be kept. After
	// the latest such time, it is dropped. Zero means for ever, or until a refund
	// leaves nothing of it.
	Keep time.Duration
}

// useOnce records a single-use id for at least keep, and reports whether it had been used.
func (v *Verifier) useOnce(ctx context.Context, prefix, id string, keep time.Duration) (used bool, err error) {
	// The id is hashed because its signer chose it, and a counter's name is bounded.
	counter := fmt.Sprintf("%s%x", prefix, sha256.Sum256([]byte(id)))
	over, err := v.store.Add(ctx, []Charge{{Counter: counter, Amount: 1, Limit: 1, Keep: keep}})
	if err != nil {
		return false, unreachable(err)
	}
	return over != "", nil
}

func unreachable(err error) error {
	return denied("", fmt.Errorf("%w: %w", errUnreachable, err))
}

// A MemoryStore is a [Store] for one process, which forgets all when that ends.
// The zero MemoryStore is ready to use.
type MemoryStore struct {
	mu sync.Mutex
	table
	swept int // how many were left by the last sweep
}

// Add implements [Store].
func (s *MemoryStore) Add(ctx context.Context, charges []Charge) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	changed, over := s.counters.charged(charges, now)
	for name, c := range changed {
		s.set(name, c)
	}
	if len(s.counters) > 2*s.swept {
		s.sweep(now)
		s.swept = len(s.counters)
	}
	return over, nil
}

// Read implements [Store].
func (s *MemoryStore) Read(ctx context.Context, names []string) ([]int64, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counters.read(names, time.Now()), nil
}

// List implements [Lister].
func (s *MemoryStore) List(ctx context.Context, prefix string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.list(prefix, time.Now()), ctx.Err()
}

type counter struct {
	value int64
	until time.Time // zero for ever
}

func (c counter) expired(now time.Time) bool { return !c.until.IsZero() && now.After(c.until) }

type counters map[string]counter

// charged returns the counters that the charges change, or the one that they
// would take over its limit.
func (cs counters) charged(charges []Charge, now time.Time) (changed counters, over string) {
	changed = make(counters, len(charges))
	for _, charge := range charges {
		c, ok := cs[charge.Counter]
		if !ok || c.expired(now) {
			c = counter{until: now}
		}
		if charge.Amount > 0 && charge.Amount > max(0, charge.Limit)-c.value {
			return nil, charge.Counter
		}
		c.value = max(0, c.value+charge.Amount)
		until := now.Add(charge.Keep)
		if charge.Keep == 0 {
			c.until = time.Time{}
		} else if c.expired(until) {
			c.until = until
		}
		if charge.Amount < 0 && c.value == 0 && c.until.IsZero() {
			// Not at once: a process that had yet to read this would take it to be lost, and put it back.
			c.until = now.Add(retention)
		}
		changed[charge.Counter] = c
	}
	return changed, ""
}

func (cs counters) read(names []string, now time.Time) []int64 {
	values := make([]int64, len(names))
	for i, name := range names {
		if c := cs[name]; !c.expired(now) {
			values[i] = c.value
		}
	}
	return values
}
