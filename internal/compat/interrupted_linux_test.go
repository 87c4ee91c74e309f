package compat

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/internal/undo"
)

var generateInterrupted = flag.String("generate-interrupted", "",
	"write a new fixture of an undo store that was cut short, with this name")

// watched calls look whenever it is asked whether it is done, as it is between the steps of an undo.
type watched struct {
	context.Context
	look func()
}

func (w watched) Err() error {
	w.look()
	return nil
}

// It has a call that was dropped, one that removed an attribute, one that is half undone, and one that never ended.
func TestGenerateInterrupted(t *testing.T) {
	if *generateInterrupted == "" {
		t.Skip("it runs only with -generate-interrupted")
	}
	version := "interrupted/" + *generateInterrupted
	if _, err := os.Lstat("testdata/" + version); err == nil {
		t.Fatal("a fixture is never changed")
	}
	if !inScratchHome(t, "-generate-interrupted="+*generateInterrupted) {
		return
	}
	f := fixture(userHome)
	testenv.Write(t, project, map[string]string{"dropped": "", "a": "old\n", "b": "old\n", "unended": "old\n"})
	check(t, unix.Setxattr(project+"/a", "user.colour", []byte("blue"), 0))
	record := func(id string, op undo.Op, do func(string) error, names []string, then func(*undo.Store)) {
		store := must(undo.Open(f.path("state/undo"), func(string, string) error { return nil }))
		call := undo.Call{ID: id, PartOf: id, Tokens: []string{"root"}, Workspace: project}
		must(store.Record(call, func(r *undo.Recorder) error {
			for _, name := range names {
				at := undo.Name{Path: project + "/" + name}
				check(t, r.Record(func() error { return do(at.Path) }, undo.Change{Op: op, At: at}))
			}
			then(store)
			return nil
		}))
	}
	write := func(name string) error { return os.WriteFile(name, []byte("new\n"), 0o644) }
	record("dropped", undo.Remove, os.Remove, []string{"dropped"}, func(*undo.Store) {})
	sealed := must(filepath.Glob(f.path("state/undo/sealed.d/*")))[0]
	check(t, os.Rename(sealed, f.path("state/undo/sealed.d/1.1.dropped"))) // which makes it old
	unmark := func(name string) error { return unix.Removexattr(name, "user.colour") }
	record("unmarked", undo.SetMeta, unmark, []string{"a"}, func(*undo.Store) {})
	record("halved", undo.Truncate, write, []string{"a", "b"}, func(*undo.Store) {})
	isKept := false
	record("unended", undo.Remove, os.Remove, []string{"unended"}, func(store *undo.Store) {
		must(store.Undo(watched{t.Context(), func() {
			if !isKept && string(f.read("project/a")) != string(f.read("project/b")) {
				isKept = true
				keep(t, f, version)
			}
		}}, project, undo.Selection{ID: "halved"}))
	})
	same(t, "whether it was half undone", isKept, true)
}

func TestAnInterruptedUndoStoreIsTakenUp(t *testing.T) {
	for _, entry := range must(os.ReadDir("testdata/interrupted")) {
		t.Run(entry.Name(), func(t *testing.T) {
			if !inScratchHome(t) {
				return
			}
			f := restore(t, "interrupted/"+entry.Name(), "", userHome)
			var logged []string
			store := must(undo.Open(f.path("state/undo"), func(event, text string) error {
				logged = append(logged, event+" "+text)
				return nil
			}))
			same(t, "the log", logged, []string{"undo.recovered not undone: halved"})
			stagetest.Tree{"a": "-rw-r--r-- new\n", "b": "-rw-r--r-- new\n"}.Expect(t, project)

			report := must(store.Undo(t.Context(), project, undo.Selection{Token: "root"}))
			const old = "-rw-r--r-- old\n"
			stagetest.Tree{"a": old, "b": old, "unended": old}.Expect(t, project)
			colour := make([]byte, 4)
			must(unix.Getxattr(project+"/a", "user.colour", colour))
			same(t, "the attribute", string(colour), "blue")
			if len(report.Notes) != 1 || !strings.Contains(report.Notes[0], "no longer kept") {
				t.Errorf("the notes are %q", report.Notes)
			}
		})
	}
}
