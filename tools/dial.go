package tools

import (
	"slices"
	"sync"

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
// the action's effects would be there. ways has, for each way to the host, those of them that a grant
// of the name does not cover. Call it before anything is sent, and go on only if it returns nil.
// The caller logs a refusal.
func (op *Op) Dials(addresses []capability.Effect, ways [][]capability.Effect) error {
	if err := op.labelDial(addresses, slices.Concat(ways...)); err != nil {
		return err
	}
	op.tryShadowOnDial(addresses, ways)
	return nil
}

// newDial takes the names of the labels that the op was the first to bring.
func (op *Op) newDial(rules []capability.FlowRule, first *sync.Map, addresses, special []capability.Effect) *dial {
	d := &dial{addresses: addresses, special: special, brought: map[string]bool{}, anew: map[string]bool{}}
	for _, b := range op.action.step().bearings(rules) {
		if b.cause != "" {
			_, d.brought[b.Name] = first.Load(b.Name)
		}
	}
	return d
}

func (op *Op) labelDial(addresses, special []capability.Effect) error {
	c := op.authority.conversation()
	if len(c.Rules) == 0 || op.carriesCalls() {
		return nil
	}
	d := op.newDial(c.Rules, &op.firstToBring, addresses, special)
	for _, r := range c.Rules {
		if d.cause(r) == "" || d.anew[r.Name] {
			continue
		}
		var err error
		if d.anew[r.Name], err = op.exposure.withdraw(op.ctx, r.Name); err != nil {
			return err
		}
	}
	s := op.action.step()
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
