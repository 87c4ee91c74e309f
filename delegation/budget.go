package delegation

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
)

// Usage is an amount of each meter.
type Usage map[capability.Meter]int64

// A budget is one link's cap on one meter.
type budget struct {
	link    *link
	meter   capability.Meter
	limit   int64
	counter string
}

func budgetsOf(links []*link) []budget {
	var budgets []budget
	for _, l := range links {
		for meter, n := range l.limits().Budgets {
			// A tool's name is any text of any length, and a counter's is not.
			name := sha256.Sum256([]byte(meter))
			budgets = append(budgets, budget{l, meter, n, "used:" + l.ID + ":" + hex.EncodeToString(name[:16])})
		}
	}
	slices.SortFunc(budgets, func(a, b budget) int { return strings.Compare(a.counter, b.counter) })
	return budgets
}

// Charge counts usage against the budgets of every link, all or nothing, so
// that delegating never multiplies a budget. If one would be passed, nothing is
// charged and the error matches [ErrExhausted].
//
// Call refund, at most once, only if what was charged for did not happen.
func (g *Grant) Charge(ctx context.Context, usage Usage) (refund func(), err error) {
	if g.isZero() {
		return nil, errNoGrant()
	}
	for _, amount := range usage {
		if amount < 0 {
			return nil, errors.New("usage cannot be negative")
		}
	}
	var charges []Charge
	for _, b := range g.budgets {
		if amount := usage[b.meter]; amount > 0 {
			keep := max(0, b.link.Expires.Sub(g.verifier.now())) + retention
			charges = append(charges, Charge{Counter: b.counter, Amount: amount, Limit: b.limit, Keep: keep})
		}
	}
	if charges == nil {
		return func() {}, nil
	}
	over, err := g.verifier.store.Add(ctx, charges)
	if err != nil {
		return nil, unreachable(err)
	}
	if over != "" {
		return nil, g.exhausted(over, usage)
	}
	return func() {
		for i := range charges {
			charges[i].Amount *= -1
		}
		// A refund that fails leaves less authority, not more.
		_, _ = g.verifier.store.Add(context.WithoutCancel(ctx), charges)
		charges = nil
	}, nil
}

func (g *Grant) exhausted(counter string, usage Usage) error {
	for _, b := range g.budgets {
		if b.counter == counter {
			meter := strings.Replace(string(b.meter), capability.Reserved, "", 1)
			return denied(b.link.ID,
				fmt.Errorf("%w: %d more would pass the limit of %d %s", ErrExhausted, usage[b.meter], b.limit, meter))
		}
	}
	return denied("", ErrExhausted)
}

// Remaining returns what is left of each meter that any link caps.
func (g *Grant) Remaining(ctx context.Context) (Usage, error) {
	if g.isZero() {
		return nil, errNoGrant()
	}
	names := make([]string, len(g.budgets))
	for i, b := range g.budgets {
		names[i] = b.counter
	}
	used, err := g.verifier.read(ctx, names)
	if err != nil {
		return nil, err
	}
	remaining := Usage{}
	for i, b := range g.budgets {
		left := max(0, b.limit-used[i])
		if least, ok := remaining[b.meter]; !ok || left < least {
			remaining[b.meter] = left
		}
	}
	return remaining, nil
}
