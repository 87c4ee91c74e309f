package policy

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/strictjson"
)

// args returns nil for "any".
func (r *reader) args(n *yaml.Node, section string) capability.Args {
	if isAny(n) {
		return nil
	}
	args := capability.Args{}
	for name, value := range r.pairs(n, section) {
		r.checkArgument(name, value)
		args[name.Value] = r.argument(value)
	}
	return args
}

func (r *reader) checkArgument(name, value *yaml.Node) {
	switch {
	case name.Value == "*" && !isAny(value):
		r.fail(value, `"*" can only be any`)
	case value.Kind != yaml.MappingNode && !isAny(value):
		r.fail(value, "the argument %.60q needs any or a constraint "+
			"such as {exact: ...} or {one_of: [...]}, not %s%s",
			name.Value, describe(value), misplaced(name.Value))
	}
}

func (r *reader) argument(n *yaml.Node) capability.Constraint {
	form, optional := r.constraint(n)
	c, err := capability.ParseConstraint([]byte(form))
	if err != nil {
		r.fail(n, "%w", err)
	}
	if optional {
		return c.Optional()
	}
	return c
}

// constraint returns a token's form, so that a deep one is put together once.
func (r *reader) constraint(n *yaml.Node) (form string, optional bool) {
	form, kind := `{"constraint_type":"wildcard"}`, ""
	if isAny(n) {
		return form, false
	}
	for key, value := range r.fields(n, "a constraint", ruleKeys) {
		switch {
		case key == "optional":
			optional = r.flag(value)
		case kind != "":
			r.fail(value, `a constraint has one kind; to require both %q and %q, list them under "all"`, kind, key)
		case key == "all" || key == "any":
			kind = key
			form = `{"constraint_type":"` + key + `","constraints":[` + r.clauses(value) + "]}"
		case key == "each":
			kind = key
			element, isOptional := r.constraint(value)
			form = `{"constraint_type":"writlet:each","constraint":` + element + "}"
			if isOptional {
				r.fail(value, `"optional" belongs beside "each", not inside it`)
			}
		case key == "fields" && len(value.Content) > 0:
			kind = key
			form = `{"constraint_type":"writlet:fields","fields":{` + r.members(value) + "}}"
		default:
			data, err := r.rule(key, value).MarshalJSON()
			kind, form = key, string(data)
			if err != nil {
				r.fail(value, "%s: %w", kind, err)
			}
		}
	}
	if kind == "" && !optional {
		r.fail(n, "the constraint is empty; write any to allow every value")
	}
	return form, optional
}

func (r *reader) clauses(n *yaml.Node) string {
	var forms []string
	for _, element := range elements(n) {
		form, optional := r.constraint(element)
		forms = append(forms, form)
		if optional {
			r.fail(element, `"optional" belongs beside the outermost "all" or "any", not inside it`)
		}
	}
	return strings.Join(forms, ",")
}

func (r *reader) members(n *yaml.Node) string {
	var members []string
	for name, value := range r.pairs(n, "fields") {
		r.checkArgument(name, value)
		form, optional := r.constraint(value)
		if optional {
			form = `{"optional":true,` + form[1:]
		}
		members = append(members, quote(name.Value)+":"+form)
	}
	return strings.Join(members, ",")
}

// The member of a token's constraint that holds the values of each kind.
var valueMembers = map[string]string{
	"one_of": "values", "not_one_of": "excluded", "contains": "required", "subset": "allowed",
}

