package writlet_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
)

func TestBlameListsAnUndoAndNothingThatIsOnlyStaged(t *testing.T) {
	// Unstaged, there are more ids than a record holds. Staged, the last file is by the second author.
	for isStaged, files := range map[bool]int{false: 120, true: 2} {
		c := scratch(t, nil)
		c.Staged = isStaged
		host := open(t, c)
		root := host.Context(t.Context())
		child, done, err := host.Delegate(root, "task", capability.Write("."))
		noError(t, err, host.Files().WriteFile(root, "first", nil, 0o644))
		for i := range files {
			noError(t, host.Files().WriteFile(child, fmt.Sprint(i), nil, 0o644))
		}
		done()
		blame := func() []audit.Change {
			changes, err := audit.Blame(root, host.LogDir(), fmt.Sprint(c.Workspace, "/", files-1), 9)
			noError(t, err)
			return changes
		}
		if isStaged {
			if changes := blame(); len(changes) > 0 {
				t.Errorf("before the apply: %+v", changes)
			}
			noError(t, host.Stage().Apply(root, nil))
		}
		_, err = host.Undo(root, writlet.UndoSelection{Token: tools.GrantFrom(root).ID()})
		noError(t, err)
		if changes := blame(); len(changes) != 2 || len(changes[0].Undoes) != 1 {
			t.Errorf("staged %v, after the undo: %+v", isStaged, changes)
		}
	}
}

func TestBlameShowsTheContentOfTheFileThatWasAskedAbout(t *testing.T) {
	short := func(text string) string { return provenance.Digest([]byte(text))[:len("sha256:")+12] }
	c := scratch(t, map[string]string{"a": "1", "b": "2", "c": "3"})
	c.Staged = true
	host := open(t, c)
	ctx, files := host.Context(t.Context()), host.Files()
	noError(t, files.WriteFile(ctx, "a", []byte("4"), 0o644), files.Rename(ctx, "b", "moved"),
		files.Remove(ctx, "c"), files.WriteFile(ctx, "c", []byte("5"), 0o644), host.Stage().Apply(ctx, nil))
	for name, want := range map[string]string{
		"a": short("1") + " → " + short("4"), "b": short("2") + " → none",
		"moved": "none → " + short("2"), "c": short("3") + " → " + short("5"),
	} {
		var out strings.Builder
		changes, err := audit.Blame(ctx, host.LogDir(), c.Workspace+"/"+name, 1)
		noError(t, err, audit.WriteBlame(&out, changes, audit.Style{}))
		if !strings.Contains(out.String(), want) {
			t.Errorf("%s lacks %q:\n%s", name, want, &out)
		}
	}
}

func TestBlameLeavesOutACallThatOnlyMadeAFolderAbove(t *testing.T) {
	for _, isStaged := range []bool{false, true} {
		c := scratch(t, map[string]string{"old": ""})
		c.Staged = isStaged
		host := open(t, c)
		ctx := host.Context(t.Context())
		cmd := host.Command(ctx, "sh", "-c", "mkdir new; rm old")
		cmd.Trace = true
		err := cmd.Run()
		if errors.Is(err, exectool.ErrUnavailable) {
			testenv.Unavailable(t, err.Error())
		}
		noError(t, err)
		if isStaged {
			noError(t, host.Stage().Apply(ctx, nil))
		}
		for name, want := range map[string]int{"/new": 1, "/new/untouched": 0} {
			changes, err := audit.Blame(ctx, host.LogDir(), c.Workspace+name, 9)
			if err != nil || len(changes) != want {
				t.Errorf("staged %v, %s: got %d changes, %v", isStaged, name, len(changes), err)
			}
		}
	}
}

func archiveAll(t *testing.T, host *writlet.Host) {
	t.Helper()
	config := provenance.ArchiveConfig{Before: time.Now(), To: host.LogDir() + ".old"}
	_, err := audit.Archive(t.Context(), host.Log(), config)
	noError(t, err)
}

func TestBlameLeavesOutAStagedCommandWhoseStartIsArchived(t *testing.T) {
	c := scratch(t, nil)
	c.Staged = true
	host := open(t, c)
	ctx := host.Context(t.Context())
	cmd := host.Command(ctx, "sh", "-c", "cat >f")
	in, feed := io.Pipe()
	cmd.Stdin = in
	err := cmd.Start()
	if errors.Is(err, exectool.ErrUnavailable) {
		testenv.Unavailable(t, err.Error())
	}
	noError(t, err)
	archiveAll(t, host)
	noError(t, feed.Close(), cmd.Wait())
	if changes, err := audit.Blame(ctx, host.LogDir(), c.Workspace+"/f", 9); err != nil || len(changes) > 0 {
		t.Errorf("got %+v, %v", changes, err)
	}
}

func TestUndoKnowsALaterLinkOnceTheLogIsArchived(t *testing.T) {
	host := open(t, scratch(t, nil))
	ctx := host.Context(t.Context())
	noError(t, host.Reissue(ctx), host.Reissue(ctx), host.Files().WriteFile(ctx, "f", nil, 0o644), host.Reissue(ctx))
	archiveAll(t, host)
	for i, link := range tools.HeldLinks(ctx) {
		if calls, err := host.UndoList(ctx, writlet.UndoSelection{Token: link[:12]}); err != nil || len(calls) != 1 {
			t.Errorf("link %d: got %v, %v", i, calls, err)
		}
	}
	undoes(t, host, writlet.UndoSelection{Token: tools.GrantFrom(ctx).ID()}, stagetest.Tree{})
}

func reportShows(t *testing.T, host *writlet.Host, want string) {
	t.Helper()
	var page strings.Builder
	config := audit.Config{Key: host.Log().PublicKey(), Anchors: host.Anchors()}
	noError(t, audit.WriteReport(t.Context(), &page, host.LogDir(), config, audit.View{}))
	if !strings.Contains(page.String(), want) {
		t.Errorf("the report lacks %q", want)
	}
}

func TestAStagedChangeCountsOnlyOnceItIsApplied(t *testing.T) {
	c := scratch(t, nil)
	c.Staged = true
	host := open(t, c)
	root, files := host.Context(t.Context()), host.Files()
	err := host.Command(root, "touch", "by a command").Run()
	if errors.Is(err, exectool.ErrUnavailable) {
		testenv.Unavailable(t, err.Error())
	}
	noError(t, err, files.WriteFile(root, "dir/by a tool", nil, 0o644))
	child, done, err := host.Delegate(root, "task", capability.Write("."), capability.Budget(capability.BytesWritten, 1))
	noError(t, err, files.WriteFile(child, "large", []byte("too much"), 0o644))
	defer done()
	blames := func(want int) {
		t.Helper()
		if changes, err := audit.Blame(root, host.LogDir(), c.Workspace+"/dir", 1); err != nil || len(changes) != want {
			t.Errorf("blame gives %+v, %v", changes, err)
		}
	}
	failsWith(t, host.Stage().Apply(root, nil), "limit")
	blames(0)
	reportShows(t, host, "<b>0</b> files changed")

	noError(t, files.Remove(child, "large"), host.Stage().Apply(root, nil))
	noError(t, files.Remove(root, "dir/by a tool"), files.WriteFile(child, "large", []byte("too much"), 0o644))
	failsWith(t, host.Stage().Apply(root, nil), "limit")
	blames(1)
	reportShows(t, host, "<b>3</b> files changed")
}
