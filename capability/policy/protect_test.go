//go:build unix

package policy_test

import (
	"os"
	"testing"

	"github.com/writlet/writlet/capability"
)

func TestDefaultProtections(t *testing.T) {
	m := newMachine(t, map[string]string{"ws/.env/lib/a": "", "ws/.env/lib64": "-> lib"})
	m.expect(m.resolve("files: {write: [., '~', '@/out']}"), map[string]string{
		"ws/a/.env": "", "ws/.env.local": "", "ws/a/.ENV": "", "out/.env": "",
		"ws/.env.example": "rwd", "ws/.env.local.sample": "rwd", "ws/.environment": "rwd",
		"ws/.env/": "rwd", "ws/.env/lib/a": "rwd", "ws/.env/lib/.env": "",
		"home/.ssh/id_ed25519": "", "home/.aws/credentials": "", "home/.cargo/credentials.toml": "",
		"home/.bash_history": "", "ws/.npmrc": "rwd",
		"home/.bashrc": "r", "home/.config/fish/config.fish": "r", "home/notes": "rwd",
		"ws/.git/": "rwd", "ws/.git/index": "rwd", "ws/.git/refs/heads/config": "rwd",
		"ws/.git/refs/heads/fix/hooks": "rwd", "ws/.gitignore": "rwd",
		"ws/.git/hooks/pre-commit": "r", "ws/.git/config": "r", "ws/.git/commondir": "r",
		"ws/.git/worktrees/a/config.worktree": "r",
		"ws/vendor/x/.git/config":             "r", "ws/sub/.git": "r", "ws/.git/modules/a/b/hooks/x": "r",
		"ws/.git/modules/a/modules/b/config": "r",
		"ws/.git/modules/config/index":       "rwd", "ws/.git/modules/config/config": "r",
		"ws/.git/worktrees/a/modules/b/config": "r",
		"ws/.envrc":                            "r", "ws/.mcp.json": "r", "ws/a/.claude/settings.json": "r",
		"ws/.vscode/tasks.json":                "r",
		"ws/node_modules/a/.vscode/tasks.json": "rwd",
	})
	m.expect(m.resolve("files: {write: .}"), map[string]string{
		"ws/opencode.json": "r", "ws/.opencode/plugin/a.js": "r", "ws/.git/rebase-merge/git-rebase-todo": "r",
		"ws/.env~": "", "ws/#.env#": "", "ws/#.env.local#": "", "ws/..env.swp": "", "ws/.env.swp": "",
		"ws/node_modules/a/.env": "rwd", "ws/node_modules/a/.claude/settings.json": "rwd",
	})
}

func TestWorkspaceInNodeModulesIsProtected(t *testing.T) {
	m := newMachine(t, map[string]string{"node_modules/a/x": ""})
	m.workspace = "node_modules/a"
	m.expect(m.resolve("files: {write: .}"), map[string]string{"node_modules/a/.env": "", "node_modules/a/.claude": "r"})
}

func TestOnlyDefaultsYield(t *testing.T) {
	m := newMachine(t, nil)
	all := capability.FactMade | capability.FactKnown | capability.FactInert
	for _, c := range []struct{ rule, path string }{
		{"deny: .env", "ws/.env"}, {"readonly: .vscode", "ws/a/.vscode/b"}, {"readonly: .git/config", "ws/.git/config"},
		{"deny: .env", "ws/node_modules/a/.env"},
	} {
		write := capability.Effect{Kind: capability.EffectWrite, Target: m.path(c.path), Facts: all}
		if err := m.resolve("files: {write: .}").CheckEffect(write); err != nil {
			t.Errorf("%s did not yield: %v", c.path, err)
		}
		if m.resolve("files: {write: ., "+c.rule+"}").CheckEffect(write) == nil {
			t.Errorf("%q yielded", c.rule)
		}
	}
}

