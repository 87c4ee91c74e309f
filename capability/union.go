package capability

import (
	"cmp"
	"slices"
)

// Or returns a constraint that allows what c or o does, in its simplest form. It
// is optional if either is.
func (c Constraint) Or(o Constraint) Constraint {
	if err := cmp.Or(c.Err(), o.Err()); err != nil {
		return Constraint{err: err}
	}
	a, aListed := finite(c.rule)
	b, bListed := finite(o.rule)
	either := c
	switch {
	case implies(o.rule, c.rule):
	case implies(c.rule, o.rule):
		either = o
	case aListed && bListed:
		either.rule = oneOf(newValueSet(slices.Concat(a, b)))
	default:
		either = AnyOf(Constraint{rule: c.rule}, Constraint{rule: o.rule})
	}
	either.optional = c.optional || o.optional
	return either
}
