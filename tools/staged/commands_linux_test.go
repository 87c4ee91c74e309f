package staged_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/staged"
)

// bothWays runs a test with commands on a stage, and on the real files.
func bothWays(t *testing.T, files map[string]string, test func(f *fixture, on *exectool.Runner)) {
	t.Run("on a stage", func(t *testing.T) { f := setUp(t, files); test(f, f.staged) })
	t.Run("unstaged", func(t *testing.T) { f := setUp(t, files); test(f, f.direct) })
}

func onStage(t *testing.T, files map[string]string, test func(f *fixture, on *exectool.Runner)) {
	f := setUp(t, files)
	test(f, f.staged)
}

// refused runs a script that must fail, with a denial to say why.
func (f *fixture) refused(ctx context.Context, on *exectool.Runner, script string) {
	f.t.Helper()
	cmd := f.shell(ctx, on, script)
	if out, err := cmd.CombinedOutput(); err == nil || cmd.Result == nil || len(cmd.Result.Denials) == 0 {
		f.t.Errorf("%s: %v, %s", script, err, out)
	}
}

var counted = capability.Budget(capability.FilesDeleted, 1000)

func TestRemoving500FilesUnderABudgetOf20(t *testing.T) {
	onStage(t, many(500), func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Write("."), runs, capability.Budget(capability.FilesDeleted, 20))
		f.passes(ctx, on, "rm -rf data; test ! -e data")
		err := f.stage.Apply(ctx, nil)
		f.is(err, capability.ErrDenied)
		f.is(err, delegation.ErrExhausted)
		f.intact()
		f.left(ctx, capability.FilesDeleted, 20)
		f.ok(f.stage.Discard(ctx))

		f.passes(ctx, on, "rm data/0/[1-9]0; mv data/1 moved")
		f.ok(f.stage.Apply(ctx, nil))
		f.left(ctx, capability.FilesDeleted, 11)

		f.passes(f.Context(capability.Write("."), runs), on, "rm -rf data moved")
		f.ok(f.stage.Apply(ctx, nil))
		f.holds()
		stagetest.Tree{}.Expect(f.t, f.State+"/staged")
	})
}

func TestFineGrantsHoldCommands(t *testing.T) {
	files := map[string]string{"docs/a": "1", "one": "1", "other": "1", "deep/src/b": "1", "deep/c": "1"}
	bothWays(t, files, func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Read("."), capability.Edit("docs"), capability.Write("one", "absent", "deep/src", "build/out/"), runs)
		for _, script := range []string{
			"rm docs/a", "mv docs/a docs/b", "echo 2 > beside", "echo 2 > deep/new", "echo 2 > build/new",
			"echo 2 > other", "echo 2 > deep/c",
		} {
			f.refused(ctx, on, script)
		}
		f.ok(f.stage.Apply(ctx, nil))
		if on == f.staged {
			f.intact()
		}

		cmd := f.shell(ctx, on, "sed -i s/1/2/ docs/a; printf 2 | tee one docs/new absent deep/src/b build/out/x")
		out, err := cmd.CombinedOutput()
		if err != nil || len(cmd.Result.ReadOnly) > 0 || !slices.Contains(cmd.Result.Changed, f.work+"/one") {
			f.t.Errorf("%v: %s", err, out)
		}
		f.ok(f.stage.Apply(ctx, nil))
		f.holds("docs", "docs/a=2", "docs/new=2", "one=2", "other=1", "absent=2", "deep", "deep/c=1", "deep/src", "deep/src/b=2", "build", "build/out", "build/out/x=2")
	})
}

func TestGrantsWithNothingReadableAroundThem(t *testing.T) {
	bothWays(t, map[string]string{"one": "1", "other": "1"}, func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Write("one", "build/out/"), runs)
		f.passes(ctx, on, "printf 2 >> one; printf 2 > build/out/x; test ! -e other")
		f.passes(ctx, on, "printf 3 >> one; printf 3 >> build/out/x")
		f.ok(f.stage.Apply(ctx, nil))
		f.holds("one=123", "other=1", "build", "build/out", "build/out/x=23")
	})
}

