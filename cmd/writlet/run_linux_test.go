package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// An account runs programs as one user, with a home and a workspace of its own.
type account struct {
	t    *testing.T
	dir  string
	user *syscall.Credential
	env  []string
}

// accounts runs f as this user and, if that is root, as an ordinary one too.
func accounts(t *testing.T, f func(*testing.T, account)) {
	t.Run("this user", func(t *testing.T) { f(t, newAccount(t, nil)) })
	if os.Getuid() == 0 {
		t.Run("ordinary user", func(t *testing.T) { f(t, newAccount(t, &syscall.Credential{Uid: 65534, Gid: 65534})) })
	}
}

func newAccount(t *testing.T, user *syscall.Credential) account {
	dir := testenv.Dir(t)
	self, err := os.ReadFile("/proc/self/exe")
	// A process that another test forked meanwhile would hold the program open for writing.
	syscall.ForkLock.RLock()
	unlock := sync.OnceFunc(syscall.ForkLock.RUnlock)
	defer unlock()
	testenv.Write(t, dir, map[string]string{"bin/writlet": string(self), "home/notes": "outside",
		"work/.env": "KEY=hidden", "work/readme": "inside"})
	unlock()
	err = errors.Join(err, os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755),
		os.Chmod(dir+"/bin/writlet", 0o755))
	if user != nil && err == nil {
		err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			return errors.Join(err, os.Lchown(path, int(user.Uid), int(user.Gid)))
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	a := account{t: t, dir: dir, user: user}
	if out, status := a.run("writlet", "run", "true"); status != 0 {
		testenv.Unavailable(t, out)
	}
	return a
}

func (a account) command(name string, args ...string) *exec.Cmd {
	if name == "writlet" {
		name = a.dir + "/bin/writlet"
	}
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = a.dir+"/work", []string{"HOME=" + a.dir + "/home", "PATH=/usr/bin:/bin", "PRIVATE=host-only"}
	cmd.Env = append(cmd.Env, a.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: a.user, Setsid: true}
	return cmd
}

func (a account) run(name string, args ...string) (string, int) {
	cmd := a.command(name, args...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		a.t.Fatal(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

func (a account) expect(status int, pattern, name string, args ...string) {
	a.t.Helper()
	if out, got := a.run(name, args...); got != status || !regexp.MustCompile(pattern).MatchString(out) {
		a.t.Errorf("%s %q: status %d, want %d and output like %q:\n%s", name, args, got, status, pattern, out)
	}
}

func TestRunConfinesWithNoSetUp(t *testing.T) {
	testenv.Program(t, "git")
	testenv.Program(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "from the host")
	}))
	defer server.Close()
	accounts(t, func(t *testing.T, a account) {
		a.expect(0, "", "git", "init", "-q")
		a.expect(0, "^inside$", "writlet", "run", "--", "sh", "-c", "cp readme copy && cat copy")
		for script, effect := range map[string]string{
			"cat " + a.dir + "/home/notes":     "outside",
			"grep KEY .env":                    "KEY=hidden",
			"curl -fsS " + server.URL:          "from the host",
			"printenv PRIVATE":                 "host-only",
			"cat " + a.stateDir() + "/keys/*k": `"d":`,
			"echo planted > .git/hooks/pre-commit; cat .git/hooks/pre-commit": "planted",
		} {
			out, status := a.run("writlet", "run", "--", "sh", "-c", script)
			if status == 0 || strings.Contains(out, effect) {
				t.Errorf("confined, %q gave status %d: %s", script, status, out)
			}
			if _, err := os.Stat(a.dir + "/work/.git/hooks/pre-commit"); err == nil {
				t.Fatal("the hook is there")
			}
			a.expect(0, effect, "sh", "-c", script+" && rm -f .git/hooks/pre-commit")
		}

		a.expect(0, "grep KEY .env", "writlet", "log", "show")
		a.expect(0, "", "writlet", "log", "verify")
		id := a.tamper("KEY .env", "KEY .enw")
		a.expect(1, id, "writlet", "log", "verify")
	})
}

func (a account) stateDir() string { return a.dir + "/home/.local/state/writlet" }

// tamper changes the log, and returns the id of the record that it changed.
func (a account) tamper(old, replacement string) string {
	files, _ := filepath.Glob(a.stateDir() + "/log/*.jsonl")
	log, err := os.ReadFile(files[0])
	if err != nil {
		a.t.Fatal(err)
	}
	if err := os.WriteFile(files[0], bytes.Replace(log, []byte(old), []byte(replacement), 1), 0); err != nil {
		a.t.Fatal(err)
	}
	return string(regexp.MustCompile(`"id":"([^"]+)".*` + regexp.QuoteMeta(old)).FindSubmatch(log)[1])
}

func TestRunExitStatus(t *testing.T) {
	a := newAccount(t, nil)
	testenv.Write(t, a.dir, map[string]string{
		"ls.yaml": "files: {read: .}\nexec: {programs: [ls]}", "none.yaml": "files: {read: .}", "bad.yaml": "exce: {}",
		"brief.yaml": "exec: {programs: any, timeout: 1s}\nfiles: {read: .}",
		"ask.yaml":   "exec: {programs: any}\nfiles: {read: .}\nask: exec",
	})
	a.expect(7, "^$", "writlet", "run", "sh", "-c", "exit 7")
	a.expect(128+9, "", "writlet", "run", "sh", "-c", "kill -9 $$")
	a.expect(0, "readme", "writlet", "run", "-p", "../ls.yaml", "ls", "-p")
	a.expect(126, `denied: exec .*cat.*would pass with`, "writlet", "run", "-p", "../ls.yaml", "cat", "readme")
	a.expect(126, "denied: exec", "writlet", "run", "-p", "../none.yaml", "true")
	a.expect(126, "no terminal to ask on", "writlet", "run", "-p", "../ask.yaml", "true")
	a.expect(126, "permission denied", "writlet", "run", "./readme")
	a.expect(126, "directory", "writlet", "run", "./")
	a.expect(127, "no-such-program", "writlet", "run", "no-such-program")
	a.expect(127, "absent", "writlet", "run", "./absent")
	a.expect(125, `did you mean "exec"`, "writlet", "run", "-p", "../bad.yaml", "true")
	a.expect(125, "stopped", "writlet", "run", "-p", "../brief.yaml", "sleep", "600")
	a.expect(125, "home", "writlet", "run", "-C", "../home", "true")
	a.expect(125, "usage", "writlet", "run")
}

