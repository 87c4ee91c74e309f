package git_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/writlet/writlet/internal/git"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func never(string) bool { return false }

func TestOnlyWhatGitWritesIsInert(t *testing.T) {
	dir := testenv.Dir(t)
	for _, args := range [][]string{{"init"}, {"remote", "add", "origin", "https://example.com/a.git"}} {
		cmd := exec.Command(testenv.Program(t, "git"), args...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("git %v: %v\n%s", args, err, out)
		}
	}
	written, err := os.ReadFile(filepath.Join(dir, ".git", "config"))
	if err != nil || !git.IsInertChange("", string(written), never) {
		t.Fatalf("a new repository's settings are not inert: %v\n%s", err, written)
	}
	for _, added := range []string{
		"[core]\n\tfsmonitor = x\n",
		"[core]\n\tHooksPath = x\n",
		"[include]\n\tpath = x\n",
		"[alias]\n\tname = !x\n",
		"[remote \"a\"]\n\turl = ext::x\n",
		"[remote \"a\"]\n\turl = -x\n",
		"[core] pager = x\n",
		"[user]\n\tname = a\\\n",
		"[user]\n\tname = a\r[core]\n",
	} {
		if git.IsInertChange(string(written), string(written)+added, never) {
			t.Errorf("%q passed for inert", added)
		}
	}
}
