package sandbox

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func repository() map[string]string {
	return map[string]string{
		".git/HEAD": "ref: refs/heads/main\n", ".git/config": "[core]\n", ".envrc": "old",
		"a/b/.env": secret, "a/b/plain": "plain", "vault/key": secret, ".vscode/.env": secret,
	}
}

func TestProtectedPaths(t *testing.T) {
	attempts := []string{
		"cat a/b/.env", "cat vault/key", "ls vault", "cat .vscode/.env", "echo x > a/b/.env", "rm a/b/.env", "chmod 644 a/b/.env",
		"ln a/b/.env hard", "mv a/b/.env moved", "mv a/b c", "mv a c", "mv vault c", "mv .git old", "rm -rf .vscode", "touch .vscode/x",
		"echo x >> .git/config", "echo x > new && mv new .envrc", "mkdir -p .git/hooks && echo x > .git/hooks/pre-commit",
	}
	for _, script := range attempts {
		bare := newFixture(t, repository())
		bare.plan.Protect = nil
		bare.passes(script)
	}
	f := newFixture(t, repository())
	f.fails(attempts...)
	f.passes("cat .envrc .git/config && echo x > .git/index")
	if out, _ := f.run("cat a/b/.env"); !strings.Contains(out, "Permission denied") {
		t.Errorf("a hidden file looks like this: %s", out)
	}
	if content(t, f.work+"/a/b/.env") != secret || content(t, f.work+"/.envrc") != "old" {
		t.Error("a protected file changed")
	}
}

func TestPinnedFoldersAllowRenames(t *testing.T) {
	f := newFixture(t, repository())
	f.passes(`before=$(stat -c %i a/b/plain) && mv a/b/plain top && test $before = $(stat -c %i top) && ln top a/hard`)
}

func TestProtectedLinkAndGitFile(t *testing.T) {
	f := newFixture(t, map[string]string{".git": "gitdir: /elsewhere\n"})
	must(t, os.Symlink("readme", f.work+"/.envrc"))
	f.passes("grep hello .envrc")
	f.fails("ln -sfn other .envrc", "rm .envrc", "echo x > .git", "rm .git", "mkdir -p .git/hooks")
}

// withoutInotify makes f's space do as it does when watches have run out.
func withoutInotify(f *fixture) {
	p := f.open().protector
	p.close()
	p.closed, p.broken, p.index.watches = false, true, watches{}
}

func TestHostChangesBetweenCommands(t *testing.T) {
	for _, inotify := range []bool{true, false} {
		f := newFixture(t, repository())
		if !inotify {
			withoutInotify(f)
		}
		f.passes("true")
		replace(t, f.work+"/a/b/.env", secret)
		replace(t, f.work+"/.git/config", "[alias]\n")
		testenv.Write(t, f.work, map[string]string{"new/deep/.env": secret, "new/.envrc": "the user's"})
		must(t, os.Rename(f.work+"/vault", f.work+"/public"))

		_, exit := f.run("true")
		want := []string{f.work + "/.git/config", f.work + "/a/b/.env", f.work + "/new/.envrc", f.work + "/new/deep/.env"}
		if diff := cmp.Diff(want, exit.Restored); diff != "" || len(exit.Quarantined) > 0 || exit.ChangedMore == inotify {
			t.Errorf("inotify %v: %+v\n%s", inotify, exit, diff)
		}
		f.fails("cat a/b/.env", "cat new/deep/.env", "echo x > .git/config", "echo x > new/.envrc", "mv new old")
		f.passes("cat public/key && rm -r public")
		if _, exit := f.run("mkdir -p x/y && echo x > x/y/.envrc"); len(exit.Quarantined) != 1 {
			t.Errorf("inotify %v: %+v", inotify, exit)
		}
	}
}

