package exectool

import (
	"os"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// tells checks that a result's notes hold each text, and not the secret.
func tells(t *testing.T, result *Result, texts ...string) {
	t.Helper()
	notes := strings.Join(result.Notes(), "\n")
	for _, text := range texts {
		if !strings.Contains(notes, text) || strings.Contains(notes, secret) {
			t.Errorf("want %s, and no secret, in the notes:\n%s", text, notes)
		}
	}
}

func tellsNothing(t *testing.T, result *Result) {
	t.Helper()
	if notes := result.Notes(); len(notes) > 0 || result.ExitCode != 0 {
		t.Errorf("status %d, with the notes %q", result.ExitCode, notes)
	}
}

func TestOmittedGitSettingsAreTold(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newGitUser(t, tier, "[tool]\nanything = "+secret, nil)
		ctx := u.writer("git")
		for _, script := range []string{"true", "git status", "git log"} {
			_, result := u.confined(ctx, script)
			tellsNothing(t, result)
		}
		for _, script := range []string{commit, "git config tool.anything"} {
			_, result := u.confined(ctx, script)
			tells(t, result, "git does not get", `"tool.anything"`)
		}
	})
}

func TestOmittedVariablesAreTold(t *testing.T) {
	testenv.Program(t, "cc")
	u := newUser(t, "full", "work", nil)
	t.Setenv("LDFLAGS", "-X main.token="+secret)
	_, result := u.confined(u.writer("c"), "true")
	tells(t, result, `"LDFLAGS"`)
	_, result = u.confined(u.Context(withTools("c"), capability.Env("LDFLAGS")), `test -n "$LDFLAGS"`)
	tellsNothing(t, result)
}

func TestHostPairsThatWereLeftOutAreTold(t *testing.T) {
	f := newFixture(t, nil)
	t.Setenv("WANTED", secret)
	run := func(env []string, grants ...capability.Request) *Result {
		cmd := f.runner.Command(f.Context(append(grants, withTools())...), "true")
		cmd.Env = env
		must(t, cmd.Run())
		return cmd.Result
	}
	tells(t, run([]string{"WANTED=" + secret}), "left out", `"WANTED"`)
	tellsNothing(t, run([]string{"WANTED=" + secret}, capability.Env("WANTED")))
	tellsNothing(t, run([]string{"WANTED=other"}))
	tellsNothing(t, run(os.Environ()))
}

func TestAReplacedSymlinkInTheHomeIsRestored(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUser(t, tier, "work", map[string]string{"work/a": "old\n"})
		ctx := u.writer()
		_, result := u.confined(ctx, "rm ~/work && mkdir ~/work && echo astray > ~/work/a")
		tells(t, result, `"~/work" is a symlink`, "what it put there is in the private home")
		out, result := u.confined(ctx, "cat ~/work/a ~/work.*/a && echo new > ~/work/a")
		tellsNothing(t, result)
		if out != "old\nastray\n" || u.has("work/a") != "new\n" {
			t.Errorf("the command read %q, and the host has %q", out, u.has("work/a"))
		}
	})
}

func TestAWriteBesideTheWorkspaceIsToldOnce(t *testing.T) {
	u := newUser(t, "full", "work", map[string]string{".tool/state": ""})
	ctx := u.Context(capability.Write(".", "~/.tool"), withTools())
	_, result := u.confined(ctx, "echo x > ../beside")
	tells(t, result, u.home+`/beside" is in the private home`)
	_, result = u.confined(ctx, "touch ~/.own")
	tellsNothing(t, result)
}

func TestAnEnvironmentsMissingPythonIsNamed(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newUvUser(t, tier, map[string]string{"work/pyproject.toml": uvProject})
		u.does("uv venv -q --offline --python ~/py/current/bin/python3")
		for _, script := range []string{".venv/bin/python -V", "uv run -q --offline python -V"} {
			_, result := u.confined(u.writer("python"), script)
			tells(t, result, `it is the Python of "`+u.work+`/.venv"`, u.home+"/py/3/lib")
		}
	})
}

func TestAKeyThatStaysOutsideIsTold(t *testing.T) {
	u := newSigner(t, "full")
	ctx := u.writer("git")
	_, result := u.confined(ctx, commit)
	tells(t, result, "--no-gpg-sign")
	u.passes(ctx, commit+" --no-gpg-sign")
}
