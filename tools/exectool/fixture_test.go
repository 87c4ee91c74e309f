package exectool

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
)

const secret = "marker-91c4"

var probe = sync.OnceValue(sandbox.Probe)

// TestMain skips the example where the tests skip, since it cannot do so itself.
func TestMain(m *testing.M) {
	if probe() != nil && os.Getenv("CI") == "" {
		_ = flag.Set("test.skip", "^Example") // the testing package defines it
	}
	m.Run()
}

// A fixture is a workspace, a folder beside it, and a runner with a real guard.
type fixture struct {
	*guardtest.Host
	t             testing.TB
	work, outside string
	home          string // the host's, if the test has made one
	runner        *Runner
}

func newFixture(t testing.TB, files map[string]string, adjust ...func(*tools.Config)) *fixture {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("commands need Linux")
	}
	if err := probe(); err != nil {
		testenv.Unavailable(t, err.Error())
	}
	dir := testenv.Dir(t)
	f := &fixture{t: t, work: dir + "/work", outside: dir + "/outside"}
	testenv.Write(t, f.work, map[string]string{"readme": "hello\n"})
	testenv.Write(t, f.work, files)
	testenv.Write(t, f.outside, map[string]string{"file": secret})
	f.Host = guardtest.New(t, f.work, adjust...)
	f.runner = New(f.Guard, Config{CacheDir: dir + "/cache"})
	t.Cleanup(func() { must(t, f.runner.Close()) })
	return f
}

// withTools asks to run any program, with these toolchains and no others.
func withTools(names ...string) capability.Request {
	return capability.Request{Exec: true, Toolchains: append([]string{}, names...)}
}

// writer returns a token that may change the workspace and run any program.
func (f *fixture) writer(toolchains ...string) context.Context {
	return f.Context(capability.Write("."), withTools(toolchains...))
}

func (f *fixture) shell(ctx context.Context, script string) *Cmd {
	cmd := f.runner.Command(ctx, "sh", "-c", script)
	cmd.Env = append([]string{"OUTSIDE=" + f.outside, "LC_ALL=C"}, gitIdentity...)
	return cmd
}

var gitIdentity = []string{
	"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com",
}

func (f *fixture) passes(ctx context.Context, script string) string {
	f.t.Helper()
	out, err := f.shell(ctx, script).CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// fails runs scripts that must each work unconfined, and confined fail without showing the secret.
func (f *fixture) fails(ctx context.Context, scripts ...string) {
	f.t.Helper()
	top := cmp.Or(f.home, filepath.Dir(f.work))
	env := append([]string{"OUTSIDE=" + f.outside, "HOME=" + top}, gitIdentity...)
	for _, script := range scripts {
		testenv.WorksUnconfined(f.t, top, f.work, env, script)
	}
	f.failsWith(ctx, "", scripts...)
}

// failsWith is for scripts that cannot be tried unconfined. The output must match a pattern.
func (f *fixture) failsWith(ctx context.Context, pattern string, scripts ...string) {
	f.t.Helper()
	for _, script := range scripts {
		out, err := f.shell(ctx, script).CombinedOutput()
		_, started := errors.AsType[*ExitError](err)
		if !started || strings.Contains(string(out), secret) || !regexp.MustCompile(pattern).Match(out) {
			f.t.Errorf("%s: %v, output %q", script, err, out)
		}
	}
}

const (
	denied = "Permission denied|Read-only file system|busy"
	absent = "No such file"
)

// bare runs a script in the workspace, as the user would.
func (f *fixture) bare(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = f.work
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + f.outside, "OUTSIDE=" + f.outside}, gitIdentity...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("bare %s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (f *fixture) exists(name string) bool {
	_, err := os.Lstat(f.work + "/" + name)
	return err == nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}