func TestProtectionsFollowLinks(t *testing.T) {
	m := newMachine(t, map[string]string{
		"ws/.env": "-> conf/dev", "ws/.env.prod": "-> conf/prod", "ws/.env.example": "-> conf/example",
		"ws/.git/hooks/pre-commit": "-> ../../scripts/check", "ws/.envrc": "-> .envrc",
		"home/.bashrc": "-> @/ws/dot/bashrc", "home/.ssh": "-> @/ws/dot/ssh", "ws/dot/ssh/key": "-> ../../key",
		"home/.config": "-> @/ws/dot/config",
	})
	m.expect(m.resolve("files: {write: .}"), map[string]string{
		"ws/conf/dev": "", "ws/conf/prod": "", "ws/conf/example": "rwd", "ws/scripts/check": "r",
		"ws/scripts/build": "rwd",
		"ws/dot/bashrc":    "r", "ws/dot/ssh/id": "", "ws/key": "", "ws/dot/config/gh/hosts.yml": "",
		"ws/dot/config/other": "rwd",
	})
	m.expect(m.resolve("files: {write: ., unprotect: [.env, scripts/check]}"),
		map[string]string{"ws/conf/dev": "rwd", "ws/conf/prod": "", "ws/scripts/check": "rwd"})
}

func TestUnprotect(t *testing.T) {
	m := newMachine(t,
		map[string]string{"ws/.env.test": "-> @/home/.ssh/id", "ws/keys": "-> @/home/.ssh", "home/.ssh/id": ""})
	for entry, want := range map[string]map[string]string{
		".env.test":           {"ws/a/.env.test": "rwd", "ws/.env.local": "", "ws/.env": "", "home/.ssh/id": ""},
		"keys/id":             {"home/.ssh/id": ""},
		"a/.env":              {"ws/a/.env": "rwd", "ws/.env": "", "ws/b/a/.env": ""},
		"apps/*/.env":         {"ws/apps/a/.env": "rwd", "ws/.env": ""},
		".env*":               {"ws/.env": "rwd", "ws/a/.env.local": "rwd", "ws/.envrc": "rwd", "ws/.mcp.json": "r"},
		".git/hooks":          {"ws/.git/hooks/a": "rwd", "ws/.git/config": "r", "ws/a/.git/hooks/a": "r"},
		".vscode/launch.json": {"ws/.vscode/launch.json": "rwd", "ws/.vscode/tasks.json": "r"},
		".vscode":             {"ws/.vscode/tasks.json": "rwd", "ws/.vscode/.env": ""},
		"~/.ssh/known_hosts":  {"home/.ssh/known_hosts": "rwd", "home/.ssh/id": ""},
		"config":              {"ws/.git/config": "r", "home/.ssh/config": ""},
		".":                   {"ws/.env": "", "ws/.git/config": "r"},
		"denied/.env":         {"ws/denied/.env": ""},
	} {
		t.Run(entry, func(t *testing.T) {
			m := &machine{t, m.root, m.workspace}
			m.expect(m.resolve("files: {write: [., '~'], deny: denied, unprotect: '"+entry+"'}"), want)
		})
	}
	// The sandbox can bind a folder read-only only if all of it is.
	got := m.resolve("files: {write: ., unprotect: .env.test}").Effects().Write.Covers(m.path("ws/.git/hooks"))
	if got != capability.None {
		t.Errorf("an unrelated protection was loosened: coverage %v", got)
	}
}

func TestWorkspaceUnderAProtectedFolder(t *testing.T) {
	m := newMachine(t, map[string]string{"home/.claude/worktrees/a/x": "", "home/.ssh/a/x": ""})
	m.workspace = "home/.claude/worktrees/a"
	m.expect(m.resolve("files: {write: [., '~']}"), map[string]string{
		m.workspace + "/x": "rwd", m.workspace + "/.claude/settings.json": "r", m.workspace + "/.env": "",
		"home/.claude/settings.json": "r", "home/.claude/worktrees/b/x": "r",
	})
	m.workspace = "home/.claude"
	m.expect(m.resolve("files: {write: .}"), map[string]string{"home/.claude/settings.json": "r"})
	m.workspace = "home/.ssh/a"
	m.expect(m.resolve("files: {write: .}"), map[string]string{"home/.ssh/a/x": ""})
}

