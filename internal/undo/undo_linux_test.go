package undo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/testing/testenv"
)

var project = map[string]string{"a": "one", "b": "two", "dir/c": "three"}

func TestAChangeBySomeoneElseIsAConflict(t *testing.T) {
	for _, c := range []struct{ call, user string }{
		{"write a new", "write a NEW"},
		{"write a new", "append a more"},
		{"write a new", "replace a NEW"},
		{"write a new", "chmod a 600"},
		{"write a new", "rm a"},
		{"write a new", "rm a; symlink a b"},
		{"write made new", "write made NEW"},
		{"replace a new", "write a NEW"},
		{"rm a", "write a mine"},
		{"rm dir/c", "rm dir"},
		{"rm dir/c", "rm dir; mkdir other; symlink dir other"},
		{"write dir/c new", "mv dir other; symlink dir other"},
		{"mv a moved", "write a mine"},
		{"mv a moved", "write moved mine"},
		{"mv dir moved", "mkdir dir"},
		{"swap a b", "write b mine"},
		{"mkdir made", "write made/mine text"},
		{"mkdir made; mkdir made/in; chmod made 500", "write made/in/mine text"},
		{"chmod a 700", "chmod a 600"},
		{"symlink made a", "rm made; symlink made b"},
		{"ln a made", "write a mine"},
	} {
		t.Run(c.call+" then "+c.user, func(t *testing.T) {
			w := newWorld(t, project)
			t.Cleanup(func() { openUp(w.work) })
			before := w.snapshot()
			w.run("first", c.call+"; write also text")
			w.undo(Selection{})
			w.expect("with no one else at work", before)

			w.logged = nil
			w.run("second", c.call+"; write also text")
			w.byHand(c.user)
			w.refuses(Selection{}, ErrConflict)
			if _, err := w.store.TakeBack(t.Context(), "second"); !errors.Is(err, ErrConflict) || len(w.logged) > 0 {
				t.Errorf("TakeBack gives %v, and the log has %q", err, w.logged)
			}
		})
	}
}

