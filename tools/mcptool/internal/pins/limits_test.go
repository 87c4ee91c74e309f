package pins_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet/tools/mcptool/internal/pins"
)

func TestListsAreSortedDownToTheLimit(t *testing.T) {
	at := func(depth int, required string) pins.Definition {
		d, err := pins.Define(fmt.Appendf(nil, `{"name":"t","inputSchema":%s{"required":%s}%s}`,
			strings.Repeat(`{"not":`, depth-1), required, strings.Repeat("}", depth-1)))
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	for depth, want := range map[int]bool{32: true, 33: false} {
		first := at(depth, `["a","b"]`)
		if first.Same(at(depth, `["b","a"]`)) != want || first.Same(at(depth, `["a","c"]`)) {
			t.Errorf("at depth %d, another order must be the same: %v; and another name never", depth, want)
		}
	}
}
