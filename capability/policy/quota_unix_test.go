//go:build unix

package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

// drawQuotas returns limits on one tool, in the order that a file has them.
func drawQuotas(t *rapid.T, tool string) (limits capability.Limits) {
	sums := rapid.SliceOfN(rapid.OneOf(rapid.Just(""), names), 0, 4).Draw(t, "sums")
	for _, sum := range slices.Sorted(slices.Values(sums)) {
		q := capability.Quota{
			Tool: tool, Sum: sum, Max: float64(rapid.Int64Range(0, 1e12).Draw(t, "max")),
			Per: time.Duration(rapid.Int64Range(0, 366*24*3600).Draw(t, "per")) * time.Second,
			By:  rapid.SampledFrom([]string{"", "subject", "null", "1.10", "-a:b/c"}).Draw(t, "by"),
		}
		if sum != "" {
			millionths := rapid.Int64Range(1, 1e15).Draw(t, "millionths")
			q.Max = float64(millionths) / 1e6
			q.AskAbove = float64(rapid.Int64Range(0, millionths-1).Draw(t, "ask above")) / 1e6
		}
		limits.Quotas = append(limits.Quotas, q)
	}
	for range rapid.IntRange(0, 2).Draw(t, "conditions") {
		unless := capability.Args{names.Draw(t, "argument"): drawConstraint(t, 1)}
		limits.AskUnless = append(limits.AskUnless, capability.Condition{Tool: tool, Unless: unless})
	}
	return limits
}

func TestQuotasParseBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tool := rapid.OneOf(names, rapid.Just("writlet:bash")).Draw(t, "tool")
		req := capability.Tool(tool, nil)
		req.Limits = drawQuotas(t, tool)
		if rapid.Bool().Draw(t, "has a budget") {
			req.Limits.Budgets = map[capability.Meter]int64{capability.CallsTo(tool): 3}
		}
		formatted, err := policy.Format(req)
		if err != nil {
			t.Fatalf("%v\n%v", req, err)
		}
		for _, text := range []string{string(formatted), req.String()} {
			p, err := policy.Parse("p.yaml", []byte(text))
			if err != nil {
				t.Fatalf("%s\n%v", text, err)
			}
			if d := diff(req, p.Request()); d != "" {
				t.Fatalf("%s\n%s", text, d)
			}
		}
	})
}

