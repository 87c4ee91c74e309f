package capability

import (
	"math"
	"slices"
)

// The nine constraint types of the AAT draft.
type (
	wildcard    struct{}
	exact       string // a scalar in canonical form
	oneOf       valueSet
	notOneOf    valueSet
	contains    valueSet
	subset      valueSet
	allOf       []rule
	anyOf       []rule
	numberRange struct{ min, max bound }
)

// never is satisfied by nothing. The format has no shorter way to say so.
var never = allOf{exact("false"), exact("true")}

func isNever(r rule) bool {
	clauses, ok := r.(allOf)
	return ok && clauses.subsumes(never) && never.subsumes(clauses)
}

func (wildcard) allows(value) bool  { return true }
func (wildcard) subsumes(rule) bool { return true }

func (r exact) allows(v value) bool {
	form, ok := v.canonical()
	return ok && form == string(r)
}

func (r exact) subsumes(child rule) bool {
	c, ok := asExact(child)
	return ok && c == r
}

func (r oneOf) allows(v value) bool {
	form, ok := v.canonical()
	return ok && valueSet(r).has(form)
}

func (r oneOf) subsumes(child rule) bool {
	values, ok := finite(child)
	return ok && values.within(valueSet(r))
}

// allows looks inside arrays and objects, since many tools take one value or several.
func (r notOneOf) allows(v value) bool {
	parts, ok := v.parts()
	return ok && !slices.ContainsFunc(r, parts.has)
}

func (r notOneOf) subsumes(child rule) bool {
	c, ok := child.(notOneOf)
	return ok && valueSet(r).within(valueSet(c))
}

func (r contains) allows(v value) bool {
	elements, ok := v.elements()
	return ok && valueSet(r).within(elements)
}

func (r contains) subsumes(child rule) bool {
	c, ok := child.(contains)
	return ok && valueSet(r).within(valueSet(c))
}

func (r subset) allows(v value) bool {
	elements, ok := v.elements()
	return ok && elements.within(valueSet(r))
}

func (r subset) subsumes(child rule) bool {
	c, ok := child.(subset)
	return ok && valueSet(c).within(valueSet(r))
}

func (r allOf) allows(v value) bool {
	return every(r, func(clause rule) bool { return clause.allows(v) })
}

func (r allOf) subsumes(child rule) bool {
	c, ok := child.(allOf)
	return ok && every(r, func(clause rule) bool { return slices.ContainsFunc(c, clause.subsumes) })
}

func (r anyOf) allows(v value) bool {
	return slices.ContainsFunc(r, func(clause rule) bool { return clause.allows(v) })
}

func (r anyOf) subsumes(child rule) bool {
	c, ok := child.(anyOf)
	return ok && every(c, func(inner rule) bool {
		return slices.ContainsFunc(r, func(clause rule) bool { return clause.subsumes(inner) })
	})
}

// A bound is one end of a range. An absent one is infinite.
type bound struct {
	at        float64
	exclusive bool
}

func (b bound) absent() bool { return math.IsInf(b.at, 0) }

// reaches reports whether the upper bound b lets through all that o does.
func (b bound) reaches(o bound) bool {
	return b.at > o.at || b.at == o.at && (!b.exclusive || o.exclusive)
}

// negated turns a lower bound into an upper one.
func (b bound) negated() bound { return bound{-b.at, b.exclusive} }

func (r numberRange) covers(o numberRange) bool {
	return r.max.reaches(o.max) && r.min.negated().reaches(o.min.negated())
}

func (r numberRange) allows(v value) bool {
	n, ok := v.number()
	return ok && r.covers(numberRange{bound{at: n}, bound{at: n}})
}

func (r numberRange) subsumes(child rule) bool {
	if c, ok := child.(numberRange); ok {
		return r.covers(c)
	}
	return allowsExact(r, child)
}

func (r numberRange) intersect(o numberRange) (numberRange, bool) {
	if r.max.reaches(o.max) {
		r.max = o.max
	}
	if r.min.negated().reaches(o.min.negated()) {
		r.min = o.min
	}
	return r, r.min.at <= r.max.at
}