// No grant covers such a folder, so alone it would be applied with no decision or record.
func TestAFolderOnTheWayToAGrantIsNotKeptAlone(t *testing.T) {
	onStage(t, map[string]string{"f": "1"}, func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Read("."), capability.Write("f", "a/b/out/"), runs)
		f.passes(ctx, on, "test -d a/b/out")
		f.refused(ctx, on, "chmod 777 a")
		f.ok(f.stage.Apply(ctx, nil))
		f.intact()
		f.passes(ctx, on, "touch a/b/out/x")
		f.ok(f.stage.Apply(ctx, nil))
		f.holds("f=1", "a", "a/b", "a/b/out", "a/b/out/x")
	})
}

func TestAGrantedFileCanBeCreated(t *testing.T) {
	onStage(t, map[string]string{"other": "1"}, func(f *fixture, on *exectool.Runner) {
		blind := f.Context(capability.Write("report", "out/log", "empty", "unused"), runs)
		f.passes(blind, on, "test ! -e other; test report -ot /tmp; if echo 2 > beside; then exit 1; fi")
		f.ok(f.stage.Apply(blind, nil))
		f.intact()
		f.passes(blind, on, "printf 1 > report; printf 2 > out/log; touch empty")
		f.passes(blind, on, "printf 1 >> report")
		f.passes(f.Context(capability.Read("."), capability.Write("new/file"), runs), on, "test ! -e new/file; printf 3 > new/file")
		f.ok(f.stage.Apply(blind, nil))
		f.holds("other=1", "report=11", "out", "out/log=2", "empty", "new", "new/file=3")
	})
}

func TestAStagedCommandIsAskedAboutOnlyWhenApplied(t *testing.T) {
	var questions []tools.Question
	f := setUp(t, map[string]string{"a": "1", "b": "1"}, asking(func(q tools.Question) bool {
		questions = append(questions, q)
		return len(questions) > 1
	}))
	ctx := f.Context(capability.Write("."), runs, askToDelete)
	f.passes(ctx, f.staged, "rm a b")
	f.is(f.stage.Apply(ctx, nil), tools.ErrDeclined)
	f.intact()
	f.ok(f.stage.Apply(ctx, nil))
	if f.holds(); len(questions) != 2 || len(questions[1].Effects) != 2 {
		t.Errorf("asked %v", questions)
	}
}

func TestProtectedPathsStaySo(t *testing.T) {
	files := map[string]string{"app/.env": "hidden", ".git/config": ""}
	bothWays(t, files, func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Write("."), runs, counted)
		for _, script := range []string{
			"grep ^hidden app/.env", "rm -r app", "ln app/.env copy", "echo x >> .git/config", "rm -r .git", "cat " + f.State + "/staged/*/manifest.jsonl",
			"echo x > .envrc", "echo x > .env", "echo x > .git/hooks/pre-commit", "ln -s ../app .git/worktrees",
		} {
			if out, err := f.shell(ctx, on, script).CombinedOutput(); err == nil || strings.Contains(string(out), "hidden") {
				f.t.Errorf("%s: %v, %s", script, err, out)
			}
		}
		f.ok(f.stage.Apply(ctx, nil))
		f.holds("app", "app/.env=hidden", ".git", ".git/config")

		// What the host adds meanwhile is its own, and is protected at once.
		resume := f.pause(ctx, on, "true", "! grep -q ^hidden .env.local app/.env")
		testenv.Write(f.t, f.work, map[string]string{".envrc": "own", ".env.local": "hidden", "next": "saved"})
		f.ok(os.Rename(f.work+"/next", f.work+"/app/.env"))
		f.ok(resume())
		f.holds("app", "app/.env=saved", ".git", ".git/config", ".envrc=own", ".env.local=hidden")
	})
}

func TestNothingSpecialIsBroughtIn(t *testing.T) {
	onStage(t, nil, func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Write("."), runs, counted)
		f.passes(ctx, on, "umask 022; printf x > s; chmod 6755 s; mkfifo pipe; mkdir closed; printf x > closed/f; chmod 0 closed/f closed; ln -s /etc out")
		f.ok(f.stage.Apply(ctx, nil))
		stagetest.Tree{"s": "-rwxr-xr-x x", "closed": "drwx------ ", "closed/f": "-r-------- x", "out": "Lrwxrwxrwx /etc"}.Expect(f.t, f.work)
	})
}

