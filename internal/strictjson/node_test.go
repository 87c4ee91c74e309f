package strictjson

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

// drawJSON favours what could mislead a search for the end of a value.
func drawJSON(t *rapid.T, depth int) string {
	gap := func() string { return rapid.SampledFrom([]string{"", "", " ", "\r\n\t"}).Draw(t, "gap") }
	text := func() string {
		piece := rapid.SampledFrom([]string{"a", "é", `\"`, `\\`, `\u0022`, `\u005c`, `\u0061`, "{", "}", "[", "]", ",", ":", " "})
		return `"` + strings.Join(rapid.SliceOfN(piece, 0, 4).Draw(t, "text"), "") + `"`
	}
	kind := rapid.IntRange(0, min(3, 1+2*depth)).Draw(t, "kind")
	if kind < 2 {
		return gap() + []string{text(), rapid.SampledFrom([]string{"0", "-1.5e+3", "true", "false", "null"}).Draw(t, "scalar")}[kind] + gap()
	}
	parts := make([]string, rapid.IntRange(0, 3).Draw(t, "parts"))
	for i := range parts {
		if parts[i] = drawJSON(t, depth-1); kind == 3 {
			parts[i] = gap() + text() + gap() + ":" + parts[i]
		}
	}
	return gap() + "[{"[kind-2:][:1] + strings.Join(parts, ",") + gap() + "]}"[kind-2:][:1] + gap()
}

func treeOf(n Node) any {
	if text, ok := n.Text(); ok {
		return text
	}
	if elements, ok := n.Elements(); ok {
		array := []any{}
		for _, element := range elements {
			array = append(array, treeOf(element))
		}
		return array
	}
	if fields, err := n.Fields(); err == nil {
		object := map[string]any{}
		for _, f := range fields {
			object[f.Name()] = treeOf(fields.Get(f.Name()))
		}
		return object
	}
	var scalar any
	if err := json.Unmarshal(n.Value(), &scalar); err != nil {
		return err.Error()
	}
	return scalar
}

func agreesWithDecoder(t *rapid.T, data []byte) {
	var want any
	wantErr := json.Unmarshal(data, &want)
	n, err := Parse(data)
	if (err == nil) != Value(data).IsValid() {
		t.Fatalf("Parse(%q) = %v", data, err)
	}
	if wantErr == nil { // which a number past float64 is not
		if diff := cmp.Diff(want, treeOf(n)); diff != "" {
			t.Fatalf("%q: %s", data, diff)
		}
	}
}

func TestNodesAgreeWithTheDecoder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := []byte(drawJSON(t, 3))
		agreesWithDecoder(t, data)
		for i := range data {
			agreesWithDecoder(t, append(data[:i:i], data[i+1:]...))
		}
	})
}

func TestObjectSharesNoMemory(t *testing.T) {
	data := []byte(`{"a":[1],"b":2}`)
	m, err := Object(data)
	clear(data)
	_ = append(m["a"], "......"...)
	if err != nil || string(m["a"]) != "[1]" || string(m["b"]) != "2" {
		t.Errorf("got %q, %v", m, err)
	}
}