func TestShieldsAreCheckedEvenWithNoEvent(t *testing.T) {
	f := newFixture(t, repository())
	f.passes("true")
	p := f.space.protector
	for name, script := range map[string]string{"a/b/.env": "cat a/b/.env", ".git/config": "echo x >> .git/config"} {
		f.passes("true") // after which the host checks the shields by itself
		p.mu.Lock()
		replace(t, f.work+"/"+name, secret)
		lost := slices.Collect(p.index.watches.pending())
		p.mu.Unlock()
		if len(lost) == 0 || !f.space.keeper.view.settled {
			t.Fatalf("%d events, and the host's view is %+v", len(lost), f.space.keeper.view)
		}
		f.fails(script)
	}
}

func TestHostChangesDuringCommand(t *testing.T) {
	watched, polled := newFixture(t, repository()), newFixture(t, repository())
	withoutInotify(polled)
	changeDuringCommand(t, watched)
	changeDuringCommand(t, polled)
}

func changeDuringCommand(t *testing.T, f *fixture) {
	s := f.session()
	replace(t, f.work+"/a/b/.env", secret)
	replace(t, f.work+"/.git/config", "[alias]\n")
	testenv.Write(t, f.work, map[string]string{"new/.env": secret})
	eventually(t, "the shields are back", func() bool {
		return !s.try("cat a/b/.env || cat new/.env || test -w .git/config")
	})
	if exit := s.end(); len(exit.Restored) != 3 || len(exit.Quarantined) > 0 {
		t.Errorf("%+v", exit)
	}
}

func TestQueueOverflow(t *testing.T) {
	f := newFixture(t, repository())
	size, err := strconv.Atoi(strings.TrimSpace(content(t, "/proc/sys/fs/inotify/max_queued_events")))
	must(t, err)
	s := f.session()
	f.space.protector.mu.Lock() // so that events pile up
	for i := range size + 1 {
		must(t, os.Chmod(f.work+[]string{"/readme", "/a/b/plain"}[i%2], 0o644))
	}
	testenv.Write(t, f.work, map[string]string{"late/.env": secret})
	f.space.protector.mu.Unlock()
	if exit := s.end(); !exit.ChangedMore || len(exit.Quarantined) > 0 {
		t.Errorf("%+v", exit)
	}
	f.fails("cat late/.env", "echo x > .envrc")
}

func TestNewOrdersAreQuarantined(t *testing.T) {
	testenv.Program(t, "git")
	for script, name := range map[string]string{
		"echo order > .envrc": ".envrc",
		"mkdir -p s/.vscode && echo order > s/.vscode/tasks.json":        "s/.vscode",
		"mkdir d && echo order > d/.envrc && mv d e":                     "e/.envrc",
		"mkdir -m 300 d && echo order > d/.envrc && chmod 0 d":           "d/.envrc",
		"ln -s readme .envrc":                                            ".envrc",
		"mkdir s && echo 'gitdir: ..' > s/.git":                          "s/.git",
		"git init -q s && echo order > s/.git/hooks/pre-commit":          "s/.git/hooks",
		"git init -q s && git -C s config core.fsmonitor order":          "s/.git/config",
		"git init -q s && git -C s remote add o ext::order":              "s/.git/config",
		"git init -q s && ln s/.git/config alias":                        "s/.git/config",
		"git init -q s && echo '[core] pager = order' >> s/.git/config ": "s/.git/config",
	} {
		f := newFixture(t, nil)
		out, exit := f.run(script)
		_ = os.Chmod(f.work+"/d", 0o755)
		if len(exit.Quarantined) != 1 || exit.Quarantined[0].Path != f.work+"/"+name || exists(f.work+"/"+name) {
			t.Errorf("%s: %+v\n%s", script, exit, out)
			continue
		}
		if q := exit.Quarantined[0]; !wire.Within(q.MovedTo, f.plan.Quarantine) || os.Rename(q.MovedTo, q.Path) != nil {
			t.Errorf("%s: cannot be restored from %s", script, q.MovedTo)
		}
		f.passes("true") // what the user puts back is theirs
	}
}

