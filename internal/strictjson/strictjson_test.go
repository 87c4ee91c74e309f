package strictjson

import (
	"errors"
	"math/big"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestObjectRefusesAmbiguity(t *testing.T) {
	for input, want := range map[string]string{
		``:                      "not a JSON object",
		`null`:                  "not a JSON object",
		`[]`:                    "not a JSON object",
		`{"a":1,"a":2}`:         `"a" is repeated`,
		`{"a":1,"\u0061":2}`:    `"a" is repeated`,
		`{"x":[{"b":1,"b":1}]}`: `"b" is repeated`,
		"{\"a\":\"\xff\"}":      "invalid JSON",
		`{"a":"\ud800"}`:        "invalid JSON",
		`{"a":1} {}`:            "invalid JSON",
		`{"a":`:                 "invalid JSON",
	} {
		if _, err := Object([]byte(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Object(%q) = %v, want %q", input, err, want)
		}
	}
}

func TestCanonical(t *testing.T) {
	got, err := Canonical([]byte(` {"b": [1.0, 1e20, 1E21, -0, 0.10], "a": "\u00e9\/"} `))
	if want := `{"a":"é/","b":[1,100000000000000000000,1e+21,0,0.1]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	for _, input := range []string{`9007199254740993`, `[{"a":1e400}]`, `1e-400`, `0.10000000000000001`, `1e-99999999999999999999`} {
		if _, err := Canonical([]byte(input)); !errors.Is(err, ErrInexact) {
			t.Errorf("Canonical(%s) = %v, want ErrInexact", input, err)
		}
	}
	for _, input := range []string{``, `1 2`, `{`} {
		if _, err := Canonical([]byte(input)); err == nil {
			t.Errorf("Canonical(%q) succeeded", input)
		}
	}
}

func TestNumberAgreesWithExactArithmetic(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`-?(0|[1-9][0-9]{0,19})(\.[0-9]{1,19})?([eE][+-]?[0-9]{1,2})?`).Draw(t, "number")
		canonical := Value(text)
		if err := canonical.Canonicalize(); err != nil {
			t.Fatal(err)
		}
		before, _ := new(big.Rat).SetString(text)
		after, _ := new(big.Rat).SetString(string(canonical))
		if _, got := Number(Value(text)); got != (before.Cmp(after) == 0) {
			t.Fatalf("Number(%s) = %v; its canonical form is %s", text, got, canonical)
		}
	})
}

func TestDecode(t *testing.T) {
	for input, want := range map[string]bool{
		`{}`: true, `{"a":["null"]}`: true, `{"a":null}`: false, `{"a":[null]}`: false, `null`: false, `{"A":[]}`: false, `{"a":[]} 1`: false, ``: false,
	} {
		var v struct {
			A []string `json:"a"`
		}
		if got := Decode([]byte(input), &v); got != want {
			t.Errorf("Decode(%s) = %v, want %v", input, got, want)
		}
	}
}

func TestInteger(t *testing.T) {
	for input, want := range map[string]bool{`0`: true, `-3`: true, `9007199254740991`: true, `9007199254740992`: false, `1.0`: false, `1e3`: false, `"1"`: false, ``: false} {
		if _, got := Integer(Value(input)); got != want {
			t.Errorf("Integer(%s) = %v, want %v", input, got, want)
		}
	}
}
