package capability

import (
	"fmt"
	"slices"
)

// Narrow returns what a child of s gets when it asks for want: the same, less
// the exceptions of s, and in a form that [Scope.Subsumes] accepts. If want asks
// for anything else that s lacks, or the token format cannot say it, the error
// is a [*Denial] that names the excess.
func (s Scope) Narrow(want Scope) (Scope, error) {
	if !s.identity.IsZero() {
		var err error
		if want, err = want.Bind(s.identity); err != nil {
			return Scope{}, err
		}
	}
	child := Scope{entries: make(map[string]entry, len(want.entries)), identity: s.identity}
	for _, name := range want.Names() {
		parent, ok := s.entries[name]
		if !ok {
			return Scope{}, excess(name, notHeld)
		}
		child.entries[name] = parent.fitEntry(want.entries[name])
	}
	if err := s.Subsumes(child); err != nil {
		return Scope{}, err
	}
	return child, nil
}

// fitEntry rewrites what it can of want, and leaves the rest for Subsumes to name.
func (e entry) fitEntry(want entry) entry {
	if want.takesNothing() && e.excess(want) != "" {
		// A closed parent admits no new name, so one of its own has to stand in.
		for _, name := range e.names {
			if r := fit(e.named[name].rule, never); r != nil {
				return newEntry(Args{name: {rule: r, optional: true}}, false)
			}
		}
	}
	named := make(Args, len(want.named))
	for name, c := range want.named {
		if parent, ok := e.named[name]; ok {
			if r := fit(parent.rule, c.rule); r != nil {
				c.rule = r
			}
		}
		named[name] = c
	}
	return newEntry(named, want.open)
}

// fit returns a rule that parent subsumes and that means the same as want, but
// for the parent's path exceptions. It returns nil if it finds none.
func fit(parent, want rule) rule {
	var r rule
	switch p := parent.(type) {
	case pathRule:
		if w, ok := want.(pathRule); ok {
			return ifAny(pathRule{p.Intersect(w.PathSet)}, p.unheldRoot(w.PathSet) == "")
		}
	case allOf:
		if implies(want, p) {
			r = fitClauses(p, want)
		}
	case anyOf:
		r = fitAlternatives(p, want)
	case fields:
		if w, ok := want.(fields); ok {
			r = fields{p.fitEntry(w.entry)}
		}
	case each:
		if w, ok := want.(each); ok {
			element := fit(p.element, w.element)
			r = ifAny(each{element}, element != nil)
		}
	}
	for _, candidate := range append(equivalents(want), r) {
		if candidate != nil && parent.subsumes(candidate) && nesting(candidate) <= maxNesting {
			return candidate
		}
	}
	return nil
}

// equivalents returns rules that mean the same as r, starting with r.
func equivalents(r rule) []rule {
	if values, ok := r.(oneOf); ok && len(values) == 1 && isScalar(values[0]) {
		return []rule{r, exact(values[0])}
	}
	return []rule{r}
}

// fitClauses takes a want that implies parent. A child has to answer each of the parent's
// clauses, and repeats one only where want cannot stand for it: the holder is shown its
// own constraints, and should not learn from them what else the parent may do.
func fitClauses(parent allOf, want rule) allOf {
	var fitted allOf
	for _, clause := range parent {
		if r := fit(clause, want); r != nil {
			clause = r
		}
		fitted = append(fitted, clause)
	}
	for _, clause := range clausesOf(want) {
		if !slices.ContainsFunc(fitted, clause.subsumes) {
			fitted = append(fitted, clause)
		}
	}
	return fitted
}

func fitAlternatives(parent anyOf, want rule) rule {
	var fitted anyOf
next:
	for _, alternative := range alternatives(want) {
		for _, clause := range parent {
			if r := fit(clause, alternative); r != nil && implies(alternative, clause) {
				fitted = append(fitted, r)
				continue next
			}
		}
		return nil
	}
	return fitted
}

func alternatives(r rule) []rule {
	switch r := r.(type) {
	case anyOf:
		return slices.Concat(mapped(r, alternatives)...)
	case oneOf:
		return mapped(r, func(form string) rule { return oneOf{form} })
	}
	return []rule{r}
}

// implies reports whether outer allows all that inner does. It is sound, and
// finds more than the format's table of pairs.
func implies(inner, outer rule) bool {
	if values, ok := finite(inner); ok {
		return len(values.allowedBy(outer)) == len(values)
	}
	if outer.subsumes(inner) || isNever(inner) {
		return true
	}
	switch outer := outer.(type) {
	case allOf:
		return every(outer, func(clause rule) bool { return implies(inner, clause) })
	case anyOf:
		return every(alternatives(inner), func(alternative rule) bool {
			return slices.ContainsFunc(outer, func(clause rule) bool { return implies(alternative, clause) })
		})
	}
	return false
}

// unheldRoot returns a root of want that s does not hold, or "".
func (s PathSet) unheldRoot(want PathSet) string {
	for _, root := range want.roots {
		if !s.coversRoot(root) || !s.Contains(splitRoot(root)) {
			return root
		}
	}
	return ""
}

// widening says how child, which parent does not subsume, goes beyond it.
func widening(arg string, parent, child rule) string {
	if held, ok := parent.(pathRule); ok {
		want := pathsOf(child)
		if root := held.unheldRoot(want); root != "" && held.coversRoot(root) {
			return fmt.Sprintf("%q falls under the parent's %v", root, held.exceptionFor(splitRoot(root)))
		}
		if e := held.droppedBy(want); e != nil && every(want.roots, held.coversRoot) {
			return fmt.Sprintf("the parent's %v is dropped or loosened", e)
		}
	}
	if item := firstExtra(parent, child); item != "" {
		return fmt.Sprintf("%q is not within the parent's %s", item, brief(summary(parent)))
	}
	asked, held := brief(child.String()), brief(parent.String())
	if _, ok := parent.(regex); ok && !isFinite(child) {
		return fmt.Sprintf("argument %q: there is no telling whether %s is within the parent's %s; "+
			`list both under "all"`, arg, asked, held)
	}
	if implies(child, parent) {
		return fmt.Sprintf("argument %q: a token cannot put %s under the parent's %s, though it is narrower; "+
			"restate it in the parent's form", arg, asked, held)
	}
	return fmt.Sprintf("argument %q: %s is not within the parent's %s", arg, asked, held)
}

func isFinite(r rule) bool {
	_, ok := finite(r)
	return ok
}

// firstExtra returns a root or network rule of child that parent lacks, or "".
func firstExtra(parent, child rule) string {
	switch parent := parent.(type) {
	case pathRule, programRule:
		held := pathsOf(parent)
		for _, root := range pathsOf(child).roots {
			if !held.coversRoot(root) {
				return root
			}
		}
	case urlSet:
		rules, _ := child.(urlSet)
		for _, r := range rules {
			if !r.Within(parent) {
				return r.String()
			}
		}
	}
	return ""
}