func TestSubAgentsShareAStageWithinTheirGrants(t *testing.T) {
	f := setUp(t, map[string]string{"a/f": "", "b/f": ""})
	root := f.Context(capability.Write("."), runs)
	f.write(root, "a/key.pem", "hidden")
	children := map[string]context.Context{}
	var g errgroup.Group
	for _, dir := range []string{"a", "b"} {
		ctx, done, err := f.Guard.Delegate(root, dir, capability.Read("."), capability.Write(dir), capability.Deny("*.pem"), capability.Exec())
		f.ok(err)
		defer done()
		children[dir] = ctx
		g.Go(f.shell(ctx, f.staged, "printf "+dir+" > "+dir+"/f").Run)
	}
	f.ok(g.Wait())
	if out := f.passes(children["b"], f.staged, "cat a/* b/f; if (echo x > a/f) 2>/dev/null; then exit 1; fi"); out != "ab" {
		t.Errorf("b saw %q", out)
	}
	_, err := f.files.ReadFile(children["a"], "a/key.pem")
	f.is(err, fs.ErrPermission)
	f.refused(children["a"], f.staged, "echo x > a/key.pem")
	for _, c := range f.stage.Summary().Changes {
		if dir := c.Path[len(f.work)+1:][:1]; strings.HasSuffix(c.Path, "/f") && !slices.Equal(c.Tokens, []string{tools.GrantFrom(children[dir]).ID()}) {
			t.Errorf("%s is by %v", c.Path, c.Tokens)
		}
	}
	f.intact()
	f.ok(f.stage.Apply(root, nil))
	f.holds("a", "b", "a/f=a", "b/f=b", "a/key.pem=hidden")
}

func TestCommandsAtOnceLoseNoWork(t *testing.T) {
	onStage(t, map[string]string{"f": "0"}, func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Write("."), runs, counted)
		clashes := f.pause(ctx, on, "printf 1 >> f; touch lost", "true")
		merges := f.pause(ctx, on, "mkdir out; printf 1 > out/a", "true")
		f.passes(ctx, on, "printf 2 >> f; mkdir out; printf 2 > out/b")
		f.is(clashes(), staged.ErrConflict)
		f.ok(merges())
		f.ok(f.stage.Apply(ctx, nil))
		f.holds("f=02", "out", "out/a=1", "out/b=2")
	})
}

// Neither leaves a new time on the file that the command changed.
func TestTheHostRemovesAFileOrSwapsAFolderDuringACommand(t *testing.T) {
	onStage(t, map[string]string{"f": "1", "dir/a": "1", "next/a": "precious"}, func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Write("."), runs, counted)
		resume := f.pause(ctx, on, "printf 2 >> f", "true")
		f.ok(os.Remove(f.work + "/f"))
		f.is(resume(), staged.ErrConflict)

		resume = f.pause(ctx, on, "printf 2 >> dir/a", "true")
		f.ok(errors.Join(os.Rename(f.work+"/dir", f.work+"/old"), os.Rename(f.work+"/next", f.work+"/dir")))
		f.is(resume(), staged.ErrConflict)
		f.ok(f.stage.Apply(ctx, nil))
		f.holds("dir", "dir/a=precious", "old", "old/a=1")
	})
}

func TestChangesAreKeptHoweverACommandEndsUnlessItsTokenDoes(t *testing.T) {
	onStage(t, nil, func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Write("."), runs, counted)
		stoppable, stop := context.WithCancel(ctx)
		resume := f.pause(stoppable, on, "touch stopped", "sleep 60")
		stop()
		f.is(resume(), context.Canceled)
		if exit, ok := errors.AsType[*exectool.ExitError](f.shell(ctx, on, "touch failed; exit 3").Run()); !ok || exit.ExitCode != 3 {
			f.t.Errorf("got %v", exit)
		}
		child, done, err := f.Guard.Delegate(ctx, "task", capability.Write("."), capability.Exec())
		f.ok(err)
		resume = f.pause(child, on, "touch ended", "sleep 60")
		done()
		f.is(resume(), delegation.ErrEnded)
		f.is(f.shell(ctx, on, "truncate -s 15T sparse").Run(), syscall.ENOSPC)
		f.ok(f.stage.Apply(ctx, nil))
		f.holds("stopped", "failed")
	})
}

