package strictjson_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/writlet/writlet/internal/strictjson"
)

var fuzzSeeds = []string{
	` {"b": [1.0, 1e20, -0, null, true], "a": "\u00e9\/\ud83d\ude00", "": {"n": 9007199254740991}} `,
	`{"a":1,"\u0061":2}`, `{"a":[{"b":1,"b":1}]}`, `{"a":"\ud800"}`, "{\"\xff\":0}", `{"a":1} {}`,
	`["a","\\ud800"]`, `[0.10000000000000001]`, `{"\ue000":1,"\ud83d\ude00":2}`, `"text"`, `-12`,
}

var escape = regexp.MustCompile(`\\(?i:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)`)

// isUnambiguous is this package's promise, kept by encoding/json and slow checks.
func isUnambiguous(data []byte) bool {
	if !json.Valid(data) || !utf8.Valid(data) {
		return false
	}
	for _, found := range escape.FindAllSubmatch(data, -1) {
		if found[1] != nil { // half of a surrogate pair
			return false
		}
	}
	return hasDistinctNames(numberDecoder(data))
}

func numberDecoder(data []byte) *json.Decoder {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return dec
}

func hasDistinctNames(dec *json.Decoder) bool {
	open, _ := dec.Token()
	if _, nests := open.(json.Delim); !nests {
		return true
	}
	for seen := map[json.Token]bool{}; dec.More(); {
		if open == json.Delim('{') {
			name, _ := dec.Token()
			if seen[name] {
				return false
			}
			seen[name] = true
		}
		if !hasDistinctNames(dec) {
			return false
		}
	}
	_, err := dec.Token()
	return err == nil
}

// meaning decodes data, with each number as an exact fraction.
func meaning(data []byte) (v any) {
	_ = numberDecoder(data).Decode(&v) // nil is the meaning of no other valid text
	return withFractions(v)
}

func withFractions(v any) any {
	switch v := v.(type) {
	case json.Number:
		if n, ok := new(big.Rat).SetString(string(v)); ok {
			return json.Number(n.String())
		}
	case []any:
		for i := range v {
			v[i] = withFractions(v[i])
		}
	case map[string]any:
		for name := range v {
			v[name] = withFractions(v[name])
		}
	}
	return v
}

var vastExponent = regexp.MustCompile(`[eE][-+]?\d{4}`)

// FuzzSplit checks that exactly the unambiguous texts are read, and as encoding/json reads them.
func FuzzSplit(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var wantMembers map[string]json.RawMessage
		var wantElements []json.RawMessage
		_, _ = json.Unmarshal(data, &wantMembers), json.Unmarshal(data, &wantElements)
		good := isUnambiguous(data)

		members, err := strictjson.Object(data)
		if (err == nil) != (good && wantMembers != nil) || err == nil && len(members) != len(wantMembers) {
			t.Fatalf("Object gave %d members, %v", len(members), err)
		}
		for name, v := range members {
			checkValue(t, v, wantMembers[name])
			want, isString := strictjson.String(v)
			if got, ok := strictjson.StringMember(data, name); got != want || ok != isString {
				t.Fatalf("StringMember(%q) = %q, %v", name, got, ok)
			}
		}
		elements, err := strictjson.Array(data)
		if (err == nil) != (good && wantElements != nil) || err == nil && len(elements) != len(wantElements) {
			t.Fatalf("Array gave %d elements, %v", len(elements), err)
		}
		texts, allTexts := []string{}, err == nil
		for i, v := range elements {
			checkValue(t, v, wantElements[i])
			text, isText := strictjson.String(v)
			texts, allTexts = append(texts, text), allTexts && isText
		}
		if got, ok := strictjson.Strings(data); ok != allTexts || ok && !slices.Equal(got, texts) {
			t.Fatalf("Strings gave %q, %v", got, ok)
		}
	})
}

func checkValue(t *testing.T, v strictjson.Value, want json.RawMessage) {
	t.Helper()
	if !bytes.Equal(v, want) {
		t.Fatalf("got the value %q, want %q", v, want)
	}
	var text string
	isString := want[0] == '"' && json.Unmarshal(want, &text) == nil
	if got, ok := strictjson.String(v); ok != isString || got != text {
		t.Fatalf("String(%s) = %q, %v", v, got, ok)
	}
	if got, ok := strictjson.Integer(v); ok && (float64(got+1) == float64(got) || strconv.FormatInt(got, 10) != strings.Replace(string(v), "-0", "0", 1)) {
		t.Fatalf("Integer(%s) = %d", v, got)
	}
}

// FuzzCanonical checks that the canonical form keeps every value, and is the same for every spelling.
func FuzzCanonical(f *testing.F) {
	for _, seed := range fuzzSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		form, err := strictjson.Canonical(data)
		if err != nil {
			if isUnambiguous(data) && !errors.Is(err, strictjson.ErrInexact) && !strings.Contains(err.Error(), "limit") {
				t.Fatalf("refused: %v", err)
			}
			return
		}
		if !isUnambiguous(data) || !vastExponent.Match(data) && !reflect.DeepEqual(meaning(form), meaning(data)) {
			t.Fatalf("the form is %s", form)
		}
		var v any
		_ = numberDecoder(data).Decode(&v)
		respelt, _ := json.MarshalIndent(v, "", " ")
		for _, spelling := range [][]byte{form, respelt} {
			if again, err := strictjson.Canonical(spelling); err != nil || !bytes.Equal(again, form) {
				t.Fatalf("%s has the form %s, and not %s: %v", spelling, again, form, err)
			}
		}
	})
}