func TestOtherChangesStay(t *testing.T) {
	w := newWorld(t, project)
	w.run("call", "write a new; mv dir moved; write made text")
	w.byHand("touch a; write b mine; write moved/mine text")
	report := w.undo(Selection{})
	for name, want := range map[string]string{"a": `"one"`, "b": `"mine"`, "dir/mine": `"text"`} {
		if got := w.snapshot()[name]; !strings.Contains(got, want) {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
	got := strings.ReplaceAll(fmt.Sprint(report.Restored, report.Removed), w.work, "")
	if got != "[/a /dir] [/made /moved]" {
		t.Errorf("the report has %s", got)
	}
	if want := []string{"undo call", "undo.ended undone: call"}; !slices.Equal(w.logged, want) {
		t.Errorf("the log has %q, want %q", w.logged, want)
	}
}

func TestGitStatusIsNoConflictButGitAddIs(t *testing.T) {
	w := newWorld(t, project)
	git := func(args ...string) error {
		cmd := exec.Command(testenv.Program(t, "git"), args...)
		cmd.Dir, cmd.Env = w.work, []string{"HOME=" + w.work, "GIT_CONFIG_NOSYSTEM=1"}
		return cmd.Run()
	}
	index := func() string { return w.snapshot()[".git/index"] }
	add := func(id, name string) {
		c := w.start(id, "task")
		change := Change{Op: Replace, At: Name{Path: w.work + "/.git/index"}}
		must(t, c.Record(func() error { return git("add", name) }, change))
		c.end()
	}
	status := func(touched string) {
		before := index()
		w.byHand("touch " + touched)
		if must(t, git("status")); index() == before {
			t.Fatal("git did not rewrite its index")
		}
	}
	must(t, errors.Join(git("init"), git("add", "a")))
	before := index()
	add("first", "b")
	status("a")
	add("second", "dir")
	status("b")
	w.undo(Selection{Token: "task"})
	if index() != before {
		t.Error("the index is not as it was")
	}

	add("third", "b")
	must(t, git("add", "dir"))
	w.refuses(Selection{}, ErrConflict)
}

func TestAnEditWhileTheCallRunsIsAConflict(t *testing.T) {
	for script, name := range map[string]string{
		"write a new":                                   "a",
		"mkdir t; write t/f new; mv t out":              "out/f",
		"mkdir t; mkdir out; write t/f new; swap t out": "out/f",
		"write t new; ln t out; rm t":                   "out",
	} {
		t.Run(script, func(t *testing.T) {
			w := newWorld(t, project)
			c := w.start("call").do(script)
			c.beat()
			w.byHand("write " + name + " mine,longer")
			c.end()
			w.refuses(Selection{}, ErrConflict)
		})
	}
}

func TestAnEditAfterTheHostDiedIsAConflict(t *testing.T) {
	w := newWorld(t, project)
	c := w.start("call").do("write a new")
	must(t, c.Close())
	// The kernel's clock for files may be a little behind.
	for closed := time.Now(); ; {
		w.byHand("write a mine")
		if info, err := os.Stat(w.work + "/a"); err != nil || info.ModTime().After(closed) {
			break
		}
	}
	w.reopen()
	w.refuses(Selection{}, ErrConflict)
}

func TestTwoTasksInterleaved(t *testing.T) {
	w := newWorld(t, project)
	before := w.snapshot()
	one, two := w.start("one", "root", "first"), w.start("two", "root", "second")
	one.do("write a 1; mkdir made")
	two.do("write b 2")
	one.do("write made/x 1")
	two.do("rm dir/c")
	w.refuses(Selection{Token: "first"}, ErrRunning)
	one.end()
	two.end()
	w.run("three", "write made/y 3", "root", "first", "child")
	w.undo(Selection{Token: "first"})
	now := w.snapshot()
	if now["a"] != before["a"] || now["made"] != "" || now["dir/c"] != "" || now["b"] == before["b"] {
		t.Errorf("after undoing the first task: %v", now)
	}
	w.undo(Selection{Token: "second"})
	w.expect("after undoing both", before)

	// Where they share a file, neither can go alone.
	one, two = w.start("four", "root", "first"), w.start("five", "root", "second")
	one.do("write a 1")
	two.do("write a 22")
	one.do("append a 1")
	two.end()
	one.end()
	w.refuses(Selection{Token: "first"}, ErrConflict)
	w.undo(Selection{Token: "root"})
	w.expect("after undoing their parent", before)
}

func TestSelections(t *testing.T) {
	w := newWorld(t, project)
	w.refuses(Selection{}, ErrNothing)
	before := w.snapshot()
	w.run("id-1", "write a 1", "token-1")
	w.startCall(Call{ID: "part-1", PartOf: "id-2", Workspace: w.work}).do("mkdir made").end()
	w.startCall(Call{ID: "part-2", PartOf: "id-2", Workspace: w.work}).do("mv b made/b").end()
	other := openWorld(t, tempDir(t), w.state)
	other.run("id-3", "write theirs text", "token-2")
	w.run("idle", "append a; write draft text; rm draft")
	if got := w.ids(); !slices.Equal(got, []string{"id-1", "part-1", "part-2"}) {
		t.Errorf("the list has %q", got)
	}
	for _, sel := range []Selection{
		{ID: "absent"}, {Token: "absent"}, {ID: "id-1", Token: "token-2"},
		{Since: time.Now().Add(time.Hour)}, {Since: time.Now().AddDate(1000, 0, 0)},
	} {
		w.refuses(sel, ErrNothing)
	}
	for _, sel := range []Selection{{ID: "id-"}, {Token: "token-"}} {
		_, err := w.store.Undo(t.Context(), w.work, sel)
		if err == nil || !strings.Contains(err.Error(), "more than one") {
			t.Errorf("%+v gives %v", sel, err)
		}
	}
	if report := w.undo(Selection{}); len(report.Calls) != 2 {
		t.Errorf("the newest call has the parts %v", report.Calls)
	}
	w.undo(Selection{Since: time.Now().Add(-time.Hour)})
	w.expect("after undoing the workspace's calls", before)
	if got := other.ids(); len(got) != 1 {
		t.Errorf("the other workspace has %q", got)
	}
	w.undo(Selection{ID: "id-3"})
	if got := other.snapshot(); len(got) != 1 {
		t.Errorf("the other workspace still has %v", got)
	}
}

func TestTakeBackLeavesTheOtherParts(t *testing.T) {
	w := newWorld(t, project)
	w.startCall(Call{ID: "one", PartOf: "tool", Workspace: w.work}).do("write a 1").end()
	before := w.snapshot()
	c := w.startCall(Call{ID: "two", PartOf: "tool", Workspace: w.work}).do("rm b; rm dir/c; rm dir")
	if _, err := w.store.TakeBack(t.Context(), "two"); !errors.Is(err, ErrRunning) {
		t.Errorf("while it runs: %v", err)
	}
	c.end()
	for _, id := range []string{"two", "changed-nothing"} {
		_, err := w.store.TakeBack(t.Context(), id)
		must(t, err)
		w.expect("after taking back "+id, before)
	}
	if _, err := (*Store)(nil).TakeBack(t.Context(), "two"); !errors.Is(err, ErrOff) {
		t.Errorf("with no store: %v", err)
	}
}

func TestAStretchOfACallThatIsStillRunning(t *testing.T) {
	w := newWorld(t, project)
	first, recent := w.snapshot(), Selection{Since: time.Now().Add(-10 * time.Minute)}
	c := w.start("long").setClock(time.Hour).do("write a early; mkdir made")
	c.beat()
	before := w.snapshot()
	c.setClock(time.Minute).do("write a late; rm made; rm b")
	w.refuses(recent, ErrRunning)

	held, err := os.OpenFile(w.work+"/a", os.O_WRONLY, 0)
	must(t, err)
	c.beat()
	w.refuses(recent, ErrRunning)
	must(t, held.Close())
	c.beat()
	w.refuses(Selection{}, ErrRunning)
	w.undo(recent)
	w.expect("after undoing the stretch", before)

	c.setClock(0).do("write a again; write made/file text; rm b").end()
	w.undo(Selection{})
	w.expect("after undoing the rest", first)
}

func TestWhatIsTooLargeIsNamedAndLeft(t *testing.T) {
	w := openWorld(t, tempDir(t), elsewhere(t)+"/undo")
	w.byHand("write written large; write replaced large; write removed large; write small x")
	c := w.start("call")
	c.room = 2
	lost := c.do("write written new; replace replaced new; rm removed; write small new").end()
	if want := []string{w.work + "/written", w.work + "/replaced", w.work + "/removed"}; !slices.Equal(lost, want) {
		t.Errorf("End names %q, want %q", lost, want)
	}
	want := w.snapshot()
	if report := w.undo(Selection{}); len(report.Notes) != 3 {
		t.Errorf("the notes are %q", report.Notes)
	}
	if want["small"] = w.snapshot()["small"]; !strings.Contains(want["small"], `"x"`) {
		t.Errorf("the small file is %s", want["small"])
	}
	w.expect("after the undo", want)
}

// atStep runs f at one step of what the test does next.
func atStep(t *testing.T, count int, f func()) {
	step = func() {
		if count--; count == 0 {
			f()
		}
	}
	t.Cleanup(func() { step = func() {} })
}

const everyKind = "write a new; write b new; rm b; mkdir made; mv dir made/dir;" +
	"write made/file text; chmod made/dir/c 600"

func TestCancellingAtEachStepIsAllOrNothing(t *testing.T) {
	w := newWorld(t, project)
	before := w.snapshot()
	w.run("call", everyKind)
	after := w.snapshot()
	for count := 1; ; count++ {
		ctx, cancel := context.WithCancel(t.Context())
		atStep(t, count, cancel)
		_, err := w.store.Undo(ctx, w.work, Selection{})
		if err == nil && count > 10 {
			break
		}
		if !errors.Is(err, context.Canceled) || w.logged[len(w.logged)-1] != "undo.ended not undone: call" {
			t.Fatalf("at step %d: %v; the log has %q", count, err, w.logged)
		}
		w.expect(fmt.Sprint("cancelled at step ", count), after)
	}
	w.expect("after a whole undo", before)
}

// Whether the undo then goes forwards or back, the edit must be somewhere in the workspace.
func TestAnEditAfterAKilledUndoIsNeverLost(t *testing.T) {
	for count, killed := 1, true; killed; count++ {
		w := newWorld(t, project)
		w.run("call", everyKind)
		killed = w.killedAt(count, "undo")
		var edits []string
		for name, text := range w.snapshot() {
			if strings.HasPrefix(text, "100") {
				edits = append(edits, fmt.Sprint("e-", len(edits))) // as long as what it replaces
				w.byHand("write " + name + " " + edits[len(edits)-1])
			}
		}
		w.reopen()
		for _, edit := range edits {
			if now := fmt.Sprint(w.snapshot()); !strings.Contains(now, `"`+edit+`"`) {
				t.Fatalf("killed at step %d, %s is gone from %s", count, edit, now)
			}
		}
	}
}

func TestRepeatingAKilledUndoTakesBackOneCall(t *testing.T) {
	for count := 1; ; count++ {
		w := newWorld(t, project)
		w.start("older").setClock(2 * time.Hour).do("write b older").end()
		before := w.snapshot()
		w.run("call", "write a new; write made text")
		if !w.killedAt(count, "undo") {
			break
		}
		w.reopen()
		w.undo(Selection{})
		w.expect(fmt.Sprint("killed at step ", count), before)
	}
}

func TestAnUndoThatCannotBeLoggedIsNotMade(t *testing.T) {
	w := newWorld(t, project)
	w.run("call", everyKind)
	after := w.snapshot()
	w.store.log = func(string, string) error { return unix.ENOSPC }
	if _, err := w.store.Undo(t.Context(), w.work, Selection{}); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("got %v", err)
	}
	w.expect("after the failure", after)
}

func TestADamagedOrLaterStoreIsRefused(t *testing.T) {
	for _, c := range []struct {
		file   string
		change func(string) string
		want   error
	}{
		{"journal", func(s string) string { return strings.Replace(s, "undo 1", "undo 2", 1) }, errNewer},
		{"journal", func(s string) string { return strings.Replace(s, "/dir", "/die", 1) }, errDamaged},
		{"seal", func(string) string { return "" }, errDamaged},
		{"1", func(string) string { return "" }, errDamaged},
	} {
		w := newWorld(t, project)
		w.run("call", everyKind)
		names, _ := filepath.Glob(w.state + "/sealed.d/*/" + c.file)
		data, err := os.ReadFile(names[0])
		must(t, err)
		must(t, os.WriteFile(names[0], []byte(c.change(string(data))), 0o600))
		w.refuses(Selection{}, c.want)
	}
}

func TestPruning(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		limits limits
		later  time.Duration
		want   string
	}{
		"within the limits":     {defaultLimits, 6 * day, "1 2 3"},
		"old":                   {defaultLimits, 8 * day, ""},
		"too many":              {limits{age: day, calls: 2, size: 1 << 30}, 0, "2 3"},
		"too large":             {limits{age: day, calls: 9, size: 250_000}, 0, "2 3"},
		"too large, but fresh":  {limits{age: day, calls: 9, size: 1, fresh: time.Hour}, 0, "1 2 3"},
		"too large, but newest": {limits{age: day, calls: 9, size: 1}, 0, "3"},
	} {
		t.Run(name, func(t *testing.T) {
			large := strings.Repeat("x", 100_000)
			w := newWorld(t, map[string]string{"1": large, "2": large, "3": large})
			for _, id := range strings.Fields("1 2 3") {
				w.run(id, "rm "+id, "task")
			}
			w.store.limits = c.limits
			must(t, w.store.prune(time.Now().Add(c.later)))
			folders, _ := os.ReadDir(w.state + "/sealed.d")
			if got := w.ids(); strings.Join(got, " ") != c.want || len(folders) != len(got) {
				t.Fatalf("the store has %q in %v, want %s", got, folders, c.want)
			}
			if c.want != "" {
				if report := w.undo(Selection{Token: "task"}); len(report.Notes) > 0 != (len(report.Calls) < 3) {
					t.Errorf("undoing %d calls of 3 gives the notes %q", len(report.Calls), report.Notes)
				}
			}
		})
	}
}

