package tools_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

func TestSchemasAreSpelledAsClientsNeed(t *testing.T) {
	o := newOffice(t)
	for given, want := range map[string]string{
		`{"type":"object"}`: `{"type":"object","properties":{}}`,
		`{"properties":{"z":true,"a":{"items":true,"const":true,"anyOf":[true]}},"additionalProperties":true}`: `{` +
			`"properties":{"z":{},"a":{"items":{},"const":true,"anyOf":[{}]}},"additionalProperties":true}`,
	} {
		if got := tools.WrapJSON(o.Guard, "t", echo, tools.Schema([]byte(given))).Schema(); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestFlatSchema(t *testing.T) {
	o := newOffice(t)
	doubling := `"d40":{}`
	for i := range 40 {
		doubling += fmt.Sprintf(`,"d%d":{"anyOf":[{"$ref":"#/$defs/d%[2]d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1)
	}
	for _, c := range []struct{ a, rest, want string }{
		{`{"$ref":"#/definitions/b~1c%20d","title":"own"}`, `"definitions":{"b/c d":{"type":"string","title":"x"}}`,
			`{"properties":{"a":{"type":"string","title":"own"}}}`},
		{`{"$ref":"#/$defs/n"}`, `"$defs":{"n":{"type":"array","items":{"$ref":"#/$defs/n"}}}`,
			`{"properties":{"a":{"type":"array","items":{}}}}`},
		{`{"$ref":"#/allOf/0"}`, `"allOf":[{"type":"object"}]`, `{"properties":{"a":{"type":"object"}},`},
		{`{"const":{"$ref":"x"},"properties":{"$ref":{},"definitions":{}}}`, `"title":""`,
			`{"const":{"$ref":"x"},"properties":{"$ref":{},"definitions":{}}}`},
		{`{"$ref":"#/$defs/absent"}`, `"title":""`, "no pointer"},
		{`{"$ref":"https://example.com/s#/title"}`, `"title":""`, "no pointer"},
		{`{"$ref":"#/$defs/d0"}`, `"$defs":{` + doubling + `}`, "too large"},
	} {
		given := fmt.Appendf(nil, `{"properties":{"a":%s},%s}`, c.a, c.rest)
		flat, err := tools.WrapJSON(o.Guard, "t", echo, tools.Schema(given)).FlatSchema()
		if got := fmt.Sprint(string(flat), err); !strings.Contains(got, c.want) {
			t.Errorf("%s gave %.200s, want %s", c.a, got, c.want)
		}
	}
}

func TestOfferable(t *testing.T) {
	o := newOffice(t)
	for name, ok := range map[string]bool{
		"Send_e-mail2": true, strings.Repeat("a", 64): true, strings.Repeat("a", 65): false,
		"mail.send": false, "send mail": false, "é": false, "send\n": false, "": false,
	} {
		if err := tools.WrapJSON(o.Guard, name, echo).Offerable(); (err == nil) != ok {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func TestOnlyBuiltinsTakeAStringForANumber(t *testing.T) {
	o := newOffice(t)
	pay := tools.Wrap(o.Guard, "pay", func(_ context.Context, in struct{ N int }) (int, error) { return in.N, nil })
	if out, err := pay.Call(o.Context(capability.Tool("pay", nil)), []byte(`{"N":"2"}`)); err == nil {
		t.Errorf("it ran on %s", out)
	}
}
