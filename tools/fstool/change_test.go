package fstool

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

func TestAnAbsentGrantCanBeCreated(t *testing.T) {
	x := setUp(t, nil)
	ctx := x.Context(capability.Write("out/", "build/gen/", "one.txt", "notes/today.md"), capability.Deny("*.pem"))
	for _, name := range []string{"out/a/b.pem", "out/.env", "build/other", "one.txt/x", "notes/other", "two.txt"} {
		x.changesNothing(capability.ErrDenied, func() error { return x.WriteFile(ctx, name, nil, 0o644) })
	}
	x.changesNothing(capability.ErrDenied, func() error { return x.MkdirAll(ctx, "build", 0o755) })
	for _, name := range []string{"out/a/b", "build/gen/c", "one.txt", "one.txt", "notes/today.md"} {
		must(t, x.WriteFile(ctx, name, []byte("x"), 0o644))
	}
	same(t, x.snapshot(), map[string]string{
		"../": "", "./": "", "out/": "", "out/a/": "", "out/a/b": "x", "build/": "", "build/gen/": "", "build/gen/c": "x",
		"one.txt": "x", "notes/": "", "notes/today.md": "x",
	})
}

func TestAFailedWriteLeavesNothing(t *testing.T) {
	x := setUp(t, map[string]string{"file": "old", "folder/": ""})
	ctx := x.Context(capability.Write("."))
	for name, want := range map[string]error{
		"folder": syscall.EISDIR, "new/": syscall.EISDIR, "file/": syscall.EISDIR, "file/x": syscall.ENOTDIR, "file/x/y": syscall.ENOTDIR,
		"a/b/" + strings.Repeat("n", 300): syscall.ENAMETOOLONG,
	} {
		x.changesNothing(want, func() error { return x.WriteFile(ctx, name, []byte("new"), 0o644) })
	}
}

func TestMkdir(t *testing.T) {
	x := setUp(t, map[string]string{"file": "", "link": "-> a"})
	ctx := x.Context(capability.Edit("."))
	x.changesNothing(fs.ErrNotExist, func() error { return x.Mkdir(ctx, "a/b", 0o755) })
	x.changesNothing(fs.ErrExist, func() error { return x.Mkdir(ctx, "link", 0o755) })
	x.changesNothing(syscall.ENOTDIR, func() error { return x.MkdirAll(ctx, "file", 0o755) })
	x.changesNothing(capability.ErrDenied, func() error { return x.MkdirAll(ctx, "new/.vscode/x", 0o755) })
	must(t, errors.Join(x.Mkdir(ctx, "a", 0o755), x.MkdirAll(ctx, "link/b/c/", 0o755), x.MkdirAll(ctx, "a/b", 0o755)))
	same(t, x.lists(ctx, "a/b"), []string{"c"})
}

func TestWritingSparesOtherHardLinks(t *testing.T) {
	x := setUp(t, map[string]string{"../outside": "old"})
	must(t, os.Link(x.path("../outside"), x.path("inside")))
	must(t, x.WriteFile(x.Context(capability.Write(".")), "inside", []byte("new"), 0o644))
	same(t, x.snapshot(), map[string]string{"../": "", "./": "", "../outside": "old", "inside": "new"})
}

func TestReadersSeeOnlyWholeWrites(t *testing.T) {
	const size = 256 << 10
	x := setUp(t, map[string]string{"f": strings.Repeat("a", size)})
	ctx := x.Context(capability.Write("."))
	stop := repeat(func() {
		if data, err := os.ReadFile(x.path("f")); err != nil || len(data) != size || bytes.Count(data, data[:1]) != size {
			t.Errorf("read %d bytes, mixed or cut: %v", len(data), err)
		}
	})
	defer stop()
	for i := range byte(20) {
		must(t, x.WriteFile(ctx, "f", bytes.Repeat([]byte{i}, size), 0o644))
	}
}

