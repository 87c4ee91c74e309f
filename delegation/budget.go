package delegation

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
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
	return budgets
}

// A Cost is all that one action counts against.
type Cost struct {
	// Usage counts against budgets, and Call, unless it is zero, against quotas.
	Usage Usage
	Call  capability.Call
	// IsApproved lets the call take a total past its [capability.Quota.AskAbove].
	IsApproved bool
	// PaidBy, if not nil, has spent the same for this very call. The budgets and totals that it shares
	// are not charged again, but a total must still be within any limit that PaidBy lacks.
	PaidBy *Grant
}

// A claim is a charge, with the link that asks for it and what to say if it does not fit.
// One with no amount has been paid, and its counter need only be within the limit.
type claim struct {
	Charge
	link    *link
	refusal error
}

// claims returns one for each counter, in order. Of links that share one, the tightest decides.
func (g *Grant) claims(cost Cost) ([]claim, error) {
	if g.isZero() {
		return nil, errNoGrant()
	}
	for _, amount := range cost.Usage {
		if amount < 0 {
			return nil, errors.New("usage cannot be negative")
		}
	}
	now := g.verifier.now()
	var paidBudgets []budget
	var paidQuotas []quota
	if cost.PaidBy != nil {
		paidBudgets, paidQuotas = cost.PaidBy.budgets, cost.PaidBy.quotas
	}
	var claims []claim
	for _, b := range g.budgets {
		isPaid := slices.ContainsFunc(paidBudgets, func(paid budget) bool { return paid.counter == b.counter })
		if amount := cost.Usage[b.meter]; amount > 0 && !isPaid {
			meter := strings.Replace(string(b.meter), capability.Reserved, "", 1)
			claims = append(claims, claim{
				Charge{b.counter, amount, b.limit, max(0, b.link.Expires.Sub(now)) + retention}, b.link,
				fmt.Errorf("%w: %d more would pass the limit of %d %s", ErrExhausted, amount, b.limit, meter),
			})
		}
	}
	for _, q := range g.quotas {
		more, err := q.claims(cost, paidQuotas, now)
		if err != nil {
			return nil, err
		}
		claims = append(claims, more...)
	}
	slices.SortFunc(claims, func(a, b claim) int {
		return cmp.Or(strings.Compare(a.Counter, b.Counter), cmp.Compare(a.Limit, b.Limit))
	})
	return slices.CompactFunc(claims, func(a, b claim) bool { return a.Counter == b.Counter }), nil
}

// Charge is [Grant.Spend] for usage alone.
func (g *Grant) Charge(ctx context.Context, usage Usage) (refund func(), err error) {
	return g.Spend(ctx, Cost{Usage: usage})
}

// Spend counts a cost against the budgets and quotas of every link, all or nothing, so
// that delegating never multiplies one. If one would be passed, nothing is charged and
// the error matches [ErrExhausted] or [ErrNeedsApproval].
//
// Call refund, at most once, only if what was charged for did not happen.
func (g *Grant) Spend(ctx context.Context, cost Cost) (refund func(), err error) {
	claims, err := g.claims(cost)
	if err != nil {
		return nil, err
	}
	if isPaid := func(c claim) bool { return c.Amount == 0 }; slices.ContainsFunc(claims, isPaid) {
		if err := g.fits(ctx, claims); err != nil { // which a store checks only as it adds
			return nil, err
		}
		claims = slices.DeleteFunc(claims, isPaid)
	}
	if len(claims) == 0 {
		return func() {}, nil
	}
	charges := make([]Charge, len(claims))
	for i, c := range claims {
		charges[i] = c.Charge
	}
	return g.add(ctx, claims, charges)
}

// add makes the charges, all or none. The claims say why one does not fit.
func (g *Grant) add(ctx context.Context, claims []claim, charges []Charge) (refund func(), err error) {
	over, err := g.verifier.store.Add(ctx, charges)
	if err != nil {
		return nil, unreachable(err)
	}
	if i := slices.IndexFunc(claims, func(c claim) bool { return c.Counter == over }); i >= 0 {
		return nil, denied(claims[i].link.ID, claims[i].refusal)
	} else if over != "" {
		return nil, denied("", ErrExhausted)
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

// Owe counts usage that has already happened against the budgets of every link, even past them.
func (g *Grant) Owe(ctx context.Context, usage Usage) error {
	claims, err := g.claims(Cost{Usage: usage})
	if err != nil || claims == nil {
		return err
	}
	charges := make([]Charge, len(claims))
	for i, c := range claims {
		// To owe more than a whole budget would change nothing, and could overflow.
		charges[i] = Charge{c.Counter, min(c.Amount, c.Limit), math.MaxInt64, c.Keep}
	}
	if _, err := g.verifier.store.Add(ctx, charges); err != nil {
		return unreachable(err)
	}
	return nil
}

// Affords returns what [Grant.Spend] would just now, and charges nothing. It is
// for sparing a person a question, and promises nothing.
func (g *Grant) Affords(ctx context.Context, cost Cost) error {
	claims, err := g.claims(cost)
	if err != nil || claims == nil {
		return err
	}
	return g.fits(ctx, claims)
}

func (g *Grant) fits(ctx context.Context, claims []claim) error {
	names := make([]string, len(claims))
	for i, c := range claims {
		names[i] = c.Counter
	}
	used, err := g.verifier.read(ctx, names)
	if err != nil {
		return err
	}
	var passed claim // every threshold, since an approval is of them all
	for i, c := range claims {
		switch {
		case c.Amount <= c.Limit-used[i]:
		case !errors.Is(c.refusal, ErrNeedsApproval):
			return denied(c.link.ID, c.refusal)
		case passed.refusal == nil:
			passed = c
		case !strings.Contains(passed.refusal.Error(), c.refusal.Error()):
			passed.refusal = fmt.Errorf("%w; and %w", passed.refusal, c.refusal)
		}
	}
	if passed.refusal != nil {
		return denied(passed.link.ID, passed.refusal)
	}
	return nil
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