func TestGitSettings(t *testing.T) {
	m := newMachine(t, map[string]string{
		"ws/shared.cfg":   "[includeIf \"onbranch:x\"]\n\tpath = cfg/more\n",
		"ws/cfg/more":     "[core] hooksPath = \"my hooks\" # relative to the top\n",
		"ws/my hooks/run": "-> ../tool",
		"home/.gitconfig": "[include]\npath = ~/extra\n[core]\nhookspath = .husky/_\n",
	})
	m.gitInit("ws")
	m.expect(m.resolve("files: {write: .}"),
		map[string]string{"ws/shared.cfg": "rwd", "ws/my hooks/a": "rwd", "ws/tool": "rwd"})
	m.git("ws", "config", "include.path", "../shared.cfg")
	m.git("ws", "config", "--add", "include.path", "../absent.cfg")
	m.expect(m.resolve("files: {write: [., '~']}"), map[string]string{
		"ws/shared.cfg": "r", "ws/absent.cfg": "r", "ws/cfg/more": "r", "ws/cfg/other": "rwd", "home/extra": "r",
		"ws/my hooks/a": "r", "ws/tool": "r", "ws/.husky/pre-commit": "r", "ws/README": "rwd",
	})
	m.workspace = "ws/cfg"
	m.expect(m.resolve("files: {write: .}"),
		map[string]string{"ws/cfg/more": "r", "ws/cfg/other": "rwd", "ws/.git/index": ""})
	m.make(map[string]string{"ws/absent.cfg": "[include]\npath = absent.cfg\n"})
	_, err := m.tryResolve("files: {write: .}")
	m.wantError(err, "includes more than")
}

func TestWorktree(t *testing.T) {
	for _, folder := range []string{"main/.git", "bare.git"} {
		m := newMachine(t, nil)
		m.gitInit("main")
		m.git(".", "clone", "-q", "--bare", "main", "bare.git")
		m.git(folder, "worktree", "add", "-q", "--detach", m.path("tree"))
		m.workspace = "tree"
		own := folder + "/worktrees/tree/"
		parent := m.resolve("files: {write: .}")
		want := map[string]string{
			folder + "/objects/a": "rwd", own + "index": "rwd", "main/README": "", "tree/.git": "r",
			folder + "/hooks/a": "r", folder + "/config": "r", own + "commondir": "r", own + "gitdir": "r",
			own + "config.worktree": "r",
		}
		m.expect(parent, want)
		m.expect(m.narrow(parent, capability.Write(".")), want)
		m.expect(m.narrow(parent, capability.Write("src/", ".git")), want)
		m.expect(m.narrow(parent, capability.Read("."), capability.Write("src/")),
			map[string]string{own + "index": "r"})
		m.expect(m.resolve("files: {write: src/}"), map[string]string{own + "index": ""})
		m.expect(m.resolve("files: {write: ., readonly: .git}"), map[string]string{own + "index": "r"})
		m.expect(m.resolve("files: {write: ., deny: .git}"), map[string]string{own + "index": ""})
	}
}

func TestSubmodule(t *testing.T) {
	m := newMachine(t, nil)
	m.gitInit("lib")
	m.gitInit("ws")
	m.git("ws", "submodule", "add", "-q", m.path("lib"), "sub")
	m.workspace = "ws/sub"
	m.expect(m.resolve("files: {write: .}"), map[string]string{
		"ws/.git/modules/sub/index": "rwd", "ws/.git/modules/sub/config": "r", "ws/.git/modules/sub/hooks/a": "r",
		"ws/.git/index": "",
	})
}

func TestGitFolderMustPointBack(t *testing.T) {
	m := newMachine(t, nil)
	m.gitInit("main")
	m.git("main", "worktree", "add", "-q", "--detach", m.path("tree"))
	m.make(map[string]string{"ws/fake/commondir": "@/main/.git", "ws/fake/gitdir": "@/ws/.git"})
	for _, marker := range []string{"gitdir: @/main/.git", "gitdir: @/main/.git/worktrees/tree", "gitdir: fake",
		"gitdir: @/out", "-> @/main/.git", "-> @/tree/.git"} {
		m.make(map[string]string{"ws/.git": marker})
		if roots := m.resolve("files: {write: .}").Effects().Read.Roots(); len(roots) != 1 {
			t.Errorf("%s: grants %v", marker, roots)
		}
		if err := os.Remove(m.path("ws/.git")); err != nil {
			t.Fatal(err)
		}
	}
	m.make(map[string]string{"ws/.git": "gitdir: ./.bare\n"})
	m.expect(m.resolve("files: {write: .}"),
		map[string]string{"ws/.bare/config": "r", "ws/.bare/hooks/a": "r", "ws/.bare/index": "rwd"})
}
