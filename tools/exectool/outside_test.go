package exectool

import (
	"slices"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

const uvProject = "[project]\nname = 'a'\nversion = '1'\nrequires-python = '>=3.8'\n"

// newUvUser has a Python in ~/py/3 that is not on PATH, and a symlink to its folder.
func newUvUser(t *testing.T, tier string, files map[string]string) user {
	uv := testenv.Program(t, "uv")
	testenv.Program(t, "/usr/bin/python3")
	u := newUser(t, tier, "work", files)
	u.does(`python=$(realpath /usr/bin/python3); mkdir -p ~/py/3/bin ~/py/3/lib ~/bin; ln -s 3 ~/py/current
		cp $python ~/py/3/bin/python3 && ln -s /usr/lib/${python##*/} ~/py/3/lib/ && ln -s ` + uv + ` ~/bin/uv`)
	t.Setenv("PATH", u.home+"/bin:/usr/bin:/bin")
	return u
}

func TestUvKeepsAnEnvironmentWhosePythonIsNotGranted(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUvUser(t, tier, map[string]string{
			"work/pyproject.toml": uvProject, "work/apps/a/pyproject.toml": uvProject,
		})
		ctx := u.writer("python")
		u.passes(ctx, "true") // the user makes the environments while the sandbox is up
		for _, dir := range []string{".", "apps/a"} {
			u.does("cd " + dir + " && uv venv -q --offline --python ~/py/current/bin/python3 && touch .venv/work")
			script := "cd " + dir + " && uv run -q --offline python -c 'import sys; print(sys.base_prefix)'" +
				" && ls .venv/work"
			out, result := u.confined(ctx, script)
			if !u.exists(dir+"/.venv/work") || result.ExitCode == 0 {
				t.Fatalf("the environment is gone, or was used: %s", out)
			}
			if want := []string{u.home + "/py/3/bin/", u.home + "/py/3/lib/"}; !slices.Equal(missing(result), want) {
				t.Fatalf("%v\n%s", result.Denials, out)
			}
			u.agrees(u.Context(capability.Write("."), capability.Read(missing(result)...), withTools("python")), script)
		}
		u.fails(ctx, "cat .venv/bin/python", "ls "+u.home+"/py/3/lib/")
	})
}

func TestUvKeepsItsSettings(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUvUser(t, tier, map[string]string{
			"work/pyproject.toml": uvProject, ".config/uv/uv.toml": "resolution = 'lowest'\n",
		})
		u.agrees(u.writer("python"), "uv lock -q --offline && grep lowest uv.lock && rm uv.lock")
	})
}

func TestAnEnvironmentShowsNothingElse(t *testing.T) {
	u := newUser(t, "full", "work", map[string]string{
		"work/.venv/pyvenv.cfg": "", "work/.venv/bin/python": "-> @/private/tool", "private/tool": "#!" + secret,
		"work/a/pyvenv.cfg": "", "work/a/bin/python": "-> @/link/../py/python",
		"link": "-> private", "py/python": "#!" + secret,
	})
	u.does("test -x .venv/bin/python && test -x a/bin/python")
	if out := u.passes(u.writer("python"), "ls -A "+u.home); out != "work\n" {
		t.Errorf("commands see %q", out)
	}
}

func TestGitKeepsWorktreesThatAreNotGranted(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newGitUser(t, tier, "", nil)
		u.does("git worktree add -q ../other && echo " + secret + " > ../other/file")
		ctx := u.writer("git")
		u.agrees(ctx, "git worktree prune -v && find .git/worktrees | sort")
		u.fails(ctx, "cat ../other/file", "cat ../other/.git")
		u.does("git -C ../other status")
	})
}