// start runs a script confined, and returns once it has said that it is ready.
func (a account) start(script string, flags ...string) (*exec.Cmd, io.WriteCloser, io.Reader) {
	cmd := a.command("writlet", append(append([]string{"run"}, flags...), "--", "sh", "-c", script)...)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		a.t.Fatal(err)
	}
	a.t.Cleanup(func() { _ = cmd.Process.Kill() })
	ready := make([]byte, len("ready\n"))
	if _, err := io.ReadFull(stdout, ready); err != nil || string(ready) != "ready\n" {
		rest, _ := io.ReadAll(stdout)
		a.t.Fatalf("it said %s%s", ready, rest)
	}
	return cmd, stdin, stdout
}

func TestRunPassesInputAndSignals(t *testing.T) {
	cmd, stdin, stdout := newAccount(t,
		nil).start(`trap 'read line; echo "got $line"; exit 3' TERM; echo ready; while :; do sleep 0.05; done 2>&-`)
	fmt.Fprintln(stdin, "input")
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	out, _ := io.ReadAll(stdout)
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 3 || string(out) != "got input\n" {
		t.Errorf("%v, and it said %q", cmd.ProcessState, out)
	}
}

func TestRunAsksOnTheTerminalWhileTheCommandWaits(t *testing.T) {
	testenv.Program(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "from the host")
	}))
	defer server.Close()
	a := newAccount(t, nil)
	testenv.Write(t, a.dir,
		map[string]string{"p.yaml": fmt.Sprintf("{exec: {programs: any}, net: {allow: %q}, ask: net}",
			server.Listener.Addr())})
	for answer, reached := range map[string]bool{"y\n": true, "n\n": false} {
		question, rest, status := a.onTerminal(answer, "run", "-p", "../p.yaml", "curl", "-fsS", "-m", "60", server.URL)
		if !strings.HasSuffix(question, "?") || !strings.Contains(question, server.Listener.Addr().String()) {
			t.Fatalf("it asked %q", question)
		}
		if (status == 0) != reached || strings.Contains(rest, "from the host") != reached {
			t.Errorf("after %q: status %d\n%s", answer, status, rest)
		}
	}
}

func TestInterruptWithdrawsTheQuestionOfACommand(t *testing.T) {
	a := newAccount(t, nil)
	testenv.Write(t, a.dir, map[string]string{"p.yaml": "{files: {write: .}, exec: {programs: any}, ask: fs.delete}"})
	for _, c := range []struct {
		keys   string
		status int
	}{{"\x03", 130}, {"y\n", 0}} {
		question, rest, status := a.onTerminal(c.keys, "run", "-p", "../p.yaml", "rm", "readme")
		if _, err := os.Stat(a.dir + "/work/readme"); status != c.status || (err != nil) != (c.status == 0) {
			t.Errorf("after %q: status %d, %v\n%s%s", c.keys, status, err, question, rest)
		}
	}
}

func TestAPersonMustNameAnotherProjectsStage(t *testing.T) {
	a := newAccount(t, nil)
	testenv.Write(t, a.dir, map[string]string{"other/file": ""})
	a.expect(0, "1 added", "writlet", "run", "-C", "../other", "--staged", "touch", "work")
	if said, _, status := a.onTerminal("", "staged", "discard"); status != 2 || !strings.Contains(said, "/other") {
		t.Errorf("status %d: %s", status, said)
	}
	a.expect(0, "1 added", "writlet", "staged", "list")
}

// onTerminal runs writlet, and types keys once it has asked a question.
func (a account) onTerminal(keys string, args ...string) (question, rest string, status int) {
	cmd := a.command("writlet", args...)
	terminal, err := pty.Start(cmd)
	if err != nil {
		a.t.Fatal(err)
	}
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	screen := bufio.NewReader(terminal)
	question, _ = screen.ReadString('?') // or all of it, if it asks nothing
	fmt.Fprint(terminal, keys)
	after, _ := io.ReadAll(screen)
	_, _ = cmd.Wait(), terminal.Close()
	return question, string(after), cmd.ProcessState.ExitCode()
}

func TestRevokeStopsACommandInAnotherProcess(t *testing.T) {
	a := newAccount(t, nil)
	testenv.Write(t, a.dir, map[string]string{"p.yaml": "files: {read: .}\nexec: {programs: any}"})
	a.expect(0, "", "sh", "-c",
		"w=../bin/writlet; $w key new ../k > ../k.pub && $w token issue -p ../p.yaml --holder ../k.pub > ../t")
	cmd, _, stdout := a.start("echo ready; sleep 600", "--token", "../t", "--key", "../k")
	a.expect(0, "revoked", "writlet", "token", "revoke", "../t")
	out, _ := io.ReadAll(stdout)
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 125 || !strings.Contains(string(out), "revoked") {
		t.Errorf("%v, and it said %q", cmd.ProcessState, out)
	}
	a.expect(125, "revoked", "writlet", "run", "--token", "../t", "--key", "../k", "true")
}
