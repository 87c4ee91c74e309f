package capability

import "slices"

// Intersect returns a scope that allows a call only if both scopes do. It
// allows every such call, except where the result would nest too deep, or sets
// an exact value against a rule that depends on the method or on a path being a
// folder: there it allows fewer.
func (s Scope) Intersect(o Scope) Scope {
	both := Scope{entries: map[string]entry{}, identity: s.identity, vouchers: s.vouchers}
	isNew := func(r FlowRule) bool { return !slices.ContainsFunc(s.flow, r.Equal) }
	both.flow = slices.Concat(s.flow, filter(o.flow, isNew))
	for name, a := range s.entries {
		if b, ok := o.entries[name]; ok {
			if e, ok := a.intersect(b); ok {
				both.entries[name] = e
			}
		}
	}
	return both
}

func (e entry) intersect(o entry) (entry, bool) {
	named := map[string]Constraint{}
	open := e.open && o.open
	for _, name := range slices.Concat(e.names, o.names) {
		a, inA := e.constraintOn(name)
		b, inB := o.constraintOn(name)
		c := Constraint{optional: a.optional && b.optional}
		if inA && inB {
			c.rule = intersect(a.rule, b.rule)
		}
		switch {
		case c.rule != nil:
			named[name] = c
		case !c.optional:
			return entry{}, false
		case open: // left unnamed, it would be allowed with any value
			named[name] = Constraint{rule: never, optional: true}
		}
	}
	return newEntry(named, open), true
}

// intersect returns nil where it finds that nothing satisfies both rules.
func intersect(a, b rule) rule {
	// First, so that what the kernel is given does not rest on subsumption.
	if both, ok := intersectAlike(a, b); ok {
		return both
	}
	switch {
	case a.subsumes(b):
		return b
	case b.subsumes(a):
		return a
	}
	if both, ok := intersectListed(a, b); ok {
		return both
	}
	if both, ok := intersectListed(b, a); ok {
		return both
	}
	if both := slices.Concat(clausesOf(a), clausesOf(b)); nesting(both) <= maxNesting {
		return both
	}
	return nil
}

// intersectListed reports false unless a lists its values, and b can judge them without a conversation.
func intersectListed(a, b rule) (rule, bool) {
	values, ok := finite(a)
	if !ok || hasVouched(b) {
		return nil, false
	}
	switch kept := values.allowedBy(b); {
	case len(kept) == 0:
		return nil, true
	case len(kept) == len(values):
		return a, true
	default:
		return oneOf(kept), true
	}
}

// intersectAlike keeps the type of two rules that share one.
func intersectAlike(a, b rule) (rule, bool) {
	switch a := a.(type) {
	case numberRange:
		if b, ok := b.(numberRange); ok {
			return ifAny(a.intersect(b)), true
		}
	case pathRule:
		if b, ok := b.(pathRule); ok {
			both := a.Intersect(b.PathSet)
			return ifAny(pathRule{both}, len(both.roots) > 0), true
		}
	case programRule:
		if b, ok := b.(programRule); ok {
			both := a.Intersect(b.PathSet)
			return ifAny(programRule{both}, len(both.roots) > 0), true
		}
	case urlSet:
		if b, ok := b.(urlSet); ok {
			both := a.intersect(b)
			return ifAny(both, len(both) > 0), true
		}
	}
	return nil, false
}

func ifAny(r rule, allowsSomething bool) rule {
	if !allowsSomething {
		return nil
	}
	return r
}

func clausesOf(r rule) allOf {
	if clauses, ok := r.(allOf); ok {
		return clauses
	}
	return allOf{r}
}

func nesting(r rule) int { return 1 + slices.Max(append(mapped(partsOf(r), nesting), 0)) }
