package stage

import (
	"errors"
	"maps"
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
