package audit

import (
	"fmt"
	"slices"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/flow"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/provenance"
)

// totalsKept bounds those that a replay remembers. One that is forgotten starts again from zero.
const totalsKept = 128 << 10

// A total is the charges that still count towards one quota, oldest first.
type total struct {
	name    string
	until   time.Time // when no call can count towards it any more
	sum     int64
	charges []*charge
}

// A charge is what one call added to a total, and the limit that it was then held to.
type charge struct {
	to            *total // nil once it can no longer be refunded
	at            time.Time
	amount, limit int64
}

// A payment is a quota that a call was held to. A proxy's part in the call does not add to its total again.
type payment struct {
	total string
	quota capability.Quota
}

// payments returns all that a call under the token may have made, whatever its tool.
func (c *chain) payments() (paid []payment) {
	for _, l := range c.links {
		for _, q := range limitsOf(l).Quotas {
			paid = append(paid, payment{limit.Total(q, l.ID, c.links[0].Issuer, l.Identity), q})
		}
	}
	return paid
}

func (c *charge) refund() {
	if c.to != nil {
		c.to.sum -= c.amount
		c.amount = 0
	}
}

// fits reports whether the store could have taken c. Calls are logged a little after they are
// charged, and not always in that order, so a recent one under a looser limit may have come later.
func (t *total) fits(c *charge) bool {
	sum := t.sum + c.amount
	for _, other := range slices.Backward(t.charges) {
		if sum <= c.limit || c.at.Sub(other.at) > grace {
			break
		}
		if other.limit > c.limit {
			sum -= other.amount
		}
	}
	return sum <= c.limit
}

// advance lets go of what may have been charged more than per ago. With no window,
// it stays in the sum.
func (t *total) advance(now time.Time, per time.Duration) {
	for len(t.charges) > 0 {
		oldest := t.charges[0]
		if age := now.Sub(oldest.at); per == 0 && age <= grace || per != 0 && age < per-grace {
			return
		}
		t.charges = t.charges[1:]
		if per != 0 {
			oldest.refund()
			oldest.to = nil
		}
	}
}

// checkQuotas adds a call to its totals, and keeps its charges in open.
func (p *replayer) checkQuotas(v *verdict, c *chain, r *provenance.Record, open *openCall, isApproved bool) {
	var caller openCall
	if r.Reason == flow.Proxys || r.Reason == flow.Spared {
		caller, _ = p.open.Get(keyOf(r.Cause))
	}
	tightest := map[string]*charge{}
	quotas := map[string]capability.Quota{}
	until := map[string]time.Time{}
	for _, l := range c.links {
		for _, q := range limitsOf(l).Quotas {
			if q.Tool != r.Tool {
				continue
			}
			name := limit.Total(q, l.ID, c.links[0].Issuer, l.Identity)
			open.paid = append(open.paid, payment{name, q})
			if slices.Contains(caller.paid, payment{name, q}) {
				continue
			}
			if _, isWithheld := r.Withheld[q.Sum]; q.Sum != "" && (isWithheld || r.WithheldArgs != nil) {
				v.lacks(gapArguments)
				continue
			}
			call, _ := capability.ParseCall(r.Tool, exactArgs(r)) // checkTool has failed one that is malformed
			amount, err := q.Amount(call)
			v.fail(err)
			most, askAbove := q.Millionths()
			if askAbove != 0 && !isApproved {
				most = askAbove
			}
			if held := tightest[name]; amount > 0 && (held == nil || most < held.limit) {
				tightest[name], quotas[name] = &charge{at: r.Time, amount: amount, limit: most}, q
				until[name] = lastUse(q, l, r.Time)
			}
		}
	}
	for name, charge := range tightest {
		t, ok := p.totals.Get(name)
		if !ok {
			t = &total{name: name}
		}
		isPaid := slices.ContainsFunc(caller.paid, func(paid payment) bool { return paid.total == name })
		if isPaid && charge.amount <= charge.limit {
			charge.amount = 0
		}
		t.until = later(t.until, until[name])
		t.advance(r.Time, quotas[name].Per)
		if !t.fits(charge) {
			v.fail(fmt.Errorf("it went past the limit of %v", quotas[name]))
			continue // and the sum cannot overflow
		}
		charge.to = t
		t.sum += charge.amount
		t.charges = append(t.charges, charge)
		p.totals.Put(name, t, 1)
		open.charges = append(open.charges, charge)
	}
}

// lastUse returns how long a charge made at some time is worth carrying past an archive.
func lastUse(q capability.Quota, l delegation.Link, at time.Time) time.Time {
	switch {
	case q.Per != 0:
		return at.Add(q.Per)
	case q.By != "":
		return l.Expires.Add(sharedKept)
	}
	return l.Expires
}

func limitsOf(l delegation.Link) capability.Limits {
	if len(l.Limits.Quotas)+len(l.Limits.AskUnless) == 0 {
		return l.Limits
	}
	return limit.Resolve(l.Limits, l.Scope)
}
