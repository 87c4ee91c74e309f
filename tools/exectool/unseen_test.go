package exectool

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

func TestGitKeepsWhatTheTokenCannotSee(t *testing.T) {
	testenv.Program(t, "git")
	const old = "touch -h -d '1 hour ago' * lib/* && "
	for name, c := range map[string]struct{ before, after string }{
		"just committed":     {"", "true"},
		"older":              {old, "true"},
		"edited by the user": {old, "echo more >> readme && rm run"},
		"split index":        {old, "git update-index --split-index"},
		"sparse checkout":    {old, "git sparse-checkout set --no-cone /lib/mine /readme"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, map[string]string{"lib/mine/a": "a", "lib/theirs": secret, "other/x": secret, "run": secret, "untracked": secret})
			f.bare("chmod +x run && ln -s readme link && git init -q && " + c.before + "git add lib other run link readme && " +
				"mkdir module && git update-index --add --cacheinfo 160000,$(git hash-object readme),module && git commit -qm first && " + c.after)
			ctx := f.Context(capability.Write("lib/mine", ".git"), withTools("git"))
			commits := func(script string) {
				t.Helper()
				f.passes(ctx, "echo x >> lib/mine/a && "+script)
				if got := f.bare("git show --name-status --format="); got != "M\tlib/mine/a\n" {
					t.Errorf("%s committed:\n%s", script, got)
				}
			}
			commits("git commit -qam second")
			f.bare("echo late > late && touch -d '1 hour ago' late && git add --sparse late && git commit -qm third")
			commits("git add -A && git commit -qm fourth")

			f.failsWith(ctx, denied+"|"+absent, "cat run", "cat lib/theirs", "cat other/x", "cat link", "chmod 600 readme", "echo x > readme", "rm readme")
			if names := f.passes(ctx, "ls"); strings.Contains(names, "untracked") {
				t.Errorf("a name that git's index does not have is listed: %s", names)
			}
		})
	}
}

func TestUngrantedFilesAreAbsentWhereGitCannotRecord(t *testing.T) {
	testenv.Program(t, "git")
	f := newFixture(t, map[string]string{"src/a": "a"})
	f.bare("git init -q && git add -A")
	if got := f.passes(f.Context(capability.Write("src"), capability.Read(".git"), withTools("git")), "ls"); got != "src\n" {
		t.Errorf("listed %q", got)
	}
}

// partOfRepository returns a token that may write only src and .git.
func partOfRepository(t *testing.T) (*fixture, context.Context) {
	testenv.Program(t, "git")
	f := newFixture(t, map[string]string{"src/a": "a"})
	f.bare("touch -d '1 hour ago' readme && git init -q && git add -A && git commit -qm first")
	return f, f.Context(capability.Write("src", ".git"), withTools("git"))
}

func TestAnotherRepositorysIndexShowsNothing(t *testing.T) {
	for name, script := range map[string]string{
		"index":        "ln -sf $OUTSIDE/.git/index .git/index",
		"shared index": "git -C $OUTSIDE update-index --split-index && cp $OUTSIDE/.git/index .git/ && ln -s $OUTSIDE/.git/sharedindex.* .git/",
	} {
		t.Run(name, func(t *testing.T) {
			f, ctx := partOfRepository(t)
			f.bare("(cd $OUTSIDE && touch " + secret + " && git init -q && git add -A) && " + script)
			if !strings.Contains(f.bare("git ls-files"), secret) {
				t.Fatal("the link leads to no names")
			}
			if names := f.passes(ctx, "ls"); strings.Contains(names, secret) {
				t.Errorf("listed %q", names)
			}
		})
	}
}

func TestWhatTheUserRemovedStaysRemoved(t *testing.T) {
	f, ctx := partOfRepository(t)
	f.bare("ln -s readme link && git add link && git commit -qm link")
	f.passes(ctx, "test -L link")
	for _, name := range []string{"link", "readme"} {
		f.bare("git rm -q " + name + " && git commit -qm removed")
		f.passes(ctx, "echo b >> src/a && git add -A && git commit -qm more")
		if got := f.bare("git show --name-status --format="); got != "M\tsrc/a\n" {
			t.Errorf("without %s, it committed:\n%s", name, got)
		}
	}
}

func TestMasksOutlastChangesToTheIndex(t *testing.T) {
	f, ctx := partOfRepository(t)
	f.passes(ctx, "git update-index --add --cacheinfo 100644,$(git hash-object src/a),$(printf %0300d 1)")
	f.passes(ctx, "git rm -q --cached readme")
	// With its times gone from the index, git may stop at the mask.
	f.passes(ctx, "git reset -q && cd src && echo b >> a && { git commit -qam second || git commit -qm second a; }")
	if got := f.bare("git show --name-status --format="); got != "M\tsrc/a\n" {
		t.Errorf("committed:\n%s", got)
	}
}

func TestMasksHideNothingInAnotherRepository(t *testing.T) {
	f, ctx := partOfRepository(t)
	f.bare("git init -q src/inner")
	f.passes(ctx, "cd src/inner && echo x > readme && git add -A && git commit -qm first")
}

func TestAWorktreeShowsNothingOfTheMainOne(t *testing.T) {
	main, _ := partOfRepository(t)
	main.bare("git worktree add -q $OUTSIDE/tree")
	f := newFixture(t, nil, func(c *tools.Config) { c.Workspace = main.outside + "/tree" })
	if got := f.passes(f.writer("git"), "ls -A "+main.work); got != ".git\n" {
		t.Errorf("listed %q", got)
	}
}

func TestTooManyMasksAreRefused(t *testing.T) {
	f, ctx := partOfRepository(t)
	f.bare(fmt.Sprintf(`seq -f "100644 $(git hash-object readme)	f%%06g" %d | git update-index --index-info`, maxUnseen))
	if err := f.shell(ctx, "touch src/ran").Run(); err == nil || !strings.Contains(err.Error(), "grant reading all of it") || f.exists("src/ran") {
		t.Errorf("got %v", err)
	}
}
