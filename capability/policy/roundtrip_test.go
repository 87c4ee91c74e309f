//go:build unix

package policy_test

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/toolchain"
)

var (
	texts = rapid.OneOf(rapid.StringN(0, 12, -1),
		rapid.SampledFrom([]string{"any", "null", "no", "~", "<<", "1.10", "a, b", "- a", `"\`, "\u2028", "*"}))
	names = rapid.Map(texts, func(s string) string { return "n" + strings.NewReplacer("/", "", "\x00", "").Replace(s) })
	paths = rapid.SliceOfN(rapid.Map(names, func(s string) string { return "/" + s }), 0, 3)
	kinds = rapid.SampledFrom([]string{"person", "null", "no", "1.10", "-a", "any"})
	hosts = rapid.SliceOfN(rapid.SampledFrom([]string{"a.test", "*.b.test:8080", "GET https://c.test/v1/", "[::1]:53"}),
		0, 3)
)

func drawValue(t *rapid.T, depth int) any {
	switch rapid.IntRange(0, 3+2*min(depth, 1)).Draw(t, "type") {
	case 0:
		return texts.Draw(t, "text")
	case 1:
		return rapid.Float64().Draw(t, "number")
	case 2:
		return rapid.Bool().Draw(t, "flag")
	case 3:
		return nil
	case 4:
		return []any{drawValue(t, depth-1), drawValue(t, depth-1)}
	}
	return map[string]any{texts.Draw(t, "member"): drawValue(t, depth-1)}
}

func fromMembers(t *rapid.T, members map[string]any) capability.Constraint {
	data, err := json.Marshal(members)
	if err != nil {
		t.Fatal(err)
	}
	c, err := capability.ParseConstraint(data)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func drawConstraint(t *rapid.T, depth int) capability.Constraint {
	switch rapid.IntRange(0, 12+5*min(depth, 1)).Draw(t, "kind") {
	case 0:
		return capability.Anything()
	case 1:
		return fromMembers(t, map[string]any{"constraint_type": "exact", "value": drawValue(t, 0)})
	case 2:
		kind := rapid.SampledFrom([][2]string{{"one_of", "values"}, {"not_one_of", "excluded"},
			{"contains", "required"}, {"subset", "allowed"}}).Draw(t, "set")
		return fromMembers(t,
			map[string]any{"constraint_type": kind[0], kind[1]: []any{drawValue(t, 2), drawValue(t, 2)}})
	case 3:
		bound := rapid.SampledFrom([]string{"min", "max"}).Draw(t, "bound")
		return fromMembers(t, map[string]any{"constraint_type": "range", bound: rapid.Float64().Draw(t, "at"),
			bound + "_inclusive": rapid.Bool().Draw(t, "inclusive")})
	case 4:
		return capability.Pattern(texts.Draw(t, "pattern"))
	case 5:
		set, err := capability.NewPathSet(paths.Draw(t, "paths"))
		if err != nil {
			t.Fatal(err)
		}
		return capability.InPaths(set)
	case 6:
		return capability.InPrograms(paths.Draw(t, "programs")...)
	case 7:
		return capability.InURLs(hosts.Draw(t, "urls")...)
	case 8:
		return capability.Regex(rapid.SampledFrom([]string{"", `INV-\d+\b`, `[^"',]{1,9}`, "é|#: x"}).Draw(t, "regex"))
	case 9:
		return capability.Length(rapid.IntRange(0, 2).Draw(t, "least"),
			rapid.SampledFrom([]int{2, 1 << 30, math.MaxInt}).Draw(t, "most"))
	case 10:
		return capability.Email(rapid.SampledFrom([]string{"a.test", "Bücher.test", "no"}).Draw(t, "domain"), "b.test")
	case 11:
		return capability.Claim(rapid.SampledFrom([]string{"subject", "null", "-a:b/c"}).Draw(t, "claim"))
	case 12:
		return capability.Vouched(kinds.Draw(t, "vouched"))
	case 15:
		return capability.Each(drawConstraint(t, depth-1))
	case 16:
		return capability.Links(drawConstraint(t, depth-1))
	case 13:
		return capability.Fields(drawArgs(t, depth-1))
	case 14:
		return capability.AllOf(drawConstraint(t, depth-1), drawConstraint(t, depth-1))
	}
	return capability.AnyOf(drawConstraint(t, depth-1), drawConstraint(t, depth-1))
}

func drawArgs(t *rapid.T, depth int) capability.Args {
	if rapid.Bool().Draw(t, "nil") {
		return nil
	}
	args := capability.Args{}
	for _, name := range rapid.SliceOfN(texts, 0, 3).Draw(t, "arguments") {
		if args[name] = drawConstraint(t, depth); name == "*" {
			args[name] = capability.Anything()
		} else if rapid.Bool().Draw(t, "optional") {
			args[name] = args[name].Optional()
		}
	}
	return args
}

func drawRequest(t *rapid.T) capability.Request {
	patterns := rapid.SliceOfN(rapid.Map(names, func(s string) string {
		return strings.ReplaceAll(pathglob.Escape(s), "{", `\{`) + "n"
	}), 0, 3)
	durations, counts := rapid.Int64Range(0, math.MaxInt64), rapid.Int64Range(0, 1<<53-1)
	req := capability.Request{
		TTL:  time.Duration(durations.Draw(t, "ttl")),
		Read: paths.Draw(t, "read"), Write: paths.Draw(t, "write"), Edit: paths.Draw(t, "edit"),
		Unprotect: paths.Draw(t, "unprotect"),
		Deny:      patterns.Draw(t, "deny"), ReadOnly: patterns.Draw(t, "readonly"),
		AnyProgram: rapid.Bool().Draw(t, "any program"),
		Env:        rapid.SliceOfN(rapid.StringMatching(`[A-Z_]\w{0,5}`), 0, 2).Draw(t, "env"),
		Net:        hosts.Draw(t, "net"),
		Secrets:    rapid.MapOfN(rapid.StringMatching(`[a-z]{1,5}`), hosts, 0, 2).Draw(t, "secrets"),
		Tools:      map[string]capability.Args{},
		Without:    rapid.SliceOfNDistinct(rapid.SampledFrom(builtin.Names()[:4]), 0, 2, rapid.ID).Draw(t, "without"),
		Limits: capability.Limits{
			Timeout: time.Duration(durations.Draw(t, "timeout")),
			Ask: rapid.SliceOfN(rapid.SampledFrom([]string{"writlet:net", "writlet:fs.delete", "writlet:secret:a"}),
				0, 2).Draw(t, "ask"),
			Budgets: rapid.MapOf(rapid.SampledFrom([]capability.Meter{capability.Calls, capability.BytesSent}),
				counts).Draw(t, "budgets"),
		},
	}
	if !req.AnyProgram {
		req.Programs = paths.Draw(t, "programs")
	}
	if rapid.Bool().Draw(t, "lists toolchains") {
		req.Toolchains = append([]string{},
			rapid.SliceOfN(rapid.SampledFrom(toolchain.Names()), 0, 3).Draw(t, "toolchains")...)
	}
	for _, name := range rapid.SliceOfN(rapid.OneOf(texts, rapid.SampledFrom(builtin.Names()[4:])), 0, 3).Draw(t,
		"tools") {
		if req.Tools[name] = drawArgs(t, 2); rapid.Bool().Draw(t, "limited") {
			req.Limits.Ask, req.Limits.Budgets[capability.CallsTo(name)] = append(req.Limits.Ask, name),
				counts.Draw(t, "max_calls")
		}
	}
	for _, name := range rapid.SliceOfNDistinct(kinds, 0, 2, rapid.ID).Draw(t, "labels") {
		req.Flow = append(req.Flow, drawLabel(t, name))
	}
	for _, kind := range slices.Sorted(slices.Values(rapid.SliceOfN(kinds, 0, 3).Draw(t, "kinds"))) {
		path := rapid.SampledFrom([]string{"$", "$..a", `$[?@.a=='#: "'].b[*]`}).Draw(t, "path")
		req.Vouch = append(req.Vouch, capability.Voucher{Kind: kind, Tool: names.Draw(t, "voucher"), Path: path})
	}
	return req
}

func drawLabel(t *rapid.T, name string) capability.Label {
	from := capability.Source{
		Files: append(paths.Draw(t, "from"), "any"), Except: rapid.Bool().Draw(t, "except"),
		AnyTool: rapid.Bool().Draw(t, "any tool"), AnyNet: rapid.Bool().Draw(t, "any net"),
	}
	if !from.AnyTool {
		from.Tools = rapid.SliceOfN(rapid.OneOf(names, rapid.Just("any")), 0, 2).Draw(t, "from tools")
	}
	if !from.AnyNet {
		from.Net = rapid.SliceOfN(rapid.SampledFrom([]string{"a.test", "*.b.test:8080", "*"}), 0, 2).Draw(t, "from net")
	}
	then := capability.Request{
		Write: paths.Draw(t, "then write"), Net: hosts.Draw(t, "then net"),
		AnyProgram: rapid.Bool().Draw(t, "then run"), Tools: map[string]capability.Args{},
	}
	for _, tool := range rapid.SliceOfN(names, 0, 2).Draw(t, "then tools") {
		then.Tools[tool] = drawArgs(t, 1)
	}
	return capability.Label{Name: name, From: from, Then: then, Deny: rapid.Bool().Draw(t, "deny")}
}

// openAsAny takes {"*": any} for "any", as Format does.
func openAsAny(req capability.Request) {
	for name, args := range req.Tools {
		if _, open := args["*"]; open && len(args) == 1 {
			req.Tools[name] = nil
		}
	}
	for _, label := range req.Flow {
		openAsAny(label.Then)
	}
}

func TestPrintedRequestParsesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		req := drawRequest(t)
		formatted, err := policy.Format(req)
		if err != nil {
			t.Fatalf("%v\n%v", req, err)
		}
		for i, text := range []string{req.String(), string(formatted)} {
			if i == 1 {
				openAsAny(req)
			}
			p, err := policy.Parse("grant", []byte(text))
			if err != nil {
				t.Fatalf("%s\n%v", text, err)
			}
			if d := diff(req, p.Request()); d != "" {
				t.Fatalf("%s\n%s", text, d)
			}
		}
	})
}

