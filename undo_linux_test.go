package writlet_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/fstool"
)

func noError(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func undoes(t *testing.T, host *writlet.Host, sel writlet.UndoSelection, want stagetest.Tree) {
	t.Helper()
	report, err := host.Undo(t.Context(), sel)
	noError(t, err)
	want.Expect(t, host.Guard().Workspace())
	if len(report.Notes) > 0 {
		t.Errorf("notes: %q", report.Notes)
	}
}

func TestUndoTakesBackEachFileTool(t *testing.T) {
	c := scratch(t, map[string]string{"a": "old\n", "dir/b": "b", "dir/sub/c": "c", "gone": "gone"})
	noError(t, os.Symlink("b", c.Workspace+"/dir/symlink"), os.Chmod(c.Workspace+"/dir/sub", 0o750))
	host := open(t, c)
	ctx, files := host.Context(t.Context()), host.Files()
	builtin := func(name, args string) error {
		i := slices.IndexFunc(host.Builtins(), func(tool *tools.Tool) bool { return tool.Name() == name })
		_, err := host.Builtins()[i].Call(ctx, json.RawMessage(args))
		return err
	}
	var before []stagetest.Tree
	for _, change := range []func() error{
		func() error { return files.WriteFile(ctx, "new/deep/file", []byte("new"), 0o600) },
		func() error {
			losses, err := files.Replace(ctx, "a", []byte("replaced\n"), fstool.Expect{})
			if len(losses) > 0 {
				t.Errorf("keeping the old file shows as a loss: %q", losses)
			}
			return err
		},
		func() error { return files.Edit(ctx, "a", func(old []byte) ([]byte, error) { return old[2:], nil }) },
		func() error { return files.MkdirAll(ctx, "x/y", 0o755) },
		func() error { return files.Remove(ctx, "gone") },
		func() error { return builtin("move_file", `{"source": "dir", "destination": "far/away/dir"}`) },
		func() error { return builtin("write_file", `{"path": "far/note", "content": "text"}`) },
		func() error { return files.RemoveAll(ctx, "far") },
	} {
		before = append(before, stagetest.Read(t, c.Workspace))
		noError(t, change())
	}
	// These change nothing, and so are not calls to undo.
	noError(t, files.MkdirAll(ctx, "x/y", 0o755), files.RemoveAll(ctx, "absent"))
	if files.Remove(ctx, "x") == nil {
		t.Fatal("a folder that is not empty was removed")
	}

	for _, want := range slices.Backward(before) {
		undoes(t, host, writlet.UndoSelection{}, want)
	}
	if _, err := host.Undo(ctx, writlet.UndoSelection{}); !errors.Is(err, writlet.ErrNothingToUndo) {
		t.Errorf("with all undone: %v", err)
	}
}

func TestUndoOneOfSeveralTasksAtWork(t *testing.T) {
	c := scratch(t, map[string]string{"0/file": "old", "1/file": "old", "shared": "old"})
	host := open(t, c)
	first := stagetest.Read(t, c.Workspace)
	var tokens [2]string
	var tasks sync.WaitGroup
	for i := range tokens {
		ctx, done, err := host.Delegate(host.Context(t.Context()), "task", capability.Write("."))
		noError(t, err)
		tokens[i] = tools.GrantFrom(ctx).ID()
		tasks.Go(func() {
			defer done()
			for n := range 20 {
				for _, name := range []string{"file", fmt.Sprint("made/", n)} {
					err := host.Files().WriteFile(ctx, fmt.Sprint(i, "/", name), fmt.Append(nil, n), 0o644)
					if err != nil {
						t.Error(err)
					}
				}
			}
		})
	}
	tasks.Wait()
	want := stagetest.Read(t, c.Workspace)
	maps.DeleteFunc(want, func(name, _ string) bool { return strings.Contains(name, "0/made") })
	want["0/file"] = first["0/file"]
	undoes(t, host, writlet.UndoSelection{Token: tokens[0]}, want)
	undoes(t, host, writlet.UndoSelection{Token: tools.GrantFrom(host.Context(t.Context())).ID()}, first)
}

func TestUndoTakesBackATaskByAnyLinkThatItHeld(t *testing.T) {
	for _, how := range []string{"widened", "reissued", "widened staged", "reissued staged", "widened command"} {
		for held := range 3 { // the last makes no change
			t.Run(fmt.Sprint(how, " ", held), func(t *testing.T) {
				c := scratch(t, map[string]string{"a/0": "", "b/0": "", "c/0": ""})
				c.Staged = strings.HasSuffix(how, "staged")
				c.OnAccessRequest = func(context.Context, tools.AccessRequest) (bool, error) { return true, nil }
				host := open(t, c)
				ctx := host.Context(t.Context())
				delegate := func(parent context.Context, dir string) context.Context {
					child, done, err := host.Delegate(parent, "task", capability.Write(dir), capability.Exec())
					noError(t, err)
					t.Cleanup(done)
					return child
				}
				write := func(ctx context.Context, name string) {
					if !strings.HasSuffix(how, "command") {
						noError(t, host.Files().WriteFile(ctx, name, nil, 0o644))
						return
					}
					err := host.Command(ctx, "touch", name).Run()
					if errors.Is(err, exectool.ErrUnavailable) {
						testenv.Unavailable(t, err.Error())
					}
					noError(t, err)
				}
				widen := func(string) error { return host.Reissue(ctx) }
				if strings.HasPrefix(how, "widened") {
					if !c.Staged {
						write(delegate(ctx, "c"), "c/sibling")
					}
					ctx = delegate(ctx, "a")
					widen = func(dir string) error { return host.Guard().RequestAccess(ctx, capability.Write(dir), "") }
				}
				before := stagetest.Read(t, c.Workspace)

				write(ctx, "a/1")
				noError(t, widen("b"))
				write(ctx, "b/2")
				write(delegate(ctx, "b"), "b/child")
				noError(t, widen("c"))
				if c.Staged {
					noError(t, host.Stage().Apply(ctx, nil))
				}
				undoes(t, host, writlet.UndoSelection{Token: tools.HeldLinks(ctx)[held][:12]}, before)
			})
		}
	}
}

func TestUndoOfWritersOfOneFile(t *testing.T) {
	c := scratch(t, map[string]string{"file": "old"})
	host := open(t, c)
	ctx, first := host.Context(t.Context()), stagetest.Read(t, c.Workspace)
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			if err := host.Files().WriteFile(ctx, "file", fmt.Append(nil, i), 0o644); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	for range 15 {
		_, err := host.Undo(ctx, writlet.UndoSelection{})
		noError(t, err)
	}
	undoes(t, host, writlet.UndoSelection{}, first)
}

func TestUndoTakesBackAStagedApply(t *testing.T) {
	c := scratch(t, map[string]string{"a": "old", "dir/sub/b": "b", "file": "file", "folder/c": "c"})
	c.Staged = true
	host := open(t, c)
	ctx, files, before := host.Context(t.Context()), host.Files(), stagetest.Read(t, c.Workspace)
	child, done, err := host.Delegate(ctx, "task", capability.Write("a"))
	noError(t, err)
	defer done()
	noError(t,
		files.WriteFile(child, "a", []byte("new"), 0o644), files.Rename(ctx, "dir", "moved"),
		files.Remove(ctx, "file"), files.WriteFile(ctx, "file/inside", nil, 0o644),
		files.RemoveAll(ctx, "folder"), files.WriteFile(ctx, "folder", []byte("a file"), 0o644))
	if calls, err := host.UndoList(t.Context(), writlet.UndoSelection{}); err != nil || len(calls) > 0 {
		t.Errorf("before the apply, there is %v, %v", calls, err)
	}
	noError(t, host.Stage().Apply(ctx, nil))
	if notes := host.Stage().Notes(); len(notes) > 0 || read(t, c.Workspace+"/a") != "new" {
		t.Fatalf("the apply left %q, with the notes %q", read(t, c.Workspace+"/a"), notes)
	}
	_, err = host.Undo(ctx, writlet.UndoSelection{Token: tools.GrantFrom(child).ID()})
	if !errors.Is(err, writlet.ErrNothingToUndo) {
		t.Errorf("undoing one author of two: %v", err)
	}
	undoes(t, host, writlet.UndoSelection{Token: tools.GrantFrom(ctx).ID()}, before)
}

func TestUndoWaitsForAnApplyInAFolderThatItMoves(t *testing.T) {
	c := scratch(t, map[string]string{"dir/a": "old"})
	host := open(t, c)
	noError(t, host.Files().Rename(host.Context(t.Context()), "dir", "moved"))
	calls, err := host.UndoList(t.Context(), writlet.UndoSelection{})
	noError(t, err)
	c.Staged = true
	other := open(t, c)
	const count = 100
	for i := range count {
		noError(t, other.Files().WriteFile(other.Context(t.Context()), fmt.Sprint("moved/", i), nil, 0o644))
	}
	applied := make(chan error, 1)
	go func() { applied <- other.Stage().Apply(t.Context(), nil) }()
	for hasBegun := false; !hasBegun && len(applied) == 0; {
		entries, _ := os.ReadDir(c.Workspace + "/moved")
		hasBegun = len(entries) > 1
	}
	_, err = host.Undo(t.Context(), writlet.UndoSelection{ID: calls[0].ID})
	noError(t, err, <-applied)
	if tree := stagetest.Read(t, c.Workspace); len(tree) != count+2 || tree["dir/0"] == "" {
		t.Errorf("the tree is %v", tree)
	}
}

// A fatalContext ends the goroutine that consults it once a path is gone, as a kill would.
type fatalContext struct {
	context.Context
	path string
}

func (c fatalContext) Err() error {
	if _, err := os.Lstat(c.path); err != nil {
		runtime.Goexit()
	}
	return nil
}

func TestAPreviewAfterAKilledApplyNamesTheCallThatAnUndoTakesBack(t *testing.T) {
	for name, preview := range map[string]func(*writlet.Host) ([]writlet.UndoCall, error){
		"list": func(h *writlet.Host) ([]writlet.UndoCall, error) {
			return h.UndoList(t.Context(), writlet.UndoSelection{})
		},
		"diff": func(h *writlet.Host) ([]writlet.UndoCall, error) {
			report, err := h.UndoDiff(t.Context(), writlet.UndoSelection{}, io.Discard)
			return report.Calls, err
		},
	} {
		c := scratch(t, map[string]string{"gone": "old"})
		host := open(t, c)
		noError(t, host.Files().WriteFile(host.Context(t.Context()), "earlier", []byte("work"), 0o644))
		c.Staged = true
		killed := open(t, c)
		noError(t, killed.Files().Remove(killed.Context(t.Context()), "gone"))
		var applying sync.WaitGroup
		applying.Go(func() {
			t.Error("not killed:", killed.Stage().Apply(fatalContext{context.Background(), c.Workspace + "/gone"}, nil))
		})
		applying.Wait()
		shown, err := preview(host)
		noError(t, err)
		report, err := host.Undo(t.Context(), writlet.UndoSelection{})
		noError(t, err)
		if len(shown) != 1 || shown[0].ID != report.Calls[0].ID {
			t.Errorf("the %s has %v, but %v was undone", name, shown, report.Calls)
		}
	}
}

func TestAnUndoAfterAKilledApplyTakesBackOnlyThat(t *testing.T) {
	c := scratch(t, map[string]string{"gone": "old"})
	host := open(t, c)
	noError(t, host.Files().WriteFile(host.Context(t.Context()), "earlier", []byte("work"), 0o644))
	old := stagetest.Read(t, c.Workspace)
	c.Staged = true
	killed := open(t, c)
	noError(t, killed.Files().Remove(killed.Context(t.Context()), "gone"))
	var applying sync.WaitGroup
	applying.Go(func() {
		t.Error("not killed:", killed.Stage().Apply(fatalContext{context.Background(), c.Workspace + "/gone"}, nil))
	})
	applying.Wait()
	if report, err := host.Undo(t.Context(), writlet.UndoSelection{}); err != nil || len(report.Notes) != 1 {
		t.Errorf("%+v, %v", report, err)
	}
	old.Expect(t, c.Workspace)
	delete(old, "earlier")
	undoes(t, host, writlet.UndoSelection{}, old)
}

func TestNoTokenReachesWhatUndoKeeps(t *testing.T) {
	c := scratch(t, map[string]string{"file": "old"})
	c.Home = c.Workspace + "/state"
	host := open(t, c)
	ctx := host.Context(t.Context())
	noError(t, host.Files().Remove(ctx, "file"))
	kept, _ := filepath.Glob(c.Home + "/undo/*/*/1")
	if len(kept) != 1 || read(t, kept[0]) != "old" {
		t.Fatalf("the store has %q", kept)
	}
	if _, err := host.Files().ReadFile(ctx, kept[0]); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("reading it: %v", err)
	}
	if err := host.Files().WriteFile(ctx, kept[0], nil, 0o600); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("writing it: %v", err)
	}
	if info, err := os.Stat(c.Home + "/undo"); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the store is %v, %v", info.Mode(), err)
	}
}