func TestQuarantineOnAnotherFileSystem(t *testing.T) {
	f := newFixture(t, nil)
	dir, err := os.MkdirTemp("/dev/shm", "s")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	f.plan.Quarantine = dir
	_, exit := f.run("mkdir -p .vscode/a && echo order > .vscode/a/f && ln -s a .vscode/link")
	if len(exit.Quarantined) != 1 || !wire.Within(exit.Quarantined[0].MovedTo, dir) || content(t, exit.Quarantined[0].MovedTo+"/link/f") != "order\n" {
		t.Fatalf("%+v", exit)
	}
	if got := f.passes("ls -A"); got != "readme\n" {
		t.Errorf("left behind: %s", got)
	}
}

func TestGitsOwnFilesAndDeniedNamesAreKept(t *testing.T) {
	testenv.Program(t, "git")
	f := newFixture(t, nil)
	f.passes("git init -q . && git add -A && git commit -qm first && git clone -q . copy && echo x > .env")
	f.passes("git worktree add -q tree && git -C tree status && git -C copy log")
	f.fails("echo x > copy/.git/hooks/pre-commit", "git config core.pager x", "echo x > tree/.git", "cat .env")
	if !exists(f.work + "/.env") {
		t.Error("a denied name was quarantined")
	}
}

func TestBlameAmongConcurrentCommands(t *testing.T) {
	f := newFixture(t, nil)
	s := f.session()
	if !s.try("echo order > .envrc") {
		t.Fatal("could not write")
	}
	f.passes("! echo more >> .envrc")
	if exit := s.end(); len(exit.Quarantined) != 1 || content(t, exit.Quarantined[0].MovedTo) != "order\n" {
		t.Errorf("%+v", exit)
	}
}

func TestFolderClosedByItsOwner(t *testing.T) {
	f := newFixture(t, map[string]string{"d/e/.env": secret})
	must(t, os.Chmod(f.work+"/d", 0))
	f.fails("chmod 755 d; cat d/e/.env")
	must(t, os.Chmod(f.work+"/d", 0o755))
}

func TestTreeTooDeepToIndex(t *testing.T) {
	f := newFixture(t, nil)
	deep := strings.Repeat(strings.Repeat("d", 190)+"/", 20)
	testenv.Write(t, f.work, map[string]string{deep + ".env": secret})
	f.fails("cat " + deep + ".env")
	f.passes("cat readme")
}

func TestChanged(t *testing.T) {
	f := newFixture(t, map[string]string{"old": "", "edited": "", "read": ""})
	_, exit := f.run("cat read; rm old; echo x >> edited; mkdir -p n/m; echo x > n/m/f; echo x > /tmp/private")
	for i, name := range exit.Changed {
		exit.Changed[i] = strings.TrimPrefix(name, f.work+"/")
	}
	if want := []string{"edited", "n", "n/m", "n/m/f", "old"}; !slices.Equal(exit.Changed, want) || exit.ChangedMore {
		t.Errorf("%+v", exit)
	}
}

func TestTwoSpacesCannotPassOffAPathAsTheHosts(t *testing.T) {
	first := newFixture(t, nil)
	second := *first
	maker := first.session()
	if !maker.try("echo order > .envrc") {
		t.Fatal("could not write")
	}
	remaker := second.session() // which finds the file there already
	maker.end()
	if !remaker.try("echo order > .envrc") {
		t.Fatal("could not write again")
	}
	if exit := remaker.end(); len(exit.Quarantined) != 1 || exists(first.work+"/.envrc") {
		t.Errorf("%+v", exit)
	}
}

func TestSaveInTwoStepsIsTheHosts(t *testing.T) {
	f := newFixture(t, repository())
	s := f.session()
	must(t, os.Rename(f.work+"/.envrc", f.work+"/.envrc~"))
	testenv.Write(t, f.work, map[string]string{".envrc": "saved"})
	if exit := s.end(); len(exit.Quarantined) > 0 || content(t, f.work+"/.envrc") != "saved" {
		t.Errorf("%+v", exit)
	}
}
