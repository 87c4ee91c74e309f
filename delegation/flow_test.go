package delegation_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

const (
	aLabel   = `{"name":"a","from":{"tools":["t"]},"then":{}}`
	aVoucher = `{"kind":"k","tool":"t","path":"$"}`
)

func verifyProfile(links int, members string) (*delegation.Grant, error) {
	v := stepCase{"", "flow", links, func(d *draft) { d.leaf().extra = `,"writlet":{"v":1,` + members + "}" }}.vector()
	call := delegation.Invocation{Tool: v.Tool, Args: []byte(v.Args)}
	return ownFile().verifier(rawNow).Verify(context.Background(), must(json.Marshal(v.Presentation)), call)
}

func TestOnlyARootVouchesOrNamesAConversation(t *testing.T) {
	for members, step := range map[string]string{
		`"flow":[` + aLabel + "]": "", `"vouch":[` + aVoucher + "]": "4o",
		`"vouch":[]`: "4o", `"conversation":"c"`: "4o",
	} {
		_, err := verifyProfile(1, members)
		check(t, err)
		if _, err = verifyProfile(2, members); stepOf(err) != step {
			t.Errorf("a child with %s: %v", members, err)
		}
	}
}

var malformedFlows = []string{
	`null`, `{}`, `[null]`, `[{}]`, aLabel, "[" + strings.Repeat(aLabel+",", 16) + aLabel + "]",
	`[{"name":"a:b","from":{"any_net":true},"then":{}}]`, `[{"name":"a","from":{},"then":{}}]`,
	`[{"name":"a","from":{"files":["a"]},"then":{}}]`, `[{"name":"a","from":{"net":["a.test/x"]},"then":{}}]`,
	`[{"name":"a","from":{"any_net":true,"more":1},"then":{}}]`, `[{"name":"a","from":{"any_net":true},"then":[]}]`,
	`[{"name":"a","from":{"any_net":true},"then":{},"else":"deny"}]`,
	`[{"name":"a","from":{"any_net":true},"then":{},"Deny":true}]`,
	`[{"name":"a","from":{"any_net":true},"then":{},"deny":"yes"}]`,
	`[{"name":"a","from":{"any_net":true},"then":{"t":{"x":{"constraint_type":"later"}}}}]`,
	`[{"name":"a","from":{"any_net":true},"then":{"t":{"x":{"constraint_type":"writlet:vouched"}}}}]`,
}

func TestAMalformedFlowIsRefused(t *testing.T) {
	for _, flow := range malformedFlows {
		for links, step := range map[int]string{1: "3n", 2: "4o"} {
			if _, err := verifyProfile(links, `"flow":`+flow); stepOf(err) != step {
				t.Errorf("link %d with %s: %v", links, flow, err)
			}
		}
	}
}

// FuzzFlow checks that a link which verifies has a rule for each that was written, and signs back the same.
func FuzzFlow(f *testing.F) {
	f.Add(`[{"name":"a","from":{"except":true,"files":["/a/"],"net":["GET a.test"]},"then":{"t":{}},"deny":true}]`)
	for _, flow := range malformedFlows {
		f.Add(flow)
	}
	key := delegation.GenerateKey()
	f.Fuzz(func(t *testing.T, flow string) {
		if !json.Valid([]byte(flow)) {
			return
		}
		grant, err := verifyProfile(1, `"flow":`+flow)
		if stepOf(err) == "?" {
			t.Fatalf("a refusal with no step: %v", err)
		} else if err != nil {
			return
		}
		var written []struct{ Deny bool }
		check(t, json.Unmarshal([]byte(flow), &written))
		rules, _ := grant.Scope().Flow()
		again := must(delegation.Issue(key, key.Public(), delegation.Terms{Scope: grant.Scope()}))
		signed, _ := must(again.UntrustedLinks())[0].Scope.Flow()
		isAsWritten := func(r capability.FlowRule, w struct{ Deny bool }) bool { return r.Deny == w.Deny }
		if !slices.EqualFunc(rules, written, isAsWritten) ||
			!slices.EqualFunc(rules, signed, capability.FlowRule.Equal) {
			t.Fatalf("read %v, and signed %v", rules, signed)
		}
	})
}
