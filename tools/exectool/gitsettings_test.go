package exectool

import (
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
)

const (
	identity     = "[user]\nname = Home\nemail = home@example.com\n"
	refusingHook = "#!/bin/sh\necho the hook says no; exit 1\n"
	commit       = "git commit -q --allow-empty -m second"
)

// newGitUser has a repository with one commit at ~/src/work, and then these settings.
func newGitUser(t *testing.T, tier, config string, files map[string]string) user {
	t.Helper()
	testenv.Program(t, "git")
	u := newUser(t, tier, "src/work", files)
	u.does("git init -q -b main --template= && mkdir .git/hooks")
	u.does("git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first")
	testenv.Write(t, u.home, map[string]string{".gitconfig": identity + config})
	return u
}

func (u user) commits() string { return strings.TrimSpace(u.does("git rev-list --count HEAD")) }

func TestGitRunsTheUsersHooks(t *testing.T) {
	for name, c := range map[string]struct {
		config string
		files  map[string]string
	}{
		"global": {"[core]\nhooksPath = ~/.hooks", map[string]string{
			".hooks/pre-commit": "#!/bin/sh\n. \"$(dirname \"$0\")/lib\"", ".hooks/lib": refusingHook,
		}},
		"linked": {"[core]\nhooksPath = ~/.hooks", map[string]string{
			".hooks/pre-commit": "-> ../dotfiles/hook", "dotfiles/hook": refusingHook,
		}},
		"relative": {"[core]\nhooksPath = .hooks", map[string]string{"src/work/.hooks/pre-commit": refusingHook}},
		"included": {"[includeIf \"onbranch:main\"]\npath = more", map[string]string{
			"more": "[core]\nhooksPath = @/hooks", "hooks/commit-msg": refusingHook,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inBothTiers(t, func(t *testing.T, tier string) {
				u := newGitUser(t, tier, c.config, c.files)
				if out := u.agrees(u.writer("git"), "! "+commit); out != "the hook says no\n" || u.commits() != "1" {
					t.Errorf("%s commits, and %q", u.commits(), out)
				}
			})
		})
	}
}

func TestGitRefusesWhereAHookIsNotGranted(t *testing.T) {
	const passing = "#!/bin/sh\necho hooked\n"
	for name, c := range map[string]struct {
		config, prepare string
		toolchains      []string
	}{
		"a symlink in the repository": {"", "ln -s ~/hooks/pre-commit .git/hooks/", []string{"git"}},
		"the repository's setting":    {"", "git config core.hooksPath ~/hooks", []string{"git"}},
		"no toolchain": {
			"[core]\nhooksPath = ~/hooks", "git config user.name a; git config user.email a@example.com", nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBothTiers(t, func(t *testing.T, tier string) {
				u := newGitUser(t, tier, c.config, map[string]string{"hooks/pre-commit": passing})
				u.does(c.prepare)
				out, result := u.confined(u.writer(c.toolchains...), commit)
				if u.commits() != "1" || !slices.Equal(missing(result), []string{u.home + "/hooks/pre-commit"}) {
					t.Fatalf("%s commits, %q, %v", u.commits(), out, result.Denials)
				}
				hook := capability.Read(missing(result)...)
				granted := u.Context(capability.Write("."), hook, withTools(c.toolchains...))
				if out := u.agrees(granted, commit); out != "hooked\n" {
					t.Errorf("with the grant: %q", out)
				}
			})
		})
	}
}

func TestGitSettingsAreAsBare(t *testing.T) {
	const config = `[alias]
who = config user.email
say = "!f() { echo \"said $1\"; }; f"
[core]
abbrev = 15
pager = absent-pager
[commit]
template = ~/template
[filter "upper"]
clean = tr a-z A-Z
[url "https://mirror.example.com/"]
insteadOf = https://old.example.com/
[includeIf "hasconfig:remote.*.url:https://client.example.com/**"]
path = client
[includeIf "onbranch:release/"]
path = ~/release
[includeIf "gitdir:~/code/work/nested/"]
path = nested
`
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newGitUser(t, tier, config, map[string]string{
			"client": "[user]\nemail = client@example.com", "release": "[user]\nemail = release@example.com",
			"nested": "[user]\nemail = nested@example.com", "template": "subject\n", "code": "-> src",
			".config/git/attributes": "*.txt text\n*.up filter=upper\n",
		})
		u.does(`git remote add origin https://client.example.com/a && git init -q --template= nested`)
		ctx := u.writer("git")
		for script, want := range map[string]string{
			"git who": "client@", "git say it": "said it", "git rev-parse --short HEAD | wc -c": "16",
			"git switch -qC release/1 && git who && git switch -q main":                     "release@",
			`printf 'a\r\n' > a.txt && git add a.txt 2>/dev/null && git cat-file -s :a.txt`: "2",
			"echo a > a.up && git add a.up && rm a.up && git checkout -q a.up && cat a.up":  "A",
			`cat "$(git config --path commit.template)"`:                                    "subject",
			"git ls-remote --get-url https://old.example.com/a":                             "https://mirror.",
		} {
			if got := u.agrees(ctx, script); !strings.HasPrefix(got, want) {
				t.Errorf("%s: %q", script, got)
			}
		}
		want := u.does("cd ~/code/work/nested && git who")
		if got, _ := u.confined(ctx, "git -C nested who"); got != want || want != "nested@example.com\n" {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestGitSettingsInTheWorkspaceGrantNothing(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newGitUser(t, tier, "[include]\npath = src/work/config", map[string]string{
			"src/work/config": "[alias]\nhi = !echo hi\n[core]\nhooksPath = ~/private\nexcludesFile = ~/private/file\n" +
				"[include]\npath = ~/private/config\n",
			"private/file": secret, "private/config": "[user]\nname = " + secret,
			"private/pre-commit": refusingHook + secret,
		})
		ctx := u.writer("git")
		u.agrees(ctx, "git hi")
		script := `git config -l; cat "$(git config --path core.excludesFile)"; grep -R '' ~/ ` +
			u.home + "/private; " + commit
		if out, _ := u.unconfined(script); !strings.Contains(out, secret) {
			t.Errorf("bare: %s", out)
		}
		if out, _ := u.confined(ctx, script); strings.Contains(out, secret) || u.commits() != "1" {
			t.Errorf("%s commits, and %s", u.commits(), out)
		}
	})
}

