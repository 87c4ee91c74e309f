//go:build unix

package policy_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

func (m *machine) authority(text string) policy.Authority {
	m.Helper()
	a, err := parse(m, strings.ReplaceAll(text, "@@", m.root)).Authority(m.path(m.workspace))
	if err != nil {
		m.Fatal(err)
	}
	return a
}

func allows(s capability.Scope, c policy.Call) bool {
	if e, isEffect, err := capability.ParseEffect(c.Name, c.Args); isEffect {
		return err == nil && s.CheckEffect(e) == nil
	}
	if _, ok := s.Args(c.Name); !ok {
		c.Name = capability.Reserved + c.Name
	}
	call, err := capability.ParseCall(c.Name, c.Args)
	return err == nil && s.Check(call) == nil
}

func diffMachine(t *testing.T) *machine {
	m := newMachine(t, map[string]string{"ws/src/gen/a.go": "", "ws/docs/a.md": "", "bin/one": "", "bin/two": ""})
	t.Setenv("PATH", m.path("bin"))
	return m
}

func TestDiff(t *testing.T) {
	m := diffMachine(t)
	tool := func(args string) string { return "tools: {t: {args: " + args + "}}" }
	pinned := func(digit string) string { return "tools: {t: {pin: 'sha256:" + strings.Repeat(digit, 64) + "'}}" }
	// A name stands for a gain with an example, "name!" for one that has none to
	// give, and "name?" for a possible one.
	for _, c := range []struct{ before, after, gains string }{
		{"files: {write: .}", "files: {write: [./, src], read: docs}", ""},
		{"files: {write: .}", "files: {edit: src, deny: '*.pem'}", ""},
		{"files: {read: src}", "files: {read: .}", "fs.read"},
		{"files: {edit: src}", "files: {write: src}", "fs.delete builtins!"},
		{"files: {read: ., deny: '*.pem'}", "files: {read: .}", "fs.read"},
		{"files: {read: ., deny: 'src/[a-c]?/**/k'}", "files: {read: .}", "fs.read"},
		{"files: {read: ., deny: src/gen}", "files: {read: ., deny: src}", ""},
		{"files: {read: ., deny: src/a.pem}", "files: {read: ., deny: '*.pem'}", ""},
		{"files: {read: ., deny: docs/a.md}", "files: {read: src}", ""},
		{"files: {read: ., deny: '*.a.pem'}", "files: {read: ., deny: '*.pem'}", "fs.read?"},
		{"files: {read: .}", "files: {read: ., unprotect: .env.test}", "fs.read"},
		{"files: {edit: .}", "files: {edit: ., unprotect: .git/hooks}", "fs.write"},
		{"exec: {programs: [one]}", "exec: {programs: any}", "exec"},
		{"exec: {programs: [one, two]}", "exec: {programs: [one]}", ""},
		{"exec: {programs: [one]}", "exec: {programs: [one, two]}", "exec toolchains!"},
		{"exec: {programs: any, toolchains: []}", "exec: {programs: any, toolchains: go}", "toolchains!"},
		{"exec: {programs: any}", "exec: {programs: any, env: CI}", "env"},
		{"net: {allow: 'GET https://a.example/v1/'}", "net: {allow: 'https://a.example/v1/'}", "net"},
		{"net: {allow: ['http://a.example', 'https://a.example']}", "net: {allow: a.example}", "net"},
		{"net: {allow: '*.a.example'}", "net: {allow: [B.a.example., '*.b.a.example']}", ""},
		{"net: {allow: '*'}", "net: {allow: 'localhost:80'}", "net"},
		{"secrets: {A: {hosts: a.example}, B: {hosts: b.example}}", "secrets: {A: {hosts: b.example}}", "secret"},
		{tool("{n: {range: {max: 5}}}"), tool("{n: {one_of: [1, 5]}}"), ""},
		{tool("{n: {range: {max: 5, max_inclusive: false}}}"), tool("{n: {range: {max: 5}}}"), "t"},
		{tool("{a: any, b: {exact: 1}}"), tool("{a: any, b: {exact: 1, optional: true}}"), "t"},
		{tool("{a: {optional: true}}"), tool("{}"), ""},
		{tool("{a: {exact: 1}}"), tool("{a: {exact: 1}, '*': any}"), "t"},
		{tool("{u: {urls: 'PUT a.example/x'}, method: any}"), tool("{u: {urls: 'PUT a.example'}, method: any}"), "t"},
		{"", tool("{to: {pattern: '*@example.com'}, cc: {contains: [a]}}"), "t"},
		{"builtins: {bash: false}\nexec: {programs: any}", "exec: {programs: any}", "builtins!"},
		{pinned("0"), "tools: {t: {}}", "pin!"},
		{pinned("0"), pinned("1"), "pin!"},
		{"tools: {t: {}}", pinned("0"), ""},
		{"ttl: 8h", "", "ttl!"},
		{"", "ttl: 1d", ""},
		{"limits: {calls: 5}", "limits: {calls: 6}", "calls!"},
		{"limits: {calls: 5, bytes_sent: 1MB}", "", "calls!"},
		{"tools: {t: {max_calls: 5, ask: true}}", "tools: {t: {}}", "max_calls! ask!"},
		{"tools: {t: {max_calls: 5, ask: true}}", "", ""},
		{"tools: {t: {max_calls: 5}}", "tools: {t: {}}\nlimits: {calls: 5}", ""},
		{"files: {write: .}\nask: fs.delete\nlimits: {files_deleted: 0}", "files: {write: .}", "files_deleted! ask!"},
		{"exec: {programs: any, timeout: 1m}", "exec: {programs: any}", "timeout!"},
	} {
		before, after := m.authority(c.before), m.authority(c.after)
		gained, _ := policy.Diff(before, after)
		var got []string
		for _, g := range gained {
			switch {
			case g.Possible:
				g.Name += "?"
			case g.Example == nil:
				g.Name += "!"
			case !allows(after.Scope, *g.Example) || allows(before.Scope, *g.Example):
				t.Errorf("%s to %s: the example %s shows nothing", c.before, c.after, g.Example)
			}
			got = append(got, g.Name)
		}
		if strings.Join(got, " ") != c.gains {
			t.Errorf("%s to %s: got %+v, want %q", c.before, c.after, gained, c.gains)
		}
		if _, lost := policy.Diff(after, before); len(lost) != len(gained) {
			t.Errorf("%s to %s: the reverse loses %+v", c.before, c.after, lost)
		}
	}
}

