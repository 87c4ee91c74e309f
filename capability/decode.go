package capability

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/internal/urlrule"
)

// maxNesting is the draft's limit. It bounds recursion that a token controls.
const maxNesting = 32

var errNesting = fmt.Errorf("constraints nest more than %d deep", maxNesting)

func decodeConstraint(m strictjson.Members, depth int) (Constraint, error) {
	optional, err := decodeFlag(m, "optional", false)
	if err != nil {
		return Constraint{}, err
	}
	m.Take("optional")
	r, err := decodeRule(m, depth)
	if err != nil {
		return Constraint{}, err
	}
	if cappedCost(r) > maxCost {
		return Constraint{}, errCost
	}
	return Constraint{rule: r, optional: optional}, nil
}

func decodeRule(m strictjson.Members, depth int) (rule, error) {
	if depth > maxNesting {
		return nil, errNesting
	}
	kind, _ := strictjson.String(m.Take("constraint_type"))
	switch kind {
	case "wildcard":
		return wildcard{}, m.Only()
	case "exact":
		return decodeExact(m)
	case "range":
		return decodeRange(m)
	case "one_of":
		values, err := decodeValues[oneOf](m, "values")
		if err == nil && len(values) == 0 {
			err = errors.New("one_of needs at least one value")
		}
		return values, err
	case "not_one_of":
		return decodeValues[notOneOf](m, "excluded")
	case "contains":
		return decodeValues[contains](m, "required")
	case "subset":
		return decodeValues[subset](m, "allowed")
	case "all":
		return decodeClauses[allOf](m, depth)
	case "any":
		return decodeClauses[anyOf](m, depth)
	case "writlet:path_set":
		if depth > 1 && m["defaults"] != nil { // a few bytes stand for many rules, and clauses multiply that
			return nil, errors.New(`"defaults" cannot be inside another constraint`)
		}
		set, err := decodePathSet(m, "roots", "exceptions", "defaults")
		return pathRule{set}, err
	case "writlet:program_set":
		set, err := decodePathSet(m, "roots")
		return programRule{set}, err
	case "writlet:url_set":
		return decodeURLSet(m)
	case "writlet:pattern":
		text, ok := strictjson.String(m["pattern"])
		if !ok {
			return nil, errors.New(`"pattern" must be a string`)
		}
		return pattern(text), m.Only("pattern")
	case "writlet:regex":
		source, ok := strictjson.String(m["regex"])
		if !ok {
			return nil, errors.New(`"regex" must be a string`)
		}
		r, err := newRegex(source)
		return r, cmp.Or(err, m.Only("regex"))
	case "writlet:email":
		domains, _ := strictjson.Strings(m["domains"])
		r, err := newEmail(domains)
		return r, cmp.Or(err, m.Only("domains"))
	case "writlet:claim":
		name, _ := strictjson.String(m["claim"])
		return claim{name: name}, cmp.Or(checkClaimName(name), m.Only("claim"))
	case "writlet:length":
		return decodeLength(m)
	case "writlet:fields":
		e, err := decodeEntry(m["fields"], depth+1)
		return fields{e}, cmp.Or(err, m.Only("fields"))
	case "writlet:each":
		inner, err := strictjson.Object(m["constraint"])
		if err != nil {
			return nil, fmt.Errorf(`"constraint": %w`, err)
		}
		element, err := decodeRule(inner, depth+1)
		return each{element}, cmp.Or(err, m.Only("constraint"))
	}
	return nil, fmt.Errorf("unknown constraint type %.64q", kind)
}

func decodeFlag(m strictjson.Members, name string, absent bool) (bool, error) {
	if m[name] == nil {
		return absent, nil
	}
	flag, ok := strictjson.Bool(m[name])
	if !ok {
		return false, fmt.Errorf("%q must be true or false", name)
	}
	return flag, nil
}

func decodeExact(m strictjson.Members) (rule, error) {
	if !isScalar(string(m["value"])) {
		return nil, errors.New("exact needs a string, number, boolean or null")
	}
	form, err := strictjson.Canonical(m["value"])
	if err != nil {
		return nil, err
	}
	return exact(form), m.Only("value")
}

func isScalar(form string) bool { return form != "" && form[0] != '[' && form[0] != '{' }

