package undo

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/writlet/writlet/internal/testing/testenv"
)

var seeds = flag.Int("seeds", 75, "how many sequences of changes each property is tried on")

// A generator makes changes at random, most of which succeed.
type generator struct {
	*rand.Rand
	t       testing.TB
	verbs   []string
	isApart bool
}

func newGenerator(t testing.TB, seed int, isApart bool) *generator {
	verbs := "write write write append replace mkdir mkdir symlink mkfifo rm rm rm mv mv mv swap chmod xattr touch"
	if !isApart {
		verbs += " ln ln"
	}
	return &generator{rand.New(rand.NewPCG(uint64(seed), 0)), t, strings.Fields(verbs), isApart}
}

func (g *generator) pick(from ...string) string { return from[g.IntN(len(from))] }

// next returns a change to the tree in a snapshot.
func (g *generator) next(tree snapshot) (verb, name, arg string) {
	names := slices.Sorted(maps.Keys(tree))
	folders := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return tree[name][0] != '4' })
	somewhere := func() string { return path.Join(g.pick(folders...), g.pick("a", "b", ".git", "\xff")) }
	verb, name, arg = g.pick(g.verbs...), g.pick(names...), fmt.Sprint(g.IntN(200))
	makes := verb == "mkdir" || verb == "symlink" || verb == "mkfifo"
	if name == "." || makes || verb == "write" && g.IntN(2) == 0 {
		name = somewhere()
	}
	switch verb {
	case "ln", "mv", "swap":
		arg = somewhere()
		if g.IntN(3) == 0 && len(names) > 1 {
			arg = g.pick(names[1:]...)
		}
	case "chmod":
		arg = g.pick("700", "755", "755", "2750", "500", "444", "0")
		// What cannot be read cannot be copied, and nor can its attributes.
		if arg == "0" && (g.isApart && !slices.Contains(folders, name) || strings.Contains(tree[name], "note=")) {
			arg = "500"
		}
	}
	return verb, name, arg
}

func (g *generator) change(c *task, count int) {
	for range count {
		verb, name, arg := g.next(c.snapshot())
		if c.try(verb, name, arg) == nil {
			g.t.Logf("%s: %s %q %q", c.id, verb, name, arg)
		}
	}
}

// eachSeed gives test a generated tree. For a third of the seeds the store is on another file
// system, and there are no hard links, which no copy can bring back.
func eachSeed(t *testing.T, count int, test func(*testing.T, *world, *generator)) {
	for seed := range count {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, isApart := newWorld(t, nil), seed%3 == 2
			if isApart {
				w = openWorld(t, w.work, elsewhere(t)+"/undo")
			}
			t.Cleanup(func() { openUp(w.work) })
			g := newGenerator(t, seed, isApart)
			g.change(&task{world: w}, 30)
			test(t, w, g)
		})
	}
}

// undoAll is for a generated call, which may have changed nothing.
func (w *world) undoAll(sel Selection) {
	w.t.Helper()
	report, err := w.store.Undo(w.t.Context(), w.work, sel)
	if !errors.Is(err, ErrNothing) {
		must(w.t, err)
	}
	if len(report.Notes) > 0 {
		w.t.Errorf("notes: %q", report.Notes)
	}
}

func TestPropertyCallByCall(t *testing.T) {
	eachSeed(t, *seeds, func(t *testing.T, w *world, g *generator) {
		var before []snapshot
		for round := range 10 {
			if id := fmt.Sprint("call", len(before)); round < 6 && g.IntN(4) > 0 {
				before = append(before, w.snapshot())
				c := w.start(id)
				g.change(c, 1+g.IntN(25))
				c.end()
			}
			for len(before) > 0 && (round >= 6 || g.IntN(4) == 0) {
				last := len(before) - 1
				t.Log("undo", last)
				w.undoAll(Selection{ID: fmt.Sprint("call", last)})
				w.expect(fmt.Sprint("after undoing call ", last), before[last])
				before = before[:last]
			}
		}
		if names, _ := w.store.sealedNames(); len(names) > 0 {
			t.Errorf("the store still has %v", names)
		}
	})
}