func TestDiffOfWhatOnlyTokensHave(t *testing.T) {
	scope := func(name, arg string, c capability.Constraint) policy.Authority {
		s, err := capability.NewScope(map[string]capability.Args{capability.Reserved + name: {arg: c}})
		if err != nil {
			t.Fatal(err)
		}
		return policy.Authority{Scope: s}
	}
	for name, pair := range map[string][2]policy.Authority{
		"an exact URL": {scope("net", "url", capability.InURLs("a.example")),
			scope("net", "url", capability.Exact("https://b.example/"))},
		"the root alone": {scope("fs.read", "path", capability.Exact("/a")),
			scope("fs.read", "path", capability.Exact("/"))},
		"any audience":     {{Audience: []string{"a"}}, {}},
		"another audience": {{Audience: []string{"a"}}, {Audience: []string{"b"}}},
	} {
		if gained, _ := policy.Diff(pair[0], pair[1]); len(gained) != 1 {
			t.Errorf("%s: got %+v", name, gained)
		}
	}
}

var (
	grantChoices   = []string{".", "src", "src/gen", "docs", "docs/a.md", "new/", ".env", "@@/out", "~/"}
	patternChoices = []string{
		"*.pem", "*.md", "a.*", "gen", "src", "SRC/gen", "src/*", "src/gen/a.go", "docs/a.md", "**/gen/*.go", "/new",
		"@@/out/a.pem",
	}
	ruleChoices = []string{
		"*", "a.example", "*.a.example", "b.a.example", "https://a.example", "a.example:443", "GET a.example",
		"a.example/v1/", "a.example/v1", "localhost:80",
	}
	argChoices = []string{
		"any", "{optional: true}", "{exact: 1}", "{exact: 1, optional: true}", "{one_of: [1, 5, ab]}",
		"{not_one_of: [1]}", "{not_one_of: [1, ab]}",
		"{range: {min: 1, max: 5}}", "{range: {max: 5, max_inclusive: false}}", "{pattern: 'a*'}", "{pattern: '*'}",
		"{subset: [1, 5]}", "{contains: [1]}",
		"{any: [{exact: 1}, {pattern: 'a*'}]}", "{all: [{range: {min: 1}}, {not_one_of: [5]}]}", "{paths: [/a/]}",
		"{urls: a.example}", "{urls: 'GET a.example'}",
		"{regex: 'a.'}", "{regex: '[a-z]+'}", "{length: {max: 1}}", "{length: {min: 1, max: 2}}",
		"{each: {range: {max: 5}}}", "{each: {exact: 1}}", "{fields: {k: any}}", "{fields: {k: {exact: 1}}}",
		"{email: a.example}", "{email: [a.example, b.example]}",
		"{vouched: a}", "{vouched: b}", "{any: [{vouched: a}, {exact: 1}]}", "{all: [{vouched: a}, {one_of: [1, ab]}]}",
		"{each: {vouched: a}}", "{links: {vouched: a}}", "{links: {urls: a.example}}", "{links: any}",
	}
	listChoices = map[string][]string{
		"read": grantChoices, "write": grantChoices, "edit": grantChoices, "deny": patternChoices,
		"readonly":  patternChoices,
		"unprotect": {".env", ".env*", "src/.env", ".git/hooks", "~/.ssh"},
		"programs":  {"one", "two", "@@/bin/", "./src/"}, "env": {"CI", "LANG"},
		"allow": ruleChoices, "hosts": ruleChoices,
	}
)

