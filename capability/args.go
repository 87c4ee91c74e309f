package capability

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/writlet/writlet/internal/strictjson"
)

// Args are the constraints on the arguments of one tool. They are closed: an
// argument that they do not name is refused, so an empty Args allows a call
// with no arguments only. The entry "*": Anything() opens them to others.
type Args map[string]Constraint

// AnyArgs allows all arguments.
func AnyArgs() Args { return Args{others: Anything()} }

const (
	others = "*"
	// In a token an empty map is open, so "no arguments" is written as this
	// optional argument that nothing satisfies.
	noArguments = "writlet:none"
)

var errOthers = errors.New(`"*" can only be a plain wildcard`)

// An entry is Args, checked and put in order.
type entry struct {
	names  []string
	named  map[string]Constraint
	folded map[string]string // if open, the names by their caseless form
	open   bool
}

func newEntry(named map[string]Constraint, open bool) entry {
	if len(named) == 0 && !open {
		named = map[string]Constraint{noArguments: {rule: never, optional: true}}
	}
	e := entry{names: sortedKeys(named), named: named, open: open}
	if open {
		e.folded = make(map[string]string, len(named))
		for _, name := range e.names {
			e.folded[caseless(name)] = name
		}
	}
	return e
}

// caseless is the same for two names exactly when [strings.EqualFold] holds.
func caseless(name string) string {
	return strings.Map(func(r rune) rune {
		for unicode.SimpleFold(r) > r {
			r = unicode.SimpleFold(r)
		}
		return r
	}, name)
}

func (a Args) entry() (entry, error) {
	for name, c := range a {
		if _, ok := strictjson.Quote(name); !ok {
			return entry{}, fmt.Errorf("argument %.64q: its name is not UTF-8", name)
		}
		if err := c.Err(); err != nil {
			return entry{}, fmt.Errorf("argument %.64q: %w", name, err)
		}
	}
	rest, open := a[others]
	if _, isWildcard := rest.rule.(wildcard); open && (!isWildcard || rest.optional) {
		return entry{}, errOthers
	}
	named := maps.Clone(a)
	delete(named, others)
	return newEntry(named, open), nil
}

func (e entry) args() Args {
	a := Args{}
	maps.Copy(a, e.named)
	if e.open {
		a[others] = Anything()
	} else if e.takesNothing() {
		clear(a)
	}
	return a
}

func (e entry) takesNothing() bool {
	c, ok := e.named[noArguments]
	return ok && len(e.named) == 1 && !e.open && c.optional && isNever(c.rule)
}

func decodeEntry(object strictjson.Value, depth int) (entry, error) {
	m, err := strictjson.Object(object)
	if err != nil {
		return entry{}, err
	}
	named := make(map[string]Constraint, len(m))
	open := len(m) == 0
	for _, name := range sortedKeys(m) {
		members, err := strictjson.Object(m[name])
		if err != nil {
			return entry{}, fmt.Errorf("argument %.64q: %w", name, err)
		}
		size := len(members) // decoding takes members out
		c, err := decodeConstraint(members, depth)
		_, isWildcard := c.rule.(wildcard)
		switch {
		case err != nil:
			return entry{}, fmt.Errorf("argument %.64q: %w", name, err)
		case name != others:
			named[name] = c
		case isWildcard && size == 1: // even "optional": false is malformed here
			open = true
		default:
			return entry{}, errOthers
		}
	}
	return newEntry(named, open), nil
}

func (e entry) encode() map[string]encoded {
	out := make(map[string]encoded, len(e.named)+1)
	for name, c := range e.named {
		out[name] = c.encode()
	}
	if e.open && len(out) > 0 {
		out[others] = wildcard{}.encode()
	}
	return out
}

// constraintOn returns what e asks of an argument, or false if e refuses it
// whatever its value. A name that differs from a named one only in case is
// refused, since Go's decoder would read it as that one.
func (e entry) constraintOn(name string) (Constraint, bool) {
	if c, ok := e.named[name]; ok {
		return c, true
	}
	return Anything().Optional(), e.open && e.caseVariant(name) == ""
}

