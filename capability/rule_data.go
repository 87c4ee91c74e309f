package capability

import (
	"bytes"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/writlet/writlet/internal/strictjson"
)

// The constraint types for the shape of data. Beside its own type, each accepts
// as a child what [narrows] does, as do regex and email.
type (
	fields struct{ entry }
	each   struct{ element rule }
	length struct{ min, max int64 }
)

// narrows reports whether child lists only values that parent allows, or is an
// "all" with a clause that parent subsumes.
func narrows(parent, child rule) bool {
	if values, ok := finite(child); ok {
		return len(values.allowedBy(parent)) == len(values)
	}
	clauses, ok := child.(allOf)
	return ok && (isNever(child) || slices.ContainsFunc(clauses, parent.subsumes))
}

// allows gives a URL the method that stands beside it in the object, and not the call's.
func (r fields) allows(v value) bool {
	members, err := strictjson.Object(v.raw)
	return err == nil && r.entry.allows(valuesOf(members))
}

func (r fields) subsumes(child rule) bool {
	if c, ok := child.(fields); ok {
		return r.excess(c.entry) == ""
	}
	return narrows(r, child)
}

func (r each) allows(v value) bool {
	return v.everyElement(r.element.allows)
}

func (r each) subsumes(child rule) bool {
	switch c := child.(type) {
	case each:
		return r.element.subsumes(c.element)
	case subset:
		return len(valueSet(c).allowedBy(r.element)) == len(c)
	}
	return narrows(r, child)
}

// everyElement reports whether v is an array, and ok holds for all of it. It keeps
// no list, since an argument may have millions.
func (v value) everyElement(ok func(value) bool) bool {
	if v.raw.Kind() != '[' {
		return false
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(v.raw))
	if _, err := decoder.ReadToken(); err != nil {
		return false
	}
	for decoder.PeekKind() != ']' {
		raw, err := decoder.ReadValue()
		if err != nil {
			return false
		}
		element := valueOf(raw)
		element.method = v.method
		if !ok(element) {
			return false
		}
	}
	return true
}

// unbounded is the max of a length that has none.
const unbounded = math.MaxInt64

func (r length) allows(v value) bool {
	n := int64(utf8.RuneCountInString(v.text))
	count := func(value) bool {
		n++
		return n <= r.max
	}
	return (v.isText() || v.everyElement(count)) && r.min <= n && n <= r.max
}

func (r length) subsumes(child rule) bool {
	if c, ok := child.(length); ok {
		return r.min <= c.min && c.max <= r.max
	}
	return narrows(r, child)
}

// partsOf returns the rules directly within r.
func partsOf(r rule) []rule {
	switch r := r.(type) {
	case allOf:
		return r
	case anyOf:
		return r
	case each:
		return []rule{r.element}
	case fields:
		return mapped(r.names, func(name string) rule { return r.named[name].rule })
	}
	return nil
}