func TestMissingGrantLetsTheCallPass(t *testing.T) {
	m := newMachine(t, nil)
	base := m.resolve("files: {read: .}")
	rapid.Check(t, func(t *rapid.T) {
		var check func(capability.Scope) error
		if rapid.Bool().Draw(t, "is a tool") {
			args, _ := json.Marshal(map[string]any{texts.Draw(t, "argument"): drawValue(t, 2)})
			call, err := capability.ParseCall(rapid.OneOf(names, rapid.Just(builtin.Bash)).Draw(t, "tool"), args)
			if err != nil {
				t.Fatal(err)
			}
			check = func(s capability.Scope) error { return s.Check(call) }
		} else {
			e := capability.Effect{
				Kind: rapid.SampledFrom([]capability.Kind{capability.EffectWrite, capability.EffectDelete,
					capability.EffectExec}).Draw(t, "kind"),
				Target: m.path(rapid.SampledFrom([]string{
					"ws", "ws/[id]", "ws/.git/hooks", "ws/.vscode", "home/.ssh", "out",
				}).Draw(t, "folder")) + "/" +
					rapid.OneOf(names, rapid.SampledFrom([]string{".env", ".env.local", ".bashrc"})).Draw(t, "name"),
			}
			check = func(s capability.Scope) error { return s.CheckEffect(e) }
		}
		// The first grant may uncover a protection, which the second lifts.
		scope := base
		for range 2 {
			denial, denied := errors.AsType[*capability.Denial](check(scope))
			if !denied {
				break
			}
			p, err := policy.Parse("grant", []byte(denial.Missing.String()))
			if err == nil {
				scope, err = p.Resolve(m.path("ws"))
			}
			if err != nil {
				t.Fatalf("%v: %v", denial.Missing, err)
			}
		}
		if check(base) == nil || check(scope) != nil {
			t.Fatalf("before: %v; after: %v", check(base), check(scope))
		}
	})
}