// A sketch is the parts of a policy, as YAML.
type sketch map[string]string

var sketchKeys = append(slices.Sorted(maps.Keys(listChoices)), "x", "X", "y", "method", "'*'")

func (s sketch) draw(t *rapid.T, key string) {
	choices, isList := listChoices[key]
	switch {
	case key == "programs" && rapid.Bool().Draw(t, "any"):
		s[key] = "any"
	case isList:
		data, _ := json.Marshal(append([]string{}, rapid.SliceOfN(rapid.SampledFrom(choices), 0, 2).Draw(t, key)...))
		s[key] = string(data)
	case rapid.Bool().Draw(t, "absent"):
		delete(s, key)
	case key == "'*'" || key == "method":
		s[key] = "any"
	default:
		s[key] = rapid.SampledFrom(argChoices).Draw(t, key)
	}
}

func (s sketch) String() string {
	section := func(keys ...string) string {
		var pairs []string
		for _, key := range keys {
			if s[key] != "" {
				pairs = append(pairs, key+": "+s[key])
			}
		}
		return "{" + strings.Join(pairs, ", ") + "}"
	}
	return fmt.Sprintf("files: %s\nexec: %s\nnet: %s\nsecrets: {S: %s}\ntools: {t: {args: %s}}",
		section("read", "write", "edit", "deny", "readonly", "unprotect"),
		section("programs", "env"), section("allow"), section("hosts"), section("x", "X", "y", "method", "'*'"))
}

