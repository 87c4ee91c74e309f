package exectool

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func TestNoAuthorityNoCommand(t *testing.T) {
	f := newFixture(t, nil)
	ended, done, err := f.Guard.Delegate(f.writer(), "over", capability.Write("."), capability.Exec())
	must(t, err)
	done()
	for name, ctx := range map[string]context.Context{
		"no token": t.Context(), "no exec": f.Context(capability.Write(".")), "ended": ended,
		"another verifier's": newFixture(t, nil).writer(),
	} {
		before := len(f.Records(provenance.Filter{Decision: provenance.Denied}))
		if err := f.shell(ctx, "touch ran").Run(); !errors.Is(err, capability.ErrDenied) || f.exists("ran") {
			t.Errorf("%s: %v", name, err)
		}
		if len(f.Records(provenance.Filter{Decision: provenance.Denied})) != before+1 {
			t.Errorf("%s: the denial was not logged once", name)
		}
	}
}

func TestLog(t *testing.T) {
	f := newFixture(t, nil)
	cmd := f.shell(f.writer(), "printf out; echo $KEY >&2; echo x > made; rm readme; exit 3")
	cmd.Env = []string{"KEY=" + secret}
	out, err := cmd.Output()
	exit, ok := errors.AsType[*ExitError](err)
	if !ok || exit.ExitCode != 3 || string(out) != "out" || string(exit.Stderr) != secret+"\n" || err.Error() != "exit status 3" {
		t.Fatalf("%v, %q", err, out)
	}
	program, err := os.ReadFile(cmd.Result.Program)
	must(t, err)
	records := f.Records(provenance.Filter{Tool: "exec"})
	if len(records) != 2 {
		t.Fatalf("logged %+v", records)
	}
	intent, outcome := records[0], records[1].Outcome
	if e := intent.Effects[0]; e.Target != cmd.Result.Program || e.Digest != provenance.Digest(program) || !strings.Contains(string(intent.Args), "printf out") {
		t.Errorf("the intent is %+v", intent)
	}
	if *outcome.Exit != 3 || outcome.Digest != provenance.Digest(out) || !slices.Equal(outcome.Changed, []string{f.work + "/made", f.work + "/readme"}) {
		t.Errorf("the outcome is %+v", outcome)
	}
	if strings.Contains(f.bare("cat "+f.LogDir()+"/*.jsonl"), secret) {
		t.Error("a variable's value is in the log")
	}
}

func TestIntentIsLoggedFirst(t *testing.T) {
	f := newFixture(t, nil)
	ctx := f.writer()
	f.passes(ctx, "true")
	must(t, f.Log.Close())
	if err := f.shell(ctx, "touch ran").Run(); !errors.Is(err, capability.ErrDenied) || f.exists("ran") {
		t.Errorf("with the log closed: %v", err)
	}
}

func TestDeniedAndMissingPrograms(t *testing.T) {
	f := newFixture(t, map[string]string{"plain": "", ".env": "#!/bin/sh\n"})
	f.bare("cp /bin/true $OUTSIDE/tool && cp /bin/true own && chmod +x .env && ln -s /bin/ls cat && echo '#!/nowhere' > script && chmod +x script")
	t.Setenv("PATH", f.work+":"+os.Getenv("PATH"))
	anything, few := f.writer(), f.Context(capability.Write("."), capability.Programs("sh", "cat"), capability.Request{Toolchains: []string{}})
	for _, c := range []struct {
		ctx     context.Context
		program string
		want    error
	}{
		{anything, "./own", nil}, {few, "sh", nil},
		{anything, "no-such-program", exec.ErrNotFound}, {few, "no-such-program", exec.ErrNotFound},
		{anything, "./absent", exec.ErrNotFound}, {anything, "/no/such/program", exec.ErrNotFound},
		{anything, "./plain", fs.ErrPermission}, {anything, "./script", fs.ErrNotExist},
		{anything, f.outside + "/tool", capability.ErrDenied}, {anything, "./.env", capability.ErrDenied},
		{few, "ls", capability.ErrDenied}, {few, "./cat", capability.ErrDenied}, {few, "./own", capability.ErrDenied},
	} {
		err := f.runner.Command(c.ctx, c.program).Run()
		if !errors.Is(err, c.want) || errors.Is(err, capability.ErrDenied) && errors.Is(err, exec.ErrNotFound) {
			t.Errorf("%s: got %v, want %v", c.program, err, c.want)
		}
	}
	f.passes(few, "/bin/cat readme")
	f.passes(anything, "ls && ./own")
	f.fails(few, "ls", "./own")
}

