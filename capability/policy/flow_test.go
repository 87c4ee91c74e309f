//go:build unix

package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

const flowGrants = `files: {write: [src, docs]}
net: {allow: [a.example, b.example]}
tools: {inbox: any, t: any}
`

func labelled(from, then string) string {
	return fmt.Sprintf("%sflow:\n  l:\n    from: %s\n    then: %s\n", flowGrants, from, then)
}

func TestMistakesInFlow(t *testing.T) {
	for _, c := range [][2]string{
		{"flow:\n  a:\n    from: {net: any}", `line 2, column 3: the label "a" needs "from" and "then"`},
		{"flow:\n  from: {net: any}", `line 2, column 10: unknown key "net"`},
		{"flow:\n  a/b: {from: {net: any}, then: {}}", `line 2, column 3: flow: the label "a/b": "a/b" cannot name`},
		{"then: {}", `"then" belongs under a label's name`},
		{labelled("{}", "{}"), `line 5, column 3: flow: the label "l": from names nothing`},
		{labelled("{file: a}", "{}"), `line 6, column 12: unknown key "file"`},
		{labelled("{net: a.example/x}", "{}"), `from names a whole host`},
		{labelled("{except: {}, net: any}", "{}"), `line 6, column 20: "except" stands alone`},
		{labelled("{net: any}", "{ask: net}"), `line 7, column 12: unknown key "ask"`},
		{labelled("{net: any}", "{files: {read: a}}"), "then has no say in what is read"},
		{labelled("{net: any}", "{tools: {t: {ask: true}}}"), "put limits and labels outside it"},
		{labelled("{net: any}", "{}") + "    else: allow", "line 8, column 11: expected ask or deny"},
		{"vouch:\n  k: {tool: t}", `line 2, column 6: the kind "k" needs a "tool", and a "path"`},
		{"vouch:\n  k:\n    - {tool: t, path: email}", `line 3, column 7: the path "email" is not as in RFC 9535`},
		{"vouch:\n  k: {tool: t, path: $..a..b}", `has ".." more than once`},
		{"tools:\n  t:\n    args: {a: {vouched: a b}}", `line 3, column 25: vouched: "a b" cannot name a kind`},
		{"tools: {t: {args: {a: {links: {optional: true}}}}}", `"optional" belongs beside "links"`},
	} {
		text, want := c[0], c[1]
		if _, err := policy.Parse("p.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
}

func TestALabelInARequestIsACopy(t *testing.T) {
	p := parse(t, labelled("{tools: inbox}", "{tools: {t: any}}"))
	before, label := p.Request().String(), p.Request().Flow[0]
	label.From.Tools[0], label.Then.Tools["inbox"] = "t", nil
	if after := p.Request().String(); after != before {
		t.Errorf("%s became %s", before, after)
	}
}

func TestLintOfFlow(t *testing.T) {
	m := diffMachine(t)
	const inbox, notes = "{tools: inbox}", "{files: {write: docs}}"
	for _, c := range [][2]string{
		{labelled(inbox, "{}"), ""},
		{labelled(inbox, notes), "7 warning stored-data"},
		{labelled(inbox, "{files: {edit: docs/a.md}}"), "7 warning stored-data"},
		{labelled("{files: docs/a.md}", notes), "7 warning stored-data"},
		{labelled("{files: docs}", notes), ""},
		{labelled("{files: [src, docs]}", "{files: {write: .}}"), ""},
		{labelled("{except: {files: src}}", notes), ""},
		{labelled("{except: {files: docs/a.md}}", notes), "7 warning stored-data"},
		{labelled(inbox, notes+" # lint:allow stored-data a log"), ""},
		{labelled("{files: [src, '@@/bin']}", "{}"), "6 warning no-match"},
		{labelled("{files: docs/a.mdd}", "{}"), "6 warning no-match"},
		{labelled("{net: [a.example, c.example]}", "{}"), "6 warning no-match"},
		{labelled("{net: '*.example'}", "{}"), ""},
		{labelled("{net: 192.175.48.1}", "{}"), ""},
		{labelled("{net: 10.0.0.5}", "{}"), "6 warning no-match"},
		{"tools: {t: any}\nflow: {l: {from: {net: any}, then: }}", "2 warning no-match"},
		{labelled(inbox, "{tools: {u: any}}"), "7 warning no-effect"},
		{labelled(inbox, "{net: {allow: [a.example, c.example]}}"), "7 warning no-effect"},
		{labelled(inbox, "{files: {write: out/}}"), "7 warning no-effect"},
		{labelled(inbox, "{exec: {programs: any}}"), "7 warning no-effect"},
		{labelled(inbox, "{secrets: {S: {hosts: a.example}}}"), "7 warning no-effect"},
		{
			labelled("{files: .}", "{files: {write: .}, net: {allow: '*'}, tools: {inbox: any, t: any}}"),
			"7 warning no-effect",
		},
		{labelled(inbox, "{tools: {t: {args: {a: {links: {vouched: k}}}}}}"), "7 note heuristic, 7 note no-match"},
		{"tools: {t: {args: {a: {vouched: k}}}}\nvouch: {k: {tool: t, path: $}}", ""},
		{"tools:\n  t: {args: any, ask: {unless: {a: {vouched: k}}}}", "2 note no-match"},
	} {
		text, want := c[0], c[1]
		if got := m.findings(text); got != want {
			t.Errorf("%s\ngot %q, want %q", text, got, want)
		}
	}
}

func TestDiffOfFlow(t *testing.T) {
	m := diffMachine(t)
	from := func(from string) string { return labelled(from, "{}") }
	then := func(then string) string { return labelled("{tools: inbox}", then) }
	const deny, vouch = "    else: deny\n", "vouch: {k: {tool: t, path: $.a}}"
	for _, c := range []struct{ narrow, wide, gain string }{
		{then("{}"), flowGrants, "since it is dropped"},
		{from("{tools: any}"), from("{tools: inbox}"), `calling "t" without`},
		{from("{files: src}"), from("{files: src/gen}"), `ws/src/" without`},
		{from("{except: {}}"), from("{except: {files: src/gen}}"), `src/gen/" without`},
		{from("{net: any}"), from("{net: a.example}"), `b.example/" without`},
		{then("{}") + deny, then("{}"), "with an approval, what it denied"},
		{then("{}"), then("{files: {edit: docs}}"), "then fs.write"},
		{then("{builtins: {fetch: false}}"), then("{}"), "then fetch"},
		{then("{tools: {t: {args: {a: {vouched: k}}}}}"), then("{tools: {t: {args: {a: any}}}}"), "then t: arguments"},
		{flowGrants, flowGrants + vouch, `"k" from "t" at "$.a"`},
	} {
		gained, lost := policy.Diff(m.authority(c.narrow), m.authority(c.wide))
		if len(gained) != 1 || gained[0].Possible || !strings.Contains(gained[0].Detail, c.gain) || len(lost) > 0 {
			t.Errorf("%s\nto %s\ngained %+v and lost %+v, want %q", c.narrow, c.wide, gained, lost, c.gain)
		}
	}
}

func TestDiffOfFlowIsSound(t *testing.T) {
	m := diffMachine(t)
	effects, _ := probes(m)
	calls := map[string]capability.Call{}
	for _, name := range []string{"inbox", "t", "writlet:fetch"} {
		calls[name], _ = capability.ParseCall(name, []byte(`{"a":1}`))
	}
	choices := [][]string{
		{"{%s}", "{except: {%s}}"},
		{"files: src", "files: src/gen", "files: [., docs]", "files: docs/a.md", "files: any"},
		{"", "tools: inbox,", "tools: any,"},
		{"", "net: a.example,", "net: '*.example',", "net: 'a.example:443',", "net: any,"},
		{"", "files: {write: src},", "files: {edit: .},", "files: {write: ., readonly: '*.md'},"},
		{"", "net: {allow: a.example},", "net: {allow: 'GET *'},", "builtins: {fetch: false},"},
		{"", "tools: {t: any}", "tools: {t: {args: {a: {exact: 2}}}}"},
	}
	narrowed := 0
	rapid.Check(t, func(t *rapid.T) {
		parts := make([]string, len(choices))
		var sides [2]policy.Authority
		var rules [2]capability.FlowRule
		changed := rapid.IntRange(0, len(choices)-1).Draw(t, "changed")
		for side := range sides {
			for i := range parts {
				if side == 0 || i == changed {
					parts[i] = rapid.SampledFrom(choices[i]).Draw(t, "part")
				}
			}
			from := fmt.Sprintf(parts[0], parts[2]+" "+parts[3]+" "+parts[1])
			sides[side] = m.authority(labelled(from, "{"+strings.Join(parts[4:], " ")+"}"))
			flow, _ := sides[side].Scope.Flow()
			rules[side] = flow[0]
		}
		gained, lost := policy.Diff(sides[0], sides[1])
		if len(gained) > 0 {
			return
		}
		narrowed += min(1, len(lost))
		was, now := rules[0], rules[1]
		if i := slices.IndexFunc(effects, func(e capability.Effect) bool {
			isLoosened := was.Check(capability.Call{}, e) != nil && now.Check(capability.Call{}, e) == nil
			isUnlabelled := was.From.HasEffect(e) && !now.From.HasEffect(e)
			return (isLoosened || isUnlabelled) && sides[1].Scope.CheckEffect(e) == nil
		}); i >= 0 {
			t.Fatalf("%+v is gained, and not reported", effects[i])
		}
		for name, call := range calls {
			if was.Check(call) != nil && now.Check(call) == nil || was.From.HasTool(name) && !now.From.HasTool(name) {
				t.Fatalf("%s is gained, and not reported", name)
			}
		}
	})
	if narrowed == 0 {
		t.Error("no pair was found to narrow")
	}
}
