package sandbox

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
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
		Rules: &Rules{State: testenv.Dir(t)},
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

// grant has the rules allow what the mounts do, but for any ".env" or "vault".
func (f *fixture) grant() {
	r := f.plan.Rules
	for _, m := range f.plan.Mounts {
		roots := []string{m.Path, disk.FolderRoot(m.Path)}
		if m.Path == "/" {
			roots = roots[1:]
		}
		r.Read.Roots = append(r.Read.Roots, roots...)
		if m.Write {
			r.Write.Roots = append(r.Write.Roots, roots...)
		}
	}
	r.Read.Exceptions = []capability.Exception{{Base: f.work, Pattern: ".env"}, {Base: f.work, Pattern: "vault"}}
	r.Write.Exceptions = r.Read.Exceptions
	r.Delete = r.Write
}

func (f *fixture) open() *Space {
	f.t.Helper()
	if f.space == nil {
		if f.plan.Rules != nil {
			f.grant()
		}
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

// passes runs a script that must succeed.
func (f *fixture) passes(script string) string {
	f.t.Helper()
	out, exit := f.run(script)
	if exit.Code != 0 {
		f.t.Fatalf("%s: %+v\n%s", script, exit, out)
	}
	return out
}

// fails runs scripts that must each work unconfined, and confined fail without showing the secret.
func (f *fixture) fails(scripts ...string) {
	f.t.Helper()
	for _, script := range scripts {
		testenv.WorksUnconfined(f.t, filepath.Dir(f.work), f.work, []string{"OUTSIDE=" + f.outside}, script)
	}
	f.failsWith("", scripts...)
}

// failsWith is for scripts that cannot be tried unconfined. The output must match a pattern.
func (f *fixture) failsWith(pattern string, scripts ...string) {
	f.t.Helper()
	for _, script := range scripts {
		out, exit := f.run(script)
		if exit.Code == 0 || strings.Contains(out, secret) || !regexp.MustCompile(pattern).MatchString(out) {
			f.t.Errorf("%s: status %d, output %q", script, exit.Code, out)
		}
	}
}

const (
	denied = "Permission denied|Operation not permitted|Read-only file system"
	absent = "No such file"
)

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
