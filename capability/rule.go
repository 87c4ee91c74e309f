package capability

import (
	"cmp"
	"maps"
	"slices"

	"github.com/writlet/writlet/internal/strictjson"
)

// A rule is one constraint type of the token format.
type rule interface {
	// allows is false for a value that the rule cannot evaluate.
	allows(v value) bool
	// subsumes applies the format's table of (parent, child) pairs. It is sound
	// but not complete: a pair outside the table is refused.
	subsumes(child rule) bool
	encode() encoded
	// String gives the rule as a policy file would.
	String() string
}

// A valueSet holds JSON values in canonical form, sorted and distinct.
type valueSet []string

func newValueSet(forms []string) valueSet {
	return slices.Compact(slices.Sorted(slices.Values(forms)))
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

func (s valueSet) has(form string) bool {
	_, found := slices.BinarySearch(s, form)
	return found
}

func (s valueSet) within(outer valueSet) bool { return every(s, outer.has) }

func (s valueSet) allowedBy(r rule) valueSet {
	return filter(s, func(form string) bool { return r.allows(valueOf(strictjson.Value(form))) })
}

// finite returns all the values that r allows, if it lists them.
func finite(r rule) (valueSet, bool) {
	if value, ok := asExact(r); ok {
		return valueSet{string(value)}, true
	}
	values, ok := r.(oneOf)
	return valueSet(values), ok
}

// allowsExact reports whether child is an exact value that parent allows.
func allowsExact(parent, child rule) bool {
	c, ok := asExact(child)
	return ok && parent.allows(valueOf(strictjson.Value(c)))
}

func every[T any](list []T, ok func(T) bool) bool {
	return !slices.ContainsFunc(list, func(v T) bool { return !ok(v) })
}

func filter[T any](list []T, keep func(T) bool) []T {
	var kept []T
	for _, v := range list {
		if keep(v) {
			kept = append(kept, v)
		}
	}
	return kept
}
