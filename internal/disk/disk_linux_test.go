package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func scratch(t *testing.T) (top string, dir int) {
	top = testenv.Dir(t)
	testenv.Write(t, top, map[string]string{"d/f": "old", "g": "g"})
	dir, err := openFolder(top)
	if err := errors.Join(err, os.Symlink("d", top+"/dlink"), os.Symlink("g", top+"/glink")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { release(dir) })
	return top, dir
}

func TestBothWaysOfOpeningRefuseLinks(t *testing.T) {
	top, _ := scratch(t)
	for name, want := range map[string]error{
		"d/f": nil, "d": nil, "dlink/f": ErrSymlink, "glink": ErrSymlink, "glink/x": ErrSymlink, "g/x": unix.ENOTDIR, "absent/x": unix.ENOENT,
	} {
		for way, open := range map[string]func(int, string, int, fs.FileMode) (int, error){
			"whole": OpenAt, "by names": openByNames,
		} {
			fd, err := open(unix.AT_FDCWD, filepath.Join(top, name), unix.O_RDONLY, 0)
			if !errors.Is(err, want) {
				t.Errorf("%s(%s) = %v, want %v", way, name, err, want)
			}
			if err == nil {
				release(fd)
			}
		}
	}
}

func TestPathsLongerThanTheKernelTakes(t *testing.T) {
	path, _ := scratch(t)
	for len(path) < 2*unix.PathMax {
		path += "/" + strings.Repeat("n", 200)
		if err := (Host{}).Mkdir(path, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if info, err := (Host{}).Lstat(path); !info.IsDir() {
		t.Error(err)
	}
}

func TestBothWaysOfRenamingReplaceNothing(t *testing.T) {
	for _, rename := range []func(int, string, int, string) error{RenameNew, claimAndRename} {
		top, dir := scratch(t)
		for _, from := range []string{"d", "g", "dlink"} {
			if err := rename(dir, from, dir, "glink"); !errors.Is(err, fs.ErrExist) {
				t.Errorf("%s onto a link: %v", from, err)
			}
			if err := rename(dir, from, dir, from+"2"); err != nil {
				t.Error(err)
			}
		}
		wantNames(t, top, "d2", "dlink2", "g2", "glink")
	}
}

func TestBothWaysOfDrafting(t *testing.T) {
	for _, write := range []func(*draft) error{(*draft).writeUnnamed, (*draft).writeNamed} {
		top, dir := scratch(t)
		d := &draft{dir: dir, name: TemporaryName(), data: []byte("new"), perm: 0o600}
		err := write(d)
		if errors.Is(err, errors.ErrUnsupported) {
			testenv.Unavailable(t, "the file system lacks O_TMPFILE")
		}
		err = errors.Join(err, d.moveTo("made", directly))
		if data, _ := os.ReadFile(top + "/made"); err != nil || string(data) != "new" {
			t.Errorf("got %q, %v", data, err)
		}
		wantNames(t, top, "d", "dlink", "g", "glink", "made")
	}
}

func TestPutReplacesOnlyWhatItWasShown(t *testing.T) {
	top, _ := scratch(t)
	path := top + "/d/f"
	stale, err := Host{}.Lstat(path)
	if err != nil {
		t.Fatal(err)
	}
	testenv.Write(t, top, map[string]string{"d/f": "saved meanwhile"})
	for _, old := range []*Info{stale, nil} {
		_, err := Host{}.Put(path, []byte("new"), 0o644, old)
		if data, _ := os.ReadFile(path); !errors.Is(err, ErrChanged) || string(data) != "saved meanwhile" {
			t.Errorf("got %q, %v", data, err)
		}
		wantNames(t, top+"/d", "f")
	}
}

func wantNames(t *testing.T, folder string, want ...string) {
	t.Helper()
	got, err := fs.Glob(os.DirFS(folder), "*")
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("found %q, %v; want %q", got, err, want)
	}
}
