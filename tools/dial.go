package tools

import (
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/flow"
)

// A dial is the step from a name that was allowed to its addresses.
type dial struct {
	addresses, special []capability.Effect
	// brought are the labels that the op has brought, each true if it was the first to.
	brought map[string]bool
	// anew are the labels that must judge the name again, since the op is no longer exposed to them.
	anew map[string]bool
}

// Dials puts to the conversation's labels the addresses that the action's host has resolved to, each as
// the action's effects would be there. special are those that a grant of the name does not cover.
// Call it before anything is sent, and go on only if it returns nil. The caller logs a refusal.
func (op *Op) Dials(addresses, special []capability.Effect) error {
	if op.carriesCalls() {
		return nil
	}
	if op.guard.shadow != nil {
		if s := op.guard.shadowOf(op.ctx); s.err == nil {
			_, _ = op.labelShadow(s, step{dial: &dial{addresses: addresses}}) // it only brings labels
		}
	}
	c := op.authority.conversation()
	if len(c.Rules) == 0 {
		return nil
	}
	d := &dial{addresses: addresses, special: special, brought: map[string]bool{}, anew: map[string]bool{}}
	s := op.action.step()
	for _, b := range s.bearings(c.Rules) {
		if b.cause != "" {
			_, d.brought[b.Name] = op.firstToBring.Load(b.Name)
		}
	}
	for _, r := range c.Rules {
		if d.cause(r) == "" || d.anew[r.Name] {
			continue
		}
		var err error
		if d.anew[r.Name], err = op.exposure.withdraw(op.ctx, r.Name); err != nil {
			return err
		}
	}
	s.dial, s.state = d, nil
	return op.goOn(op.doing(slices.Concat(s.effects, special)), s)
}

// cause is "" unless an address brings the label. A name that is excepted is so at all its addresses.
func (d *dial) cause(r capability.FlowRule) string {
	_, isBrought := d.brought[r.Name]
	i := slices.IndexFunc(d.addresses, r.From.HasEffect)
	if isBrought || r.From.Except || i < 0 {
		return ""
	}
	return flow.Cause("", d.addresses[i])
}

// bearing takes the rule's refusal of the name, which has been approved or exposed already.
func (d *dial) bearing(r capability.FlowRule, refusal error) bearing {
	b := bearing{FlowRule: r, cause: d.cause(r)}
	switch {
	case refusal == nil && !d.brought[r.Name]:
		b.refusal = r.Check(capability.Call{}, d.special...)
	case d.anew[r.Name]:
		b.refusal = refusal
	}
	return b
}
