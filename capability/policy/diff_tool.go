package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
)

// tool compares one tool's entry, which base does not plainly subsume.
func (c *comparison) tool(name string, args capability.Args) {
	held, had := c.base.Scope.Args(name)
	if had && c.implied(name, held, args) {
		return
	}
	change := Change{
		Name: builtin.ShortName(name), Detail: describeArgs(args), Example: c.toolExample(name, held, args),
	}
	if had {
		change.Detail = describeChanged(held, args)
	}
	change.Possible = change.Example == nil
	c.add(change)
}

// implied finds the narrowings that a token's table of pairs does not, such as a
// list of numbers under a range.
func (c *comparison) implied(name string, held, args capability.Args) bool {
	if len(args) == 0 {
		return passes(c.base.Scope, name, nil)
	}
	widened := maps.Clone(args)
	for arg, constraint := range args {
		if outer, ok := held[arg]; ok && sameConstraint(outer.Or(constraint), outer) {
			widened[arg] = outer
		}
	}
	return subsumed(c.base.Scope, name, widened)
}

func sameConstraint(a, b capability.Constraint) bool {
	x, errA := a.MarshalJSON()
	y, errB := b.MarshalJSON()
	return errA == nil && errB == nil && slices.Equal(x, y)
}

func describeArgs(args capability.Args) string {
	if _, open := args["*"]; open && len(args) == 1 {
		return "calls with any arguments"
	}
	return fmt.Sprintf("calls with %.400s", args)
}

func describeChanged(held, args capability.Args) string {
	was := maps.Clone(held)
	now := maps.Clone(args)
	for arg, constraint := range args {
		if sameConstraint(held[arg], constraint) {
			delete(was, arg)
			delete(now, arg)
		}
	}
	return fmt.Sprintf("arguments %.400s, against %.400s", now, was)
}

// arguments are those of one call.
type arguments map[string]json.RawMessage

func (a arguments) encode() []byte {
	if len(a) == 0 {
		return []byte("{}")
	}
	data, _ := json.Marshal(a) // the values are samples, which are JSON
	return data
}

// with returns a copy in which name has the value, or is left out if that is nil.
func (a arguments) with(name string, value json.RawMessage) arguments {
	out := arguments{}
	maps.Copy(out, a)
	out[name] = value
	if value == nil {
		delete(out, name)
	}
	return out
}

func passes(s capability.Scope, name string, args arguments) bool {
	call, err := capability.ParseCall(name, args.encode())
	return err == nil && s.Check(call) == nil
}

// maxExampleWork bounds the search for one example, in arguments checked.
const maxExampleWork = 200_000

// toolExample starts from a call that the wide side allows, and varies one
// argument at a time.
func (c *comparison) toolExample(name string, held, args capability.Args) *Call {
	names := slices.Concat(slices.Collect(maps.Keys(args)), slices.Collect(maps.Keys(held)), []string{"other"})
	for arg := range held {
		names = append(names, strings.ToUpper(arg)) // refused beside its lookalike
	}
	names = without(distinct(names), []string{"*"})
	s := sampler{c.wide.Scope.Identity()}
	work := 0
	for _, method := range methodSamples(args) {
		first := s.satisfying(args, method)
		for _, arg := range names {
			values := slices.Concat([]json.RawMessage{first[arg], nil}, s.values(args[arg], held[arg]))
			for _, value := range values {
				work += len(first) + 1
				if work > maxExampleWork {
					return nil
				}
				call := first.with(arg, value)
				if passes(c.wide.Scope, name, call) && !passes(c.base.Scope, name, call) {
					return &Call{builtin.ShortName(name), call.encode()}
				}
			}
		}
	}
	return nil
}

// satisfying returns the required arguments, as far as values can be found.
func (s sampler) satisfying(args capability.Args, method json.RawMessage) arguments {
	call := arguments{}.with("method", method)
	for name, constraint := range args {
		if name == "*" || constraint.IsOptional() || call[name] != nil {
			continue
		}
		if value := s.firstAllowed(constraint, s.values(constraint), method); value != nil {
			call[name] = value
		}
	}
	return call
}