// Whoever kills a job expects an error, and reads only its notes.
func TestAJobSaysThatItsChangesWereLost(t *testing.T) {
	onStage(t, map[string]string{"f": "1"}, func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Edit("."), runs)
		for script, wantLost := range map[string]bool{"touch lost; truncate -s 15T f": true, "touch kept": false} {
			cmd := f.shell(ctx, on, script+"; echo; sleep 60")
			out, err := cmd.StdoutPipe()
			f.ok(err)
			job, err := cmd.Background()
			f.ok(err)
			_, err = out.Read(make([]byte, 1))
			f.ok(errors.Join(err, out.Close()))
			job.Kill()
			result, _ := job.Wait()
			if notes := strings.Join(result.Notes(), "\n"); strings.Contains(notes, "none of the command's changes were kept") != wantLost {
				f.t.Errorf("%s: the notes are %q", script, notes)
			}
		}
		f.ok(f.stage.Apply(ctx, nil))
		f.holds("f=1", "kept")
	})
}

func TestStagedCommandsShareTmpHomeAndLoopback(t *testing.T) {
	bothWays(t, nil, func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Write("."), runs, counted)
		resume := f.pause(ctx, on, "echo a > /tmp/a; echo b > ~/b; readlink /proc/self/ns/net > /tmp/net", "test -e /tmp/c")
		f.passes(ctx, on, "cat /tmp/a ~/b; touch /tmp/c; test $(readlink /proc/self/ns/net) = $(cat /tmp/net); grep 'CapEff:.0*$' /proc/self/status")
		f.ok(resume())
		f.passes(f.Context(capability.Write("."), runs, counted), on, "test ! -e /tmp/a")
	})
}

func TestBranchesSideBySideLeaveNothing(t *testing.T) {
	f := setUp(t, map[string]string{".env": "hidden"})
	ctx := f.Context(capability.Write("."), runs, counted)
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		f.ok(err)
		return len(entries)
	}
	f.passes(ctx, f.staged, "touch first") // so that what lasts for good is counted
	before := descriptors()
	var g errgroup.Group
	for i := range 12 {
		g.Go(f.shell(ctx, f.staged, fmt.Sprint("touch ", i)).Run)
	}
	f.ok(g.Wait())
	f.ok(f.stage.Apply(ctx, nil))
	if after, files := descriptors(), stagetest.Read(t, f.work); after > before || len(files) != 14 {
		t.Errorf("%d descriptors became %d, and the tree is %q", before, after, files)
	}
	stagetest.Tree{}.Expect(t, f.State+"/staged")
}

// The stages' folder lies beside the workspace, so no overlay can cover both.
func TestWithoutAnOverlay(t *testing.T) {
	onStage(t, map[string]string{"f": "1"}, func(f *fixture, on *exectool.Runner) {
		ctx := f.Context(capability.Write(f.State+"/.."), runs, counted)
		f.is(f.shell(ctx, on, "echo 2 > f").Run(), staged.ErrUnavailable)
		f.intact()
	})
}

func TestTheBasicSandboxDoesNotStage(t *testing.T) {
	t.Setenv("WRITLET_TIER", "basic")
	f := setUp(t, map[string]string{"f": "1"})
	ctx := f.Context(capability.Write("."), runs, counted)
	f.is(f.shell(ctx, f.staged, "echo 2 > f").Run(), staged.ErrUnavailable)
	f.intact()
}

func TestAStagedCommandKeepsItsOtherRules(t *testing.T) {
	testenv.Program(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") }))
	defer server.Close()
	f := setUp(t, nil)
	programs := capability.Request{Programs: []string{"sh", "curl"}, Toolchains: []string{}}
	ctx := f.Context(capability.Write("."), programs, capability.Net(server.Listener.Addr().String()))
	f.passes(ctx, f.staged, "curl -fsSo got "+server.URL+"; if cat got; then exit 1; fi; for p in /proc/private /proc/overlay0; do test ! -e $p; done")
	if err := f.shell(f.Context(capability.Write("."), programs), f.staged, "curl -fsSo other "+server.URL).Run(); err == nil {
		t.Error("it reached the server with no grant")
	}
	f.ok(f.stage.Apply(ctx, nil))
	f.holds("got=served")
}

func BenchmarkCommand(b *testing.B) {
	f := setUp(b, many(1000))
	for name, on := range map[string]*exectool.Runner{"unstaged": f.direct, "staged": f.staged} {
		ctx := f.Context(capability.Write("."), runs)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				f.passes(ctx, on, "echo x >> f")
			}
		})
	}
}
