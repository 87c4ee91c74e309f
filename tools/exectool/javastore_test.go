package exectool

import (
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/toolchain"
)

func TestABrokenJavaStoreHasNoRoots(t *testing.T) {
	const many = "\xff\xff\xff\xff"
	key := "\x00\x00\x00\x01" + strings.Repeat("\x00", 14)
	for _, store := range []string{"", "text", jksStart, jksStart + many, jksStart + many + key + many} {
		if roots := trustedIn(toolchain.JavaStore{Content: store}); roots != nil {
			t.Errorf("%q has %d", store, len(roots))
		}
	}
}
