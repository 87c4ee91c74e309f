package compat

import (
	"errors"
	"flag"
	"os"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/internal/undo"
)

var generateUndo = flag.String("generate-undo", "", "write a new fixture of the undo store, with this name")

// beforeUndo is the project before the stored calls.
var beforeUndo = stagetest.Tree{
	"written": "-rw-r--r-- old\n", "replaced": "-rw-r--r-- old\n", "script": "-rw-r--r-- true\n",
	"folder": "drwxr-xr-x ", "folder/removed": "-rw-r--r-- gone\n", "folder/symlink": "Lrwxrwxrwx removed",
	"moved": "drwxr-xr-x ", "moved/file": "-rw-r--r-- kept\n",
}

func TestStoredCallsAreUndone(t *testing.T) {
	for _, entry := range must(os.ReadDir("testdata/undo")) {
		t.Run(entry.Name(), func(t *testing.T) {
			if !inScratchHome(t) {
				return
			}
			f := restore(t, "undo/"+entry.Name(), "", userHome)
			host := must(writlet.Config{Home: f.path("state"), Workspace: project}.OpenWith())
			defer func() { check(t, host.Close()) }()
			calls := must(host.UndoList(t.Context(), writlet.UndoSelection{}))
			same(t, "the number of calls", len(calls), 2)
			same(t, "the first", calls[0].Text, "a command")
			child, notes := "later", 1
			if entry.Name() == "v1" { // which has no later link, and no shared call
				child, notes = "child", 0
			}
			report := must(host.Undo(t.Context(), writlet.UndoSelection{Token: child}))
			same(t, "the number of notes", len(report.Notes), notes)
			same(t, "the replaced file", string(f.read("project/replaced")), "old\n")
			must(host.Undo(t.Context(), writlet.UndoSelection{}))
			beforeUndo.Expect(t, project)
		})
	}
}

func TestGenerateUndo(t *testing.T) {
	if *generateUndo == "" {
		t.Skip("it runs only with -generate-undo")
	}
	if _, err := os.Stat("testdata/undo/" + *generateUndo); err == nil {
		t.Fatal("that fixture exists, and must stay as it is")
	}
	if !inScratchHome(t, "-generate-undo="+*generateUndo) {
		return
	}
	at := func(name string) string { return project + "/" + name }
	testenv.Write(t, project, map[string]string{
		"written": "old\n", "replaced": "old\n", "script": "true\n", "folder/removed": "gone\n", "moved/file": "kept\n",
	})
	check(t, os.Symlink("removed", at("folder/symlink")))
	beforeUndo.Expect(t, project)

	type change struct {
		op       undo.Op
		name, to string
		do       func(name, to string) error
	}
	write := func(name, _ string) error { return os.WriteFile(name, []byte("new\n"), 0o644) }
	remove := func(name, _ string) error { return os.Remove(name) }
	store := must(undo.Open(userHome+"/state/undo", nil))
	record := func(call undo.Call, changes ...change) {
		call.PartOf, call.Tasks, call.Workspace = call.ID, call.Tokens, project
		must(store.Record(call, func(r *undo.Recorder) (err error) {
			for _, c := range changes {
				described := undo.Change{Op: c.op, At: undo.Name{Path: at(c.name)}}
				if c.to != "" {
					described.To.Path = at(c.to)
				}
				err = errors.Join(err, r.Record(func() error { return c.do(at(c.name), at(c.to)) }, described))
			}
			return err
		}))
	}
	record(undo.Call{ID: "first", Tokens: []string{"root"}, Sharers: []string{"child"}, Summary: "a command"},
		change{undo.Truncate, "written", "", write},
		change{undo.Create, "made", "", write},
		change{undo.Link, "made", "linked", os.Link},
		change{undo.SetMeta, "script", "", func(name, _ string) error { return os.Chmod(name, 0o755) }},
		change{undo.Remove, "folder/removed", "", remove},
		change{undo.Remove, "folder/symlink", "", remove},
		change{undo.Remove, "folder", "", remove},
		change{undo.Rename, "moved", "elsewhere", os.Rename})
	record(undo.Call{ID: "second", Tokens: []string{"root", "child"}, Summary: "a file tool"},
		change{undo.Replace, "replaced", "", func(name, _ string) error {
			return errors.Join(os.Remove(name), write(name, ""))
		}})
	check(t, store.NoteLink("child", "later"))
	keep(t, userHome, "undo/"+*generateUndo)
}
