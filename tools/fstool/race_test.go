package fstool

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
)

// repeat calls f over and over in the background, until stop is called.
func repeat(f func()) (stop func()) {
	var stopped atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		for !stopped.Load() {
			f()
		}
	})
	return func() {
		stopped.Store(true)
		wg.Wait()
	}
}

// A meddler is a disk on which something happens just before one use of it.
type meddler struct {
	disk.Host
	before int
	meddle func()
}

func (m *meddler) use() {
	if m.before--; m.before == -1 {
		m.meddle()
	}
}

func (m *meddler) Lstat(p string) (*disk.Info, error)           { m.use(); return m.Host.Lstat(p) }
func (m *meddler) Readlink(p string) (string, error)            { m.use(); return m.Host.Readlink(p) }
func (m *meddler) Open(p string) (disk.File, *disk.Info, error) { m.use(); return m.Host.Open(p) }
func (m *meddler) List(p string) ([]*disk.Info, error)          { m.use(); return m.Host.List(p) }
func (m *meddler) Mkdir(p string, perm fs.FileMode) error       { m.use(); return m.Host.Mkdir(p, perm) }
func (m *meddler) Remove(p string, isDir bool) error            { m.use(); return m.Host.Remove(p, isDir) }
func (m *meddler) Rename(from, to string) error                 { m.use(); return m.Host.Rename(from, to) }
func (m *meddler) Put(p string, data []byte, perm fs.FileMode, old *disk.Info) ([]string, error) {
	m.use()
	return m.Host.Put(p, data, perm, old)
}

// atEveryStep runs f on fresh files, with meddle before its first use of the
// disk, then before its second, and so on.
func (x *fixture) atEveryStep(files map[string]string, meddle, f func()) {
	for step := 0; ; step++ {
		must(x.t, os.RemoveAll(x.ws))
		x.plant(files)
		m := &meddler{before: step, meddle: meddle}
		x.store = m
		if f(); m.before >= 0 {
			return
		}
	}
}

func TestASwapAtAnyStepReachesNothingDenied(t *testing.T) {
	x := setUp(t, map[string]string{"src/": ""})
	ctx := x.Context(capability.Write("src"))
	files := map[string]string{
		"src/spare": "", "src/d/f": "", "src/d/sub/f": "", "src/d/link": "-> f",
		"out/f": secret, "out/sub/f": secret, "out/sub/" + secret: "", "out/link": "-> " + secret,
	}
	outside := func() map[string]string {
		all := x.snapshot()
		for name, content := range all {
			if strings.HasPrefix(name, "src/") {
				same(t, content == secret, false)
				delete(all, name)
			}
		}
		return all
	}
	x.plant(files)
	want := outside()
	for _, swapped := range []string{"", "/f", "/sub"} {
		swap := func() {
			must(t, os.RemoveAll(x.path("src/d"+swapped)))
			x.plant(map[string]string{"src/d" + swapped: "-> $WS/out" + swapped})
		}
		for _, name := range []string{"src/d/f", "src/d/sub", "src/d/sub/new/f", "src/d/link"} {
			for _, op := range everyOp {
				x.atEveryStep(files, swap, func() {
					_ = op(x.Files, ctx, name) // it may succeed, fail or be denied
					same(t, outside(), want)
				})
			}
			x.atEveryStep(files, swap, func() {
				data, _ := x.ReadFile(ctx, name)
				target, _ := x.Readlink(ctx, name)
				entries, _ := x.ReadDir(ctx, name)
				info, err := x.Stat(ctx, name)
				if string(data) == secret || target == secret || len(entries) > 1 || err == nil && info.Size() == int64(len(secret)) {
					t.Errorf("%s gave %q, %q, %v, %v", name, data, target, entries, info)
				}
			})
		}
	}
}

func TestASwapAfterTheCheckIsDenied(t *testing.T) {
	x := setUp(t, map[string]string{"d/f": "", "../out/f": secret})
	ctx := x.Context(capability.Read("."))
	x.store = &meddler{before: 1, meddle: func() {
		must(t, os.RemoveAll(x.path("d")))
		x.plant(map[string]string{"d": "-> ../out"})
	}}
	if _, err := x.ReadFile(ctx, "d/f"); !isDenial(err) || !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
}

func TestWhatIsAddedAfterTheCheckIsNotTaken(t *testing.T) {
	x := setUp(t, nil)
	ctx := x.Context(capability.Write("."), capability.Deny("d/prod"))
	for _, act := range []func() error{
		func() error { return x.Rename(ctx, "d", "e") },
		func() error { return x.RemoveAll(ctx, "d") },
	} {
		var added bool
		x.atEveryStep(map[string]string{"d/a": ""}, func() {
			added = os.WriteFile(x.path("d/prod"), []byte(secret), 0o644) == nil
		}, func() {
			added = false
			if err := act(); added && (err == nil || x.snapshot()["d/prod"] != secret) {
				t.Errorf("got %v, and %v", err, x.snapshot())
			}
		})
	}
}

// The rule for ".env" spares folders.
func TestAFolderSwappedForADeniedFile(t *testing.T) {
	x := setUp(t, nil)
	ctx := x.Context(capability.Write("."))
	for name, op := range everyOp {
		var swapped bool
		x.atEveryStep(map[string]string{".env/": "", "src/spare": ""}, func() {
			swapped = os.Remove(x.path(".env")) == nil && os.WriteFile(x.path(".env"), []byte(secret), 0o644) == nil
		}, func() {
			swapped = false
			if err := op(x.Files, ctx, ".env"); swapped && x.snapshot()[".env"] != secret {
				t.Errorf("%s: %v, and %v", name, err, x.snapshot())
			}
		})
	}
}
