package capability_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
)

func scopeOnX(c capability.Constraint) capability.Scope {
	return must(capability.NewScope(map[string]capability.Args{"t": {"x": c}}))
}

func checkX(s capability.Scope, value any) error {
	return s.Check(must(capability.ParseCall("t", must(json.Marshal(map[string]any{"x": value})))))
}

func TestRulesForData(t *testing.T) {
	type object = map[string]any
	const url = "https://a.test/"
	for _, c := range []struct {
		constraint capability.Constraint
		pass, fail []any
	}{
		{
			capability.Email("Example.com", "kiosk.test", "bücher.test"),
			[]any{"a@example.com", "a.b+c@EXAMPLE.COM", `"Doe, J" <j@example.com>`, "Zoë <z@BÜCHER.test>", "a@Kiosk.test"},
			[]any{
				"", "example.com", "a@other.test", "a@sub.example.com", "a@example.com.other.test", "a@example.com.",
				"a@other.test, b@example.com", "a@example.com, b", "a@example.com;b", `"a@other.test"@example.com`,
				`"a@other.test" <b@example.com>`, "b@example.com (a@other.test)", "b@example.com\r\nBcc: a",
				"=?utf-8?q?a=40other.test?= <b@example.com>", "=?utf-8?q?a=40other.test=3e?=@example.com",
				"=?utf-8?q?a=0d=0aBcc?= <b@example.com>", "a%other.test@example.com", "other.test!a@example.com",
				"a@\u212aiosk.test", "example.com <a@other.test>", []any{"a@example.com"}, nil,
			},
		},
		{
			capability.Regex(`INV-[0-9]+|x`),
			[]any{"INV-1", "x"},
			[]any{"INV-", "INV-1\n", "\nINV-1", "aINV-1", "INV-1x", "xx", "", 1},
		},
		{capability.Regex(`(?m)^a$`), []any{"a"}, []any{"a\nb", "b\na"}},
		{capability.Regex(``), []any{""}, []any{"a", nil, []any{}}},
		{
			capability.Length(1, 2),
			[]any{"é", "😀😀", []any{nil}, []any{[]any{1, 2, 3}, 1}},
			[]any{"", "abc", []any{}, []any{1, 2, 3}, 12, object{"a": 1}, nil},
		},
		{capability.Length(0, math.MaxInt), []any{"", []any{}}, []any{nil, object{}}},
		{capability.Each(capability.Range(0, 1)), []any{[]any{}, []any{0, 1}}, []any{1, "", nil, []any{0, 2}, object{}}},
		{capability.Fields(nil), []any{object{}}, []any{object{"a": 1}, nil, "", []any{}}},
		{
			capability.Fields(capability.Args{"owner": capability.Exact("acme"), "*": capability.Anything()}),
			[]any{object{"owner": "acme", "name": 1}},
			[]any{object{"name": 1}, object{"owner": "acme", "Owner": "globex"}, `{"owner":"acme"}`},
		},
		{
			capability.Fields(capability.Args{"url": capability.InURLs("GET a.test"), "*": capability.Anything()}),
			[]any{object{"url": url, "method": "GET"}},
			[]any{object{"url": url}, object{"url": url, "method": "PUT"}},
		},
	} {
		scope := scopeOnX(c.constraint)
		for _, value := range c.pass {
			if err := checkX(scope, value); err != nil {
				t.Errorf("%v refuses %q: %v", c.constraint, value, err)
			}
		}
		for _, value := range c.fail {
			if err := checkX(scope, value); !errors.Is(err, capability.ErrDenied) {
				t.Errorf("%v allows %q", c.constraint, value)
			}
		}
	}
}

func TestMistakesInRulesForData(t *testing.T) {
	deep := capability.Anything()
	for range 16 {
		deep = capability.Each(capability.Fields(capability.Args{"a": deep}))
	}
	large := capability.Regex(`.{1,1000}`)
	for want, c := range map[string]capability.Constraint{
		"RE2's syntax":        capability.Regex(`(?=a)`),
		"at most 1024 bytes":  capability.Regex(strings.Repeat("a", 1025)),
		"use length in place": capability.Regex(`(abcdef){1000}`),
		"too complex":         capability.AllOf(large, large, large),
		"min is above max":    capability.Length(2, 1),
		"a whole number":      capability.Length(-1, 1),
		"at least one domain": capability.Email(),
		`"*.a.test" is not`:   capability.Email("*.a.test"),
		`"@a.test" is not`:    capability.Email("@a.test"),
		"cannot name a claim": capability.Claim(""),
		`member "optional"`:   capability.Each(capability.Anything().Optional()),
		"the zero Constraint": capability.Fields(capability.Args{"a": {}}),
		"nest more than 32":   deep,
	} {
		if err := c.Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWorkOnOneArgumentIsCapped(t *testing.T) {
	text := strings.Repeat("a", 1<<20)
	if err := checkX(scopeOnX(capability.Regex(`a+`)), text); err != nil {
		t.Error(err)
	}
	err := checkX(scopeOnX(capability.Regex(`a+|b{900}`)), text)
	if !strings.Contains(fmt.Sprint(err), "KiB for its constraint") {
		t.Errorf("got %v", err)
	}
}

func TestAClaimIsThatOfItsToken(t *testing.T) {
	issuer, holder, worker := delegation.GenerateKey(), delegation.GenerateKey(), delegation.GenerateKey()
	verifier := must(delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{issuer.Anchor()}}))
	scope := scopeOnX(capability.Each(capability.Claim("tenant")))
	if checkX(scope, []any{""}) == nil {
		t.Error("a claim with no value allows something")
	}
	for _, tenant := range []string{"acme", "globex"} {
		id := capability.Identity{Subject: "u", Claims: map[string]string{"tenant": tenant}}
		// What is signed is the name, whatever the scope was bound to before.
		root := must(delegation.Issue(issuer, holder.Public(), delegation.Terms{Identity: id, Scope: scope}))
		chain := must(delegation.Attenuate(root, holder, worker.Public(), delegation.Terms{Scope: scope}))
		scope = must(verifier.Hold(t.Context(), chain, worker)).Scope()
		for _, given := range []string{"acme", "globex", "tenant", "u"} {
			if err := checkX(scope, []any{given}); (err == nil) != (given == tenant) {
				t.Errorf("%s under a token of %s: %v", given, tenant, err)
			}
		}
		other := delegation.Terms{Scope: scopeOnX(capability.Each(capability.Claim(capability.Subject)))}
		if _, err := delegation.Attenuate(root, holder, worker.Public(), other); !errors.Is(err, capability.ErrDenied) {
			t.Errorf("a child with another claim: %v", err)
		}
	}
	_, err := delegation.Issue(issuer, holder.Public(), delegation.Terms{Scope: scope})
	if !strings.Contains(fmt.Sprint(err), `the claim "tenant"`) {
		t.Errorf("with no claim: %v", err)
	}
}