// caseVariant returns a named argument that differs from name at most in case, or "".
func (e entry) caseVariant(name string) string {
	if e.open {
		return e.folded[caseless(name)]
	}
	// A closed entry is asked only to explain a refusal.
	for _, named := range slices.Backward(e.names) {
		if strings.EqualFold(named, name) {
			return named
		}
	}
	return ""
}

// refuses returns the rule that the arguments break, or "". It quotes no
// argument's value, since the rule is logged and a value may be sensitive.
func (e entry) refuses(args []value) (arg, why string) {
	for _, v := range args {
		c, ok := e.constraintOn(v.name)
		switch {
		case !ok && e.caseVariant(v.name) != "":
			return v.name, fmt.Sprintf("argument %.64q differs from %q only in case", v.name, e.caseVariant(v.name))
		case !ok:
			return v.name, fmt.Sprintf("argument %.64q is not granted", v.name)
		case isTooCostly(c.rule, v):
			return v.name, fmt.Sprintf("argument %.64q is larger than the limit of %d KiB for its constraint",
				v.name, maxWork/cost(c.rule)>>10)
		case !c.rule.allows(v):
			return v.name, fmt.Sprintf("argument %.64q %s", v.name, whyRefused(c.rule, v))
		}
	}
	if name, ok := e.missing(args); ok {
		return name, fmt.Sprintf("argument %q is required", name)
	}
	return "", ""
}

// allows is refuses with no message, which would cost more at each level of an object.
func (e entry) allows(args []value) bool {
	_, isMissing := e.missing(args)
	return !isMissing && every(args, func(v value) bool {
		c, ok := e.constraintOn(v.name)
		return ok && !isTooCostly(c.rule, v) && c.rule.allows(v)
	})
}

// missing returns a required argument that is not given.
func (e entry) missing(args []value) (string, bool) {
	byName := func(v value, name string) int { return strings.Compare(v.name, name) }
	for _, name := range e.names {
		if _, given := slices.BinarySearchFunc(args, name, byName); !given && !e.named[name].optional {
			return name, true
		}
	}
	return "", false
}

// whyRefused says why r refuses v, where the rule alone would mislead.
func whyRefused(r rule, v value) string {
	switch r := r.(type) {
	case pathRule:
		if isCleanPath(v.text) && r.inRoots(v.text) {
			return "falls under the " + brief(r.exceptionFor(v.text, v.dir).String())
		}
	case claim:
		if r.value != "" {
			return fmt.Sprintf("must be the token's %s, %s", r.name, printable(string(r.value)))
		}
	case vouched:
		return fmt.Sprintf("must be a value of the kind %q that has been vouched for", string(r))
	case pattern:
		if len(v.text) > maxMatched {
			return fmt.Sprintf("is longer than the limit of %d KiB for a pattern", maxMatched>>10)
		}
	}
	return "must be " + brief(r.String())
}

// excess returns how child might allow more than e, or "" if it cannot.
func (e entry) excess(child entry) string {
	if child.open && !e.open {
		return "the parent does not allow unnamed arguments"
	}
	for _, name := range e.names {
		if _, kept := child.named[name]; !kept && (child.open || !e.named[name].optional) {
			return fmt.Sprintf("the parent's constraint on argument %q is dropped", name)
		}
	}
	for _, name := range child.names {
		c := child.named[name]
		switch p, ok := e.constraintOn(name); {
		case !ok && child.takesNothing():
			return `a token cannot say "no arguments" under these constraints; ` +
				"keep one of the parent's optional arguments"
		case !ok:
			return fmt.Sprintf("the parent does not allow argument %q", name)
		case c.optional && !p.optional:
			return fmt.Sprintf("the parent requires argument %q", name)
		case !p.rule.subsumes(c.rule):
			return widening(name, p.rule, c.rule)
		}
	}
	return ""
}