func TestGitSettingsHoldNoCredentials(t *testing.T) {
	config := strings.ReplaceAll(`[credential "https://example.com"]
helper = !echo password=X
[http "https://example.com"]
extraHeader = X
[github]
token = X
[tool]
anything = X
[sendemail]
smtpPass = X
[url "https://X@example.com/"]
insteadOf = https://example.com/
[lfs]
url = https://me:X@example.com/lfs
[alias]
ok = !echo ok
header = "!echo curl -H 'Authorization: token X'"
login = !echo curl -u me:X
variable = !API_KEY=X true
[includeIf "gitdir:~/other/"]
path = other
`, "X", secret)
	u := newGitUser(t, "full", config, map[string]string{"other": "[user]\nemail = " + secret})
	const script = "git config -l; env; grep -r '' ~/ /.writlet/home"
	if out, _ := u.unconfined(script); !strings.Contains(out, secret) {
		t.Errorf("bare: %s", out)
	}
	ctx := u.writer("git")
	if out, _ := u.confined(ctx, script); strings.Contains(out, secret) {
		t.Errorf("a credential is in:\n%s", out)
	}
	u.agrees(ctx, "git ok")
	out, result := u.confined(ctx, "git header")
	if result.ExitCode == 0 || !strings.Contains(out, "alias.header is withheld") {
		t.Errorf("status %d: %s", result.ExitCode, out)
	}
}

func TestGitKeepsLargeFilesInLFS(t *testing.T) {
	testenv.Program(t, "git-lfs")
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newGitUser(t, tier, "", nil)
		u.does("git lfs install && git lfs track '*.bin' && seq 100000 > a.bin")
		const script = "git add a.bin && git cat-file -p :a.bin | head -n 3 && git rm -q --cached a.bin"
		got := u.agrees(u.writer("git"), script)
		if !strings.Contains(got, "oid sha256:") {
			t.Errorf("git has %q", got)
		}
	})
}

func TestGitRefusesWhereAFilterIsNotGranted(t *testing.T) {
	for _, where := range []string{"--global", "--local"} {
		inBothTiers(t, func(t *testing.T, tier string) {
			u := newGitUser(t, tier, "", map[string]string{
				"bin/strip": "#!/bin/sh\necho stripped\n", "src/work/.gitattributes": "*.nb filter=strip\n",
				"src/work/a.nb": "raw\n",
			})
			u.does("git config " + where + " filter.strip.clean ~/bin/strip")
			const script = "git add a.nb && git cat-file -p :a.nb && git rm -q --cached a.nb"
			if out, result := u.confined(u.writer("git"), script); result.ExitCode == 0 {
				t.Errorf("%s: git recorded %q", where, out)
			}
			granted := u.Context(capability.Write("."), capability.Read("~/bin"), withTools("git"))
			if got := u.agrees(granted, script); got != "stripped\n" {
				t.Errorf("%s: with the grant, %q", where, got)
			}
		})
	}
}

func newSigner(t *testing.T, tier string) user {
	testenv.Program(t, "ssh-keygen")
	u := newGitUser(t, tier, "[commit]\ngpgSign = true\n[gpg]\nformat = ssh\n[user]\nsigningKey = ~/keys/sign", nil)
	u.does("mkdir ~/keys && ssh-keygen -q -t ed25519 -N '' -f ~/keys/sign")
	return u
}

func TestGitNeverCommitsUnsigned(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newSigner(t, tier)
		if out, result := u.confined(u.writer("git"), commit); result.ExitCode == 0 || u.commits() != "1" {
			t.Errorf("status %d: %s", result.ExitCode, out)
		}
		granted := u.Context(capability.Write("."), capability.Read("~/keys"), withTools("git"))
		u.agrees(granted, commit+" && git cat-file commit HEAD | grep ^gpgsig")
	})
}

func TestGitsCleaningEndsWithItsCommand(t *testing.T) {
	inBothTiers(t, func(t *testing.T, tier string) {
		u := newGitUser(t, tier, "", nil)
		u.does("git repack -q && " + commit + " && git repack -q && git config gc.autoPackLimit 1")
		u.does("git config gc.autoDetach true && git config maintenance.autoDetach true")
		u.does("git config maintenance.strategy gc") // which later versions of git do not default to
		const script = commit + " && ls .git/objects/pack/*.pack | wc -l && git config maintenance.autoDetach"
		out, _ := u.confined(u.writer("git"), script)
		if left, _ := u.unconfined("ls .git | grep ^gc"); out != "1\nfalse\n" || left != "" {
			t.Errorf("got %q, and left %q", out, left)
		}
	})
}