func decodeRange(m strictjson.Members) (rule, error) {
	var r numberRange
	var err error
	if r.min, err = decodeBound(m, "min", math.Inf(-1)); err != nil {
		return nil, err
	}
	if r.max, err = decodeBound(m, "max", math.Inf(1)); err != nil {
		return nil, err
	}
	if r.min.at > r.max.at {
		return nil, errors.New("min is above max")
	}
	return r, m.Only("min", "max", "min_inclusive", "max_inclusive")
}

func decodeBound(m strictjson.Members, name string, absent float64) (bound, error) {
	flag := name + "_inclusive"
	if m[name] == nil {
		if m[flag] != nil {
			return bound{}, fmt.Errorf("%q needs %q", flag, name)
		}
		return bound{at: absent}, nil
	}
	at, ok := strictjson.Number(m[name])
	if !ok {
		return bound{}, fmt.Errorf("%q must be a number that RFC 8785 holds exactly", name)
	}
	inclusive, err := decodeFlag(m, flag, true)
	return bound{at, !inclusive}, err
}

func decodeLength(m strictjson.Members) (rule, error) {
	r := length{0, unbounded}
	for i, into := range []*int64{&r.min, &r.max} {
		name := []string{"min", "max"}[i]
		if m[name] == nil {
			continue
		}
		var ok bool
		if *into, ok = strictjson.Integer(m[name]); !ok || *into < 0 {
			return nil, fmt.Errorf("%q must be a whole number, from 0", name)
		}
	}
	if r.min > r.max {
		return nil, errors.New("min is above max")
	}
	return r, m.Only("min", "max")
}

func decodeValues[R ~[]string](m strictjson.Members, name string) (R, error) {
	set, err := decodeValueSet(m[name])
	if err != nil {
		return nil, fmt.Errorf("%q: %w", name, err)
	}
	return R(set), m.Only(name)
}

func decodeValueSet(array strictjson.Value) (valueSet, error) {
	canonical, err := strictjson.Canonical(array)
	if err != nil && array.Kind() == '[' {
		return nil, err
	}
	elements, err := strictjson.Array(canonical)
	return newValueSet(mapped(elements, func(v strictjson.Value) string { return string(v) })), err
}

func decodeClauses[R ~[]rule](m strictjson.Members, depth int) (R, error) {
	elements, _ := strictjson.Array(m["constraints"])
	if len(elements) == 0 {
		return nil, errors.New(`"constraints" must be an array with at least one constraint`)
	}
	clauses := make(R, len(elements))
	for i, element := range elements {
		clause, err := strictjson.Object(element)
		if err != nil {
			return nil, err
		}
		if clauses[i], err = decodeRule(clause, depth+1); err != nil {
			return nil, err
		}
	}
	return clauses, m.Only("constraints")
}

func decodePathSet(m strictjson.Members, members ...string) (PathSet, error) {
	if err := m.Only(members...); err != nil {
		return PathSet{}, err
	}
	roots, ok := strictjson.Strings(m["roots"])
	if !ok {
		return PathSet{}, errors.New(`"roots" must be an array of strings`)
	}
	var exceptions []Exception
	if raw := m["exceptions"]; raw != nil && !strictjson.Decode(raw, &exceptions) {
		return PathSet{}, errors.New(`"exceptions" must be an array of {base, pattern, unless, yields, origin}`)
	}
	var named shorthand
	if raw := m["defaults"]; raw != nil && (!strictjson.Decode(raw, &named) || named.Version != defaultsVersion) {
		return PathSet{}, errors.New(`"defaults" is malformed, or of a version that only a later Writlet knows`)
	}
	moreRoots, moreExceptions, err := named.expand()
	if err != nil {
		return PathSet{}, err
	}
	return compilePathSet(append(roots, moreRoots...), exceptions, moreExceptions)
}

func decodeURLSet(m strictjson.Members) (rule, error) {
	var rules []urlrule.Rule
	if !strictjson.Decode(m["rules"], &rules) || !every(rules, urlrule.Rule.Valid) {
		return nil, errors.New(`"rules" must be an array of {method, scheme, host, port, path} in canonical form`)
	}
	return newURLSet(rules), m.Only("rules")
}
