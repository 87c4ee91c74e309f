package capability_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/capability"
)

// Everything is drawn from a world so small that constraints often overlap, and
// that a test can try every value in it.
var (
	urls = map[string]site{
		"https://a.test/":           {Scheme: "https", Host: "a.test", Port: 443},
		"https://A.test.:443/v1":    {Scheme: "https", Host: "a.test", Port: 443, Path: "/v1"},
		"https://a.test/v1/x?q":     {Scheme: "https", Host: "a.test", Port: 443, Path: "/v1/x"},
		"https://a.test/v10":        {Scheme: "https", Host: "a.test", Port: 443, Path: "/v10"},
		"https://a.test/v1/%2e%2e/": {Scheme: "https", Host: "a.test", Port: 443},
		"http://a.test/v1/x":        {Scheme: "http", Host: "a.test", Port: 80, Path: "/v1/x"},
		"http://a.test:81/v1/":      {Scheme: "http", Host: "a.test", Port: 81, Path: "/v1/"},
		"https://b.a.test/v1/x":     {Scheme: "https", Host: "b.a.test", Port: 443, Path: "/v1/x"},
		"https://a.test@ba.test/":   {Scheme: "https", Host: "ba.test", Port: 443},
		"http://localhost/":         {Scheme: "http", Host: "localhost", Port: 80},
		"tcp://a.test:443":          {Host: "a.test", Port: 443},
	}
	sites = []site{
		{Host: "*"}, {Host: "a.test"}, {Host: "*.a.test"}, {Host: "*.test"}, {Host: "localhost"},
		{Host: "a.test", Port: 80}, {Host: "a.test", Port: 443}, {Host: "a.test", Port: 81},
		{Host: "a.test", Path: "/v1"}, {Host: "*", Path: "/v1/"}, {Host: "*", Method: "GET"},
		{Host: "a.test", Scheme: "https", Port: 443}, {Host: "a.test", Scheme: "https", Port: 443, Path: "/v1/x", Method: "PUT"},
	}
	paths    = pathsBeneath("", 3)
	roots    = []string{"/", "/aa/", "/aa", "/aa/aa/", "/aa/ab/", "/aa/ab", "/ab/", "/AB/", "/aa/ab/aa/", "/aa-/"}
	globs    = []string{"aa", "ab", "AB", "*b", "/ab", "/aa", "aa/ab", "/*/ab", "**/ab/aa", "aa/**/ab", "aa/**"}
	patterns = []string{"*", "a", "a*", "*b", "a*b", "*a*", "a*a", "/aa*", ""}
	regexes  = map[string]func(string) bool{
		`a|ab`:  func(s string) bool { return s == "a" || s == "ab" },
		`a.*?`:  func(s string) bool { return strings.HasPrefix(s, "a") },
		`[ab]*`: func(s string) bool { return strings.Trim(s, "ab") == "" },
		`\Qa*b`: func(s string) bool { return s == "a*b" },
	}
	// addresses gives the domain of each text that is one address.
	addresses = map[string]string{"x@a.test": "a.test", "X <x@A.Test>": "a.test", "x@b.a.test": "b.a.test"}
	// linksIn gives the URLs of each text that is not just one.
	linksIn = map[string][]string{
		"See http://a.test/v1/x, and (https://b.a.test/v1/x).": {"http://a.test/v1/x", "https://b.a.test/v1/x"},
	}
	vouchedFor = map[string][]any{"person": {"a", "x@a.test", 2.0}, "site": {"a.test", "https://b.a.test/v1/x", "a"}}
	scalars    = []any{1.0, 2.0, 3.0, "a", "ab", "1", true, nil, "/aa", "/aa/ab", "https://a.test/v1/x?q", "x@a.test"}
	listable   = append([]any{[]any{1.0}, map[string]any{"k": 1.0}}, scalars...)
	values     = slices.Concat(listable, []any{
		0.0, 1.5, 4.0, "", "aa", "b", "a*b", "/", "/ab/aa", "/aa/AB", "/aa/../ab", "http://a.test/v1/x", "https://b.a.test/v1/x",
		"See http://a.test/v1/x, and (https://b.a.test/v1/x).",
		[]any{}, []any{2.0}, []any{2.0, 1.0, 1.0}, []any{1.0, 2.0, 3.0},
		[]any{[]any{1.0}}, []any{"b", map[string]any{"k": 1.0}}, map[string]any{"a": []any{nil}},
		"é", "X <x@A.Test>", "x@b.a.test", "x@b.a.test, x@a.test", []any{"a", "ab"}, []any{"x@a.test", "x@b.a.test"},
		[]any{"/aa"}, []any{"http://a.test/v1/x"}, map[string]any{}, map[string]any{"k": "a"}, map[string]any{"k": 3.0},
		map[string]any{"k": 1.0, "K": 3.0}, map[string]any{"k": 2.0, "a": "ab"}, map[string]any{"k": []any{1.0}},
		map[string]any{"k": "http://a.test/v1/x"}, map[string]any{"k": "http://a.test/v1/x", "method": "GET"},
	})
	types = []string{
		"exact", "range", "one_of", "not_one_of", "contains", "subset", "wildcard",
		"writlet:path_set", "writlet:program_set", "writlet:url_set", "writlet:pattern",
		"writlet:regex", "writlet:length", "writlet:email", "writlet:claim", "writlet:vouched",
		"all", "any", "writlet:each", "writlet:fields", "writlet:links", // which nest
	}
)

