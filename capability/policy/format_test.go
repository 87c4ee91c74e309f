package policy_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

func TestFormatKeepsEveryKey(t *testing.T) {
	text, err := policy.Format(fullRequest)
	if err != nil {
		t.Fatal(err)
	}
	if d := diff(fullRequest, parse(t, string(text)).Request()); d != "" {
		t.Errorf("%s\n%s", text, d)
	}
	if _, err := policy.Format(capability.Budget(capability.CallsTo("writlet:bash"), 1)); err == nil {
		t.Error("a limit was dropped in silence")
	}
}

func TestFormatKeepsTextAsText(t *testing.T) {
	pieces := []string{
		"a", "no", "null", "1.10", ".inf", "true", "/", " ", "\n", "\r", "#", ": ", "- ", `"`, "'", `\`, "]", ",", "&",
		"\x1b", "\u0085", "\u2028", "\u202e", "é", "😀", "<<",
	}
	rapid.Check(t, func(t *rapid.T) {
		s := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 4).Draw(t, "text"), "")
		want := capability.Request{
			Read:  []string{s, strings.Repeat("a", rapid.IntRange(1, 100).Draw(t, "width"))},
			Tools: map[string]capability.Args{s: {s: capability.OneOf(s)}},
		}
		text, err := policy.Format(want)
		if err != nil {
			t.Fatal(err)
		}
		p, err := policy.Parse("p.yaml", text)
		if err != nil || diff(want, p.Request()) != "" ||
			strings.ContainsFunc(string(text), func(c rune) bool { return c != '\n' && !unicode.IsPrint(c) }) {
			t.Fatalf("%q: %v", text, err)
		}
	})
}

func TestCases(t *testing.T) {
	cases, err := policy.ParseCases("t.yaml",
		[]byte("allow:\n  - a: {n: 1, s: '1'}\n  - b: {}\ndeny:\n  - a: {}\n  - b: {}\n"))
	if err != nil || len(cases) != 4 || string(cases[0].Args) != `{"n":1,"s":"1"}` {
		t.Fatalf("got %+v, %v", cases, err)
	}
	answering := func(err error) func(context.Context, string, []byte) error {
		return func(_ context.Context, name string, _ []byte) error { return map[string]error{"b": err}[name] }
	}
	failures, err := policy.Test(t.Context(), cases, answering(capability.ErrDenied))
	if err != nil || len(failures) != 2 || failures[0].Line != 3 || failures[0].Denial == nil || failures[1].Line != 5 {
		t.Errorf("got %+v, %v", failures, err)
	}
	if _, err := policy.Test(t.Context(), cases[3:], answering(errors.New("bad input"))); err == nil {
		t.Error("bad input passed for a denial")
	}
	for text, want := range map[string]string{
		"":                               "no cases",
		"alow:\n  - a: {}":               `line 1, column 1: unknown key "alow"; the nearest is "allow"`,
		"deny:\n  - fs.wirte: {path: a}": `line 2, column 5: "fs.wirte" is not an effect; did you mean "fs.write"?`,
		"deny:\n  - fs.read: {file: a}":  `line 2, column 5: fs.read needs a string argument "path"`,
		"deny:\n  - a":                   "line 2, column 5: expected one name",
		"deny:\n  - a: {}\n    b: {}":    "expected one name",
	} {
		if _, err := policy.ParseCases("t.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
