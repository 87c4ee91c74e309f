//go:build linux

package fstool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// Each race runs until a naive check-then-use has lost it several times, with
// Files tried as often under the same swapping.
func TestSwapRaces(t *testing.T) {
	x := setUp(t, map[string]string{"src/": ""})
	ctx, name := x.Context(capability.Write("src")), x.path("src/d/f")
	naivelyAllowed := func() bool {
		resolved, err := filepath.EvalSymlinks(name)
		return err == nil && strings.HasPrefix(resolved, x.path("src")+"/")
	}
	isSecret := func(data []byte, _ error) bool { return string(data) == secret }
	overwritten := func(error) bool { return !isSecret(os.ReadFile(x.path("out/f"))) }
	for _, c := range []struct {
		what           string
		tries          int
		guarded, naive func() (lost bool)
	}{
		{
			"read", 300,
			func() bool { return isSecret(x.ReadFile(ctx, name)) },
			func() bool { return naivelyAllowed() && isSecret(os.ReadFile(name)) },
		},
		{
			"write", 20,
			func() bool { return overwritten(x.WriteFile(ctx, name, []byte("new"), 0o644)) },
			func() bool { return naivelyAllowed() && overwritten(os.WriteFile(name, []byte("new"), 0o644)) },
		},
	} {
		for swapped, target := range map[string]string{"src/d": "out", "src/d/f": "out/f"} {
			t.Run(c.what+" "+swapped, func(t *testing.T) {
				race(t, func() bool {
					if x.losesWhileSwapping(swapped, target, c.tries, c.guarded) {
						t.Fatal("the denied file was reached")
					}
					return x.losesWhileSwapping(swapped, target, c.tries, c.naive)
				})
			})
		}
	}
}

// losesWhileSwapping tries something while a name keeps trading places with a
// link to target.
func (x *fixture) losesWhileSwapping(name, target string, tries int, try func() (lost bool)) bool {
	must(x.t, os.RemoveAll(x.ws))
	x.plant(map[string]string{"src/d/f": "plain", "out/f": secret, "src/link": "-> $WS/" + target})
	a, b := x.path(name), x.path("src/link")
	defer repeat(func() {
		_ = unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE) // a failure shows as a race never lost
	})()
	for range tries {
		if try() {
			return true
		}
	}
	return false
}

func race(t *testing.T, round func() (lost bool)) {
	t.Helper()
	n, losses := 0, 0
	for giveUp := time.Now().Add(time.Minute); losses < 10; n++ {
		if round() {
			losses++
		}
		if time.Now().After(giveUp) {
			testenv.Unavailable(t, "the naive code does not lose the race on this machine, so it proves nothing")
		}
	}
	t.Logf("the naive code lost %d of %d rounds", losses, n)
}

func TestSpecialFilesAreRefused(t *testing.T) {
	x := setUp(t, map[string]string{"to-fifo": "-> fifo", "to-device": "-> /dev/zero"})
	must(t, errors.Join(unix.Mkfifo(x.path("fifo"), 0o644), unix.Mknod(x.path("socket"), unix.S_IFSOCK|0o644, 0)))
	ctx := x.Context(capability.Write("."), capability.Read("/dev/zero"))
	for _, name := range []string{"fifo", "to-fifo", "socket"} {
		for _, op := range []string{"ReadFile", "Open", "WriteFile", "Edit"} {
			x.changesNothing(ErrNotRegular, func() error { return followingOps[op](x.Files, ctx, name) })
		}
		x.changesNothing(unix.ENOTDIR, func() error { return followingOps["ReadDir"](x.Files, ctx, name) })
	}
	x.changesNothing(ErrNotRegular, func() error { return followingOps["ReadFile"](x.Files, ctx, "to-device") })
	must(t, errors.Join(x.Rename(ctx, "fifo", "moved"), x.Remove(ctx, "moved")))
}

func TestAFIFOSwappedInCausesNoHang(t *testing.T) {
	x := setUp(t, nil)
	ctx := x.Context(capability.Write("."))
	for _, name := range []string{"d", "d/f"} {
		for opName, op := range followingOps {
			x.atEveryStep(map[string]string{"d/f": "x"}, func() {
				must(t, errors.Join(os.RemoveAll(x.path(name)), unix.Mkfifo(x.path(name), 0o644)))
			}, func() {
				err := op(x.Files, ctx, name)
				if swapped := x.store.(*meddler).before < 0; swapped && err == nil && (opName == "ReadFile" || opName == "Open") {
					t.Errorf("%s opened a FIFO", opName)
				}
			})
		}
	}
}

func TestTheHostsOwnProcessIsNotAFile(t *testing.T) {
	x := setUp(t, nil)
	if data, err := x.ReadFile(x.Context(capability.Read("/")), "/proc/self/status"); !errors.Is(err, ErrNotRegular) {
		t.Errorf("got %d bytes, %v", len(data), err)
	}
}

func TestModes(t *testing.T) {
	defer unix.Umask(unix.Umask(0o027))
	x := setUp(t, map[string]string{"script": "", "shared": "", "setuid": ""})
	ctx := x.Context(capability.Write("."))
	const special = fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky
	for name, mode := range map[string]fs.FileMode{"script": 0o700, "shared": 0o666, "setuid": 0o755 | special} {
		must(t, os.Chmod(x.path(name), mode))
	}
	for name, want := range map[string]fs.FileMode{
		"script": 0o700, "shared": 0o666, "setuid": 0o755 | fs.ModeSticky, "new": 0o750,
	} {
		must(t, x.WriteFile(ctx, name, []byte("x"), 0o777|special))
		info, err := os.Stat(x.path(name))
		must(t, err)
		same(t, info.Mode(), want)
	}
	must(t, x.Mkdir(ctx, "folder", 0o777|special))
	info, err := os.Stat(x.path("folder"))
	must(t, err)
	same(t, info.Mode(), fs.ModeDir|0o750)
}

// Root can keep another's ownership, and anyone else is held to the file's mode.
func TestReplacingRespectsTheOwner(t *testing.T) {
	x := setUp(t, map[string]string{"f": "old"})
	ctx := x.Context(capability.Write("."))
	write := func() error { return x.WriteFile(ctx, "f", []byte("new"), 0o644) }
	if os.Geteuid() != 0 {
		must(t, os.Chmod(x.path("f"), 0o444))
		x.changesNothing(unix.EACCES, write)
		return
	}
	var st unix.Stat_t
	must(t, errors.Join(os.Chown(x.path("f"), 1234, 5678), write(), unix.Stat(x.path("f"), &st)))
	same(t, [2]uint32{st.Uid, st.Gid}, [2]uint32{1234, 5678})
}

func TestNoDescriptorIsLeftOpen(t *testing.T) {
	x := setUp(t, nil)
	ctx := x.Context(capability.Write("."))
	countAfterAll := func() int {
		for _, name := range []string{"src", "src/spare", "src/spare/x", "src/link/x", "src/absent", ".env"} {
			for _, op := range everyOp {
				must(t, os.RemoveAll(x.ws))
				x.plant(map[string]string{"src/spare": "", "src/link": "-> ."})
				_ = op(x.Files, ctx, name) // failures must not leak either
			}
		}
		open, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(open)
	}
	if first, second := countAfterAll(), countAfterAll(); second > first {
		t.Errorf("%d descriptors became %d", first, second)
	}
}