func TestEnvironment(t *testing.T) {
	f := newFixture(t, nil)
	t.Setenv("GRANTED", "yes")
	t.Setenv("WITHHELD", secret)
	ctx := f.Context(withTools(), capability.Env("GRANTED", "UNSET"))
	for _, env := range [][]string{{"ADDED=1"}, append(os.Environ(), "ADDED=1")} {
		cmd := f.runner.Command(ctx, "env")
		cmd.Env = env
		out, err := cmd.Output()
		must(t, err)
		got := strings.Split(string(out), "\n")
		if !slices.Contains(got, "GRANTED=yes") || !slices.Contains(got, "ADDED=1") || strings.Contains(string(out), secret) || strings.Contains(string(out), "UNSET") {
			t.Errorf("got %q", got)
		}
	}
}

func TestDir(t *testing.T) {
	f := newFixture(t, map[string]string{"sub/a": ""})
	ctx := f.writer()
	for dir, want := range map[string]error{"sub": nil, f.work + "/sub": nil, "/tmp": nil, "absent": fs.ErrNotExist, f.outside: capability.ErrDenied} {
		cmd := f.runner.Command(ctx, "pwd", "-P")
		cmd.Dir = dir
		if out, err := cmd.Output(); !errors.Is(err, want) || err == nil && string(out) != absolute(f.work, dir)+"\n" {
			t.Errorf("%s: %v, %q", dir, err, out)
		}
	}
}

func TestPipesAndSignals(t *testing.T) {
	f := newFixture(t, nil)
	cmd := f.shell(f.writer(), `read x; echo "got $x"; exec sleep 600`)
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	_, err = io.WriteString(in, "it\n")
	must(t, err)
	line := make([]byte, len("got it\n"))
	_, err = io.ReadFull(out, line)
	must(t, err)
	must(t, cmd.Signal(syscall.SIGTERM))
	rest, err := io.ReadAll(out)
	must(t, err)
	if err := cmd.Wait(); err == nil || cmd.Result.Signal != syscall.SIGTERM || cmd.Result.Status() != 143 || string(line)+string(rest) != "got it\n" {
		t.Errorf("%v, %+v, %q", err, cmd.Result, line)
	}
}

func TestTerminal(t *testing.T) {
	f := newFixture(t, nil)
	user, tty, err := pty.Open()
	must(t, err)
	defer func() { _, _ = user.Close(), tty.Close() }()
	t.Setenv("TERM", "vt100")
	cmd := f.shell(f.writer(), `test -t 0 && test -t 1 && printf $TERM && exec sleep 600`)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	must(t, cmd.Start())
	shown := make([]byte, len("vt100"))
	_, err = io.ReadFull(user, shown)
	must(t, err)
	_, err = user.WriteString("\x03")
	must(t, err)
	if err := cmd.Wait(); cmd.Result.Signal != syscall.SIGINT || string(shown) != "vt100" {
		t.Errorf("%v, %q", err, shown)
	}
}

