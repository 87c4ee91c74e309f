package capability

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/theory/jsonpath"

	"github.com/writlet/writlet/internal/strictjson"
)

// A Voucher says that the strings and numbers at a path in a tool's result are values of a kind.
type Voucher struct {
	Kind string `json:"kind"`
	Tool string `json:"tool"`
	// Path is in the syntax of RFC 9535, such as "$[*].email".
	Path string `json:"path"`
}

const (
	maxVouchers    = 32
	maxVoucherPath = 256
)

// Vouch asks that tools' results vouch for values. Only an issuer may.
func Vouch(vouchers ...Voucher) Request { return Request{Vouch: vouchers} }

func (v Voucher) err() error {
	if err := checkName("kind", v.Kind); err != nil {
		return err
	}
	if v.Tool == "" || strings.HasPrefix(v.Tool, Reserved) {
		return fmt.Errorf("the kind %q must come from a tool that is not built in", v.Kind)
	}
	if len(v.Path) > maxVoucherPath {
		return fmt.Errorf("a path to vouch by is at most %d bytes", maxVoucherPath)
	}
	// Each descent multiplies the work by the depth of a result, which a stranger may choose.
	if strings.Count(v.Path, "..") > 1 {
		return fmt.Errorf(`the path %q has ".." more than once`, v.Path)
	}
	if _, err := jsonpath.Parse(v.Path); err != nil {
		return fmt.Errorf("the path %q is not as in RFC 9535: %w", v.Path, err)
	}
	return nil
}

// A Value is a string, or a number as RFC 8785 writes it, taken as one of a kind.
type Value struct{ Kind, Text string }

// Err reports a value that cannot be vouched for.
func (v Value) Err() error {
	const longest = 2048
	if v.Text == "" || len(v.Text) > longest {
		return fmt.Errorf("a vouched value has from 1 to %d bytes", longest)
	}
	return checkName("kind", v.Kind)
}

// Vouched allows only values of a kind that the host gave for the conversation, or that a [Voucher] found.
func Vouched(kind string) Constraint { return validated(vouched(kind).encode(), nil) }

// A vouched is a kind. It allows nothing to a call that has not been told what is vouched for.
type vouched string

func (r vouched) allows(v value) bool {
	return v.isVouched != nil && slices.ContainsFunc(r.candidates(v), v.isVouched)
}

func (r vouched) candidates(v value) (values []Value) {
	if v.isText() {
		values = append(values, Value{string(r), v.text})
	} else if _, isNumber := strictjson.Number(v.raw); isNumber {
		form, _ := v.canonical()
		values = append(values, Value{string(r), form})
	}
	if v.host != "" {
		values = append(values, Value{string(r), v.host})
	}
	return values
}

func (r vouched) subsumes(child rule) bool {
	if c, ok := child.(vouched); ok {
		return c == r
	}
	return narrows(r, child)
}

// Given returns the call, told which values are vouched for.
func (c Call) Given(isVouched func(Value) bool) Call {
	c.args = slices.Clone(c.args)
	for i := range c.args {
		c.args[i].isVouched = isVouched
	}
	return c
}

// maxDoubts bounds what one call has a store look up.
const maxDoubts = 1000

// Doubts returns the values that a call must be [Call.Given] word of, before scopes and
// conditions can judge it. The error is a [*Denial].
func (c Call) Doubts(scopes []Scope, conditions []Condition) ([]Value, error) {
	found := map[Value]bool{}
	add := func(v Value) bool {
		found[v] = true
		return len(found) <= maxDoubts
	}
	for _, s := range scopes {
		s.entries[c.name].doubts(c.args, add)
		for _, r := range s.flow {
			r.Then.entries[c.name].doubts(c.args, add)
		}
	}
	for _, condition := range conditions {
		if condition.Tool == c.name {
			entry{named: condition.Unless}.doubts(c.args, add)
		}
	}
	if len(found) > maxDoubts {
		rule := fmt.Sprintf("it has more than the limit of %d values that must be vouched for", maxDoubts)
		return nil, &Denial{Code: CodeArgument, Name: shortName(c.name), Rule: rule}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b Value) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Text, b.Text))
	}), nil
}

// doubts reports false once add does.
func (e entry) doubts(args []value, add func(Value) bool) bool {
	return every(args, func(v value) bool {
		c, isNamed := e.named[v.name]
		return !isNamed || !hasVouched(c.rule) || isTooCostly(c.rule, v) || doubts(c.rule, v, add)
	})
}

func doubts(r rule, v value, add func(Value) bool) bool {
	switch r := r.(type) {
	case vouched:
		return every(r.candidates(v), add)
	case fields:
		members, _ := strictjson.Object(v.raw)
		return r.doubts(valuesOf(members, nil), add)
	case each:
		return v.raw.Kind() != '[' || v.everyElement(func(element value) bool { return doubts(r.element, element, add) })
	case links:
		return v.everyLink(func(link value) bool { return doubts(r.link, link, add) })
	}
	return every(partsOf(r), func(part rule) bool { return doubts(part, v, add) })
}

func hasVouched(r rule) bool {
	_, ok := r.(vouched)
	return ok || slices.ContainsFunc(partsOf(r), hasVouched)
}
