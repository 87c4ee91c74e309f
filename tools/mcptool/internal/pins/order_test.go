package pins_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/tools/mcptool/internal/pins"
)

func TestWhichOrdersCount(t *testing.T) {
	for schema, same := range map[string]bool{
		`{"required":LIST}`:                                    true,
		`{"properties":{"a":{"items":{"enum":LIST}}}}`:         true,
		`{"$defs":{"a":{"type":LIST}}}`:                        true,
		`{"anyOf":[{"required":LIST},{"required":["a","c"]}]}`: true,
		`{"dependentRequired":{"a":LIST}}`:                     true,
		`{"default":LIST}`:                                     false,
		`{"const":{"required":LIST}}`:                          false,
		`{"enum":[LIST]}`:                                      false,
		`{"enum":LIST,"enumNames":["Keep","Delete"]}`:          false,
		`{"properties":{"required":{"examples":LIST}}}`:        false,
	} {
		define := func(list string) pins.Definition {
			d, err := pins.Define([]byte(`{"inputSchema":` + strings.Replace(schema, "LIST", list, 1) + `}`))
			if err != nil {
				t.Fatal(err)
			}
			return d
		}
		if got := define(`["a","b"]`).Same(define(`["b","a"]`)); got != same {
			t.Errorf("%s: same is %t", schema, got)
		}
	}
}

// FuzzSorted checks that sorting a definition only moves its parts, and settles at once.
func FuzzSorted(f *testing.F) {
	f.Add([]byte(`{"inputSchema":{"required":["b","a"],"anyOf":[{"enum":[2,1.0,"\u00e9"]},true],"items":[{}]}}`))
	f.Fuzz(func(t *testing.T, raw []byte) {
		definition, err := pins.Define(raw)
		if err != nil {
			return
		}
		sorted := definition.Sorted()
		if !slices.Equal(slices.Sorted(slices.Values(sorted)), slices.Sorted(slices.Values(definition))) {
			t.Fatalf("%s became %s", definition, sorted)
		}
		if !bytes.Equal(sorted.Sorted(), sorted) || !sorted.Same(definition) {
			t.Fatalf("%s became %s, and then %s", definition, sorted, sorted.Sorted())
		}
	})
}
