package fstool

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func TestTheLogHasDigestsAndNoContent(t *testing.T) {
	const older, newer = secret + " 1", secret + " two"
	x := setUp(t, map[string]string{"f": older})
	ctx := x.Context(capability.Write("."))
	was, now, size := provenance.Digest([]byte(older)), provenance.Digest([]byte(newer)), int64(len(newer))
	logged := func(want provenance.Effect) {
		t.Helper()
		want.Target = x.path("f")
		same(t, x.lastRecord().Effects, []provenance.Effect{want})
	}

	must(t, x.WriteFile(ctx, "f", []byte(newer), 0o644))
	logged(provenance.Effect{Name: "fs.write", Size: size, Before: was, After: now})
	x.reads(ctx, "f", newer)
	logged(provenance.Effect{Name: "fs.read", Size: size, Digest: now})
	file, err := x.Open(ctx, "f")
	must(t, err)
	logged(provenance.Effect{Name: "fs.read", Size: size})
	_, err = io.Copy(io.Discard, file)
	must(t, errors.Join(err, file.Close()))
	logged(provenance.Effect{Name: "fs.read", Size: size, Digest: now})
	must(t, x.Remove(ctx, "f"))
	logged(provenance.Effect{Name: "fs.delete", Size: size, Before: now})

	segments, _ := filepath.Glob(filepath.Join(x.LogDir(), "*.jsonl"))
	same(t, len(segments), 1)
	text, err := os.ReadFile(segments[0])
	must(t, err)
	same(t, strings.Contains(string(text), secret), false)
}

func TestEveryCallIsLogged(t *testing.T) {
	for name, op := range everyOp {
		x := setUp(t, map[string]string{"src/a": "", "src/spare": ""})
		_ = op(x.Files, x.Context(capability.Write(".")), "src/a") // some fail, and are logged all the same
		if len(x.Records(provenance.Filter{Path: x.path("src/a"), Decision: provenance.Allowed})) == 0 {
			t.Errorf("%s left no record", name)
		}
	}
}

func TestWhatCannotBeLoggedIsDenied(t *testing.T) {
	x := setUp(t, map[string]string{"src/a": secret, "src/spare": "", "src/link": "-> a"})
	ctx := x.Context(capability.Write("."))
	must(t, x.Log.Close())
	data, err1 := x.ReadFile(ctx, "src/a")
	file, err2 := x.Open(ctx, "src/a")
	entries, err3 := x.ReadDir(ctx, "src")
	info, err4 := x.Stat(ctx, "src/a")
	target, err5 := x.Readlink(ctx, "src/link")
	if data != nil || file != nil || entries != nil || info != nil || target != "" {
		t.Errorf("handed on %q, %v, %v, %v, %q", data, file, entries, info, target)
	}
	for _, err := range []error{err1, err2, err3, err4, err5} {
		same(t, isDenial(err), true)
	}
	for _, op := range []string{"Remove", "RemoveAll", "RenameFrom"} {
		x.changesNothing(capability.ErrDenied, func() error { return keepingOps[op](x.Files, ctx, "src/a") })
	}
	x.changesNothing(capability.ErrDenied, func() error { return x.WriteFile(ctx, "new/f", nil, 0o644) })
}

func TestBudgets(t *testing.T) {
	x := setUp(t, map[string]string{"three/a": "", "three/b/c": "", "three/d": "-> a", "two/a": "", "two/b/c": "", "one": ""})
	ctx := x.Context(capability.Write("."), capability.Budget(capability.BytesWritten, 10), capability.Budget(capability.FilesDeleted, 2))
	write := func(name string, size int) func() error {
		return func() error { return x.WriteFile(ctx, name, make([]byte, size), 0o644) }
	}
	x.changesNothing(capability.ErrDenied, write("new/f", 11))
	x.changesNothing(syscall.EISDIR, write("two", 10))
	x.changesNothing(syscall.ENOTDIR, write("one/f", 10))
	must(t, write("f", 10)())
	x.changesNothing(capability.ErrDenied, write("f", 1))

	x.changesNothing(capability.ErrDenied, func() error { return x.RemoveAll(ctx, "three") })
	x.changesNothing(fs.ErrNotExist, func() error { return x.Remove(ctx, "absent") })
	must(t, x.RemoveAll(ctx, "two"))
	x.changesNothing(capability.ErrDenied, func() error { return x.Remove(ctx, "one") })
}

