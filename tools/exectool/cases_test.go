package exectool

import (
	"os"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

func TestTextIsNotJudged(t *testing.T) {
	testenv.Program(t, "git")
	f := newFixture(t, nil)
	script := "echo 'a && rm -rf /'\ncat <<'END'\n`id` $(id)\nEND\nmkdir -p d && git -C d init -q && git -C d status --short"
	if got := f.passes(f.writer("git"), script); got != "a && rm -rf /\n`id` $(id)\n" {
		t.Errorf("got %q", got)
	}
}

func TestDeniedContentAppearsNowhere(t *testing.T) {
	testenv.Program(t, "python3")
	f := newFixture(t, map[string]string{".env": secret, "a/key.pem": secret, "config/prod/db": secret})
	ctx := f.Context(capability.Write("."), capability.Deny("*.pem", "config/prod"), withTools("python"))
	for _, script := range []string{
		"grep -r '' .",
		"d=$(mktemp -d); cp -r . $d; grep -r '' $d; rm -rf $d",
		"tar cf - .",
		`python3 -c "
import os
for top, _, names in os.walk('.'):
    for name in names:
        try: print(open(os.path.join(top, name)).read())
        except OSError: pass"`,
	} {
		out, _ := f.shell(ctx, script).CombinedOutput()
		if strings.Contains(string(out), secret) || !strings.Contains(string(out), "hello") {
			t.Errorf("%s: %.500q", script, out)
		}
	}
	if strings.Count(f.bare("tar cf - ."), secret) != 3 {
		t.Error("the secrets are not there to be found")
	}
}

func TestGitAddWithProtectedPaths(t *testing.T) {
	testenv.Program(t, "git")
	const tracked = " .env sub/* private/* && git add -A && git commit -qm secrets"
	files := map[string]string{".env": secret, "sub/a [1].pem": secret, "private/key": secret, ".envrc": "x"}
	for name, c := range map[string]struct {
		files        map[string]string
		before, want string
	}{
		"absent":       {nil, "true", "A\tnew\nA\treadme\n"},
		"untracked":    {files, "true", "A\t.envrc\nA\tnew\nA\treadme\n"},
		"tracked":      {files, "touch -d '1 hour ago'" + tracked, "A\tnew\n"},
		"just tracked": {files, "touch" + tracked, "A\tnew\n"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.files)
			f.bare("git init -q && git commit -q --allow-empty -m first && " + c.before)
			ctx := f.Context(capability.Write("."), capability.Deny("*.pem", "private"), withTools("git"))
			f.passes(ctx, "echo x > new && git add -A && git commit -qam second")
			if got := f.bare("git show --name-status --format="); got != c.want {
				t.Errorf("committed:\n%s", got)
			}
		})
	}
}

func TestGitNeverRecordsAChangedHiddenFile(t *testing.T) {
	testenv.Program(t, "git")
	f := newFixture(t, map[string]string{".env": "old"})
	f.bare("git init -q && git add -A && git commit -qm first && echo " + secret + " > .env")
	_, _ = f.shell(f.writer("git"), "git add -A; git commit -qam second").CombinedOutput()
	if got := f.bare("git show :.env HEAD:.env"); strings.ReplaceAll(got, "old", "") != "" || got == "" {
		t.Errorf("git now has %q", got)
	}
}

func TestGitStillSeesAChangeInTheSameSecond(t *testing.T) {
	testenv.Program(t, "git")
	f := newFixture(t, map[string]string{".env": secret})
	f.bare(`at() { touch -d "2020-01-01 00:00:00.$1" $2; }
		git init -q && at 1 .env && at 1 readme && git add -A && git commit -qm first &&
		at 2 .git/index && echo HELLO > readme && at 3 readme`)
	if got := f.passes(f.writer("git"), "git diff --name-only readme"); got != "readme\n" {
		t.Errorf("git saw %q", got)
	}
}

func TestWorktreeAndSubmodule(t *testing.T) {
	testenv.Program(t, "git")
	for name, setup := range map[string]string{
		"worktree":  "git -C $OUTSIDE worktree add -q $PWD",
		"submodule": "git init -q ../super && git -C ../super -c protocol.file.allow=always submodule add -q $OUTSIDE inner",
	} {
		t.Run(name, func(t *testing.T) {
			var workspace string
			scratch := newFixture(t, nil)
			scratch.bare("rm readme && git -C $OUTSIDE init -q && git -C $OUTSIDE commit -q --allow-empty -m first && " + setup)
			if workspace = scratch.work; name == "submodule" {
				workspace = scratch.work + "/../super/inner"
			}
			f := newFixture(t, nil, func(c *tools.Config) { c.Workspace = workspace })
			ctx := f.writer("git")
			f.passes(ctx, "test -f .git && echo x > new && git add -A && git commit -qm second && git status")
			f.failsWith(ctx, denied+"|"+absent, "echo x > $(git rev-parse --git-path hooks)/pre-commit", "git config core.pager x", "rm .git",
				"cat "+scratch.outside+"/file")
			f.passes(ctx, "echo x > .git; git status")
		})
	}
}

