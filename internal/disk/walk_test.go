package disk

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestResolve(t *testing.T) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"w/file": "", "out/deep/file": ""})
	for link, target := range map[string]string{
		"alias": "w", "w/away": "../out/deep", "w/abs": filepath.Join(dir, "w/file"),
		"w/dangling": "../out/new", "w/loop": "loop",
	} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	for path, want := range map[string]struct {
		path   string
		exists bool
	}{
		".":                   {"w", true},
		"abs":                 {"w/file", true},
		"away/file":           {"out/deep/file", true},
		"away/../x":           {"out/x", false},
		"dangling":            {"out/new", false},
		"absent/../away/":     {"out/deep", true},
		"file/beneath":        {"w/file/beneath", false},
		dir + "/alias/./file": {"w/file", true},
	} {
		at, err := Resolve(From(filepath.Join(dir, "alias"), path))
		got, info := at.Path, at.Info
		if err != nil || got != filepath.Join(dir, want.path) || (info != nil) != want.exists {
			t.Errorf("Resolve(%q) = %q, %v, %v; want %v", path, got, info, err, want)
		}
		if back := FromToken(ToToken(got)); back != got {
			t.Errorf("%q came back from a token as %q", got, back)
		}
	}
	if _, err := Resolve(From(dir, "w/loop")); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("a loop gave %v", err)
	}
}