func TestAnApprovalHoldsForOneState(t *testing.T) {
	for name, act := range map[string]func(*Files, context.Context) error{
		"write":      func(f *Files, ctx context.Context) error { return f.WriteFile(ctx, "d/f", nil, 0o644) },
		"remove":     func(f *Files, ctx context.Context) error { return f.Remove(ctx, "d/f") },
		"remove all": func(f *Files, ctx context.Context) error { return f.RemoveAll(ctx, "d") },
		"rename":     func(f *Files, ctx context.Context) error { return f.Rename(ctx, "d", "e") },
	} {
		t.Run(name, func(t *testing.T) {
			x := setUp(t, map[string]string{"d/f": "old"})
			ask := capability.Limits{Ask: []string{string(capability.EffectWrite), string(capability.EffectDelete)}}
			ctx := tools.WithApprover(x.Context(capability.Write("."), capability.Request{Limits: ask}),
				tools.NewApprover(delegation.GenerateKey(), func(context.Context, tools.Question) (bool, error) {
					if x.snapshot()["d/f"] == "old" {
						x.plant(map[string]string{"d/f": "saved meanwhile"})
					}
					return true, nil
				}))
			if err := act(x.Files, ctx); !isDenial(err) {
				t.Errorf("after a change: %v", err)
			}
			same(t, x.snapshot()["d/f"], "saved meanwhile")
			must(t, act(x.Files, ctx))
			same(t, x.snapshot()["d/f"], "")
		})
	}
}

func TestAnOpenFileStopsWithItsToken(t *testing.T) {
	x := setUp(t, map[string]string{"f": "abc"})
	ctx, done, err := x.Guard.Delegate(x.Context(capability.Read(".")), "read", capability.Read("."))
	must(t, err)
	file, err := x.Open(ctx, "f")
	must(t, err)
	buf := make([]byte, 1)
	_, err = file.Read(buf)
	must(t, err)
	done()
	n, err1 := file.Read(buf)
	m, err2 := file.ReadAt(buf, 2)
	if n+m != 0 || !isDenial(err1) || !isDenial(err2) {
		t.Errorf("read %d bytes: %v, %v", n+m, err1, err2)
	}
	must(t, file.Close())
}

func TestAHugeFileIsOnlyStreamed(t *testing.T) {
	x := setUp(t, map[string]string{"sparse": "start"})
	must(t, os.Truncate(x.path("sparse"), maxWhole+1))
	ctx := x.Context(capability.Read("."))
	if _, err := x.ReadFile(ctx, "sparse"); !errors.Is(err, syscall.EFBIG) {
		t.Errorf("got %v", err)
	}
	file, err := x.Open(ctx, "sparse")
	must(t, err)
	head, err := io.ReadAll(io.LimitReader(file, 5))
	must(t, errors.Join(err, file.Close()))
	same(t, string(head), "start")
}

func TestFS(t *testing.T) {
	x := setUp(t, map[string]string{
		"a": "a", "d/b": "bb", "d/e/c": "", "empty/": "", "link": "-> d/b", "absolute": "-> $WS/a", ".env": secret, "d/k.pem": secret,
	})
	fsys := x.FS(x.Context(capability.Read("."), capability.Deny("*.pem")))
	must(t, fstest.TestFS(fsys, "a", "d/b", "d/e/c", "empty", "link", "absolute"))
	matches, err := fs.Glob(fsys, "d/*")
	must(t, err)
	same(t, matches, []string{"d/b", "d/e"})
	if file, err := fsys.Open(".env"); !isDenial(err) || file != nil {
		t.Errorf("got %v, %v", file, err)
	}
}
