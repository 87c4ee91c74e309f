package disk

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func tangle(t *testing.T) string {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"a/b/file": ""})
	for symlink, target := range map[string]string{
		"deep": "a/b", "a/up": "..", "a/b/abs": dir + "/deep/..", "loop": "loop", "gone": "absent",
		"tofile": "deep/file", "slashed": "a/b/file/", "root": "/",
	} {
		if err := os.Symlink(target, filepath.Join(dir, symlink)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestWalkAgreesWithTheKernel(t *testing.T) {
	dir := tangle(t)
	names := []string{
		"a", "a/b", "deep", "deep/file", "a/up", "deep/abs", "loop", "gone", "tofile", "slashed", "root", "..", ".", "",
	}
	rapid.Check(t, func(t *rapid.T) {
		name := "./" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(names), 0, 4).Draw(t, "names"), "/")
		follow, flags := true, 0
		if !strings.HasSuffix(name, "/") && rapid.Bool().Draw(t, "lstat") {
			follow, flags = false, unix.AT_SYMLINK_NOFOLLOW
		}
		var want, got unix.Stat_t
		wantErr := unix.Fstatat(unix.AT_FDCWD, dir+"/"+name, &want, flags)

		var pinned Pinned
		at := Walker{Tree: &pinned}.Walk(dir, name, follow)
		entry := pinned.Take()
		defer entry.Close()
		err := cmp.Or(at.Skipped, at.Err)
		if err == nil && at.Slash && !at.IsDir() {
			err = unix.ENOTDIR
		}
		if err == nil {
			err = unix.Fstatat(entry.Dir, entry.Name, &got, unix.AT_SYMLINK_NOFOLLOW)
		}
		// A loop ends the walk, whatever it has passed over.
		if !errors.Is(err, wantErr) && (wantErr == nil || !errors.Is(at.Err, unix.ELOOP)) || got.Ino != want.Ino {
			t.Fatalf("%s leads to %+v, %v; the kernel says %v", name, at, err, wantErr)
		}
		if plain, err := filepath.EvalSymlinks(filepath.Dir(at.Path)); err == nil && plain != filepath.Dir(at.Path) {
			t.Fatalf("%s still holds a symlink", at.Path)
		}
	})
}

func TestWalkFollowsAsManySymlinksAsTheKernel(t *testing.T) {
	dir := tangle(t)
	for _, n := range []int{40, 41} {
		name := strings.Repeat("a/up/", n) + "a"
		_, want := os.Stat(dir + "/" + name)
		if at := (Walker{Tree: Host{}}).Walk(dir, name, true); !errors.Is(at.Err, Bare(want)) {
			t.Errorf("%d symlinks: got %v, want %v", n, at.Err, want)
		}
	}
}

func TestWalkTakesSubstitutes(t *testing.T) {
	dir := tangle(t)
	substitutes := map[string]string{dir + "/gone": "a", dir + "/a/b": "../moved", dir + "/absent": "/elsewhere"}
	w := Walker{Tree: Host{}, Substitute: func(path string) (string, bool) {
		target, ok := substitutes[path]
		return target, ok
	}}
	for name, want := range map[string]string{
		"gone": dir + "/a", "a/b/file": dir + "/moved/file", "deep/..": dir, "absent": "/elsewhere", "a": dir + "/a",
	} {
		if at := w.Walk(dir, name, true); at.Path != want {
			t.Errorf("%s leads to %s, want %s", name, at.Path, want)
		}
	}
}

func TestAPlaceTellsOfItsSymlinks(t *testing.T) {
	dir := tangle(t)
	at, err := new(View).Resolve(dir + "/deep/abs/up/gone")
	first, _ := at.SymlinkIn(dir + "/a")
	if err != nil || at.Path != dir+"/absent" || first.Path != dir+"/a/b/abs" || first.Rest != "up/gone" {
		t.Errorf("got %+v, %v", at, err)
	}
	if at.Avoids(dir+"/a") || !at.Avoids(dir+"/ab") {
		t.Errorf("the way through %+v is misjudged", at.Symlinks)
	}
}

func TestReadFileRefusesWhatWouldHangOrFlood(t *testing.T) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"large": strings.Repeat("a", 4<<20+1)})
	if err := syscall.Mkfifo(dir+"/fifo", 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"large", "fifo", "."} {
		if text, err := ReadFile(filepath.Join(dir, name)); err == nil || text != "" {
			t.Errorf("%s: read %d bytes, %v", name, len(text), err)
		}
	}
}
