package stage

import (
	"context"
	"errors"
	"os"
	"runtime"
	"sync"
	"testing"

	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/internal/undo"
)

func TestReversingAKilledApplyLeavesALaterOne(t *testing.T) {
	t.Parallel()
	dir, old := stageEveryKind(t)
	p, folder := start(dir), dir+"/work/mode"
	t.Cleanup(func() { check(p.log.Close()) })
	killed, later := must(p.store.Get("")), must(p.store.New())
	crash(t, dir, 10, "apply")
	ed := must(Edit(p.hold(dir+"/work"), later))
	check(ed.commit(edit{path: folder, from: must(ed.current(folder)), to: killed.table.get(folder).After}))
	ed.Done()
	check(later.Apply(t.Context(), nil))
	check(start(dir).log.Close())
	old["mode"] = "drwx--x--- "
	old.Expect(t, dir+"/work")
}

func TestAnUndoDoesNotTakeBackHalfOfAKilledApply(t *testing.T) {
	t.Parallel()
	dir, old := stageEveryKind(t)
	p := start(dir)
	t.Cleanup(func() { check(p.log.Close()) })
	crash(t, dir, lastUndoneStep, "apply")
	err := BetweenApplies(p.store, func() error {
		_, err := p.store.guard.Undo().Undo(t.Context(), dir+"/work", undo.Selection{})
		return err
	})
	if !errors.Is(err, undo.ErrNothing) {
		t.Error(err)
	}
	old.Expect(t, dir+"/work")
}

func TestAnUndoThatReversesAKilledApplyLeavesTheCallBefore(t *testing.T) {
	t.Parallel()
	for _, at := range []int{2, lastUndoneStep} {
		dir, _ := stageEveryKind(t)
		work, first := dir+"/work", start(dir)
		must(first.store.guard.Undo().Record(undo.Call{ID: "earlier", Workspace: work}, func(r *undo.Recorder) error {
			change := undo.Change{Op: undo.Remove, At: undo.Name{Path: work + "/mode/kept"}}
			return r.Record(func() error { return os.Remove(change.At.Path) }, change)
		}))
		check(first.log.Close())
		old := stagetest.Read(t, work)
		crash(t, dir, at, "apply")
		p := start(dir)
		t.Cleanup(func() { check(p.log.Close()) })
		for want := range 2 {
			old.Expect(t, work)
			report := must(p.store.guard.Undo().Undo(t.Context(), work, undo.Selection{}))
			if len(report.Calls) != want {
				t.Fatalf("step %d: %+v", at, report)
			}
		}
	}
}

func TestAnUndoTakesWhatAnotherProcessAppliedSinceTheReversal(t *testing.T) {
	t.Parallel()
	dir, old := stageEveryKind(t)
	crash(t, dir, lastUndoneStep, "apply")
	p, other := start(dir), start(dir)
	t.Cleanup(func() { check(errors.Join(p.log.Close(), other.log.Close())) })
	check(must(other.store.Get("")).Apply(t.Context(), nil))
	if report := must(p.store.guard.Undo().Undo(t.Context(), dir+"/work", undo.Selection{})); len(report.Calls) != 1 {
		t.Fatalf("%+v", report)
	}
	old.Expect(t, dir+"/work")
}

// A fatalContext ends the goroutine that consults it once a path exists, as a kill would.
type fatalContext struct {
	context.Context
	path string
}

func (c fatalContext) Err() error {
	if exists(c.path) {
		runtime.Goexit()
	}
	return nil
}

func TestAnApplyPutsNothingInATreeThatIsHalfUndone(t *testing.T) {
	t.Parallel()
	dir := testenv.Dir(t)
	work := dir + "/work/"
	testenv.Write(t, work, map[string]string{"a/file": "1", "b/file": "2"})
	p := start(dir)
	t.Cleanup(func() { check(p.log.Close()) })
	s, history := must(p.store.New()), p.store.guard.Undo()
	ed := must(Edit(p.hold(work), s))
	must(ed.Put(work+"a/new", nil, 0o644))
	ed.Done()
	must(history.Record(undo.Call{ID: "moves"}, func(r *undo.Recorder) error {
		for _, name := range []string{work + "a", work + "b"} {
			change := undo.Change{Op: undo.Rename, At: undo.Name{Path: name}, To: undo.Name{Path: name + "2"}}
			check(r.Record(func() error { return os.Rename(name, name+"2") }, change))
		}
		return nil
	}))
	moved := stagetest.Read(t, dir+"/work")
	var undoing sync.WaitGroup
	undoing.Go(func() { must(history.Undo(fatalContext{t.Context(), work + "a"}, "", undo.Selection{ID: "moves"})) })
	undoing.Wait()
	if !exists(work+"a") || !exists(work+"b2") {
		t.Fatal("the undo was not cut short")
	}
	if err := s.Apply(t.Context(), nil); !errors.Is(err, ErrConflict) {
		t.Error(err)
	}
	moved.Expect(t, dir+"/work")
}
