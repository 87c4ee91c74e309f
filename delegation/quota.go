package delegation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/limit"
)

// A quota is one link's.
type quota struct {
	capability.Quota
	link  *link
	total string
}

func quotasOf(links []*link) []quota {
	var quotas []quota
	for _, l := range links {
		if len(l.Limits.Quotas) == 0 {
			continue
		}
		for _, q := range l.limits().Quotas {
			quotas = append(quotas, quota{q, l, limit.Total(q, l.ID, links[0].Issuer, l.Identity)})
		}
	}
	return quotas
}

// counters returns the charges, with no amount yet, that a call makes now. The first
// is on the counter that holds the most.
func (q quota) counters(now time.Time) []Charge {
	const slack = 2 * clockSkew // for the clocks of other machines
	switch {
	case q.Per == 0 && q.By != "":
		return []Charge{{Counter: q.total}}
	case q.Per == 0:
		return []Charge{{Counter: q.total, Keep: max(0, q.link.Expires.Sub(now)) + slack}}
	}
	var charges []Charge
	for _, w := range limit.Windows(q.total, q.Per, now) {
		charges = append(charges, Charge{Counter: w.Counter, Keep: w.Ends.Sub(now) + slack})
	}
	return charges
}

// claims returns what a call adds to the quota, against the limit that then holds. paid are
// those of [Cost.PaidBy].
func (q quota) claims(cost Cost, paid []quota, now time.Time) ([]claim, error) {
	if slices.ContainsFunc(paid, func(p quota) bool { return p.total == q.total && p.Quota == q.Quota }) {
		return nil, nil
	}
	amount, err := q.Amount(cost.Call)
	if err != nil || amount == 0 {
		return nil, q.link.refused(err)
	}
	most, askAbove := q.Millionths()
	refusal := fmt.Errorf("%w: the limit is %v", ErrExhausted, q.Quota)
	if askAbove != 0 && !cost.IsApproved {
		most = askAbove
		refusal = fmt.Errorf("%w: the limit is %v", ErrNeedsApproval, q.Quota)
	}
	// A payment may have left its window by now, so the amount must also fit alone.
	if amount <= most && slices.ContainsFunc(paid, func(p quota) bool { return p.total == q.total }) {
		amount = 0
	}
	var claims []claim
	for _, c := range q.counters(now) {
		c.Amount, c.Limit = amount, most
		claims = append(claims, claim{c, q.link, refusal})
	}
	return claims, nil
}

// A Balance is what is left of a quota.
type Balance struct {
	capability.Quota
	// Left is a decimal.
	Left string
}

// Balances returns those of every link's quotas, root first.
func (g *Grant) Balances(ctx context.Context) ([]Balance, error) {
	if g.isZero() {
		return nil, errNoGrant()
	}
	if g.quotas == nil {
		return nil, nil
	}
	var names []string
	for _, q := range g.quotas {
		names = append(names, q.counters(g.verifier.now())[0].Counter)
	}
	used, err := g.verifier.read(ctx, names)
	if err != nil {
		return nil, err
	}
	var balances []Balance
	for i, q := range g.quotas {
		most, _ := q.Millionths()
		balances = append(balances, Balance{q.Quota, decimal.New(max(0, most-used[i]), -6).String()})
	}
	return slices.Compact(balances), nil
}
