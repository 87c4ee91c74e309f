package tools

import (
	"fmt"
	"strings"
	"testing"
)

func TestAQuestionSaysWhenItLeavesOutABulkyArgument(t *testing.T) {
	for size, want := range map[int]string{4096: `aaa"}`, 4097: "4097 BYTES ARE NOT SHOWN"} {
		a := Action{Args: fmt.Appendf(nil, `{"x":%q}`, strings.Repeat("a", size-2)), Bulky: []string{"x"}}
		if got := string(a.shownArgs()); !strings.Contains(got, want) {
			t.Errorf("%d bytes give %.100s", size, got)
		}
	}
}

func TestTheLargestFlatSchema(t *testing.T) {
	for size, want := range map[int]string{1 << 20: "<nil>", 1<<20 + 1: "1 MiB"} {
		definition := fmt.Sprintf(`{"title":%q}`, strings.Repeat("a", size-len(`{"title":""}`)))
		f := &flattening{root: fmt.Appendf(nil, `{"$ref":"#/$defs/a","$defs":{"a":%s}}`, definition)}
		if f.flatten(f.root, nil); !strings.Contains(fmt.Sprint(f.err), want) {
			t.Errorf("%d bytes: got %v, want %s", size, f.err, want)
		}
	}
}

func TestAQuestionSaysWhenItLeavesOutDetails(t *testing.T) {
	for size, end := range map[int]string{16 << 10: "\n  yz", 16<<10 + 1: "\n  y\n  1 MORE BYTES ARE NOT SHOWN"} {
		got := Question{Details: []string{strings.Repeat("a", size-2), "yz"}}.String()
		if !strings.HasSuffix(got, end) {
			t.Errorf("%d bytes end in %q", size, got[max(0, len(got)-50):])
		}
	}
}
