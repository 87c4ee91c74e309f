package exectool

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

// A user is a fixture whose host has a scratch home, and settings of its own.
type user struct{ *fixture }

// inBothTiers runs a test in the full tier and in the basic one.
func inBothTiers(t *testing.T, test func(t *testing.T, tier string)) {
	for _, tier := range []string{"full", "basic"} {
		t.Run(tier, func(t *testing.T) { test(t, tier) })
	}
}

// newUser makes a home with these files, in whose text "@/" stands for the home. One
// that starts with "#!" is executable, and "-> target" makes a symlink.
func newUser(t *testing.T, tier, workspace string, files map[string]string) user {
	t.Helper()
	home := testenv.Dir(t) + "/home"
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		for _, prefix := range []string{"XDG_", "GIT_", "NPM_", "npm_", "PIP_", "UV_", "CARGO_", "RUSTUP_", "GOENV"} {
			if strings.HasPrefix(name, prefix) {
				t.Setenv(name, "")
				must(t, os.Unsetenv(name))
			}
		}
	}
	t.Setenv("HOME", home)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	must(t, os.MkdirAll(filepath.Join(home, workspace), 0o755))
	for name, text := range files {
		name, text = filepath.Join(home, name), strings.ReplaceAll(text, "@/", home+"/")
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(t, os.Symlink(target, name))
		} else if strings.HasPrefix(text, "#!") {
			must(t, os.WriteFile(name, []byte(text), 0o755))
		} else {
			must(t, os.WriteFile(name, []byte(text), 0o644))
		}
	}
	work := filepath.Join(home, workspace)
	f := newFixture(t, nil, func(c *tools.Config) { c.Workspace = work })
	f.work, f.home = work, home
	if tier == "basic" {
		f.basic()
	}
	return user{f}
}

// unconfined runs a script as the user would, and returns its output and whether it passed.
func (u user) unconfined(script string) (string, bool) {
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = u.work
	out, err := cmd.CombinedOutput()
	return string(out), err == nil
}

func (u user) does(script string) string {
	u.t.Helper()
	out, ok := u.unconfined(script)
	if !ok {
		u.t.Fatalf("bare %s:\n%s", script, out)
	}
	return out
}

// confined runs a script in the sandbox, and returns its output and its result.
func (u user) confined(ctx context.Context, script string) (string, *Result) {
	u.t.Helper()
	cmd := u.runner.Command(ctx, "sh", "-c", script)
	out, err := cmd.CombinedOutput()
	if cmd.Result == nil {
		u.t.Fatalf("%s: %v", script, err)
	}
	return string(out), cmd.Result
}

// agrees checks that a script prints the same, and passes, in the sandbox and then outside it.
func (u user) agrees(ctx context.Context, script string) string {
	u.t.Helper()
	got, result := u.confined(ctx, script)
	if want := u.does(script); got != want || result.ExitCode != 0 {
		u.t.Errorf("%s\ngot status %d and:\n%s\nwant:\n%s", script, result.ExitCode, got, want)
	}
	return got
}

// missing returns the reads that a result asks for.
func missing(result *Result) (paths []string) {
	for _, d := range result.Denials {
		if d.Missing != nil {
			paths = append(paths, d.Missing.Read...)
		}
	}
	return paths
}