func TestNoChangeIsMadeThatCannotBeRecorded(t *testing.T) {
	c := scratch(t, map[string]string{"file": "old"})
	testenv.Write(t, c.Home, map[string]string{"undo": "not a folder"})
	host := open(t, c)
	err := host.Files().Remove(host.Context(t.Context()), "file")
	if err == nil || read(t, c.Workspace+"/file") != "old" {
		t.Errorf("with a broken store: %v", err)
	}

	c.NoUndo = true
	host = open(t, c)
	noError(t, host.Files().Remove(host.Context(t.Context()), "file"))
	if _, err := host.Undo(t.Context(), writlet.UndoSelection{}); !errors.Is(err, writlet.ErrUndoOff) {
		t.Errorf("with undo off: %v", err)
	}
}

func TestARateCountsEachCallThatWasMadeWhateverBecomesOfItsChanges(t *testing.T) {
	for _, isStaged := range []bool{false, true} {
		c := shopConfig(t,
			"{files: {write: .}, limits: {bytes_written: 9}, builtins: {write_file: {max_calls: {max: 2, per: 1h}}}}")
		c.Staged = isStaged
		s := openShop(t, c)
		root, before := s.Context(t.Context()), stagetest.Read(t, c.Workspace)
		child, done, err := s.Delegate(root, "task", capability.Write("."))
		noError(t, err)
		defer done()
		i := slices.IndexFunc(s.Builtins(), func(tool *tools.Tool) bool { return tool.Name() == "write_file" })
		write := func(ctx context.Context, content string) error {
			args := fmt.Appendf(nil, `{"path": "f%d", "content": %q}`, len(content), content)
			_, err := s.Builtins()[i].Call(ctx, args)
			return err
		}
		if !isStaged {
			failsWith(t, write(child, "past the budget"), "bytes_written") // and so free
		}
		for _, ctx := range []context.Context{child, root} {
			noError(t, write(ctx, "four"))
			if isStaged {
				noError(t, s.Stage().Apply(root, nil))
			}
			archiveAll(t, s.Host)
			undoes(t, s.Host, writlet.UndoSelection{Token: tools.GrantFrom(ctx).ID()}, before)
		}
		failsWith(t, write(child, ""), "2 calls")
		if left, err := tools.GrantFrom(root).Remaining(root); err != nil || left[capability.BytesWritten] != 1 {
			t.Errorf("%v is left, %v", left, err)
		}
		if failed := s.replay().Failed; failed != 0 {
			t.Errorf("%d calls fail replay", failed)
		}
	}
}