func TestPropertyAWholeTask(t *testing.T) {
	eachSeed(t, *seeds, func(_ *testing.T, w *world, g *generator) {
		before := w.snapshot()
		for i := range 4 {
			c := w.start(fmt.Sprint("call", i), "task")
			g.change(c, 1+g.IntN(15))
			c.end()
		}
		w.undoAll(Selection{Token: "task"})
		w.expect("after the undo", before)
	})
}

func TestPropertyStretchByStretch(t *testing.T) {
	eachSeed(t, *seeds, func(t *testing.T, w *world, g *generator) {
		c := w.start("call")
		var before []snapshot
		for i := range 3 {
			before = append(before, w.snapshot())
			g.change(c.setClock(time.Duration(3-i)*time.Hour), 1+g.IntN(15))
		}
		c.do("write last text").end()
		for i, want := range slices.Backward(before) {
			t.Log("undo", i)
			w.undoAll(Selection{ID: "call", Since: time.Now().Add(-time.Duration(3-i)*time.Hour - 30*time.Minute)})
			if len(w.ids()) == 0 && i > 0 { // what is left of the call changed nothing
				want = before[0]
			}
			w.expect(fmt.Sprint("after undoing stretch ", i), want)
			if len(w.ids()) == 0 {
				return
			}
		}
	})
}

// Two calls run at once, and the first ends last, so its seal sees all that the second did.
func TestPropertyOneCallWithinAnother(t *testing.T) {
	eachSeed(t, *seeds, func(_ *testing.T, w *world, g *generator) {
		before, outer := w.snapshot(), w.start("outer")
		g.change(outer, 1+g.IntN(15))
		between, inner := w.snapshot(), w.start("inner")
		g.change(inner, 1+g.IntN(15))
		inner.end()
		outer.end()
		w.undoAll(Selection{ID: "inner"})
		w.expect("after undoing the inner call", between)
		w.undoAll(Selection{ID: "outer"})
		w.expect("after undoing both", before)
	})
}

const jobVariable = "UNDO_TEST_JOB"

