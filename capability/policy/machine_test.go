//go:build unix

package policy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// A machine is a scratch folder that holds a workspace "ws" and a home "home".
type machine struct {
	*testing.T
	root, workspace string
}

// newMachine makes files. Contents of the form "-> target" make a link, and "@"
// stands for the scratch folder, here and in policies.
func newMachine(t *testing.T, files map[string]string) *machine {
	m := &machine{T: t, root: testenv.Dir(t), workspace: "ws"}
	m.make(map[string]string{"ws/README": "", "home/notes": "", "out/data": ""})
	m.make(files)
	t.Setenv("HOME", m.path("home"))
	for _, name := range []string{"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "CARGO_HOME", "RUSTUP_HOME"} {
		t.Setenv(name, "")
		if err := os.Unsetenv(name); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("GIT_CONFIG_SYSTEM", m.path("gitconfig"))
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.root, name) }

func (m *machine) make(files map[string]string) {
	m.Helper()
	for name, content := range files {
		content = strings.ReplaceAll(content, "@", m.root)
		err := os.MkdirAll(filepath.Dir(m.path(name)), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); err == nil && isLink {
			err = os.Symlink(target, m.path(name))
		} else if err == nil {
			err = os.WriteFile(m.path(name), []byte(content), 0o755)
		}
		if err != nil {
			m.Fatal(err)
		}
	}
}

func (m *machine) tryResolve(text string) (capability.Scope, error) {
	m.Helper()
	return parse(m, strings.ReplaceAll(text, "@", m.root)).Resolve(m.path(m.workspace))
}

func (m *machine) resolve(text string) capability.Scope {
	m.Helper()
	scope, err := m.tryResolve(text)
	if err != nil {
		m.Fatal(err)
	}
	return scope
}

// expect checks the access to paths: those of "r", "w" and "d" that are allowed.
// A trailing slash marks a folder.
func (m *machine) expect(scope capability.Scope, want map[string]string) {
	m.Helper()
	for name, access := range want {
		got := ""
		for i, kind := range []capability.Kind{capability.EffectRead, capability.EffectWrite, capability.EffectDelete} {
			if scope.CheckEffect(capability.Effect{Kind: kind, Target: disk.ToToken(m.path(name)),
				Dir: strings.HasSuffix(name, "/")}) == nil {
				got += "rwd"[i : i+1]
			}
		}
		if got != access {
			m.Errorf("%s: access is %q, want %q", name, got, access)
		}
	}
}

func (m *machine) wantError(err error, parts ...string) {
	m.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), strings.ReplaceAll(part, "@", m.root)) {
			m.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func (m *machine) git(dir string, args ...string) {
	m.Helper()
	settings := []string{
		"-C", m.path(dir), "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c",
		"protocol.file.allow=always",
	}
	if out, err := exec.Command(testenv.Program(m, "git"), append(settings, args...)...).CombinedOutput(); err != nil {
		m.Fatalf("git %v: %v\n%s", args, err, out)
	}
}

func (m *machine) gitInit(dir string) {
	m.Helper()
	m.git(".", "init", "-q", dir)
	m.git(dir, "commit", "-q", "--allow-empty", "-m", "First")
}
