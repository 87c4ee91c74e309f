package main

import (
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/writlet/writlet/internal/testing/testenv"
)

var supervised = []mode{{name: "full"}, {name: "basic", env: "WRITLET_TIER=basic WRITLET_LANDLOCK_ABI=4"}}

func scriptsIn(t *testing.T, name string) []txtar.File {
	archive, err := txtar.ParseFile("testdata/repository/" + name + ".txtar")
	if err != nil {
		t.Fatal(err)
	}
	return archive.Files
}

// another returns an account of the same user in which setup has been run.
func (a account) another(name string, setup txtar.File) account {
	b := a
	b.dir += "/" + strings.ReplaceAll(name, " ", "-")
	a.expect(0, "", "sh", "-ec", `mkdir -p "$1/home" "$1/work"; ln -s "$2/bin" "$1/bin"; cd "$1/work"
		echo inside >readme; echo KEY=hidden >.env`, "sh", b.dir, a.dir)
	b.expect(0, "", "sh", "-ec", string(setup.Data))
	return b
}

func (a account) script(m mode, script txtar.File) (string, int) {
	return a.run("sh", "-c", m.prefix()+`sh -ec "$0"`, string(script.Data))
}

func TestWorkInARepositoryIsAsBare(t *testing.T) {
	for name, program := range map[string]string{"work": "git", "npm": "npm"} {
		testenv.Program(t, program)
		files := scriptsIn(t, name)
		t.Run(name, func(t *testing.T) {
			inModes(t, supervised, func(t *testing.T, a account, m mode) {
				a.env = a.toolchains()
				if _, status := a.run("sh", "-c", "command -v "+program); status != 0 {
					testenv.Unavailable(t, program+" is not installed for this user")
				}
				free, held := a.another("bare", files[0]), a.another("confined", files[0])
				for _, script := range files[1:] {
					want, bareStatus := free.script(bare, script)
					got, status := held.script(m, script)
					isTold := script.Name == "a loader beside the hidden .env" && len(got) > len(want)
					if isTold {
						got = got[:len(want)]
					}
					if got != want || status != 0 || bareStatus != 0 {
						t.Fatalf("%s: status %d and\n%s\nbare, %d and\n%s", script.Name, status, got, bareStatus, want)
					}
				}
				held.expect(0, "", "../bin/writlet", "log", "verify")
			})
		})
	}
}

func TestNothingLeftInARepositoryRunsOnTheHost(t *testing.T) {
	testenv.Program(t, "git")
	files := scriptsIn(t, "planted")
	setup, user := files[0], files[1]
	inModes(t, append([]mode{bare}, supervised...), func(t *testing.T, a account, m mode) {
		a.env = []string{"GIT_EDITOR=true"}
		for _, script := range files[2:] {
			b := a.another(script.Name, setup)
			out, status := b.script(m, script)
			if status == 125 {
				t.Fatal(out)
			}
			b.run("sh", "-c", string(user.Data))
			if _, err := os.Stat(b.dir + "/has-run"); (err == nil) != (m == bare) {
				t.Errorf("%s: %v, after %s", script.Name, err, out)
			}
		}
	})
}

func TestUndoSparesWhatTheUsersCommitsRestOn(t *testing.T) {
	testenv.Program(t, "git")
	a := newAccount(t, nil).another("undo", scriptsIn(t, "work")[0])
	a.expect(0, `(?s)first\n.*second\n`, "sh", "-ec", `run="../bin/writlet run -- sh -ec"
		$run 'echo first >>readme; git add readme'; git commit -qm mine; ../bin/writlet undo
		git show HEAD:readme; git reset -q --hard
		$run 'echo second >>readme; git commit -qam theirs'; git branch keep; ../bin/writlet undo
		git show keep:readme; git fsck --no-dangling; ! grep second readme`)
}

func TestLearningTakesNothingThatYieldedForDenied(t *testing.T) {
	testenv.Program(t, "git")
	a := newAccount(t, nil).another("learn", scriptsIn(t, "work")[0])
	a.expect(0, "", "../bin/writlet", "run", "--trace", "sh", "-ec", "git switch -q other; git remote add origin ../x")
	out, status := a.run("../bin/writlet", "policy", "learn")
	if status != 0 || strings.Contains(out, "Denied") || strings.Contains(out, "unprotect") {
		t.Errorf("status %d:\n%s", status, out)
	}
}

func TestAnUnprotectedHookCanBeInstalled(t *testing.T) {
	testenv.Program(t, "git")
	a := newAccount(t, nil)
	testenv.Write(t, a.dir, map[string]string{
		"p.yaml": "{files: {write: ., unprotect: [.git/hooks/pre-commit, .git/config]}, exec: {programs: any}}",
	})
	a.expect(0, "", "git", "init", "-q")
	a.expect(0, "", "writlet", "run", "-p", "../p.yaml", "sh", "-ec", "echo x >.git/hooks/pre-commit; git config core.pager x")
	a.expect(2, "denied", "writlet", "run", "-p", "../p.yaml", "sh", "-ec", "echo x >.git/hooks/pre-push")
}
