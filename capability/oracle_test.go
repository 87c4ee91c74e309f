package capability_test

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
)

// The oracle says what a scope means, as slowly and plainly as possible. It
// reads the token's JSON and shares no code with the package.

type (
	model     map[string]modelArgs
	modelArgs map[string]node

	node struct {
		Type         string                 `json:"constraint_type"`
		Optional     bool                   `json:"optional,omitzero"`
		Value        json.RawMessage        `json:"value,omitzero"`
		Values       []any                  `json:"values,omitzero"`
		Excluded     []any                  `json:"excluded,omitzero"`
		Required     []any                  `json:"required,omitzero"`
		Allowed      []any                  `json:"allowed,omitzero"`
		Min          *float64               `json:"min,omitzero"`
		Max          *float64               `json:"max,omitzero"`
		MinInclusive *bool                  `json:"min_inclusive,omitzero"`
		MaxInclusive *bool                  `json:"max_inclusive,omitzero"`
		Constraints  []node                 `json:"constraints,omitzero"`
		Roots        []string               `json:"roots,omitzero"`
		Exceptions   []capability.Exception `json:"exceptions,omitzero"`
		Rules        []site                 `json:"rules,omitzero"`
		Pattern      *string                `json:"pattern,omitzero"`
		Regex        *string                `json:"regex,omitzero"`
		Domains      []string               `json:"domains,omitzero"`
		Claim        string                 `json:"claim,omitzero"`
		Kind         string                 `json:"kind,omitzero"`
		Fields       modelArgs              `json:"fields,omitzero"`
		Constraint   *node                  `json:"constraint,omitzero"`
	}

	site struct {
		Method string `json:"method,omitzero"`
		Scheme string `json:"scheme,omitzero"`
		Host   string `json:"host"`
		Port   int    `json:"port,omitzero"`
		Path   string `json:"path,omitzero"`
	}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func decode[T any](data []byte) T {
	v := new(T)
	return *must(v, json.Unmarshal(data, v))
}

func modelOf(s capability.Scope) model { return decode[model](must(s.MarshalJSON())) }

func (m model) String() string { return string(must(json.Marshal(m))) }

func (n node) String() string { return string(must(json.Marshal(n))) }

// identity is that of every token here.
var identity = capability.Identity{Subject: "a", Claims: map[string]string{"tenant": "ab", "home": "/aa"}}

func (m model) scope() capability.Scope {
	return must(must(capability.ParseScope([]byte(m.String()))).Bind(identity))
}

// A setting is what a constraint may depend on besides its value.
type setting struct {
	method string
	dir    bool
	isLink bool
}

func (m model) allowsCall(tool string, args map[string]any) bool {
	named, ok := m[tool]
	if !ok {
		return false
	}
	_, open := named["*"]
	method, _ := args["method"].(string)
	for name, v := range args {
		if n, ok := named[name]; ok && !n.allows(v, setting{method: method}) {
			return false
		} else if ok {
			continue
		}
		for other := range named {
			if strings.EqualFold(name, other) {
				return false
			}
		}
		if !open && len(named) > 0 {
			return false
		}
	}
	for name, n := range named {
		if _, given := args[name]; !given && !n.Optional && name != "*" {
			return false
		}
	}
	return true
}

func (m model) allowsEffect(e capability.Effect) bool {
	name := string(e.Kind)
	arg := map[capability.Kind]string{
		capability.EffectRead: "path", capability.EffectExec: "program", capability.EffectNet: "url", capability.EffectEnv: "name",
	}[e.Kind]
	n, ok := m[name][arg]
	return ok && n.allows(e.Target, setting{method: e.Method, dir: e.Dir})
}

func member(list []any, v any) bool {
	return slices.ContainsFunc(list, func(o any) bool { return reflect.DeepEqual(o, v) })
}

// holdsAny reports whether v, or anything inside it, is in the list.
func holdsAny(v any, list []any) bool {
	inside, _ := v.([]any)
	if object, ok := v.(map[string]any); ok {
		for name, value := range object {
			inside = append(inside, name, value)
		}
	}
	return member(list, v) || slices.ContainsFunc(inside, func(part any) bool { return holdsAny(part, list) })
}

func all[T any](list []T, ok func(T) bool) bool {
	return !slices.ContainsFunc(list, func(v T) bool { return !ok(v) })
}

func (n node) allows(v any, s setting) bool {
	text, isText := v.(string)
	array, isArray := v.([]any)
	clause := func(c node) bool { return c.allows(v, s) }
	switch n.Type {
	case "wildcard":
		return true
	case "exact":
		return reflect.DeepEqual(decode[any](n.Value), v)
	case "range":
		x, ok := v.(float64)
		return ok &&
			(n.Min == nil || x > *n.Min || x == *n.Min && (n.MinInclusive == nil || *n.MinInclusive)) &&
			(n.Max == nil || x < *n.Max || x == *n.Max && (n.MaxInclusive == nil || *n.MaxInclusive))
	case "one_of":
		return member(n.Values, v)
	case "not_one_of":
		return !holdsAny(v, n.Excluded)
	case "contains":
		return isArray && all(n.Required, func(r any) bool { return member(array, r) })
	case "subset":
		return isArray && all(array, func(e any) bool { return member(n.Allowed, e) })
	case "all":
		return all(n.Constraints, clause)
	case "any":
		return slices.ContainsFunc(n.Constraints, clause)
	case "writlet:path_set", "writlet:program_set":
		return n.holdsPath(text, s.dir)
	case "writlet:url_set":
		request, ok := urls[text]
		request.Method = s.method
		return ok && slices.ContainsFunc(n.Rules, request.within)
	case "writlet:pattern":
		return isText && starMatch(*n.Pattern, text)
	case "writlet:regex":
		return isText && regexes[*n.Regex](text)
	case "writlet:length":
		size := float64(len([]rune(text)) + len(array))
		return (isText || isArray) && (n.Min == nil || size >= *n.Min) && (n.Max == nil || size <= *n.Max)
	case "writlet:email":
		return slices.ContainsFunc(n.Domains, func(d string) bool { return strings.ToLower(d) == addresses[text] })
	case "writlet:claim":
		return text == map[string]string{"subject": "a", "tenant": "ab", "home": "/aa"}[n.Claim]
	case "writlet:vouched":
		return member(vouchedFor[n.Kind], v) || s.isLink && member(vouchedFor[n.Kind], urls[text].Host)
	case "writlet:links":
		found := linksIn[text]
		if _, isURL := urls[text]; isURL {
			found = []string{text}
		}
		return isText && all(found, func(url string) bool { return n.Constraint.allows(url, setting{"GET", false, true}) })
	case "writlet:each":
		return isArray && all(array, func(e any) bool { return n.Constraint.allows(e, s) })
	case "writlet:fields":
		object, ok := v.(map[string]any)
		return ok && model{"": n.Fields}.allowsCall("", object)
	}
	panic("no such type: " + n.Type)
}

func starMatch(pattern, s string) bool {
	switch {
	case pattern == "":
		return s == ""
	case pattern[0] == '*':
		return starMatch(pattern[1:], s) || s != "" && starMatch(pattern, s[1:])
	default:
		return s != "" && s[0] == pattern[0] && starMatch(pattern[1:], s[1:])
	}
}

func (r site) within(rule site) bool {
	local := r.Host == "localhost"
	if r.Scheme == "" {
		r.Method = ""
	}
	return (rule.Method == "" || rule.Method == r.Method) &&
		(rule.Scheme == "" || rule.Scheme == r.Scheme) &&
		(rule.Port == r.Port || rule.Port == 0 && (r.Port == 80 || r.Port == 443)) &&
		(rule.Host == r.Host || !local && starMatch(rule.Host, r.Host)) &&
		(rule.Path == "" || rule.Path == r.Path || strings.HasPrefix(r.Path, strings.TrimSuffix(rule.Path, "/")+"/"))
}

func namesIn(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

func (n node) holdsPath(path string, dir bool) bool {
	inRoot := func(root string) bool {
		return root == path || strings.HasSuffix(root, "/") && strings.HasPrefix(path+"/", root)
	}
	clean := strings.HasPrefix(path, "/") && !strings.Contains(path, "..")
	return clean && slices.ContainsFunc(n.Roots, inRoot) &&
		all(n.Exceptions, func(e capability.Exception) bool { return !takesOut(e, path, dir) })
}

// takesOut looks for a match of the pattern that no unless lifts.
func takesOut(e capability.Exception, path string, dir bool) bool {
	if !strings.HasPrefix(strings.ToLower(path)+"/", strings.TrimSuffix(strings.ToLower(e.Base), "/")+"/") {
		return false
	}
	names := namesIn(path)[len(namesIn(e.Base)):]
	for end := 1; end <= len(names); end++ {
		lifted := false
		for liftEnd := end; liftEnd <= len(names); liftEnd++ {
			for _, unless := range e.Unless {
				pattern, dirOnly := strings.CutSuffix(unless, "/")
				lifted = lifted || ignores(pattern, names[:liftEnd]) && (!dirOnly || dir || liftEnd < len(names))
			}
		}
		if !lifted && ignores(strings.ToLower(e.Pattern), namesIn(strings.ToLower(strings.Join(names[:end], "/")))) {
			return true
		}
	}
	return false
}

func ignores(pattern string, names []string) bool {
	if !strings.Contains(pattern, "/") {
		return starMatch(pattern, names[len(names)-1])
	}
	return namesMatch(namesIn(pattern), names)
}

func namesMatch(parts, names []string) bool {
	switch {
	case len(parts) == 0 || len(names) == 0:
		return len(parts) == len(names)
	case parts[0] == "**" && len(parts) > 1:
		return namesMatch(parts[1:], names) || namesMatch(parts, names[1:])
	default:
		return starMatch(parts[0], names[0]) && namesMatch(parts[1:], names[1:])
	}
}
