package capability

import (
	"strings"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/internal/urlrule"
)

// encoded is a constraint as a token holds it.
type encoded struct {
	Type         string             `json:"constraint_type"`
	Optional     bool               `json:"optional,omitzero"`
	Value        strictjson.Value   `json:"value,omitzero"`
	Values       strictjson.Value   `json:"values,omitzero"`
	Excluded     strictjson.Value   `json:"excluded,omitzero"`
	Required     strictjson.Value   `json:"required,omitzero"`
	Allowed      strictjson.Value   `json:"allowed,omitzero"`
	Min          *float64           `json:"min,omitzero"`
	Max          *float64           `json:"max,omitzero"`
	MinInclusive *bool              `json:"min_inclusive,omitzero"`
	MaxInclusive *bool              `json:"max_inclusive,omitzero"`
	Constraints  []encoded          `json:"constraints,omitzero"`
	Roots        []string           `json:"roots,omitzero"`
	Exceptions   []Exception        `json:"exceptions,omitempty"`
	Defaults     shorthand          `json:"defaults,omitzero"`
	Rules        []urlrule.Rule     `json:"rules,omitzero"`
	Pattern      *string            `json:"pattern,omitzero"`
	Regex        *string            `json:"regex,omitzero"`
	Domains      []string           `json:"domains,omitzero"`
	Claim        string             `json:"claim,omitzero"`
	Fields       map[string]encoded `json:"fields,omitzero"`
	Constraint   *encoded           `json:"constraint,omitzero"`
}

func (wildcard) encode() encoded   { return encoded{Type: "wildcard"} }
func (r exact) encode() encoded    { return encoded{Type: "exact", Value: strictjson.Value(r)} }
func (r oneOf) encode() encoded    { return encoded{Type: "one_of", Values: valueSet(r).array()} }
func (r notOneOf) encode() encoded { return encoded{Type: "not_one_of", Excluded: valueSet(r).array()} }
func (r contains) encode() encoded { return encoded{Type: "contains", Required: valueSet(r).array()} }
func (r subset) encode() encoded   { return encoded{Type: "subset", Allowed: valueSet(r).array()} }
func (r allOf) encode() encoded    { return encoded{Type: "all", Constraints: mapped(r, rule.encode)} }
func (r anyOf) encode() encoded    { return encoded{Type: "any", Constraints: mapped(r, rule.encode)} }
func (r urlSet) encode() encoded   { return encoded{Type: "writlet:url_set", Rules: nonNil(r)} }
func (r pattern) encode() encoded  { return encoded{Type: "writlet:pattern", Pattern: new(string(r))} }
func (r regex) encode() encoded    { return encoded{Type: "writlet:regex", Regex: &r.source} }
func (r email) encode() encoded    { return encoded{Type: "writlet:email", Domains: r} }
func (r claim) encode() encoded    { return encoded{Type: "writlet:claim", Claim: r.name} }
func (r fields) encode() encoded   { return encoded{Type: "writlet:fields", Fields: r.entry.encode()} }
func (r each) encode() encoded {
	return encoded{Type: "writlet:each", Constraint: new(r.element.encode())}
}

func (r length) encode() encoded {
	e := encoded{Type: "writlet:length"}
	if r.min != 0 {
		e.Min = new(float64(r.min))
	}
	if r.max != unbounded {
		e.Max = new(float64(r.max))
	}
	return e
}

func (r pathRule) encode() encoded {
	return encoded{Type: "writlet:path_set", Roots: nonNil(r.roots), Exceptions: r.Exceptions()}
}

func (r programRule) encode() encoded {
	return encoded{Type: "writlet:program_set", Roots: nonNil(r.roots)}
}

func (r numberRange) encode() encoded {
	e := encoded{Type: "range"}
	e.Min, e.MinInclusive = r.min.encode()
	e.Max, e.MaxInclusive = r.max.encode()
	return e
}

func (b bound) encode() (at *float64, inclusive *bool) {
	switch {
	case b.absent():
		return nil, nil
	case b.exclusive:
		return &b.at, new(false)
	default:
		return &b.at, nil
	}
}

func (s valueSet) array() strictjson.Value {
	return strictjson.Value("[" + strings.Join(s, ",") + "]")
}

func nonNil[T any](list []T) []T { return append([]T{}, list...) }

func mapped[T, U any](list []T, f func(T) U) []U {
	out := make([]U, len(list))
	for i, v := range list {
		out[i] = f(v)
	}
	return out
}
