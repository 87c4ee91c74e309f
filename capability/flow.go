package capability

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Label asks that some reads put a mark on their conversation, which narrows what it may do from then on.
type Label struct {
	Name string
	From Source
	// Then is what may still be done unasked, beside reading files. It has no limits or lifetime.
	Then Request
	// Deny refuses all else. Without it, all else needs an approval.
	Deny bool
}

// Flow asks that labels hold. Those of every link bind, so a child cannot shed one.
func Flow(labels ...Label) Request { return Request{Flow: labels} }

// A FlowRule is a [Label] as a token has it, with real paths.
type FlowRule struct {
	Name string `json:"name"`
	From Source `json:"from"`
	// Then is intersected with the token's scope, once the conversation has the label.
	Then Scope `json:"then"`
	Deny bool  `json:"deny,omitzero"`
}

// maxFlowRules, in one link, bounds the counters that a call reads.
const maxFlowRules = 16

// Flow returns the scope's rules for labels, and where vouched values come from.
func (s Scope) Flow() ([]FlowRule, []Voucher) { return slices.Clone(s.flow), slices.Clone(s.vouchers) }

// WithFlow returns the scope with these in place of its own.
func (s Scope) WithFlow(rules []FlowRule, vouchers []Voucher) (Scope, error) {
	if len(rules) > maxFlowRules || len(vouchers) > maxVouchers {
		return Scope{}, fmt.Errorf("a link has at most %d labels, and %d paths to vouch by", maxFlowRules, maxVouchers)
	}
	s.flow, s.vouchers = slices.Clone(rules), slices.Clone(vouchers)
	for i, r := range rules {
		err := checkName("label", r.Name)
		if err == nil {
			s.flow[i].From, err = r.From.compiled()
		}
		if err == nil && len(r.Then.flow)+len(r.Then.vouchers) > 0 {
			err = errors.New("then cannot have labels of its own, nor vouch")
		}
		if err != nil {
			return Scope{}, fmt.Errorf("the label %.64q: %w", r.Name, err)
		}
	}
	for _, v := range vouchers {
		if err := v.err(); err != nil {
			return Scope{}, err
		}
	}
	return s, nil
}

// checkName is for labels and kinds, which are a part of the names of counters.
func checkName(what, name string) error {
	if checkClaimName(name) != nil || strings.ContainsAny(name, ":/") {
		return fmt.Errorf(`%.80q cannot name a %s: use 1 to %d ASCII letters, digits and "_-."`, name, what, maxClaimName)
	}
	return nil
}

// Check returns nil if a labelled conversation may make a call unasked, which may be the zero
// Call, with those effects. Otherwise it returns a [*Denial].
//
// A built-in tool is judged by its effects alone, unless Then names it.
func (r FlowRule) Check(call Call, effects ...Effect) error {
	if r.Judges(call.name) {
		if err := r.Then.Check(call); err != nil {
			return err
		}
	}
	for _, e := range effects {
		if e.Kind == EffectRead || e.Kind == EffectEnv {
			continue
		}
		if err := r.Then.CheckEffect(e); err != nil {
			return err
		}
	}
	return nil
}

// Judges reports whether [FlowRule.Check] looks at the calls of a tool, and not only at their effects.
func (r FlowRule) Judges(tool string) bool {
	_, isNamed := r.Then.entries[tool]
	return isNamed || tool != "" && !strings.HasPrefix(tool, Reserved)
}

// Equal reports whether two rules are written alike.
func (r FlowRule) Equal(o FlowRule) bool {
	return r.Name == o.Name && r.Deny == o.Deny && r.From.String() == o.From.String() &&
		r.Then.Subsumes(o.Then) == nil && o.Then.Subsumes(r.Then) == nil
}

// String returns l as a policy file has it, under its name.
func (l Label) String() string {
	m := mapping{"from: " + l.From.String(), "then: " + l.Then.String()}
	if l.Deny {
		m.add("else", "deny")
	}
	return m.String()
}
