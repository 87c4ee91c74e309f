package capability

import (
	"cmp"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/urlrule"
)

// The constraint types that Writlet adds to the draft's. Each accepts itself
// and an exact value as a child.
type (
	pathRule    struct{ PathSet }
	programRule struct{ PathSet } // with no exceptions
	urlSet      []urlrule.Rule
	pattern     string
)

func (r pathRule) allows(v value) bool { return v.isText() && r.containsGiven(v.text, v.dir, v.facts) }

func (r pathRule) subsumes(child rule) bool {
	if c, ok := child.(pathRule); ok {
		return r.PathSet.subsumes(c.PathSet)
	}
	return allowsExact(r, child)
}

func (r programRule) allows(v value) bool { return v.isText() && r.Contains(v.text, false) }

func (r programRule) subsumes(child rule) bool {
	if c, ok := child.(programRule); ok {
		return r.PathSet.subsumes(c.PathSet)
	}
	return allowsExact(r, child)
}

func newURLSet(rules []urlrule.Rule) urlSet {
	return slices.Compact(slices.SortedFunc(slices.Values(rules), func(a, b urlrule.Rule) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Scheme, b.Scheme),
			cmp.Compare(a.Path, b.Path), cmp.Compare(a.Method, b.Method))
	}))
}

func (r urlSet) allows(v value) bool {
	request, ok := v.request()
	return ok && request.Within(r)
}

func (r urlSet) subsumes(child rule) bool {
	if c, ok := child.(urlSet); ok {
		return every(c, func(inner urlrule.Rule) bool { return inner.Within(r) })
	}
	return allowsExact(r, child)
}

func (r urlSet) intersect(o urlSet) urlSet {
	var both []urlrule.Rule
	seen := map[urlrule.Rule]bool{}
	for _, b := range o {
		// As every rule of a child is, so that a chain's rules do not multiply.
		if b.Within(r) {
			both = append(both, b)
			continue
		}
		for _, a := range r {
			if c, ok := a.Intersect(b); ok && !seen[c] {
				seen[c] = true
				both = append(both, c)
			}
		}
	}
	return newURLSet(both)
}

// maxMatched bounds the text that a pattern searches, since a token can hold a
// thousand patterns.
const maxMatched = 64 << 10

func (r pattern) allows(v value) bool {
	return v.isText() && len(v.text) <= maxMatched && r.matches(v.text)
}

// A child's "*" is an ordinary character to matches, and no literal part of a
// pattern holds one. So only a "*" of the parent can take it in.
func (r pattern) subsumes(child rule) bool {
	if c, ok := child.(pattern); ok {
		return r.matches(string(c))
	}
	return allowsExact(r, child)
}

func (r pattern) matches(s string) bool {
	parts := strings.Split(string(r), "*")
	s, ok := strings.CutPrefix(s, parts[0])
	if !ok || len(parts) == 1 {
		return ok && s == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, s, ok = strings.Cut(s, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(s, parts[len(parts)-1])
}