func TestEditKeepsEveryOtherByte(t *testing.T) {
	x := setUp(t, nil)
	ctx := x.Context(capability.Edit("."))
	for _, form := range []string{"a\r\n%s\r\n", "a\r\n%s\nb\r", "\xef\xbb\xbf%s\n", "caf\xe9 %s\n", "a\n%s", "\x00%s\xff\xfe"} {
		x.plant(map[string]string{"f": fmt.Sprintf(form, "old")})
		must(t, x.Edit(ctx, "f", func(old []byte) ([]byte, error) {
			copy(old, bytes.Replace(old, []byte("old"), []byte("new"), 1)) // in place, which must not look like another's change
			return old, nil
		}))
		same(t, x.snapshot()["f"], fmt.Sprintf(form, "new"))
	}
	x.changesNothing(os.ErrInvalid, func() error {
		return x.Edit(ctx, "f", func([]byte) ([]byte, error) { return nil, os.ErrInvalid })
	})
	x.changesNothing(capability.ErrDenied, func() error { return followingOps["Edit"](x.Files, x.Context(capability.Read(".")), "f") })
}

func TestEditRefusesAFileThatChanged(t *testing.T) {
	for name, meddle := range map[string]func(path string) error{
		"same size and time": func(path string) error {
			info, err := os.Stat(path)
			return errors.Join(err, os.WriteFile(path, []byte("two"), 0o644), os.Chtimes(path, info.ModTime(), info.ModTime()))
		},
		"removed":        os.Remove,
		"folder removed": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
		"made a link":    func(path string) error { return errors.Join(os.Remove(path), os.Symlink("twin", path)) },
	} {
		t.Run(name, func(t *testing.T) {
			x := setUp(t, map[string]string{"d/f": "one", "d/twin": "one"})
			var meddled map[string]string
			err := x.Edit(x.Context(capability.Write(".")), "d/f", func([]byte) ([]byte, error) {
				must(t, meddle(x.path("d/f")))
				meddled = x.snapshot()
				return []byte("edited"), nil
			})
			if !errors.Is(err, ErrChanged) {
				t.Errorf("got %v", err)
			}
			same(t, x.snapshot(), meddled)
		})
	}
}

