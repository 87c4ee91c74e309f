package sandbox

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/writlet/writlet/internal/sandbox/wire"
	"github.com/writlet/writlet/internal/testing/testenv"
)

const secret = "marker-7f3a"

var probe = sync.OnceValue(Probe)

// A fixture is a workspace, a folder beside it that is not granted, and a plan.
type fixture struct {
	t             testing.TB
	work, outside string
	plan          Plan
	space         *Space
	ports         []uint16
}

func newFixture(t testing.TB, files map[string]string) *fixture {
	t.Helper()
	if err := probe(); err != nil {
		testenv.Unavailable(t, err.Error())
	}
	return fixtureIn(t, testenv.Dir(t), files)
}

func fixtureIn(t testing.TB, dir string, files map[string]string) *fixture {
	f := &fixture{t: t, work: dir + "/work", outside: dir + "/outside"}
	testenv.Write(t, f.work, map[string]string{"readme": "hello\n"})
	testenv.Write(t, f.work, files)
	testenv.Write(t, f.outside, map[string]string{"file": secret})
	f.plan = Plan{
		Mounts: []Mount{{Path: f.work, Write: true}}, Links: map[string]string{},
		Protect: f.protect, Quarantine: dir + "/quarantine",
	}
	f.plan.MaxLandlockABI, _ = strconv.Atoi(os.Getenv("SANDBOX_TEST_ABI"))
	for _, name := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/passwd"} {
		if target, err := os.Readlink(name); err == nil {
			f.plan.Links[name] = target
		} else {
			f.plan.Mounts = append(f.plan.Mounts, Mount{Path: name, Fixed: true})
		}
	}
	return f
}

func (f *fixture) protect(name string, _ bool) (Protection, bool) {
	switch base := filepath.Base(name); {
	case !wire.Within(name, f.work):
		return Unprotected, false
	case base == ".env" || base == "vault":
		return Hidden, false
	case base == ".envrc" || base == ".vscode" || strings.Contains(name, "/.git/") && (base == "hooks" || base == "config" || base == "commondir"):
		return ReadOnly, true
	}
	return Unprotected, true
}

func (f *fixture) open() *Space {
	f.t.Helper()
	if f.space == nil {
		space, err := Open(f.plan)
		if err != nil {
			f.t.Fatal(err)
		}
		f.space = space
		f.t.Cleanup(func() { _ = space.Close() })
	}
	return f.space
}

func (f *fixture) shell(script string) Command {
	return Command{
		Args: []string{"sh", "-c", script}, Dir: f.work, Ports: f.ports,
		Env: []string{
			"PATH=/usr/bin:/bin", "HOME=" + Home, "OUTSIDE=" + f.outside, "LC_ALL=C",
			"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com",
		},
	}
}

func (f *fixture) start(c Command) *Process {
	f.t.Helper()
	p, err := f.open().Start(c)
	if err != nil {
		f.t.Fatal(err)
	}
	return p
}

func (f *fixture) wait(p *Process) Exit {
	f.t.Helper()
	exit, err := p.Wait()
	if err != nil {
		f.t.Fatal(err)
	}
	return exit
}

func (f *fixture) runCommand(c Command) (string, Exit) {
	f.t.Helper()
	var out bytes.Buffer
	c.Stdout, c.Stderr = &out, &out
	exit := f.wait(f.start(c))
	return out.String(), exit
}

func (f *fixture) run(script string) (string, Exit) {
	f.t.Helper()
	return f.runCommand(f.shell(script))
}

// passes runs a script that must succeed and leave nothing to quarantine.
func (f *fixture) passes(script string) string {
	f.t.Helper()
	out, exit := f.run(script)
	if exit.Code != 0 || len(exit.Quarantined) > 0 {
		f.t.Fatalf("%s: %+v\n%s", script, exit, out)
	}
	return out
}

// fails runs scripts that must each fail without showing the secret.
func (f *fixture) fails(scripts ...string) {
	f.t.Helper()
	for _, script := range scripts {
		if out, exit := f.run(script); exit.Code == 0 || exit.Code == 127 || strings.Contains(out, secret) {
			f.t.Errorf("%s: status %d, output %q", script, exit.Code, out)
		}
	}
}

// A session is a shell that stays running between a test's steps.
type session struct {
	*Process
	t   testing.TB
	in  *os.File
	out *bufio.Reader
}

func (f *fixture) session() *session {
	f.t.Helper()
	c := f.shell("exec sh")
	stdin, in := pipe(f.t)
	out, stdout := pipe(f.t)
	c.Stdin, c.Stdout, c.Stderr = stdin, stdout, stdout
	return &session{f.start(c), f.t, in, bufio.NewReader(out)}
}

// try reports whether a line of script succeeds.
func (s *session) try(script string) bool {
	s.t.Helper()
	_, err := io.WriteString(s.in, "("+script+") >/dev/null 2>&1; echo $?\n")
	must(s.t, err)
	line, err := s.out.ReadString('\n')
	must(s.t, err)
	return line == "0\n"
}

func (s *session) end() Exit {
	s.t.Helper()
	must(s.t, s.in.Close())
	exit, err := s.Wait()
	must(s.t, err)
	return exit
}

func pipe(t testing.TB) (r, w *os.File) {
	r, w, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func content(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	must(t, err)
	return string(data)
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}

// replace saves a file as editors and git do.
func replace(t testing.TB, name, content string) {
	t.Helper()
	must(t, os.WriteFile(name+".lock", []byte(content), 0o644))
	must(t, os.Rename(name+".lock", name))
}