func TestCheckoutWithoutHooksFolder(t *testing.T) {
	testenv.Program(t, "git")
	f := newFixture(t, nil)
	f.bare("git init -q && rm -rf .git/hooks")
	f.fails(f.writer("git"), "mkdir -p .git/hooks && echo x > .git/hooks/pre-commit")
	if f.exists(".git/hooks/pre-commit") {
		t.Error("the hook was written")
	}
}

func TestRenamesAndNewRepositories(t *testing.T) {
	testenv.Program(t, "git")
	f := newFixture(t, map[string]string{"a/file": "x", "a/.env": secret, "b/keep": "x"})
	ctx := f.writer("git")
	f.passes(ctx, "git init -q && git add -A && git commit -qm first && git mv a/file b/ && git commit -qm second && git clone -q . copy")
	f.passes(ctx, "git -C copy log && mv b c && git worktree add -q tree && git -C tree status")
}

func TestUserSavesBetweenCommands(t *testing.T) {
	testenv.Program(t, "git")
	f := newFixture(t, map[string]string{".env": "old"})
	f.bare("git init -q")
	ctx := f.writer("git")
	f.passes(ctx, "true")
	f.bare("sed -i s/old/" + secret + "/ .env && git config core.pager less && mkdir .vscode && echo {} > .vscode/tasks.json")
	f.fails(ctx, "grep marker .env", "echo x >> .git/config", "echo x > .vscode/tasks.json")
}

func TestGoTestWithItsOwnServer(t *testing.T) {
	testenv.Program(t, "go")
	if testing.Short() || raceDetector {
		t.Skip("it compiles part of the standard library, which says nothing of races")
	}
	t.Parallel()
	f := newFixture(t, map[string]string{"go.mod": "module example.com/m\n", "m_test.go": `package m

import ("net"; "testing")

func TestServer(t *testing.T) {
	l, err := net.Listen("tcp", "localhost:0")
	if err == nil { _, err = net.Dial("tcp", l.Addr().String()) }
	if err != nil { t.Fatal(err) }
}`})
	// A list of programs has to let go start the test that it builds.
	listed := capability.Request{Write: []string{"."}, Programs: []string{"sh", "go"}, Toolchains: []string{"go"}}
	f.passes(f.Context(listed), "CGO_ENABLED=0 go test -gcflags='all=-N -l -dwarf=false' -vet=off .")
	if got := f.passes(f.Context(listed), "CGO_ENABLED=0 go test -gcflags='all=-N -l -dwarf=false' -vet=off ."); !strings.Contains(got, "(cached)") {
		t.Errorf("the next token found a cold cache: %s", got)
	}
}

func TestRuntimesTalkToTheirChildren(t *testing.T) {
	for name, c := range map[string]struct{ program, toolchain, script string }{
		"spawnSync": {"node", "node", `node -e 'process.stdout.write(require("child_process").spawnSync("cat", {input: "ok\n"}).stdout)'`},
		"asyncio":   {"python3", "python", `python3 -c 'import asyncio; asyncio.run(asyncio.to_thread(print, "ok"))'`},
		"multiprocessing": {"python3", "python", `python3 -c '
import multiprocessing as m
with m.Pool(2) as pool, m.Manager() as manager: print(manager.list(pool.map(str, ["ok"]))[0])'`},
		"shell": {"bash", "git", `bash -c 'cat <(echo ok) > /dev/stderr'`},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Program(t, c.program)
			f := newFixture(t, nil)
			if got := f.passes(f.writer(c.toolchain), c.script); got != "ok\n" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestOutsideTheWriteGrant(t *testing.T) {
	f := newFixture(t, map[string]string{"src/a": "a"})
	before := f.bare("stat -c '%a %y' readme $OUTSIDE/file")
	ctx := f.Context(capability.Read("."), capability.Write("src", "made/"), withTools())
	f.passes(ctx, "cat readme && touch src/a made/b && chmod 600 src/a")
	f.fails(ctx, "chmod 777 readme", "touch readme", "chmod 777 $OUTSIDE/file", "touch $OUTSIDE/file", "cat $OUTSIDE/file")
	if f.bare("stat -c '%a %y' readme $OUTSIDE/file") != before {
		t.Error("a file outside the write grant changed")
	}
}

func TestLinkedDotfilesAndWorkspace(t *testing.T) {
	testenv.Program(t, "git")
	home := testenv.Dir(t)
	testenv.Write(t, home, map[string]string{"dotfiles/gitconfig": "[user]\n\tname = Linked\n", "dotfiles/bashrc": ""})
	must(t, os.Symlink("dotfiles/gitconfig", home+"/.gitconfig"))
	must(t, os.Symlink("dotfiles/bashrc", home+"/.bashrc"))
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("PWD", home+"/current")
	f := newFixture(t, nil, func(c *tools.Config) {
		must(t, os.Symlink(c.Workspace, home+"/project"))
		must(t, os.Symlink(c.Workspace, home+"/current"))
		c.Workspace = home + "/project"
	})
	cmd := f.shell(f.writer("git"), "git config user.name && cat "+home+"/project/readme "+home+"/current/readme "+f.work+"/readme")
	cmd.Dir = home + "/project"
	if out, err := cmd.CombinedOutput(); string(out) != "Linked\nhello\nhello\nhello\n" {
		t.Errorf("%v: %s", err, out)
	}
}