// probes returns every effect and call over a small alphabet, with no regard to
// how Diff finds its examples.
func probes(m *machine) (effects []capability.Effect, calls []capability.Call) {
	for _, dir := range []string{"ws", "ws/src", "ws/SRC/gen", "ws/src/gen", "ws/docs", "ws/docs/a.md", "ws/new",
		"ws/.env", "ws/.git/hooks", "out", "home", "home/.ssh", "bin"} {
		for _, name := range []string{"", "a.go", "a.md", "A.PEM", "a.pem", "z", ".env", ".env.x", "gen", "one",
			"two"} {
			for _, kind := range []capability.Kind{capability.EffectRead, capability.EffectWrite,
				capability.EffectDelete, capability.EffectExec} {
				effects = append(effects, capability.Effect{Kind: kind, Target: m.path(dir + "/" + name)},
					capability.Effect{Kind: kind, Target: m.path(dir + "/" + name), Dir: true})
			}
		}
	}
	for _, host := range []string{"a.example", "b.a.example", "c.a.example", "z.example", "localhost"} {
		for _, url := range []string{"http://%s/", "https://%s/v1", "https://%s/v1/x", "http://%s:443/v10",
			"tcp://%s:443", "tcp://%s:80"} {
			for _, method := range []string{"", "GET", "POST"} {
				url := fmt.Sprintf(url, host)
				effects = append(effects, capability.Effect{Kind: capability.EffectNet, Target: url, Method: method},
					capability.Effect{Kind: capability.EffectSecret, Target: "S", Host: url, Method: method})
			}
		}
	}
	effects = append(effects, capability.Effect{Kind: capability.EffectEnv, Target: "CI"},
		capability.Effect{Kind: capability.EffectEnv, Target: "LANG"})
	members := func(name string, values ...string) []string {
		all := []string{""}
		for _, value := range values {
			all = append(all, fmt.Sprintf(`,%q:%s`, name, value))
		}
		return all
	}
	values := []string{"1", "3", "5", "9", `"ab"`, `"z"`, "[1]", "[5]", "[1,9]", `"/a/b"`, `"https://a.example/"`,
		`{"k":1}`, `{"k":2}`, `"x@b.example"`}
	for _, x := range slices.Concat(members("x", values...), members("X", values...)) {
		for _, y := range members("y", values...) {
			for _, rest := range []string{"", `,"method":"GET"`, `,"method":"PUT"`, `,"z":1`} {
				call, err := capability.ParseCall("t", []byte("{"+strings.TrimPrefix(x+y+rest, ",")+"}"))
				if err != nil {
					m.Fatal(err)
				}
				calls = append(calls, call)
				if rest == "" {
					calls = append(calls, call.Given(func(v capability.Value) bool { return v.Kind == "a" }))
				}
			}
		}
	}
	return effects, calls
}

// unchanged returns the names that need no probing, since both scopes have the
// same bytes for them.
func unchanged(t *rapid.T, scopes ...capability.Scope) map[string]bool {
	var entries [2]map[string]json.RawMessage
	for i, s := range scopes {
		data, _ := s.MarshalJSON()
		if err := json.Unmarshal(data, &entries[i]); err != nil {
			t.Fatal(err)
		}
	}
	same := map[string]bool{}
	for name := range entries[0] {
		same[strings.TrimSuffix(strings.TrimPrefix(name, capability.Reserved), ":S")] = slices.Equal(entries[0][name],
			entries[1][name])
	}
	return same
}

func TestDiffIsSound(t *testing.T) {
	m := diffMachine(t)
	effects, calls := probes(m)
	var pairs, narrowed, gains, possible int
	rapid.Check(t, func(t *rapid.T) {
		first := sketch{}
		for _, key := range sketchKeys {
			first.draw(t, key)
		}
		second := maps.Clone(first)
		for _, key := range rapid.SliceOfN(rapid.SampledFrom(sketchKeys), 1, 3).Draw(t, "changed") {
			second.draw(t, key)
		}
		a, b := m.authority(first.String()), m.authority(second.String())
		for _, pair := range [][2]policy.Authority{{a, b}, {b, a}} {
			before, after := pair[0].Scope, pair[1].Scope
			gained, lost := policy.Diff(pair[0], pair[1])
			// Each name is judged alone, so that one gain cannot hide another.
			settled := unchanged(t, before, after)
			for _, g := range gained {
				if settled[g.Name] = true; g.Possible {
					possible++
				}
				if g.Example != nil && (!allows(after, *g.Example) || allows(before, *g.Example)) {
					t.Fatalf("the example %s shows nothing:\n%v\n\n%v", g.Example, first, second)
				}
			}
			for _, e := range effects {
				if !settled[e.Kind.String()] && after.CheckEffect(e) == nil && before.CheckEffect(e) != nil {
					t.Fatalf("%+v is gained, and not reported:\n%v\n\n%v", e, first, second)
				}
			}
			for _, call := range calls {
				if !settled["t"] && after.Check(call) == nil && before.Check(call) != nil {
					t.Fatalf("%+v is gained, and not reported:\n%v\n\n%v", call, first, second)
				}
			}
			if pairs, gains = pairs+1, gains+len(gained); len(gained) == 0 && len(lost) > 0 {
				narrowed++
			}
		}
	})
	// A Diff that always cried gain would be sound too.
	t.Logf("%d pairs, %d of them only narrowed; %d gains, %d of them only possible", pairs, narrowed, gains, possible)
	if narrowed == 0 {
		t.Error("no pair was found to narrow")
	}
}
