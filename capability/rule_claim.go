package capability

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/writlet/writlet/internal/strictjson"
)

// A claim is an exact string that the token's identity gives. A token holds only the
// name. Until its scope is bound it has no value, and allows nothing.
type claim struct {
	name  string
	value exact
}

func (r claim) allows(v value) bool { return r.value != "" && r.value.allows(v) }

func (r claim) subsumes(child rule) bool {
	c, ok := child.(claim)
	return ok && c == r || r.value != "" && r.value.subsumes(child)
}

// asExact returns the one value of an exact, or of a claim that is bound.
func asExact(r rule) (exact, bool) {
	if c, ok := r.(claim); ok {
		return c.value, c.value != ""
	}
	value, ok := r.(exact)
	return value, ok
}

// Identity returns that to which the scope is bound, as the scope of a link is.
func (s Scope) Identity() Identity {
	return Identity{s.identity.Subject, maps.Clone(s.identity.Claims)}
}

// Claims returns the names that the scope's [Claim] constraints refer to, in order.
func (s Scope) Claims() []string {
	var names []string
	for _, e := range s.entries {
		for _, c := range e.named {
			names = append(names, claimsIn(c.rule)...)
		}
	}
	return newValueSet(names)
}

func claimsIn(r rule) []string {
	if c, ok := r.(claim); ok {
		return []string{c.name}
	}
	return slices.Concat(mapped(partsOf(r), claimsIn)...)
}

// Bind returns the scope for one identity, in which each [Claim] has its value.
// It is an error if id lacks one. Signing and verifying a token do this.
func (s Scope) Bind(id Identity) (Scope, error) {
	bound := Scope{entries: maps.Clone(s.entries), identity: Identity{id.Subject, maps.Clone(id.Claims)}}
	for _, name := range s.Claims() {
		if id.Claim(name) == "" {
			return Scope{}, errNoClaim(name)
		}
	}
	for name, e := range s.entries {
		bound.entries[name] = e.bind(id)
	}
	return bound, nil
}

// ErrNoClaim says that a rule needs a claim, or the subject, and the token was given none.
var ErrNoClaim = errors.New("give it when the token is issued")

func errNoClaim(name string) error {
	if name == Subject {
		return fmt.Errorf("a rule needs the token's %s, which it lacks; %w", Subject, ErrNoClaim)
	}
	return fmt.Errorf("a rule needs the claim %q, which the token lacks; %w", name, ErrNoClaim)
}

func (e entry) bind(id Identity) entry {
	held := e.named
	cloned := false
	for name, c := range held {
		if claimsIn(c.rule) == nil {
			continue
		}
		if !cloned {
			e.named = maps.Clone(held)
			cloned = true
		}
		c.rule = bind(c.rule, id)
		e.named[name] = c
	}
	return e
}

func bind(r rule, id Identity) rule {
	bindPart := func(part rule) rule { return bind(part, id) }
	switch r := r.(type) {
	case claim:
		if form, ok := strictjson.Quote(id.Claim(r.name)); ok && id.Claim(r.name) != "" {
			return claim{r.name, exact(form)}
		}
		return claim{name: r.name}
	case allOf:
		return allOf(mapped(r, bindPart))
	case anyOf:
		return anyOf(mapped(r, bindPart))
	case each:
		return each{bindPart(r.element)}
	case fields:
		return fields{r.bind(id)}
	}
	return r
}
