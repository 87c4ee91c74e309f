package capability_test

import (
	"path"
	"testing"

	"github.com/writlet/writlet/capability"
)

func TestOnlyCleanPathsAreInASet(t *testing.T) {
	all := must(capability.NewPathSet([]string{"/"}))
	var try func(p string)
	try = func(p string) {
		if got, want := all.Contains(p, false), path.IsAbs(p) && path.Clean(p) == p; got != want {
			t.Fatalf("Contains(%q) = %v", p, got)
		}
		for i := 0; len(p) < 8 && i < 3; i++ {
			try(p + "/.a"[i:i+1])
		}
	}
	try("")
}