func pathsBeneath(dir string, depth int) []string {
	var found []string
	for _, name := range []string{"/aa", "/ab", "/AB"} {
		if found = append(found, dir+name); depth > 1 {
			found = append(found, pathsBeneath(dir+name, depth-1)...)
		}
	}
	return found
}

// pick is even-handed, where rapid favours the start of a list.
func pick[T any](t *rapid.T, list ...T) T {
	bits := 0
	for range 8 {
		if bits *= 2; rapid.Bool().Draw(t, "bit") {
			bits++
		}
	}
	return list[bits%len(list)]
}

func some[T any](t *rapid.T, least int, draw func() T) []T {
	list := []T{}
	for range least + pick(t, 0, 1, 2) {
		list = append(list, draw())
	}
	return list
}

func someOf[T any](t *rapid.T, least int, list ...T) []T {
	return some(t, least, func() T { return pick(t, list...) })
}

func drawExact(t *rapid.T) node {
	return node{Type: "exact", Value: must(json.Marshal(pick(t, scalars...)))}
}

func drawException(t *rapid.T) capability.Exception {
	e := capability.Exception{Base: pick(t, "/", "/", "/aa", "/AB"), Pattern: pick(t, globs...)}
	e.Unless = some(t, 0, func() string { return pick(t, e.Pattern, pick(t, globs...)) + pick(t, "", "/") })
	return e
}

func drawNode(t *rapid.T, depth int) node {
	if depth == 0 {
		return drawType(t, pick(t, types[:len(types)-5]...), 0)
	}
	return drawType(t, pick(t, types...), depth)
}

