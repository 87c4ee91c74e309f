package capability

import (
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

// A value is one argument of a call.
type value struct {
	name   string
	text   string           // the argument, if it is a string
	raw    strictjson.Value // the argument, if it is anything else
	dir    bool             // text is the path of a folder
	method string           // the call's "method" argument, for URL sets
}

func valueOf(raw strictjson.Value) value {
	if text, ok := strictjson.String(raw); ok {
		return value{text: text}
	}
	return value{raw: raw}
}

func (v value) isText() bool { return v.raw == nil }

// canonical returns the form by which values compare.
func (v value) canonical() (string, bool) {
	if v.isText() {
		return strictjson.Quote(v.text)
	}
	form, err := strictjson.Canonical(v.raw)
	return string(form), err == nil
}

// elements returns the members of an array.
func (v value) elements() (valueSet, bool) {
	set, err := decodeValueSet(v.raw)
	return set, err == nil
}

// A valueSet holds JSON values in canonical form, sorted and distinct.
type valueSet []string

func newValueSet(forms []string) valueSet {
	return slices.Compact(slices.Sorted(slices.Values(forms)))
}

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
	switch r := r.(type) {
	case exact:
		return valueSet{string(r)}, true
	case oneOf:
		return valueSet(r), true
	}
	return nil, false
}

// allowsExact reports whether child is an exact value that parent allows.
func allowsExact(parent, child rule) bool {
	c, ok := child.(exact)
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