func (r *reader) rule(kind string, n *yaml.Node) capability.Constraint {
	switch kind {
	case "exact":
		return r.fromJSON(n, kind, `,"value":`+r.json(n))
	case "range":
		members := ""
		for key, value := range r.fields(n, kind, rangeKeys) {
			members += `,"` + key + `":` + r.json(value)
		}
		return r.fromJSON(n, kind, members)
	case "pattern":
		return capability.Pattern(r.expression(n, kind))
	case "regex":
		return capability.Regex(r.expression(n, kind))
	case "length":
		members := ""
		for key, value := range r.fields(n, kind, lengthKeys) {
			members += `,"` + key + `":` + strconv.FormatInt(quantity(r, value, parseCount), 10)
		}
		return r.fromJSON(n, capability.Reserved+kind, members)
	case "email":
		return capability.Email(r.texts(n, kind)...)
	case "claim":
		return capability.Claim(r.text(n))
	case "fields": // with none named
		if isAny(n) {
			return capability.Fields(capability.AnyArgs())
		}
		return capability.Fields(r.args(n, kind))
	case "paths":
		set, err := capability.NewPathSet(r.texts(n, kind))
		if err != nil {
			r.fail(n, "paths: %w", err)
		}
		return capability.InPaths(set)
	case "urls":
		return capability.InURLs(r.texts(n, kind)...)
	case "programs":
		return capability.InPrograms(r.texts(n, kind)...)
	}
	if isPlain(n) && strings.Contains(n.Value, ",") {
		r.fail(n, "%s might be one value or several; write [a, b] for a list, or put quotes around it", describe(n))
	}
	return r.fromJSON(n, kind, `,"`+valueMembers[kind]+`":`+r.jsonArray(elements(n)))
}

func (r *reader) expression(n *yaml.Node, kind string) string {
	switch {
	case n.Kind != yaml.ScalarNode || isEmpty(n):
		r.fail(n, "expected a %s in quotes, not %s", kind, describe(n))
	case kind == "regex" && strings.ContainsAny(n.Value, "\b\n"):
		// In double quotes YAML reads \b as a backspace, and a block ends with a line end.
		r.fail(n, "the regex holds a backspace or a line end; write it on one line, in single quotes")
	}
	r.checkPlain(n)
	return n.Value
}

// fromJSON goes by way of a token's form, which keeps numbers as text.
func (r *reader) fromJSON(n *yaml.Node, kind, members string) capability.Constraint {
	c, err := capability.ParseConstraint([]byte(`{"constraint_type":"` + kind + `"` + members + "}"))
	if err != nil {
		r.fail(n, "%s: %w", strings.TrimPrefix(kind, capability.Reserved), err)
	}
	return c
}

func (r *reader) json(n *yaml.Node) string {
	switch n.Kind {
	case yaml.SequenceNode:
		return r.jsonArray(n.Content)
	case yaml.MappingNode:
		var members []string
		for key, value := range r.pairs(n, "a value") {
			members = append(members, quote(key.Value)+":"+r.json(value))
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	return r.jsonScalar(n)
}

func (r *reader) jsonArray(nodes []*yaml.Node) string {
	values := make([]string, len(nodes))
	for i, n := range nodes {
		values[i] = r.json(n)
	}
	return "[" + strings.Join(values, ",") + "]"
}

var (
	jsonNumber = lazyRegexp(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	// What is text to some versions of YAML, and a flag, number or null to others.
	ambiguous = lazyRegexp(`^(?i:~|null|yes|no|on|off|[-+]?(\.inf|\.nan|0x[\da-f_]+|0[ob][\d_]+|` +
		`(\d[\d_]*(:[0-5]?\d)*\.?|\.\d)[\d_]*(e[-+]?\d+)?))$`)
)

// jsonScalar types a value as JSON would, and refuses one whose type is in doubt.
func (r *reader) jsonScalar(n *yaml.Node) string {
	flag, isFlag := booleans[n.Value]
	switch {
	case !isPlain(n):
	case isEmpty(n):
		r.fail(n, `a value is missing; write "", null or []`)
	case isFlag:
		return strconv.FormatBool(flag)
	case n.Value == "null":
		return n.Value
	case jsonNumber().MatchString(n.Value):
		if _, exact := strictjson.Number(strictjson.Value(n.Value)); !exact {
			r.fail(n, "a token cannot hold the number %s exactly; if the argument is text, put quotes around it",
				describe(n))
		}
		return n.Value
	case ambiguous().MatchString(n.Value):
		r.fail(n, "readers of YAML disagree on what %s is; put quotes around text, and write other values as JSON does",
			describe(n))
	}
	r.checkPlain(n)
	return quote(n.Value)
}

func quote(s string) string {
	quoted, _ := strictjson.Quote(s) // the file is UTF-8, and YAML's escapes give nothing else
	return quoted
}
