package capability

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/writlet/writlet/internal/strictjson"
)

// maxArguments bounds the work and memory that one call can cause.
const maxArguments = 16 << 20

// A Call is a tool's name and arguments, read once so that many scopes can
// check them. Every scope refuses the zero Call.
type Call struct {
	name   string
	args   []value // in order of name
	raw    strictjson.Members
	parsed bool
}

// ParseCall reads the arguments of a call, which must be a JSON object with no
// repeated member at any depth. Empty args stand for no arguments.
func ParseCall(name string, args []byte) (Call, error) {
	if len(args) > maxArguments {
		return Call{}, fmt.Errorf("arguments are larger than the limit of %d MiB", maxArguments>>20)
	}
	call := Call{name: name, parsed: true}
	if len(bytes.TrimSpace(args)) == 0 {
		return call, nil
	}
	m, err := strictjson.Object(args)
	if err != nil {
		return Call{}, fmt.Errorf("arguments: %w", err)
	}
	call.raw = m
	call.args = valuesOf(m)
	return call, nil
}

// valuesOf returns the members of an object, in order of name.
func valuesOf(m strictjson.Members) []value {
	method := methodOf(m)
	return mapped(sortedKeys(m), func(name string) value {
		v := valueOf(m[name])
		v.name = name
		v.method = method
		return v.memoized()
	})
}

// Args returns a copy of each argument, as it was written.
func (c Call) Args() map[string]json.RawMessage {
	args := make(map[string]json.RawMessage, len(c.raw))
	for name, v := range c.raw {
		args[name] = bytes.Clone(v)
	}
	return args
}

// methodOf returns "", which only a rule for any method covers, if the tool
// might read another argument as the method.
func methodOf(args strictjson.Members) string {
	for name := range args {
		if name != "method" && strings.EqualFold(name, "method") {
			return ""
		}
	}
	method, _ := strictjson.String(args["method"])
	return method
}

// narrowestGrant allows this call and, if that is short enough for someone to
// review, no other.
func (c Call) narrowestGrant() *Request {
	if !c.parsed || isEffect(c.name) {
		return nil
	}
	if len(c.args) > reviewable {
		return new(Tool(c.name, AnyArgs()))
	}
	args := Args{}
	for _, v := range c.args {
		args[v.name] = onlyValue(v)
	}
	return new(Tool(c.name, args))
}

// reviewable is the most arguments, and bytes of one, that a grant spells out.
const reviewable = 256

// onlyValue allows just v or, if that cannot be written briefly, anything.
func onlyValue(v value) Constraint {
	if v.name == others || v.size() > reviewable {
		return Anything()
	}
	switch form, ok := v.canonical(); {
	case !ok:
		return Anything()
	case isScalar(form):
		return Constraint{rule: exact(form)}
	default:
		return Constraint{rule: oneOf{form}}
	}
}