func drawType(t *rapid.T, kind string, depth int) node {
	n := node{Type: kind}
	switch kind {
	case "exact":
		return drawExact(t)
	case "range":
		if n.Min = pick(t, nil, new(1.0), new(2.0)); n.Min != nil {
			n.MinInclusive = pick(t, nil, new(true), new(false))
		}
		if n.Max = pick(t, nil, new(2.0), new(3.0)); n.Max != nil {
			n.MaxInclusive = pick(t, nil, new(true), new(false))
		}
	case "one_of":
		n.Values = someOf(t, 1, listable...)
	case "not_one_of":
		n.Excluded = someOf(t, 0, listable...)
	case "contains":
		n.Required = someOf(t, 0, scalars[:3]...)
	case "subset":
		n.Allowed = someOf(t, 0, scalars[:3]...)
	case "all", "any":
		n.Constraints = some(t, 1, func() node { return drawNode(t, max(0, depth-1)) })
	case "writlet:path_set":
		n.Roots, n.Exceptions = someOf(t, 1, roots...), some(t, 0, func() capability.Exception { return drawException(t) })
	case "writlet:program_set":
		n.Roots = someOf(t, 1, roots...)
	case "writlet:url_set":
		n.Rules = someOf(t, 1, sites...)
	case "writlet:pattern":
		n.Pattern = new(pick(t, patterns...))
	case "writlet:regex":
		n.Regex = new(pick(t, slices.Sorted(maps.Keys(regexes))...))
	case "writlet:length":
		n.Min, n.Max = pick(t, nil, new(1.0)), pick(t, nil, new(1.0), new(2.0))
	case "writlet:email":
		n.Domains = someOf(t, 1, "a.test", "A.TEST", "b.a.test")
	case "writlet:claim":
		n.Claim = pick(t, "subject", "tenant", "home")
	case "writlet:vouched":
		n.Kind = pick(t, "person", "site")
	case "writlet:links":
		n.Constraint = new(pick(t, drawNode(t, max(0, depth-1)), drawType(t, "writlet:vouched", 0)))
	case "writlet:each":
		n.Constraint = new(drawNode(t, max(0, depth-1)))
	case "writlet:fields":
		n.Fields = modelArgs{}
		for _, name := range someOf(t, 0, "k", "k", "k", "a", "*") {
			field := pick(t, drawNode(t, max(0, depth-1)), drawType(t, "range", 0))
			field.Optional = pick(t, true, false)
			if n.Fields[name] = field; name == "*" {
				n.Fields[name] = node{Type: "wildcard"}
			}
		}
	}
	return n
}

// near returns a constraint that is often, but not always, narrower than n.
func near(t *rapid.T, n node) node {
	switch pick(t, "same", "same", "type", "type", "part", "part", "part", "exact", "other", "and", "list") {
	case "type":
		return drawType(t, n.Type, 1)
	case "part":
		return nearPart(t, n)
	case "exact":
		return drawExact(t)
	case "other":
		return drawNode(t, 1)
	case "and":
		return node{Type: "all", Constraints: []node{drawNode(t, 0), n}}
	case "list":
		return drawType(t, pick(t, "one_of", "subset", "writlet:claim"), 0)
	}
	return n
}

func nearPart(t *rapid.T, n node) node {
	switch n.Type {
	case "one_of":
		n.Values = someOf(t, 1, n.Values...)
	case "writlet:url_set":
		n.Rules = someOf(t, 1, n.Rules...)
	case "writlet:path_set":
		n.Roots = []string{pick(t, pick(t, roots...), pick(t, n.Roots...))}
		n.Exceptions = slices.Clone(n.Exceptions[:pick(t, len(n.Exceptions), len(n.Exceptions)/2)])
		for i := range n.Exceptions {
			n.Exceptions[i].Unless = pick(t, n.Exceptions[i].Unless, nil, drawException(t).Unless)
		}
	case "all", "any":
		n.Constraints = some(t, 1, func() node { return near(t, pick(t, n.Constraints...)) })
		return pick(t, n, n, n.Constraints[0])
	case "writlet:email":
		n.Domains = someOf(t, 1, n.Domains...)
	case "writlet:each", "writlet:links":
		n.Constraint = new(near(t, *n.Constraint))
	case "writlet:fields":
		n.Fields = maps.Clone(n.Fields)
		delete(n.Fields, pick(t, "", "a", "*"))
		if field, ok := n.Fields["k"]; ok {
			field.Optional = false
			field = near(t, field)
			field.Optional = pick(t, true, false, false)
			n.Fields["k"] = field
		}
	}
	return n
}

// A pair is two scopes with one entry each, and the probes that tell them apart.
type pair struct {
	parent, child model
	probes        []probe
}

func drawPair(t *rapid.T) pair {
	return pick(t, drawConstraints, drawConstraints, drawArguments, drawEffects, drawEffects, drawExceptions)(t)
}

func drawConstraints(t *rapid.T) pair {
	n, rest := drawNode(t, 2), node{Type: "wildcard"}
	return pair{model{"tool": {"x": n, "*": rest}}, model{"tool": {"x": near(t, n), "*": rest}}, valueProbes()}
}

