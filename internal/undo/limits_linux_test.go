package undo

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// sized makes a file that takes no space until it is copied.
func (w *world) sized(name string, size int64) {
	w.byHand("write " + name + " x")
	must(w.t, os.Truncate(w.work+"/"+name, size))
}

func TestWhatIsCopiedUpToEachLimit(t *testing.T) {
	for name, c := range map[string]struct {
		verb       string
		used, size int64
	}{
		"of a file that is only opened": {"append", 0, 64 << 20},
		"of one call":                   {"write", 1<<30 - 9, 9},
	} {
		// On one file system, a reflink might take the place of a copy.
		w := openWorld(t, elsewhere(t), tempDir(t)+"/undo")
		w.sized("past", c.size+1)
		w.sized("at", c.size)
		call := w.start("call")
		call.room -= c.used
		lost := call.do(fmt.Sprintf("%s past new; %[1]s at new", c.verb)).end()
		if !slices.Equal(lost, []string{w.work + "/past"}) {
			t.Errorf("at the limit %s, %q are lost", name, lost)
		}
	}
}

func TestANewTimeIsAConflictOnlyInALargeFile(t *testing.T) {
	for size, want := range map[int64]error{8 << 20: nil, 8<<20 + 1: ErrConflict} {
		w := newWorld(t, nil)
		call := w.start("call").do("write a new")
		must(t, os.Truncate(w.work+"/a", size))
		call.end()
		must(t, os.Chtimes(w.work+"/a", time.Time{}, time.Now().Add(time.Hour)))
		if _, err := w.store.Undo(t.Context(), w.work, Selection{}); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
}

func TestEveryCallOfALongUndoIsLogged(t *testing.T) {
	for count, notes := range map[int]int{50: 1, 51: 2} {
		w := newWorld(t, nil)
		for n := range count {
			w.run(fmt.Sprint("call-", n), fmt.Sprintf("write %d new", n), "task")
		}
		w.undo(Selection{Token: "task"})
		ended := slices.DeleteFunc(w.logged, func(note string) bool { return !strings.HasPrefix(note, "undo.ended ") })
		if len(ended) != notes || strings.Count(strings.Join(ended, ""), "call-") != count {
			t.Errorf("%d calls give %q", count, ended)
		}
	}
}