func TestPruningCountsADeletedFileThatHadSeveralNames(t *testing.T) {
	w := newWorld(t, map[string]string{"a": strings.Repeat("x", 300_000), "other": ""})
	w.byHand("ln a b")
	w.run("1", "rm a")
	w.run("2", "rm b")
	w.run("3", "rm other")
	w.store.limits = limits{age: time.Hour, calls: 9, size: 100_000}
	must(t, w.store.prune(time.Now()))
	if got := strings.Join(w.ids(), " "); got != "3" {
		t.Errorf("the store has %s", got)
	}
}

func TestEndingACallPrunes(t *testing.T) {
	w := newWorld(t, project)
	w.run("first", "rm a")
	w.reopen()
	w.store.limits.calls = 1
	w.run("second", "rm b")
	if got := w.ids(); !slices.Equal(got, []string{"second"}) {
		t.Errorf("the store has %q", got)
	}
}

func BenchmarkUndo(b *testing.B) {
	scripts := map[string]string{"removed": "rm %d", "written": "write %d new", "made": "write %d-new new"}
	for name, script := range scripts {
		b.Run(name, func(b *testing.B) {
			w := newWorld(b, nil)
			c := w.start("call")
			for i := range b.N {
				w.byHand(fmt.Sprint("write ", i, " old"))
				c.do(fmt.Sprintf(script, i))
			}
			c.end()
			b.ResetTimer()
			w.undo(Selection{})
		})
	}
}
