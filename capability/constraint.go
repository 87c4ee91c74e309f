package capability

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/go-json-experiment/json"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/internal/urlrule"
)

// A Constraint limits one argument of a call. The functions that make one
// return no error, so that they nest; a mistake surfaces from [Constraint.Err]
// and from whatever the constraint is given to.
type Constraint struct {
	rule     rule
	optional bool
	err      error
}

// Scalar is the Go types that stand for a JSON string, number or boolean. For
// null, arrays and objects, use [ParseConstraint].
type Scalar interface {
	~string | ~bool | ~int | ~int32 | ~int64 | ~uint | ~uint32 | ~uint64 | ~float64
}

// ParseConstraint reads a constraint in the JSON form that tokens use.
func ParseConstraint(data []byte) (Constraint, error) {
	m, err := strictjson.Object(data)
	if err != nil {
		return Constraint{}, err
	}
	return decodeConstraint(m, 1)
}

// Anything allows every value.
func Anything() Constraint { return Constraint{rule: wildcard{}} }

// Exact allows only v.
func Exact[T Scalar](v T) Constraint {
	value, err := json.Marshal(v)
	return validated(encoded{Type: "exact", Value: value}, err)
}

// OneOf allows only the listed values.
func OneOf[T Scalar](values ...T) Constraint {
	array, err := json.Marshal(values)
	return validated(encoded{Type: "one_of", Values: array}, err)
}

// NotOneOf allows all but the listed values, and the arrays and objects that hold
// one at any depth, as a value or as the name of a member.
func NotOneOf[T Scalar](values ...T) Constraint {
	array, err := json.Marshal(values)
	return validated(encoded{Type: "not_one_of", Excluded: array}, err)
}

// Contains allows an array that holds every listed value.
func Contains[T Scalar](values ...T) Constraint {
	array, err := json.Marshal(values)
	return validated(encoded{Type: "contains", Required: array}, err)
}

// Subset allows an array that holds only listed values.
func Subset[T Scalar](values ...T) Constraint {
	array, err := json.Marshal(values)
	return validated(encoded{Type: "subset", Allowed: array}, err)
}

// Range allows numbers from low to high, both included. Either may be infinite.
func Range(low, high float64) Constraint {
	if !(low <= high) || math.IsInf(low, 1) || math.IsInf(high, -1) {
		return Constraint{err: fmt.Errorf("no number lies from %v to %v", low, high)}
	}
	return Constraint{rule: numberRange{bound{at: low}, bound{at: high}}}
}

// Pattern allows strings that match p as a whole, where "*" stands for any text
// and all else is literal. "Any text" includes commas, slashes and line ends:
// "*@example.com" matches a list of addresses that ends that way. A string of
// over 64 KiB matches no pattern.
func Pattern(p string) Constraint { return validated(pattern(p).encode(), nil) }

// Regex allows strings that match expr, in RE2's syntax, as a whole.
func Regex(expr string) Constraint { return validated(regex{source: expr}.encode(), nil) }

// Length allows a string of from least to most characters, or an array of that
// many elements. A most of [math.MaxInt] sets no bound.
func Length(least, most int) Constraint {
	r := length{int64(least), int64(most)}
	if most == math.MaxInt {
		r.max = unbounded
	}
	return validated(r.encode(), nil)
}

// Email allows exactly one address, with or without a name, at one of the domains
// in any letter case. A domain does not take in those beneath it.
func Email(domains ...string) Constraint { return validated(email(domains).encode(), nil) }

// Claim allows only the string that the token has for a claim, or for [Subject].
// A token that lacks it cannot be signed.
func Claim(name string) Constraint { return validated(claim{name: name}.encode(), nil) }

// Fields allows an object whose members pass as a call's arguments would: one that
// is not named is refused, unless there is the entry "*".
func Fields(members Args) Constraint {
	e, err := members.entry()
	if err != nil {
		return Constraint{err: err}
	}
	return validated(fields{e}.encode(), nil)
}

// Each allows an array, even an empty one, whose every element c allows.
func Each(c Constraint) Constraint {
	if err := c.Err(); err != nil {
		return Constraint{err: err}
	}
	return validated(encoded{Type: "writlet:each", Constraint: new(c.encode())}, nil)
}

// AllOf allows what every one of the constraints allows.
func AllOf(constraints ...Constraint) Constraint { return combined("all", constraints) }

// AnyOf allows what at least one of the constraints allows.
func AnyOf(constraints ...Constraint) Constraint { return combined("any", constraints) }

// InPaths allows a clean absolute path in the set.
func InPaths(set PathSet) Constraint { return Constraint{rule: pathRule{set}} }

// InPrograms allows the executables at these real, absolute paths. A path that
// ends in a slash stands for all beneath it.
func InPrograms(paths ...string) Constraint {
	set, err := NewPathSet(paths)
	return Constraint{rule: programRule{set}, err: err}
}

// InURLs allows URLs that match a rule of the form
// "[METHOD ][SCHEME://]HOST[:PORT][/PATH]". A rule with a method also needs the
// call's "method" argument to be that method.
func InURLs(rules ...string) Constraint {
	parsed := make([]urlrule.Rule, len(rules))
	for i, text := range rules {
		var err error
		if parsed[i], err = urlrule.Parse(text); err != nil {
			return Constraint{err: err}
		}
	}
	return Constraint{rule: newURLSet(parsed)}
}

// Optional returns c for an argument that a call may leave out.
func (c Constraint) Optional() Constraint {
	c.optional = true
	return c
}

// IsOptional reports whether a call may leave the argument out.
func (c Constraint) IsOptional() bool { return c.optional }

// Err reports a mistake made in building c.
func (c Constraint) Err() error {
	if c.err == nil && c.rule == nil {
		return errors.New("the zero Constraint allows nothing; use Anything to allow every value")
	}
	return c.err
}

// MarshalJSON returns the form that [ParseConstraint] reads.
func (c Constraint) MarshalJSON() ([]byte, error) {
	if err := c.Err(); err != nil {
		return nil, err
	}
	return strictjson.Marshal(c.encode())
}

func (c Constraint) encode() encoded {
	e := c.rule.encode()
	e.Optional = c.optional
	return e
}

func combined(kind string, constraints []Constraint) Constraint {
	e := encoded{Type: kind}
	for _, c := range constraints {
		if err := c.Err(); err != nil {
			return Constraint{err: err}
		}
		e.Constraints = append(e.Constraints, c.encode())
	}
	return validated(e, nil)
}

// validated passes e through the token reader, so that there is one idea of
// what is well formed.
func validated(e encoded, err error) Constraint {
	data, marshalErr := json.Marshal(e)
	if err = cmp.Or(err, marshalErr); err != nil {
		return Constraint{err: fmt.Errorf("a constraint needs UTF-8 text and finite numbers: %w", err)}
	}
	c, err := ParseConstraint(data)
	c.err = err
	return c
}
