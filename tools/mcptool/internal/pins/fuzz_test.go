package pins_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/writlet/writlet/tools/mcptool/internal/pins"
)

// FuzzDefinition checks that a digest covers all that a definition says, and not how it is spelt.
func FuzzDefinition(f *testing.F) {
	f.Add([]byte(` {"name": "a", "inputSchema": {"maximum": 9223372036854775807, "default": [1.0, "\u00e9<"]}} `))
	f.Add([]byte(`{"name":"a","name":"b"}`))
	decode := func(data []byte) (v any) {
		dec := json.NewDecoder(bytes.NewReader(data))
		dec.UseNumber()
		_ = dec.Decode(&v) // nil is the value of no other valid text
		return v
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		definition, err := pins.Define(raw)
		if err != nil {
			return
		}
		if !json.Valid(raw) || !reflect.DeepEqual(decode(definition), decode(raw)) {
			t.Fatalf("it is pinned as %s", definition)
		}
		respelt, _ := json.Marshal(decode(raw))
		if again, err := pins.Define(respelt); err != nil || again.Digest() != definition.Digest() {
			t.Fatalf("%s is pinned as %s, and not %s: %v", respelt, again, definition, err)
		}
	})
}
