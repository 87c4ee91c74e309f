package audit

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/provenance"
)

// blame returns a line for each change: its tool, its task and its inputs.
func (w *world) blame(name string, n int) (lines []string) {
	changes, err := Blame(w.t.Context(), w.LogDir(), filepath.Join(w.workspace, name), n)
	w.must(err)
	for _, c := range changes {
		line := c.Call.Tool + " by " + c.Tokens[len(c.Tokens)-1].Purpose
		for _, in := range c.Inputs {
			line += ", " + in.Verb + " " + path.Base(in.Target)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestBlame(t *testing.T) {
	w := newWorld(t)
	url := w.server().URL
	root := w.Context(capability.Write("."), capability.Net(url), capability.Tool("search", nil))
	w.must(w.read(root, "README.md"))
	a, _ := w.delegate(root, "one", capability.Write("a"), capability.Net(url), capability.Tool("search", nil))
	b, _ := w.delegate(root, "two", capability.Write("."))

	w.must(w.read(b, "b/b.go")) // a sibling's
	w.must(w.read(a, "a/a.go"))
	w.denied(w.read(a, "b/b.go"))
	w.must(w.get(a, url+"/page", ""))
	w.must(w.call(a, "search", "{}"))
	w.must(w.Guard.RequestAccess(a, capability.Write("c/"), "")) // a new link for the same task
	w.must(w.write(a, "c/x.go"))
	w.must(w.read(a, "c/x.go")) // afterwards
	w.denied(w.write(a, "b/b.go"))
	w.must(w.write(b, "d/y.go"))
	w.must(w.files.Rename(b, "c", "e"))
	command := w.forge(provenance.Record{
		Token: idOf(root), Tool: "exec", Effects: []provenance.Effect{{Name: "exec", Target: "/bin/sh"}},
	})
	w.forge(provenance.Record{
		Kind: provenance.KindResult, Cause: command, Outcome: &provenance.Outcome{Changed: []string{w.path("c/x.go")}},
	})

	want := []string{
		"exec by , read README.md",
		"fs.rename by two, read b.go, read README.md",
		"fs.write by one, called search, fetched page, read a.go, read README.md",
	}
	if diff := cmp.Diff(want, w.blame("c/x.go", 9)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(want[:2], w.blame("c", 2)); diff != "" {
		t.Error(diff)
	}
	for _, name := range []string{"b/b.go", "d/other.go", "README.md"} {
		if got := w.blame(name, 9); got != nil {
			t.Errorf("%s was not changed, but got %q", name, got)
		}
	}
}

func TestBlameListsAnUndoThatCameBeforeItsCommandsResult(t *testing.T) {
	w := newWorld(t)
	command := w.forge(provenance.Record{Token: idOf(w.Context(capability.Write("."))), Tool: "exec"})
	for _, outcome := range []string{"not undone", "undone"} {
		w.forge(provenance.Record{Kind: provenance.KindNote, Tool: "undo.ended", Reason: outcome + ": " + command})
	}
	written := []provenance.Effect{{Name: "fs.write", Target: w.path("f")}}
	w.forge(provenance.Record{Kind: provenance.KindResult, Cause: command, Effects: written})
	changes, err := Blame(t.Context(), w.LogDir(), w.path("f"), 9)
	w.must(err)
	if len(changes) != 2 || !cmp.Equal(changes[0].Undoes, []string{command}) {
		t.Errorf("got %+v", changes)
	}
}

func TestAnApplyThatWasKilledAndReversedChangedNothing(t *testing.T) {
	w := newWorld(t)
	ctx := w.Context(capability.Write("."))
	w.must(w.read(ctx, "README.md")) // which logs the token
	for _, outcome := range []string{"applied", "undone"} {
		write := provenance.Effect{Name: "fs.write", Target: w.path(outcome)}
		w.forge(provenance.Record{
			Token: idOf(ctx), Tool: applyLabel, Args: fmt.Appendf(nil, `{"stage":%q}`, outcome),
			Effects: []provenance.Effect{write},
		})
		w.forge(provenance.Record{Kind: provenance.KindNote, Tool: noteSettled, Reason: outcome + ": " + outcome})
	}
	if applied, undone := w.blame("applied", 9), w.blame("undone", 9); len(applied) != 1 || undone != nil {
		t.Errorf("got %q and %q", applied, undone)
	}
	page, err := w.report(View{})
	w.must(err)
	if text := visible(t, page, ""); !strings.Contains(text, "1 ended in an error 1 outcome unknown 1 file changed") {
		t.Error(text)
	}
}

func TestWriteBlame(t *testing.T) {
	w := newWorld(t)
	ctx, _ := w.delegate(w.Context(capability.Write(".")), "fix a", capability.Write("."))
	for i := range 3 * maxInputs {
		read := []provenance.Effect{{Name: "fs.read", Target: w.path(fmt.Sprint("file", i))}}
		w.forge(provenance.Record{
			Kind: provenance.KindCall, Decision: provenance.Allowed, Token: idOf(ctx), Effects: read,
		})
	}
	w.must(w.read(ctx, "README.md"))
	w.must(w.write(ctx, "a/a.go"))
	changes, err := Blame(t.Context(), w.LogDir(), w.workspace, 1)
	w.must(err)
	var out strings.Builder
	w.must(WriteBlame(&out, changes, Style{Workspace: w.workspace}))
	digest := func(content string) string { return shortDigest(provenance.Digest([]byte(content))) }
	wantAll(t, out.String(), "ok     fs.write a/a.go", changes[0].Call.ID, "→ "+idOf(ctx)[:8]+" fix a",
		digest("package a")+" → "+digest("new"), "read README.md "+digest("read me"), "read file599\n",
		"and over 180 more")
}