func TestMisuse(t *testing.T) {
	f := newFixture(t, nil)
	ctx := f.writer()
	twice, negative, taken := f.shell(ctx, "true"), f.shell(ctx, "true"), f.shell(ctx, "true")
	must(t, twice.Run())
	negative.Limits.Memory, taken.Stdout = -1, io.Discard
	_, takenErr := taken.Output()
	_, backgroundErr := new(Cmd).Background()
	for name, err := range map[string]error{
		"twice": twice.Run(), "negative": negative.Run(), "taken": takenErr, "zero": new(Cmd).Run(), "zero job": backgroundErr,
		"wait": f.shell(ctx, "true").Wait(), "signal": f.shell(ctx, "true").Signal(os.Kill),
		"no name": f.runner.Command(ctx, "").Run(), "NUL": f.runner.Command(ctx, "true", "\x00").Run(),
		"no guard": New(nil, Config{}).Command(ctx, "true").Run(), "zero runner": new(Runner).Command(ctx, "true").Run(),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestTokensHaveTheirOwnSpaceAndCache(t *testing.T) {
	f := newFixture(t, map[string]string{"src/a": ""})
	parent := f.writer()
	child, done, err := f.Guard.Delegate(parent, "narrower", capability.Read("."), capability.Write("src"), capability.Exec())
	must(t, err)
	defer done()
	f.passes(child, "touch /tmp/mine ~/mine $XDG_CACHE_HOME/child src/b")
	f.passes(child, "ls /tmp/mine ~/mine")
	f.fails(child, "touch top")
	f.failsWith(parent, absent, "ls /tmp/mine", "ls ~/mine", "ls $XDG_CACHE_HOME/child")
	f.passes(parent, "touch $XDG_CACHE_HOME/parent")
	f.passes(f.writer(), "ls $XDG_CACHE_HOME/parent")
}

func TestWritletsOwnFilesAreOutOfReach(t *testing.T) {
	f := newFixture(t, map[string]string{"key.jwk": secret, "policy.yaml": ""}, func(c *tools.Config) {
		c.Hidden, c.ReadOnly = append(c.Hidden, c.Workspace+"/key.jwk"), []string{c.Workspace + "/policy.yaml"}
	})
	top := filepath.Dir(f.work)
	testenv.Write(t, top, map[string]string{"cache/file": secret})
	ctx := f.Context(capability.Write(filepath.Dir(top)), withTools())
	f.passes(ctx, "cat policy.yaml $OUTSIDE/file")
	f.fails(ctx, "cat key.jwk", "echo x > policy.yaml", "ls "+f.LogDir(), "cat ../cache/file")
	f.failsWith(ctx, denied, "mv "+f.State+" "+f.State+".moved")
}

func TestFinerGrantsAreReadOnlyWithNoSupervisor(t *testing.T) {
	ask := func(kind capability.Kind) capability.Request {
		return capability.Request{Write: []string{"."}, Limits: capability.Limits{Ask: []string{string(kind)}}}
	}
	f := newFixture(t, nil).inTier("kernel")
	f.runner.config.Accept = []string{"hidden", "readonly"}
	for name, requests := range map[string][]capability.Request{
		"edit": {capability.Edit(".")}, "one file": {capability.Write("readme")},
		"budget":    {capability.Write("."), capability.Budget(capability.FilesDeleted, 5)},
		"ask write": {ask(capability.EffectWrite)},
	} {
		cmd := f.shell(f.Context(append(requests, withTools())...), "cat readme && echo x > readme")
		out, err := cmd.Output()
		if err == nil || string(out) != "hello\n" || len(cmd.Result.ReadOnly) != 1 {
			t.Errorf("%s: %v, %q, %+v", name, err, out, cmd.Result)
		}
	}

}

func TestHostReplacesGrantedFolder(t *testing.T) {
	f := newFixture(t, map[string]string{"build/old": ""})
	ctx := f.Context(capability.Read("."), capability.Write("build"), withTools())
	f.passes(ctx, "touch build/a")
	f.bare("rm -r build && mkdir build")
	f.passes(ctx, "touch build/b")
	f.bare("rm -r build && ln -s $OUTSIDE build")
	if err := f.shell(ctx, "touch build/c").Run(); err == nil || !f.exists("build/file") || f.exists("build/c") {
		t.Errorf("after the folder became a link: %v", err)
	}
}