func TestLintOfQuotas(t *testing.T) {
	m := newMachine(t, nil)
	const args = "{amount: {range: {min: 0, max: 9}}, fee: {range: {min: 0, max: 9}, optional: true}}"
	for rule, want := range map[string]string{
		"max_calls: {max: 5, per: 1m, by: subject}":          "",
		"max_calls: {max: 5}":                                "",
		"max_calls: {max: 0, per: 1m, by: subject}":          "4 warning too-tight",
		"max_calls: {max: 5, per: 1m}":                       "4 note no-effect",
		"max_calls: {max: 5, per: 2d}":                       "4 warning no-effect",
		"max_calls: {max: 5, by: subject}":                   "4 note too-tight",
		"sum: {amount: {max: 50, per: 1h, by: tenant}}":      "",
		"sum: {amount: {max: 0, per: 1h, by: tenant}}":       "4 warning too-tight",
		"sum:\n      amout: {max: 50, per: 1h, by: tenant}":  "5 error contradiction",
		"sum: {fee: {max: 50, per: 1h, by: tenant}}":         "4 warning too-tight",
		"ask: {unless: {amount: {range: {max: 5}}}}":         "",
		"ask:\n      unless:\n        amout: {exact: 5}":     "6 warning no-match",
		"ask:\n      - unless:\n          amout: {exact: 5}": "6 warning no-match",
		"ask: {unless: {amount: any}}":                       "4 warning no-effect",
		"ask: {unless: {amount: {range: {max: 50}}}}":        "4 warning no-effect",
		"ask: {unless: {fee: {range: {max: 50}}}}":           "",

		"ask: {unless: {fee: {range: {max: 50}, optional: true}}}":     "4 warning no-effect",
		"ask: {unless: {amount: {range: {max: 50}}, fee: {exact: 1}}}": "",
	} {
		if got := m.findings("tools:\n  t:\n    args: " + args + "\n    " + rule); got != want {
			t.Errorf("%s: got %q, want %q", rule, got, want)
		}
	}
	const unless = "ask: {unless: {amount: {range: {max: 5}}}}"
	for text, want := range map[string]string{
		"tools: {t: {args: any, " + unless + "}}":                          "1 warning open-arguments",
		"tools: {t: {args: any, sum: {amount: {max: 9}}, " + unless + "}}": "",
	} {
		if got := m.findings(text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func gainsOf(before, after policy.Authority) string {
	gained, _ := policy.Diff(before, after)
	var all []string
	for _, g := range gained {
		all = append(all, g.Name+map[bool]string{true: "?"}[g.Possible])
	}
	return strings.Join(all, " ")
}

func TestDiffOfQuotas(t *testing.T) {
	m := diffMachine(t)
	sum := func(terms string) string { return "sum: {n: {" + terms + "}}" }
	unless := func(args string) string { return "ask: {unless: {" + args + "}}" }
	const none, upTo5 = "ask: false", "n: {range: {max: 5}}"
	// Each pair is compared both ways.
	for _, c := range []struct{ before, after, gains, losses string }{
		{sum("max: 5, per: 24h"), sum("per: 1d, max: 5.0"), "", ""},
		{sum("max: 5"), sum("max: 5.01"), "sum", ""},
		{sum("max: 5"), none, "sum", ""},
		{sum("max: 5"), "sum: {other: {max: 5}}", "sum", "sum"},
		{sum("max: 5, per: 2h"), sum("max: 5, per: 1h"), "sum", ""},
		{sum("max: 5"), sum("max: 5, per: 366d"), "sum", ""},
		{sum("max: 5, by: tenant"), sum("max: 5, by: subject"), "sum", "sum"},
		{sum("max: 5, by: tenant"), sum("max: 5"), "sum", ""},
		{"sum: {n: [{max: 5, per: 1h}, {max: 9, per: 1d}]}", sum("max: 5, per: 1h"), "sum", ""},
		{sum("max: 5, ask_above: 2"), sum("max: 5, ask_above: 3"), "ask", ""},
		{sum("max: 5, ask_above: 2"), sum("max: 5"), "ask", ""},
		{sum("max: 2"), sum("max: 5, ask_above: 2"), "sum", ""},
		{sum("max: 5") + ", ask: true", sum("max: 5, ask_above: 2"), "ask", ""},
		{"max_calls: {max: 5, per: 1m}", "max_calls: {max: 6, per: 1m}", "max_calls", ""},
		{"max_calls: 5", "max_calls: {max: 5, per: 1m}", "max_calls", ""},
		{"max_calls: 5", "max_calls: {max: 5}", "", ""},
		{"max_calls: 5", "max_calls: {max: 6}", "max_calls", ""},
		{"max_calls: {max: 5, by: subject}", "max_calls: 5", "max_calls", ""},
		{"ask: true", unless(upTo5), "ask", ""},
		{unless(upTo5), none, "ask", ""},
		{unless(upTo5), unless("n: {range: {max: 6}}"), "ask?", ""},
		{unless(upTo5 + ", to: {claim: subject}"), unless(upTo5), "ask?", ""},
		{unless(upTo5), unless("n: {range: {max: 5}, optional: true}"), "ask?", ""},
		{unless("to: {claim: subject}"), unless("to: {claim: tenant}"), "ask?", "ask?"},
	} {
		before := m.authority("tools: {t: {args: any, " + c.before + "}}")
		after := m.authority("tools: {t: {args: any, " + c.after + "}}")
		if gains, losses := gainsOf(before, after), gainsOf(after, before); gains != c.gains || losses != c.losses {
			t.Errorf("from %s to %s: gained %q and lost %q, want %q and %q",
				c.before, c.after, gains, losses, c.gains, c.losses)
		}
		if gains := gainsOf(before, m.authority("")); gains != "" {
			t.Errorf("dropping a tool with %s gained %q", c.before, gains)
		}
	}
}

func TestDiffOfIdentities(t *testing.T) {
	m := diffMachine(t)
	token := func(a policy.Authority, subject, tenant string) policy.Authority {
		var err error
		a.Scope, err = a.Scope.Bind(capability.Identity{Subject: subject, Claims: map[string]string{"tenant": tenant}})
		if err != nil {
			t.Fatal(err)
		}
		return a
	}
	summed := m.authority("tools: {t: {args: any, sum: {n: {max: 5, by: tenant}}}}")
	claimed := m.authority("tools: {t: {args: {tenant: {claim: tenant}}}}")
	for i, c := range []struct {
		before, after policy.Authority
		gains         string
	}{
		{summed, token(summed, "user-17", "acme"), ""},
		{claimed, token(claimed, "user-17", "acme"), ""},
		{token(summed, "user-17", "acme"), token(summed, "user-17", "acme"), ""},
		{token(summed, "user-17", "acme"), token(summed, "user-18", "acme"), "identity"},
		{token(summed, "user-17", "acme"), token(summed, "user-17", "globex"), "identity"},
		{token(claimed, "user-17", "acme"), token(claimed, "user-17", "globex"), "t identity"},
	} {
		gained, _ := policy.Diff(c.before, c.after)
		if gainsOf(c.before, c.after) != c.gains || strings.Contains(fmt.Sprint(gained), "{}") {
			t.Errorf("pair %d: gained %+v, want %q", i, gained, c.gains)
		}
	}
}
