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

// pruned seals empty calls of the sizes, which are no longer fresh, and returns how many of the oldest then go.
func pruned(t *testing.T, sizes []int64) int {
	t.Helper()
	w := newWorld(t, nil)
	began := time.Now().Add(-2 * time.Hour).UnixNano()
	must(t, os.MkdirAll(w.store.path(sealedFolder), 0o700))
	w.byHand("write a x")
	var names []sealedName
	for n, size := range sizes {
		names = append(names, sealedName{began + int64(n), size, "call"})
		if path := w.store.path(sealedFolder, names[n].String()); n < 3 {
			must(t, os.Mkdir(path, 0o700))
		} else { // of one that stays only the name is read, and a link is much cheaper
			must(t, os.Link(w.work+"/a", path))
		}
	}
	must(t, w.store.prune(time.Now()))
	left, err := w.store.sealedNames()
	must(t, err)
	gone := len(names) - len(left)
	if !slices.Equal(left, names[gone:]) {
		t.Error("the calls that went are not the oldest")
	}
	return gone
}

func TestHowManyCallsAreKept(t *testing.T) {
	// Only one goes, so 5,000 are within the limit.
	if gone := pruned(t, make([]int64, 5001)); gone != 1 {
		t.Errorf("of 5,001 calls, %d go", gone)
	}
}

func TestHowManyBytesAreKept(t *testing.T) {
	const vast = 1 << 50 // counts as the store's own space, so that the disk's does not matter
	for size, want := range map[int64]int{10 << 30: 1, 10<<30 + 1: 2} {
		if gone := pruned(t, []int64{vast, size - 1, 1}); gone != want {
			t.Errorf("at %d bytes, %d calls go, want %d", size, gone, want)
		}
	}
}

func TestHowManyTokensAreToldOfPrunedCalls(t *testing.T) {
	for count, notes := range map[int]int{1000: 1, 1001: 0} {
		w := newWorld(t, nil)
		tokens := []string{"task"}
		for n := range count - 1 {
			tokens = append(tokens, fmt.Sprint("other-", n))
		}
		w.run("pruned", "write a new", tokens...)
		w.run("kept", "write b new", "task")
		w.store.limits.calls = 1
		must(t, w.store.prune(time.Now()))
		if report := w.undo(Selection{Token: "task"}); len(report.Calls) != 1 || len(report.Notes) != notes {
			t.Errorf("the first of %d tokens has %d calls and the notes %q", count, len(report.Calls), report.Notes)
		}
	}
}

func TestHowManyLaterLinksFindTheirTask(t *testing.T) {
	w := newWorld(t, nil)
	w.run("call", "write a new", "task")
	links := slices.Repeat([]record{{kind: kindLater, path: "filler", other: "other"}}, 4999)
	links[0] = record{kind: kindLater, path: "oldest", other: "task"}
	must(t, replaceFile(w.store.path(linksFile), encode([]byte(firstLine), links)))
	for n, want := range []error{nil, ErrNothing} {
		newest := fmt.Sprint("newest-", n)
		must(t, w.store.NoteLink("task", newest))
		if _, _, err := w.store.Preview(w.work, Selection{Token: "oldest"}); !errors.Is(err, want) {
			t.Errorf("the oldest of %d links gives %v, want %v", 5000+n, err, want)
		}
		_, _, err := w.store.Preview(w.work, Selection{Token: newest})
		must(t, err)
	}
}
