package stage

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/internal/undo"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// TestMain, in a child, starts, does its job, and is killed at the given step.
func TestMain(m *testing.M) {
	dir := os.Getenv("CRASH_IN")
	if dir == "" {
		m.Run()
		return
	}
	left := must(strconv.Atoi(os.Getenv("CRASH_AT")))
	step = func() {
		if left--; left == 0 {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	if p := start(dir); os.Getenv("CRASH_JOB") == "apply" {
		check(must(p.store.Get("")).Apply(context.Background(), nil))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// A process is what one has after starting on the state and workspace in dir.
type process struct {
	issuer *delegation.Key
	log    *provenance.Log
	store  *Store
}

func start(dir string) process {
	state := home.Dir(dir + "/state")
	p := process{issuer: must(state.Issuer()), log: must(provenance.Open(state.Log(), provenance.Config{KeyDir: state.Keys()}))}
	counters := must(delegation.OpenFolderStore(state.Store()))
	verifier := must(delegation.NewVerifier(delegation.Config{Anchors: []delegation.Anchor{p.issuer.Anchor()}, Store: counters}))
	history := must(undo.Open(state.Undo(), func(string, string) error { return nil }))
	guard := must(tools.NewGuard(tools.Config{
		Verifier: verifier, Log: p.log, Undo: history, Workspace: dir + "/work", Hidden: []string{string(state)},
	}))
	p.store = must(Open(guard, state.Stages()))
	return p
}

func (p process) hold(work string) context.Context {
	key := delegation.GenerateKey()
	chain := must(delegation.Issue(p.issuer, key.Public(), delegation.Terms{
		Scope: must(policy.Resolve(capability.Write("."), work)), Limits: capability.Budget(capability.FilesDeleted, 4).Limits,
	}))
	ctx, _, err := p.store.guard.Hold(context.Background(), chain, key)
	return must(ctx, err)
}

// stageEveryKind stages each kind of change, under a budget that covers them once.
func stageEveryKind(t *testing.T) (dir string, old stagetest.Tree) {
	dir = testenv.Dir(t)
	work := dir + "/work/"
	testenv.Write(t, work, map[string]string{"changed": "old", "gone": "1", "tree/a/b": "2", "file-to-folder": "3", "folder-to-file/x": "4", "mode/kept": "5"})
	check(os.Symlink("changed", work+"link"))
	p := start(dir)
	s := must(p.store.New())
	ed := must(Edit(p.hold(work), s))
	put := func(name, content string) error {
		_, err := ed.Put(work+name, []byte(content), 0o644)
		return err
	}
	changed := must(ed.current(work + "changed"))
	executable := node{File, 0o755, 3, provenance.Digest([]byte("new"))}
	check(errors.Join(
		ed.commit(edit{path: work + "changed", from: changed, to: executable, data: []byte("new")}),
		ed.Remove(work+"gone", false), ed.Rename(work+"link", work+"moved"),
		ed.Remove(work+"tree/a/b", false), ed.Remove(work+"tree/a", true), ed.Remove(work+"tree", true),
		ed.Remove(work+"file-to-folder", false), ed.Mkdir(work+"file-to-folder", 0o755), put("file-to-folder/y", "6"),
		ed.Remove(work+"folder-to-file/x", false), ed.Remove(work+"folder-to-file", true), put("folder-to-file", "7"),
		ed.commit(edit{path: work + "mode", from: must(ed.current(work + "mode")), to: node{Kind: Folder, Mode: 0o710}}),
	))
	ed.Done()
	check(errors.Join(s.Close(), p.log.Close()))
	return dir, stagetest.Read(t, dir+"/work")
}

// crash reports whether the child got as far as the step.
func crash(t *testing.T, dir string, at int, job string) bool {
	child := exec.Command(os.Args[0])
	child.Env = append(os.Environ(), "CRASH_IN="+dir, fmt.Sprint("CRASH_AT=", at), "CRASH_JOB="+job, "GORACE=atexit_sleep_ms=0")
	out, err := child.CombinedOutput()
	if err != nil && (child.ProcessState == nil || child.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL) {
		t.Fatalf("step %d: %v\n%s", at, err, out)
	}
	return err != nil
}

func newTree(t *testing.T) stagetest.Tree {
	dir, old := stageEveryKind(t)
	crash(t, dir, 0, "apply")
	tree := stagetest.Read(t, dir+"/work")
	if maps.Equal(tree, old) || tree["changed"] != "-rwxr-xr-x new" || tree["mode"] != "drwx--x--- " || len(tree) != 7 {
		t.Fatalf("applied: %v", tree)
	}
	return tree
}

// settle starts anew, and returns which tree that left. If it is the old one, the
// stage must still apply within its budget.
func settle(t *testing.T, dir string, old, next stagetest.Tree) string {
	t.Helper()
	p, found := start(dir), "new"
	defer func() { check(p.log.Close()) }()
	if maps.Equal(stagetest.Read(t, dir+"/work"), old) {
		found = "old"
		if err := must(p.store.Get("")).Apply(t.Context(), nil); err != nil {
			t.Fatalf("applying again: %v", err)
		}
	}
	next.Expect(t, dir+"/work")
	stagetest.Tree{}.Expect(t, p.store.dir)
	return found
}

func TestAKillAtEachStepLeavesOneWholeTree(t *testing.T) {
	t.Parallel()
	next, counts := newTree(t), map[string]int{}
	for at := 1; ; at++ {
		dir, old := stageEveryKind(t)
		if !crash(t, dir, at, "apply") {
			break
		}
		if tree := stagetest.Read(t, dir+"/work"); !maps.Equal(tree, old) && !maps.Equal(tree, next) {
			counts["mixed before the start"]++
		}
		counts[settle(t, dir, old, next)]++
	}
	if t.Log(counts); len(counts) != 3 {
		t.Error("some outcome never came about")
	}
}

const lastUndoneStep = 1 + 5 + 1 + 10 + 1 // begin, drafts, advance, renames, mode

// crashWhenSwapped kills an apply at the last step that is still undone.
func crashWhenSwapped(t *testing.T) (dir string, old stagetest.Tree) {
	dir, old = stageEveryKind(t)
	if !crash(t, dir, lastUndoneStep, "apply") || stagetest.Read(t, dir+"/work")["mode"] == old["mode"] {
		t.Fatal("the apply had not swapped everything")
	}
	return dir, old
}

func TestAKillWhileUndoingLeavesTheOldTree(t *testing.T) {
	t.Parallel()
	next := newTree(t)
	for at, killed := 1, true; killed; at++ {
		dir, old := crashWhenSwapped(t)
		if killed = crash(t, dir, at, "start"); !killed {
			t.Log(at-1, "steps")
		}
		if settle(t, dir, old, next) != "old" || !killed && at < 10 {
			t.Fatalf("step %d", at)
		}
	}
}

func TestAddingToAStageAfterAKillChargesOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	dir := testenv.Dir(t)
	work := dir + "/work/"
	testenv.Write(t, work, map[string]string{"a": "1", "b": "2", "c": "3", "d": "4", "e": "5"})
	p := start(dir)
	t.Cleanup(func() { check(p.log.Close()) })
	ctx, s := p.hold(work), must(p.store.New())
	remove := func(names ...string) {
		ed := must(Edit(ctx, s))
		defer ed.Done()
		for _, name := range names {
			check(ed.Remove(work+name, false))
		}
	}
	remove("a", "b", "c")
	check(s.Close())
	crash(t, dir, 3, "apply")
	check(start(dir).log.Close())
	remove("d")
	if err := s.Apply(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	remove("e")
	if err := s.Apply(t.Context(), nil); !errors.Is(err, delegation.ErrExhausted) {
		t.Errorf("a fifth deletion: %v", err)
	}
}

func TestAReceiptOfTheFirstReleaseStillCounts(t *testing.T) {
	t.Parallel()
	dir, _ := stageEveryKind(t)
	p := start(dir)
	t.Cleanup(func() { check(p.log.Close()) })
	s := must(p.store.Get(""))
	counters := must(delegation.OpenFolderStore(home.Dir(dir + "/state").Store()))
	anchors := []delegation.Anchor{p.issuer.Anchor()}
	verifier := must(delegation.NewVerifier(delegation.Config{Anchors: anchors, Store: counters}))
	g, usage := must(verifier.Recall(t.Context(), s.authors[0][0])), s.actions(s.table.sorted())[0].Usage
	must(g.Charge(t.Context(), usage))
	receipt := fmt.Sprintf("paid:%x", sha256.Sum256(fmt.Appendf(nil, "%s %q %v", g.ID(), s.id, usage)))
	must(counters.Add(t.Context(), []delegation.Charge{{Counter: receipt, Amount: 1, Limit: 1}}))
	if err := s.Apply(t.Context(), nil); err != nil {
		t.Error(err)
	}
}

func TestUndoingKeepsWhatTheUserWroteAfterTheCrash(t *testing.T) {
	dir, old := crashWhenSwapped(t)
	testenv.Write(t, dir+"/work", map[string]string{"changed": "the user's"})
	check(start(dir).log.Close())
	for name, content := range stagetest.Read(t, dir+"/work") {
		if strings.HasSuffix(name, "-old") && content == old["changed"] {
			old[name], old["changed"] = content, "-rwxr-xr-x the user's"
		}
	}
	old.Expect(t, dir+"/work")
}

func TestUndoingLeavesAFileThatTheUserDeletedAfterTheCrash(t *testing.T) {
	t.Parallel()
	dir, old := crashWhenSwapped(t)
	backup := must(filepath.Glob(dir + "/work/.writlet-tmp-*-0-old"))[0]
	check(os.Remove(dir + "/work/changed"))
	check(start(dir).log.Close())
	old[filepath.Base(backup)] = old["changed"]
	delete(old, "changed")
	old.Expect(t, dir+"/work")
}

func TestUndoingKeepsAFileWhoseBackupWasCleanedAway(t *testing.T) {
	t.Parallel()
	dir, old := crashWhenSwapped(t)
	check(os.Remove(must(filepath.Glob(dir + "/work/.writlet-tmp-*-0-old"))[0]))
	check(start(dir).log.Close())
	old["changed"] = "-rwxr-xr-x new"
	old.Expect(t, dir+"/work")
	logged := ""
	for _, text := range stagetest.Read(t, home.Dir(dir+"/state").Log()) {
		logged += text
	}
	if !strings.Contains(logged, `beside them: [\"`+dir+`/work/changed\"]`) {
		t.Error("the log does not name it")
	}
}

func TestAnApplyWhoseDraftIsCleanedAwayLeavesTheOldTree(t *testing.T) {
	defer func() { step = func() {} }()
	dir, old := stageEveryKind(t)
	p := start(dir)
	defer func() { check(p.log.Close()) }()
	s := must(p.store.Get(""))
	step = func() {
		if phaseOf(s.dir()) == swapping {
			check(removeAll(s.plan().swaps[0].draft))
		}
	}
	if s.Apply(t.Context(), nil) == nil {
		t.Error("it was applied")
	}
	old.Expect(t, dir+"/work")
}

func TestAHostsChangeAtEachStepIsNeverLost(t *testing.T) {
	defer func() { step = func() {} }()
	for _, name := range []string{"changed", "tree/a/added", "moved"} {
		for at, refused := 1, true; refused; at++ {
			dir, old := stageEveryKind(t)
			p, left, path := start(dir), at, dir+"/work/"+name
			step = func() {
				// Once the path has been swapped, a write is simply a later one.
				if left--; left == 0 && stagetest.Read(t, dir+"/work")[name] == old[name] && os.WriteFile(path, []byte("the host's"), 0o644) == nil {
					old[name] = stagetest.Read(t, dir+"/work")[name]
				} else if left == 0 {
					refused = false
				}
			}
			err := must(p.store.Get("")).Apply(t.Context(), nil)
			step = func() {}
			check(p.log.Close())
			if errors.Is(err, ErrConflict) != refused || at == 1 && !refused {
				t.Fatalf("%s at step %d: %v", name, at, err)
			} else if refused {
				old.Expect(t, dir+"/work")
			}
		}
	}
}

func TestADamagedStageIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ from, to, want string }{
		"a later format":   {`"version":1`, `"version":2`, "format 2"},
		"not JSON":         {`"entries"`, `entries`, "cannot be read"},
		"an unclean path":  {`/work/gone`, `/work/../gone`, "malformed"},
		"no author":        {`"author":0`, `"author":1`, "malformed"},
		"a setuid bit":     {`"mode":493`, `"mode":8389101`, "malformed"},
		"a protected path": {`/work/moved`, `/work/.envrc`, "denied"},
		"the state folder": {`/work/moved`, `/state/moved`, "denied"},
	} {
		dir, old := stageEveryKind(t)
		p := start(dir)
		manifest := must(p.store.Get("")).dir() + manifestFile
		check(os.WriteFile(manifest, []byte(strings.ReplaceAll(string(must(os.ReadFile(manifest))), c.from, c.to)), 0o600))
		s, err := p.store.Get("")
		if err == nil {
			err = s.Apply(t.Context(), nil)
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v", name, err)
		}
		old.Expect(t, dir+"/work")
		check(p.log.Close())
	}
}

func TestATornLineIsLeftOutAndAnAlteredObjectIsRefused(t *testing.T) {
	dir, old := stageEveryKind(t)
	p := start(dir)
	defer func() { check(p.log.Close()) }()
	s := must(p.store.Get(""))
	check(os.Truncate(s.dir()+manifestFile, s.length-2))
	if s = must(p.store.Get("")); s.table.get(dir+"/work/mode") != nil {
		t.Error("half a line was read")
	}
	check(os.WriteFile(s.object(s.table.get(dir+"/work/changed")), []byte("odd"), 0o644))
	if err := s.Apply(t.Context(), nil); !errors.Is(err, ErrConflict) {
		t.Error(err)
	}
	old.Expect(t, dir+"/work")
}
