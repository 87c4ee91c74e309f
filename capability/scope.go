package capability

import (
	"errors"
	"fmt"
	"strings"

	"github.com/writlet/writlet/internal/strictjson"
)

// Reserved begins the name, in a token, of every effect and built-in tool. No
// other tool may take such a name. People see names without it.
const Reserved = "writlet:"

// A Scope is the tools and effects that may be used, and with what arguments.
// The zero Scope allows nothing.
//
// Names compare byte for byte, and values by their RFC 8785 form. A child may drop tools. It may
// name a new argument only under a parent's "*", have "*" only if the parent does, and drop an
// argument only if that was optional and the child has no "*". It cannot make a required argument
// optional, and optional cannot appear inside all or any. Under the draft's constraints, it may
// have:
//
//   - wildcard: any constraint.
//   - exact: the same.
//   - range, one_of: a narrower one, or an exact inside it.
//   - not_one_of, contains: one of more values; subset: one of fewer.
//   - all: an all in which each parent clause subsumes some clause.
//   - any: an any whose every clause some parent clause subsumes.
//
// Every other pair is refused, even a true narrowing, so [Scope.Narrow] rewrites a request into an
// accepted form where it finds one. Subsumption costs at most the product of the two scopes' sizes.
// A large argument is read a fixed number of times, however many clauses examine it.
type Scope struct {
	entries  map[string]entry
	identity Identity // set by Bind

	flow     []FlowRule
	vouchers []Voucher
}

// NewScope returns the scope that allows each named tool or effect within its Args.
func NewScope(grants map[string]Args) (Scope, error) {
	s := Scope{entries: make(map[string]entry, len(grants))}
	for _, name := range sortedKeys(grants) {
		e, err := grants[name].entry()
		if _, isText := strictjson.Quote(name); !isText {
			err = errors.New("its name is not UTF-8")
		}
		if err == nil {
			err = checkEffectShape(name, e)
		}
		if err != nil {
			return Scope{}, fmt.Errorf("%.80q: %w", name, err)
		}
		s.entries[name] = e
	}
	return s, nil
}

// ParseScope reads the "tools" object of a token. Anything in it that is not
// understood is an error.
func ParseScope(data []byte) (Scope, error) {
	m, err := strictjson.Object(data)
	if err != nil {
		return Scope{}, err
	}
	s := Scope{entries: make(map[string]entry, len(m))}
	decoded := map[string]entry{} // by text: the paths to write are usually those to delete
	for _, name := range sortedKeys(m) {
		e, isDecoded := decoded[string(m[name])]
		if !isDecoded {
			e, err = decodeEntry(m[name], 1)
			decoded[string(m[name])] = e
		}
		if err == nil {
			err = checkEffectShape(name, e)
		}
		if err != nil {
			return Scope{}, fmt.Errorf("%.80q: %w", name, err)
		}
		s.entries[name] = e
	}
	return s, nil
}

// MarshalJSON returns a form that [ParseScope] reads, with everything spelt out.
// It has the tools and effects, and not [Scope.Flow].
func (s Scope) MarshalJSON() ([]byte, error) { return strictjson.Marshal(s.encode()) }

// UnmarshalJSON is [ParseScope].
func (s *Scope) UnmarshalJSON(data []byte) (err error) {
	*s, err = ParseScope(data)
	return err
}

// MarshalToken returns the form that tokens have, which names the defaults in its effects' paths.
func (s Scope) MarshalToken() ([]byte, error) {
	entries := s.encode()
	for name, args := range entries {
		for arg, e := range args {
			if isEffect(name) && e.Type == "writlet:path_set" {
				args[arg] = abbreviated(e, name == string(EffectExec))
			}
		}
	}
	return strictjson.Marshal(entries)
}

func (s Scope) encode() map[string]map[string]encoded {
	out := make(map[string]map[string]encoded, len(s.entries))
	for name, e := range s.entries {
		out[name] = e.encode()
	}
	return out
}

// Names returns the names of the scope's tools and effects, in order, as a
// token has them.
func (s Scope) Names() []string { return sortedKeys(s.entries) }

// Args returns a copy of the constraints on a name, if the scope has it.
func (s Scope) Args(name string) (Args, bool) {
	e, ok := s.entries[name]
	if !ok {
		return nil, false
	}
	return e.args(), true
}

// Check returns nil if the scope allows the call, and otherwise a [*Denial].
func (s Scope) Check(call Call) error {
	code, arg, rule := CodeNotGranted, "", "it is not granted"
	if e, ok := s.entries[call.name]; ok && call.parsed {
		code = CodeArgument
		arg, rule = e.refuses(call.args)
		if rule == "" {
			return nil
		}
	}
	d := &Denial{Code: code, Name: shortName(call.name), Arg: arg, Rule: rule}
	// Nobody is to be told to ask for another's tenant.
	if claimsIn(s.entries[call.name].named[arg].rule) == nil {
		d.Missing = call.narrowestGrant()
	}
	return d
}

// Subsumes returns nil if a link with scope s may have a child with that scope,
// and otherwise a [*Denial] that names the excess. It follows the token
// format's table of pairs, which refuses some true narrowings; [Scope.Narrow]
// finds a form that passes.
func (s Scope) Subsumes(child Scope) error {
	for _, name := range child.Names() {
		e, ok := s.entries[name]
		if !ok {
			return excess(name, notHeld)
		}
		if rule := e.excess(child.entries[name]); rule != "" {
			return excess(name, rule)
		}
	}
	return nil
}

const notHeld = "the parent does not have it"

func excess(name, rule string) error {
	return &Denial{Code: CodeNotGranted, Name: "delegating " + shortName(name), Rule: rule}
}

func shortName(name string) string { return strings.TrimPrefix(name, Reserved) }
