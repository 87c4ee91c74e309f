//go:build unix

package hostfs_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/writlet/writlet/internal/testenv"
	"github.com/writlet/writlet/internal/toolchain/hostfs"
)

func TestResolveAgreesWithTheKernel(t *testing.T) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"a/b/file": ""})
	for link, target := range map[string]string{"deep": "a/b", "a/up": "..", "a/b/abs": dir + "/deep/..", "loop": "loop", "gone": "absent"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	var view hostfs.View
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a/b", "deep", "deep/file", "a/up", "deep/abs", "loop", "gone", "..", ".", ""}), 0, 4)
		path := dir + "/" + strings.Join(names.Draw(t, "names"), "/")
		at, err := view.Resolve(path)
		if want, statErr := os.Stat(path); statErr == nil && (err != nil || !os.SameFile(want, at.Info)) {
			t.Fatalf("%s leads to %s, %v", path, at.Path, err)
		}
		if plain, err := filepath.EvalSymlinks(at.Path); err == nil && at.Info != nil && plain != at.Path {
			t.Fatalf("%s still holds a link", at.Path)
		}
	})
	at, err := view.Resolve(dir + "/deep/abs/up/gone")
	if link, _ := at.LinkIn(dir + "/a"); err != nil || at.Path != dir+"/absent" || link.Path != dir+"/a/b/abs" || at.Avoids(dir+"/a") || !at.Avoids(dir+"/ab") {
		t.Errorf("got %+v, %v", at, err)
	}
}

func TestReadFileRefusesWhatWouldHangOrFlood(t *testing.T) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"large": strings.Repeat("a", 4<<20+1)})
	if err := syscall.Mkfifo(dir+"/fifo", 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"large", "fifo", "."} {
		if text, err := hostfs.ReadFile(filepath.Join(dir, name)); err == nil || text != "" {
			t.Errorf("%s: read %d bytes, %v", name, len(text), err)
		}
	}
}
