package exectool

import (
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testenv"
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

			f.fails(ctx, "cat run", "cat lib/theirs", "cat other/x", "cat link", "chmod 600 readme", "echo x > readme", "rm readme")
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
