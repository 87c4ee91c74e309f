package tools

import (
	"bytes"
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

// FuzzRetyped checks that leniency changes only how an integer or a boolean is spelt.
func FuzzRetyped(f *testing.F) {
	f.Add([]byte(`{"n":"2","b":"True","s":"3"}`))
	f.Add([]byte(`{"\u006e":-20.00,"s":{"n":"1"}}`))
	f.Add([]byte(`{"n":"1","n":2}`))
	schema := &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{"n": {Type: "integer"}, "b": {Type: "boolean"}}}
	f.Fuzz(func(t *testing.T, args []byte) {
		got := retyped(schema, args)
		if bytes.Equal(got, args) {
			return
		}
		var before, after map[string]json.RawMessage
		if json.Unmarshal(args, &before) != nil || json.Unmarshal(got, &after) != nil || len(before) != len(after) {
			t.Fatalf("got %s", got)
		}
		for name, old := range before {
			text, now := string(old), string(after[name])
			if text == now {
				continue
			}
			_ = json.Unmarshal(old, &text) // a number stays as it is
			n, isNumber := new(big.Rat).SetString(text)
			m, isInteger := new(big.Int).SetString(now, 10)
			isSameNumber := isNumber && isInteger && n.IsInt() && n.Num().Cmp(m) == 0
			if (name != "n" || !isSameNumber) && (name != "b" || !strings.EqualFold(text, now)) {
				t.Errorf("%q was %s, and is %s", name, old, now)
			}
		}
	})
}
