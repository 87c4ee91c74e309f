package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

const quotas = `tools:
  refund:
    args: any
    max_calls: [7, {max: 10, per: 1m, by: subject}, {max: 100, per: 7d}]
    sum:
      amount:
        - {max: 500, per: 24h, by: tenant, ask_above: 199.99}
        - {max: 0.000001}
      fee: {max: 1e3, by: subject}
    ask:
      - unless: {amount: {range: {max: 50}}}
      - unless: {to: {claim: subject, optional: true}}
builtins:
  bash: {max_calls: {max: 5, per: 90s}, ask: {unless: {command: {exact: ls}}}}
`

var quotasRequest = capability.Request{
	Tools: map[string]capability.Args{"refund": nil, "writlet:bash": nil},
	Limits: capability.Limits{
		Budgets: map[capability.Meter]int64{capability.CallsTo("refund"): 7},
		Quotas: []capability.Quota{
			{Tool: "refund", Max: 10, Per: time.Minute, By: capability.Subject},
			{Tool: "refund", Max: 100, Per: 7 * 24 * time.Hour},
			{Tool: "refund", Sum: "amount", Max: 500, Per: 24 * time.Hour, By: "tenant", AskAbove: 199.99},
			{Tool: "refund", Sum: "amount", Max: 0.000001},
			{Tool: "refund", Sum: "fee", Max: 1000, By: capability.Subject},
			{Tool: "writlet:bash", Max: 5, Per: 90 * time.Second},
		},
		AskUnless: []capability.Condition{
			{Tool: "refund", Unless: capability.Args{"amount": mustConstraint(`{"constraint_type":"range","max":50}`)}},
			{Tool: "refund", Unless: capability.Args{"to": capability.Claim(capability.Subject).Optional()}},
			{Tool: "writlet:bash", Unless: capability.Args{"command": capability.Exact("ls")}},
		},
	},
}

func mustConstraint(text string) capability.Constraint {
	c, err := capability.ParseConstraint([]byte(text))
	if err != nil {
		panic(err)
	}
	return c
}

func TestQuotasAreReadAndWritten(t *testing.T) {
	formatted, err := policy.Format(quotasRequest)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{quotas, string(formatted), quotasRequest.String()} {
		if d := diff(quotasRequest, parse(t, text).Request()); d != "" {
			t.Errorf("%s\n%s", text, d)
		}
	}
	for _, unplaced := range []capability.Request{
		capability.Limit(capability.Quota{Tool: "t", Max: 1}),
		capability.AskUnless("t", capability.Args{"a": capability.Anything()}),
	} {
		if _, err := policy.Format(unplaced); err == nil || !strings.Contains(err.Error(), "without naming it") {
			t.Errorf("%v: got %v", unplaced, err)
		}
	}
}

func TestMistakesInQuotas(t *testing.T) {
	// Each rule is on line 4, and "^" marks where the error must point.
	for rule, want := range map[string]string{
		"max_calls: ^{per: 1m}":                      `needs "max"`,
		"max_calls: ^[]":                             "the list is empty",
		"max_calls: {max: ^1.5}":                     "1.5",
		"max_calls: {max: ^-1}":                      "-1",
		"max_calls: {max: 1, per: ^60}":              "such as 90s",
		"max_calls: {max: 1, per: ^0s}":              "zero",
		"max_calls: ^{max: 1, per: 1500ms}":          "whole seconds",
		"max_calls: ^{max: 1, per: 367d}":            "366d",
		"max_calls: {max: 1, ^pre: 1m}":              `"per"`,
		"max_calls: {max: 1, ^ask_above: 1}":         `belongs under an argument in "sum"`,
		"max_calls: ^{max: 1, by: 'the tenant'}":     "cannot name a claim",
		"max_calls: {max: 1, by: ^[tenant, user]}":   "list",
		"max_calls: {max: 1, by: ^''}":               `"by" is empty`,
		"max_calls: {max: 1, by: ^null}":             "not null",
		"max_calls: {max: 1, per: ^null}":            "such as 90s",
		"sum: ^500":                                  "names an argument",
		"sum: ^{}":                                   "names an argument",
		"sum: {^max: 500}":                           "name the argument first",
		"sum: {^amount: 500}":                        "needs {max: ...}",
		"sum: {amount: ^{per: 1h}}":                  `needs "max"`,
		"sum: {amount: {max: ^'500'}}":               "plain digits",
		"sum: {amount: {max: ^1_000}}":               "plain digits",
		"sum: {amount: {max: ^.inf}}":                "plain digits",
		"sum: {amount: {max: 1,^000}}":               "000",
		"sum: {amount: ^{max: -1}}":                  "from 0 to 10^12",
		"sum: {amount: ^{max: 1e13}}":                "from 0 to 10^12",
		"sum: {amount: ^{max: 0.0000001}}":           "6 decimals",
		"sum: {amount: ^{max: 5, ask_above: 5}}":     "less than max",
		"sum: {amount: {max: 5, ask_above: ^0}}":     "ask: true",
		"sum: {'*': ^{max: 5}}":                      "names no argument",
		"sum: {a: {max: 5}, ^a: {max: 6}}":           `"a"`,
		"ask: ^{}":                                   "must name an argument",
		"ask: ^[]":                                   "the list is empty",
		"ask: ^{unless: {}}":                         "must name an argument",
		"ask: ^{unless: any}":                        "must name an argument",
		"ask: {^if: {amount: any}}":                  `"unless"`,
		"ask: {unless: {amount: {^max: 50}}}":        `belongs under "range"`,
		"ask: {unless: {amount: {range: {^to: 5}}}}": `"to"`,
	} {
		const indent = "    "
		at := fmt.Sprintf("line 4, column %d:", len(indent)+strings.Index(rule, "^")+1)
		text := "tools:\n  t:\n    args: any\n" + indent + strings.Replace(rule, "^", "", 1)
		_, err := policy.Parse("p.yaml", []byte(text))
		if err == nil || !strings.Contains(err.Error(), at) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s and %q", rule, err, at, want)
		}
	}
}
