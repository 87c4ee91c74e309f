package fstool

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

const secret = "the-secret-content"

// A fixture is a workspace, ws, in a scratch folder, top.
type fixture struct {
	*guardtest.Host
	*Files
	t       testing.TB
	top, ws string
}

// setUp makes files from names relative to the workspace. A content of
// "-> TARGET" makes a link, in which "$WS" is the workspace.
func setUp(t testing.TB, files map[string]string, adjust ...func(*tools.Config)) *fixture {
	t.Helper()
	x := &fixture{t: t, top: testenv.Dir(t)}
	x.ws = filepath.Join(x.top, "ws")
	must(t, os.Mkdir(x.ws, 0o755))
	x.plant(files)
	x.Host = guardtest.New(t, x.ws, adjust...)
	x.Files = New(x.Guard)
	return x
}

func (x *fixture) path(name string) string { return filepath.Join(x.ws, name) }

func (x *fixture) plant(files map[string]string) {
	x.t.Helper()
	for name, content := range files {
		must(x.t, os.MkdirAll(filepath.Dir(x.path(name)), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			must(x.t, os.Symlink(strings.ReplaceAll(target, "$WS", x.ws), x.path(name)))
		} else if strings.HasSuffix(name, "/") {
			must(x.t, os.MkdirAll(x.path(name), 0o755))
		} else {
			must(x.t, os.WriteFile(x.path(name), []byte(content), 0o644))
		}
	}
}

// snapshot returns all under top, read without the guard, in setUp's form.
func (x *fixture) snapshot() map[string]string {
	x.t.Helper()
	files := map[string]string{}
	must(x.t, filepath.WalkDir(x.top, func(path string, d fs.DirEntry, err error) error {
		name, _ := filepath.Rel(x.ws, path)
		switch name = filepath.ToSlash(name); {
		case err != nil:
		case d.IsDir():
			files[name+"/"] = ""
		case d.Type().IsRegular():
			var data []byte
			data, err = os.ReadFile(path)
			files[name] = string(data)
		default:
			target, _ := os.Readlink(path)
			files[name] = "-> " + target
		}
		return err
	}))
	return files
}

// changesNothing checks that f fails with want, and leaves every file as it was.
func (x *fixture) changesNothing(want error, f func() error) {
	x.t.Helper()
	before := x.snapshot()
	if err := f(); !errors.Is(err, want) {
		x.t.Errorf("got %v, want %v", err, want)
	}
	same(x.t, x.snapshot(), before)
}

func (x *fixture) reads(ctx context.Context, name, want string) {
	x.t.Helper()
	if got, err := x.ReadFile(ctx, name); err != nil || string(got) != want {
		x.t.Errorf("ReadFile(%q) = %q, %v; want %q", name, got, err, want)
	}
}

func (x *fixture) lists(ctx context.Context, name string) []string {
	x.t.Helper()
	entries, err := x.ReadDir(ctx, name)
	must(x.t, err)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func (x *fixture) lastRecord() provenance.Record {
	records := x.Records(provenance.Filter{})
	return records[len(records)-1]
}

type operation func(f *Files, ctx context.Context, name string) error

func dropResult[T any](method func(*Files, context.Context, string) (T, error)) operation {
	return func(f *Files, ctx context.Context, name string) error {
		_, err := method(f, ctx, name)
		return err
	}
}

// followingOps and keepingOps are every operation, by what it does with a link
// at the end of its name. The moves expect a file "src/spare".
var (
	followingOps = map[string]operation{
		"ReadFile": dropResult((*Files).ReadFile),
		"ReadDir":  dropResult((*Files).ReadDir),
		"Stat":     dropResult((*Files).Stat),
		"Open": func(f *Files, ctx context.Context, name string) error {
			file, err := f.Open(ctx, name)
			if err != nil {
				return err
			}
			return file.Close()
		},
		"WriteFile": func(f *Files, ctx context.Context, name string) error {
			return f.WriteFile(ctx, name, []byte("new"), 0o644)
		},
		"Edit": func(f *Files, ctx context.Context, name string) error {
			return f.Edit(ctx, name, func(old []byte) ([]byte, error) { return append(old, '!'), nil })
		},
		"MkdirAll": func(f *Files, ctx context.Context, name string) error { return f.MkdirAll(ctx, name, 0o755) },
	}
	keepingOps = map[string]operation{
		"Lstat":      dropResult((*Files).Lstat),
		"Readlink":   dropResult((*Files).Readlink),
		"Remove":     (*Files).Remove,
		"RemoveAll":  (*Files).RemoveAll,
		"Mkdir":      func(f *Files, ctx context.Context, name string) error { return f.Mkdir(ctx, name, 0o755) },
		"RenameFrom": func(f *Files, ctx context.Context, name string) error { return f.Rename(ctx, name, "src/moved") },
		"RenameTo":   func(f *Files, ctx context.Context, name string) error { return f.Rename(ctx, "src/spare", name) },
	}
)

func everyOp(yield func(string, operation) bool) {
	for _, ops := range []map[string]operation{followingOps, keepingOps} {
		for name, op := range ops {
			if !yield(name, op) {
				return
			}
		}
	}
}

// isDenial checks all that is promised of a denial's type.
func isDenial(err error) bool {
	_, isPathError := errors.AsType[*fs.PathError](err)
	_, hasDenial := errors.AsType[*capability.Denial](err)
	return isPathError && hasDenial && errors.Is(err, capability.ErrDenied) && errors.Is(err, fs.ErrPermission) &&
		!errors.Is(err, fs.ErrNotExist) && !strings.Contains(err.Error(), secret)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
