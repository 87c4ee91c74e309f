package stage

import (
	"errors"
	"maps"
	"os"
	"testing"

	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/undo"
)

func TestAnApplyCanBeUndoneAfterAKillAtEachStep(t *testing.T) {
	t.Parallel()
	for at, killed := 1, true; killed; at++ {
		dir, old := stageEveryKind(t)
		killed = crash(t, dir, at, "apply")
		p := start(dir)
		wasApplied := !maps.Equal(stagetest.Read(t, dir+"/work"), old)
		_, err := p.store.guard.Undo().Undo(t.Context(), dir+"/work", undo.Selection{})
		if wasApplied && err != nil || !wasApplied && (!killed || !errors.Is(err, undo.ErrNothing)) {
			t.Fatalf("step %d, applied %t: %v", at, wasApplied, err)
		}
		old.Expect(t, dir+"/work")
		check(p.log.Close())
	}
}

func TestAnApplyThatWasReversedIsNoCallToUndo(t *testing.T) {
	dir, _ := crashWhenSwapped(t)
	p, work := start(dir), dir+"/work"
	defer func() { check(p.log.Close()) }()
	// An editor saves by renaming, as the apply would have.
	check(errors.Join(os.WriteFile(work+"/new", []byte("the user's"), 0o644), os.Rename(work+"/new", work+"/changed")))
	want := stagetest.Read(t, work)
	if _, err := p.store.guard.Undo().Undo(t.Context(), work, undo.Selection{}); !errors.Is(err, undo.ErrNothing) {
		t.Errorf("got %v", err)
	}
	want.Expect(t, work)
}
