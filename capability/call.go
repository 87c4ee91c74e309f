package capability

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/writlet/writlet/internal/strictjson"
)

// maxArguments bounds the work and memory that one call can cause.
const maxArguments = 16 << 20

// A Call is a tool's name and arguments, read once so that many scopes can
// check them. Every scope refuses the zero Call.
type Call struct {
	name   string
	args   []value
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
	method, _ := strictjson.String(m["method"])
	for _, name := range slices.Sorted(maps.Keys(m)) {
		v := valueOf(m[name])
		v.name, v.method = name, method
		call.args = append(call.args, v)
	}
	return call, nil
}

// narrowestGrant allows this call and, long values aside, no other.
func (c Call) narrowestGrant() *Request {
	if !c.parsed || isEffect(c.name) {
		return nil
	}
	args := Args{}
	for _, v := range c.args {
		args[v.name] = onlyValue(v)
	}
	return new(Tool(c.name, args))
}

func onlyValue(v value) Constraint {
	const longest = 256 // past this, nobody could review the grant
	if v.name == others || len(v.text)+len(v.raw) > longest {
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