// TestChild is a process that does a job, and is killed at the given step.
func TestChild(t *testing.T) {
	job := strings.Split(os.Getenv(jobVariable), "\n")
	if len(job) < 4 {
		return
	}
	var left int
	_, err := fmt.Sscan(job[0], &left)
	must(t, err)
	step = func() {
		if left--; left == 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	switch w := openWorld(t, job[1], job[2]); job[3] {
	case "open":
	case "undo":
		w.undo(Selection{Since: time.Now().Add(-90 * time.Minute)})
	default:
		c := w.start("killed")
		for _, line := range job[3:] {
			words := strings.Fields(line)
			_ = c.try(words[0], words[1], words[2]) // many generated changes fail
		}
		c.end()
	}
}

// killedAt does a job in a child, and reports whether that got as far as the step.
func (w *world) killedAt(step int, job ...string) bool {
	w.t.Helper()
	cmd := exec.Command("/proc/self/exe", "-test.run=^TestChild$")
	text := strings.Join(append([]string{fmt.Sprint(step), w.work, w.state}, job...), "\n")
	cmd.Env = append(cmd.Environ(), jobVariable+"="+text, "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	isKilled := cmd.ProcessState != nil && cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
	if err != nil && !isKilled {
		w.t.Fatalf("at step %d: %v\n%s", step, err, out)
	}
	return err != nil
}

// script returns changes to the present tree, and leaves that as it is.
func (g *generator) script(w *world, count int) (lines []string) {
	c := w.start("trial")
	for len(lines) < count {
		verb, name, arg := g.next(w.snapshot())
		if c.try(verb, name, arg) == nil {
			lines = append(lines, verb+" "+name+" "+arg)
		}
	}
	c.end()
	w.undoAll(Selection{ID: "trial"})
	g.t.Logf("script: %q", lines)
	return lines
}

func TestPropertyRecorderKilled(t *testing.T) {
	eachSeed(t, max(3, *seeds/25), func(t *testing.T, w *world, g *generator) {
		before, script := w.snapshot(), g.script(w, 12)
		step := 1
		for ; w.killedAt(step, script...); step++ {
			w.reopen()
			w.undoAll(Selection{})
			w.expect(fmt.Sprint("killed at step ", step), before)
			must(t, os.RemoveAll(w.state+"/killed")) // one with no journal stays for a minute
		}
		if step < len(script) {
			t.Errorf("there were only %d steps", step)
		}
	})
}

// The undo is killed at each step, and then the recovery too. Half of the seeds undo one stretch of a call.
func TestPropertyUndoKilled(t *testing.T) {
	eachSeed(t, max(3, *seeds/25), func(t *testing.T, w *world, g *generator) {
		first, script, isStretch := w.snapshot(), g.script(w, 10), g.IntN(2) == 0
		var before, after snapshot
		outcomes := map[bool]int{}
		for step, isUndone := 1, true; ; step++ {
			if isUndone {
				w.undoAll(Selection{})
				w.expect("after undoing the rest", first)
				c := w.start("call")
				if isStretch {
					c.setClock(2 * time.Hour).do("write early text")
				}
				before = w.snapshot()
				c.setClock(0).do(strings.Join(script, ";")).do("write late text").end()
				after = w.snapshot()
			}
			if !w.killedAt(step, "undo") {
				break
			}
			w.killedAt(1+g.IntN(step), "open")
			w.reopen()
			_, hasLate := w.snapshot()["late"]
			isUndone = !hasLate
			w.expect(fmt.Sprint("killed at step ", step), map[bool]snapshot{true: before, false: after}[isUndone])
			outcomes[isUndone]++
			w.reopen()
		}
		w.expect("after a whole undo", before)
		if outcomes[true] == 0 || outcomes[false] == 0 {
			t.Errorf("the kills gave only %v", outcomes)
		}
	})
}

func TestAFinishedUndoStandsForItsWorkspacesNextUnlessSomethingComesFirst(t *testing.T) {
	for _, first := range []string{"nothing", "another process", "undo elsewhere", "call elsewhere", "preview", "list"} {
		t.Run(first, func(t *testing.T) {
			w := newWorld(t, nil)
			empty, other := w.snapshot(), openWorld(t, tempDir(t), w.state)
			other.run("elsewhere", "write file text")
			w.start("old").setClock(2 * time.Hour).do("write old text").end()
			want := w.snapshot()
			w.run("call", "write late text")
			for step := 1; w.snapshot()["late"] != ""; step++ {
				if !w.killedAt(step, "undo") {
					t.Fatal("no kill left an undo to finish")
				}
				w.reopen()
			}
			switch first {
			case "another process":
				openWorld(t, w.work, w.state).run("other", "write other text")
			case "call elsewhere":
				other.store = w.store
				other.run("later", "write later text")
			case "undo elsewhere":
				other.store = w.store
				if report := other.undo(Selection{}); len(report.Calls) != 1 {
					t.Errorf("in the other workspace: %+v", report)
				}
			case "preview":
				_, _, err := w.store.Preview(w.work, Selection{})
				must(t, err)
				want = empty
			case "list":
				w.ids()
				want = empty
			}
			w.undo(Selection{})
			w.expect("after the undo", want)
		})
	}
}

func TestAnOpenStoreThatSettlesAKilledUndoLeavesTheCallBefore(t *testing.T) {
	w := newWorld(t, nil)
	w.start("old").setClock(2 * time.Hour).do("write old text").end()
	before := w.snapshot()
	for step := 1; ; step++ {
		w.run("call", "write late text")
		if !w.killedAt(step, "undo") {
			break
		}
		w.undo(Selection{})
		w.expect(fmt.Sprint("killed at step ", step), before)
	}
}

// Root is stopped by no mode, so it runs the tests again as a user who is.
func TestAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		return
	}
	self, err := os.Open("/proc/self/exe")
	must(t, err)
	defer closeRead(self)
	cmd := exec.Command("/proc/self/fd/3", fmt.Sprint("-seeds=", *seeds))
	cmd.ExtraFiles, cmd.Dir = []*os.File{self}, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	switch out, err := cmd.CombinedOutput(); {
	case cmd.ProcessState == nil:
		testenv.Unavailable(t, "cannot become another user: "+err.Error())
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	}
}
