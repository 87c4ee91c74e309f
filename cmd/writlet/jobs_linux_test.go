package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// A tier is how much of the kernel the sandbox may use.
type tier struct {
	name string
	env  []string
}

var tiers = []tier{
	{"full", nil},
	{"landlock 4", []string{"WRITLET_LANDLOCK_ABI=4"}},
	{"basic with landlock 4", []string{"WRITLET_TIER=basic", "WRITLET_LANDLOCK_ABI=4"}},
	{"as in docker", []string{asInDocker + "=1"}},
}

func TestOrdinaryJobs(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds with cold caches")
	}
	archive, err := txtar.ParseFile("testdata/jobs/jobs.txtar")
	if err != nil {
		t.Fatal(err)
	}
	accounts(t, func(t *testing.T, a account) {
		t.Parallel()
		a.unpack(archive)
		a.expect(0, "", "sh", "-ec",
			`git config --global user.name Test; git config --global user.email test@example.com
			git init -q; echo seed >>.git/info/exclude; git commit -q --allow-empty -m first; git worktree add -q ../tree`)
		for _, tier := range tiers {
			a.env = append(a.toolchains(), tier.env...)
			for _, job := range archive.Files {
				if name, ok := strings.CutSuffix(job.Name, ".sh"); ok {
					t.Run(tier.name+"/"+name, func(t *testing.T) {
						a.in(t).passes(string(job.Data), ".")
					})
				}
			}
			t.Run(tier.name+"/worktree", func(t *testing.T) {
				a.in(t).passes("# git\necho line >>changes && git add -A && git commit -qm change && git log "+
					"--oneline && echo passed", "../tree")
			})
		}
	})
}

func (a account) in(t *testing.T) account {
	a.t = t
	return a
}

func (a account) unpack(archive *txtar.Archive) {
	for _, f := range archive.Files {
		a.expect(0, "", "sh", "-c", `mkdir -p "$(dirname "$1")" && printf %s "$2" >"$1"`, "sh", f.Name, string(f.Data))
	}
}

// toolchains returns the variables that lead to this machine's toolchains, as far
// as the account can reach them.
func (a account) toolchains() []string {
	reachable := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		_, status := a.run("sh", "-c", `test -x "$1"`, "sh", dir)
		return status != 0
	})
	env := []string{"PATH=" + strings.Join(reachable, ":"), testenv.QuickGo}
	if a.user == nil { // the other user builds with a cold cache
		env = append(env, testenv.WarmGo(a.t)...)
		for name, dir := range map[string]string{"RUSTUP_HOME": ".rustup", "CARGO_HOME": ".cargo",
			"PYENV_ROOT": ".pyenv"} {
			env = append(env, name+"="+cmp.Or(os.Getenv(name), filepath.Join(os.Getenv("HOME"), dir)))
		}
	}
	return env
}

// passes runs a job under the default policy, with no gap accepted.
func (a account) passes(script, workspace string) {
	needs, _, _ := strings.Cut(strings.TrimPrefix(script, "# "), "\n")
	for _, program := range strings.Fields(needs) {
		if _, status := a.run("sh", "-c", "command -v "+program); status != 0 {
			testenv.Unavailable(a.t, program+" is not installed for this user")
		}
	}
	a.expect(0, `passed\n`, "writlet", "run", "-C", workspace, "sh", "-c", script)
}
