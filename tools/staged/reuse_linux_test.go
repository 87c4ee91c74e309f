package staged_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// A token's first command gets a layer that is made from nothing, which is the oracle here.
func TestALaterCommandSeesWhatAFirstOneWould(t *testing.T) {
	f := setUp(t, map[string]string{"a/b/old": "1", "a/gone": "2", "c/old": "3", "d/old": "4", "e/old": "5"})
	token := []capability.Request{capability.Write("."), runs}
	ctx := f.Context(token...)
	staged := func(script string) func() { return func() { f.passes(ctx, f.staged, script) } }
	for i, change := range []func(){
		staged("echo x >a/b/new; echo y >a/b/old; rm a/gone; mkdir -p n/m; echo z >n/m/f; ln -s a link; echo w >d/new"),
		func() { f.write(ctx, "a/b/new", "by a tool") },
		staged("printf 1 >a/b/old; printf 2 >a/gone; rm a/b/new"), // as the host has them
		staged("rm -r c n/m; echo file >c; chmod 700 a"),
		staged("rm c link; mkdir c link; echo v >c/new; echo u >e/new"),
		func() { f.ok(os.Chmod(f.work+"/d", 0o750)) },
		func() { testenv.Write(t, f.work, map[string]string{"d/hosts": "6"}) },
		func() { f.ok(os.RemoveAll(f.work + "/e")) },
		func() { testenv.Write(t, f.work, map[string]string{"e/back": "7"}) },
		func() { f.ok(os.RemoveAll(f.work + "/a/b")) },
		func() { f.ok(f.stage.Discard(ctx)) },
		staged("echo again >d/new"),
		func() { f.ok(f.stage.Apply(ctx, nil)) },
	} {
		change()
		const look = "find . -printf '%p %y %m %l\\n' | sort; grep -r '' . | sort"
		if got, want := f.passes(ctx, f.staged, look), f.passes(f.Context(token...), f.staged, look); got != want {
			t.Fatalf("after change %d, it sees\n%s\nand not\n%s", i, got, want)
		}
	}
}

func TestACommandDoesNoWorkOnStagedFilesThatAreAsTheyWere(t *testing.T) {
	f := setUp(t, nil)
	ctx := f.Context(capability.Write("."), runs)
	f.passes(ctx, f.staged, "mkdir d; echo x >d/kept")
	f.passes(ctx, f.staged, "true")
	objects, err := filepath.Glob(f.State + "/staged/" + f.stage.ID() + "/*/*")
	f.ok(err)
	changed := func() (times []syscall.Timespec) { // which a new hard link sets
		for _, name := range objects {
			var stat syscall.Stat_t
			f.ok(syscall.Lstat(name, &stat))
			times = append(times, stat.Ctim)
		}
		return times
	}
	before := fmt.Sprint(changed())
	f.passes(ctx, f.staged, "echo y >d/other; sleep 0.02")
	f.passes(ctx, f.staged, "grep x d/kept; grep y d/other")
	if after := fmt.Sprint(changed()); after != before || len(objects) == 0 {
		t.Errorf("%q were touched: %s, and then %s", objects, before, after)
	}
}

func BenchmarkCommandUnderAStage(b *testing.B) {
	for _, n := range []int{0, 5000} {
		b.Run(fmt.Sprint("files=", n), func(b *testing.B) {
			f := setUp(b, nil)
			ctx := f.Context(capability.Write("."), runs)
			f.passes(ctx, f.staged, fmt.Sprintf(
				"for d in $(seq %d); do mkdir $d; for i in $(seq 100); do echo x >$d/$i; done; done", n/100))
			f.passes(ctx, f.staged, "true")
			for b.Loop() {
				f.passes(ctx, f.staged, "true")
			}
		})
	}
}