func TestConcurrentEditsLoseNothing(t *testing.T) {
	x := setUp(t, map[string]string{"f": ""})
	ctx := x.Context(capability.Write("."))
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for done := 0; done < 5; {
				if err := followingOps["Edit"](New(x.Guard), ctx, "f"); err == nil {
					done++
				} else if !errors.Is(err, ErrChanged) {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	same(t, x.snapshot(), map[string]string{"../": "", "./": "", "f": strings.Repeat("!", 40)})
}

func TestMovesAndRemovals(t *testing.T) {
	x := setUp(t, map[string]string{"a/b/c": "c", "a/out": "-> $WS/../outside", "../outside/x": secret, "empty/": "", "f": "f"})
	ctx := x.Context(capability.Write("."))
	must(t, errors.Join(x.Rename(ctx, "f", "a/b/f"), x.Rename(ctx, "a/", "z"), x.Remove(ctx, "empty")))
	same(t, x.lists(ctx, "."), []string{"z"})
	x.reads(ctx, "z/b/f", "f")
	x.changesNothing(fs.ErrExist, func() error { return x.Remove(ctx, "z") })
	x.changesNothing(fs.ErrNotExist, func() error { return x.Remove(ctx, "a") })
	x.changesNothing(fs.ErrNotExist, func() error { return x.Rename(ctx, "a", "b") })
	x.changesNothing(fs.ErrNotExist, func() error { return x.Rename(ctx, "z", "absent/z") })
	x.changesNothing(syscall.EINVAL, func() error { return x.Rename(ctx, "z", "z/b/z") })
	for _, name := range []string{".", "z/.", "z/b/..", "z/./"} {
		x.changesNothing(syscall.EINVAL, func() error { return x.RemoveAll(ctx, name) })
	}
	must(t, errors.Join(x.RemoveAll(ctx, "z"), x.RemoveAll(ctx, "z")))
	same(t, x.snapshot(), map[string]string{"../": "", "./": "", "../outside/": "", "../outside/x": secret})
}

func TestAMoveNeverOverwrites(t *testing.T) {
	x := setUp(t, map[string]string{"file": "1", "file2": "2", "folder/x": "", "empty/": "", "dangling": "-> nowhere"})
	ctx := x.Context(capability.Write("."))
	for _, from := range []string{"file", "folder"} {
		for _, to := range []string{"file", "file2", "empty", "dangling"} {
			x.changesNothing(fs.ErrExist, func() error { return x.Rename(ctx, from, to) })
		}
	}
}

func TestAFolderWithProtectedContentStaysPut(t *testing.T) {
	x := setUp(t, map[string]string{
		"denied/a": "", "denied/deep/unseen.pem": secret, "env/.env": secret, "config/prod/unseen": secret, "src/generated/x": "",
		"repo/.git/hooks/pre-commit": "", "home/unseen/key": secret, "conf/policy.yaml": "",
	}, func(c *tools.Config) {
		c.Hidden = append(c.Hidden, filepath.Join(c.Workspace, "home/unseen"))
		c.ReadOnly = []string{filepath.Join(c.Workspace, "conf/policy.yaml")}
	})
	ctx := x.Context(capability.Write("."), capability.Deny("*.pem", "config/prod"), capability.ReadOnly("src/generated"))
	before := x.snapshot()
	for _, name := range []string{"denied", "env", "config", "src", "repo", "repo/.git", "home", "conf"} {
		for _, err := range []error{x.Rename(ctx, name, "moved"), x.RemoveAll(ctx, name)} {
			if !isDenial(err) || strings.Contains(err.Error(), "unseen") || strings.Contains(err.Error(), ".env") {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	same(t, x.snapshot(), before)
}

func TestAMoveNeedsDeleteAndWrite(t *testing.T) {
	x := setUp(t, map[string]string{"read/f": "", "edit/f": "", "write/f": ""})
	ctx := x.Context(capability.Read("read"), capability.Edit("edit"), capability.Write("write"))
	for from, to := range map[string]string{"read/f": "write/g", "edit/f": "edit/g", "write/f": "read/g"} {
		x.changesNothing(capability.ErrDenied, func() error { return x.Rename(ctx, from, to) })
	}
	x.changesNothing(capability.ErrDenied, func() error { return x.Remove(ctx, "edit/f") })
	must(t, x.Rename(ctx, "write/f", "edit/g"))
}

func TestAMovePlantsNothingProtected(t *testing.T) {
	x := setUp(t, map[string]string{
		"file": "", "fake/hooks/pre-commit": "", "link": "-> fake", "dangling": "-> later", "holder/sub": "-> ../fake",
		"settings/prod": "", "src/": "", "repo/.git/objects/": "",
	}, func(c *tools.Config) { c.Hidden = append(c.Hidden, filepath.Join(c.Workspace, "var/lib/state")) })
	ctx := x.Context(capability.Write("."), capability.ReadOnly("config/prod", "a/sub/x", "src/**/gen", "pkg-*/lock"))
	for _, move := range [][2]string{
		{"file", ".envrc"}, {"file", ".env"}, {"file", ".git"}, {"fake", ".git"}, {"fake", ".GIT"}, {"fake", ".vscode"}, {"settings", "config"},
		{"link", ".git"}, {"link", "config"}, {"dangling", "CONFIG"}, {"link", "a"}, {"holder", "a"}, {"link", "pkg-1"},
		{"link", "src/any"}, {"holder", "src/any"}, {"link", "var"}, {"link", "repo/.git/modules"},
	} {
		t.Run(move[0]+" to "+move[1], func(t *testing.T) {
			x.t = t
			x.changesNothing(capability.ErrDenied, func() error { return x.Rename(ctx, move[0], move[1]) })
		})
	}
	must(t, errors.Join(x.Rename(ctx, "link", "configs"), x.Rename(ctx, "holder", "config"), x.Rename(ctx, "fake", "a")))
}

func TestALargeTreeIsOneCall(t *testing.T) {
	files := map[string]string{}
	for i := range 2000 {
		files[fmt.Sprintf("big/%d/%d", i%20, i)] = ""
	}
	x := setUp(t, files)
	ctx := x.Context(capability.Write("."), capability.Budget(capability.Calls, 2))
	must(t, errors.Join(x.Rename(ctx, "big", "moved"), x.RemoveAll(ctx, "moved")))
	same(t, x.snapshot(), map[string]string{"../": "", "./": ""})
}