func TestUndoOfATaskNamesAnApplyThatItShared(t *testing.T) {
	c := scratch(t, nil)
	c.Staged = true
	host := open(t, c)
	root, files := host.Context(t.Context()), host.Files()
	child, done, err := host.Delegate(root, "task", capability.Write("."))
	noError(t, err)
	defer done()
	ofChild := writlet.UndoSelection{Token: tools.GrantFrom(child).ID()}
	noError(t, files.WriteFile(root, "a", nil, 0o644), files.WriteFile(child, "b", nil, 0o644))
	noError(t, host.Stage().Apply(root, nil))
	calls, err := host.UndoList(root, writlet.UndoSelection{})
	noError(t, err)
	shared := calls[0].ID
	if _, err := host.Undo(root, ofChild); !errors.Is(err, writlet.ErrNothingToUndo) ||
		!strings.Contains(err.Error(), shared) {
		t.Errorf("with no other call: %v", err)
	}

	before := stagetest.Read(t, c.Workspace)
	noError(t, files.WriteFile(child, "c", nil, 0o644), host.Stage().Apply(root, nil))
	report, err := host.Undo(root, ofChild)
	if before.Expect(t, c.Workspace); err != nil || !strings.Contains(strings.Join(report.Notes, ""), shared) {
		t.Errorf("got %q, %v", report.Notes, err)
	}
	undoes(t, host, writlet.UndoSelection{Token: tools.GrantFrom(root).ID()}, stagetest.Tree{})
}