func drawArguments(t *rapid.T) pair {
	change := func(args modelArgs) modelArgs {
		args = maps.Clone(args)
		n := drawType(t, pick(t, "wildcard", "wildcard", "range"), 0)
		n.Optional = pick(t, true, true, false)
		switch name := pick(t, "x", "X", "y", "*"); {
		case pick(t, true, false, false):
			delete(args, name)
		case name == "*":
			args[name] = node{Type: "wildcard"}
		default:
			args[name] = n
		}
		return args
	}
	parent := change(change(change(modelArgs{})))
	return pair{model{"tool": parent}, model{pick(t, "tool", "tool", "tool", "Tool"): change(parent)}, argumentProbes()}
}

func drawEffects(t *rapid.T) pair {
	kind := pick(t, capability.EffectRead, capability.EffectRead, capability.EffectRead, capability.EffectNet, capability.EffectExec)
	shape := map[capability.Kind][2]string{
		capability.EffectRead: {"path", "writlet:path_set"},
		capability.EffectNet:  {"url", "writlet:url_set"},
		capability.EffectExec: {"program", "writlet:program_set"},
	}[kind]
	parent := drawType(t, shape[1], 0)
	child := pick(t, nearPart(t, parent), nearPart(t, parent), drawType(t, shape[1], 0), drawExact(t))
	return pair{model{string(kind): {shape[0]: parent}}, model{string(kind): {shape[0]: child}}, effectProbes(kind)}
}

// drawExceptions differ in one respect, under a root that they often touch.
func drawExceptions(t *rapid.T) pair {
	reading := func(root string, e capability.Exception) model {
		return model{string(capability.EffectRead): {"path": {Type: "writlet:path_set", Roots: []string{root}, Exceptions: []capability.Exception{e}}}}
	}
	held, other := drawException(t), drawException(t)
	asked := held
	switch pick(t, "base", "pattern", "more unless", "less unless") {
	case "base":
		asked.Base = other.Base
	case "pattern":
		asked.Pattern = other.Pattern
	case "more unless":
		asked.Unless = slices.Concat(held.Unless, []string{held.Pattern})
	default:
		asked.Unless = held.Unless[:len(held.Unless)/2]
	}
	return pair{reading("/", held), reading(pick(t, "/", pick(t, roots...)), asked), effectProbes(capability.EffectRead)}
}

// A probe is one call or effect, put to the package and to the oracle.
type probe struct {
	text   string
	check  func(capability.Scope) error
	oracle func(model) bool
}

func isVouched(v capability.Value) bool {
	return slices.ContainsFunc(vouchedFor[v.Kind], func(known any) bool { return fmt.Sprint(known) == v.Text })
}

func callProbe(args map[string]any) probe {
	text := must(json.Marshal(args))
	call := must(capability.ParseCall("tool", text)).Given(isVouched)
	return probe{string(text), func(s capability.Scope) error { return s.Check(call) }, func(m model) bool { return m.allowsCall("tool", args) }}
}

func valueProbes() (probes []probe) {
	for _, v := range values {
		probes = append(probes, callProbe(map[string]any{"x": v}), callProbe(map[string]any{"x": v, "method": "GET"}))
	}
	return probes
}

func argumentProbes() (probes []probe) {
	for i := range 3 * 3 * 3 * 3 {
		args := map[string]any{}
		for _, name := range []string{"x", "X", "y", "z"} {
			if i%3 > 0 {
				args[name] = float64(i % 3)
			}
			i /= 3
		}
		probes = append(probes, callProbe(args))
	}
	return probes
}

func effectProbes(kind capability.Kind) (probes []probe) {
	add := func(e capability.Effect) {
		probes = append(probes, probe{
			string(must(json.Marshal(e))), func(s capability.Scope) error { return s.CheckEffect(e) }, func(m model) bool { return m.allowsEffect(e) },
		})
	}
	if kind == capability.EffectNet {
		for _, url := range slices.Sorted(maps.Keys(urls)) {
			for _, method := range []string{"", "GET", "PUT"} {
				add(capability.Effect{Kind: kind, Target: url, Method: method})
			}
		}
		return probes
	}
	for _, path := range append([]string{"/", "/aa-"}, paths...) {
		add(capability.Effect{Kind: kind, Target: path})
		add(capability.Effect{Kind: kind, Target: path, Dir: true})
	}
	return probes
}
