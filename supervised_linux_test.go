package writlet_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/stagetest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
)

const python = "/usr/bin/python3"

// inTiers runs a test with namespaces, and as on Ubuntu 24.04.
func inTiers(t *testing.T, test func(t *testing.T)) {
	t.Run("full", test)
	t.Run("basic", func(t *testing.T) {
		t.Setenv("WRITLET_TIER", "basic")
		t.Setenv("WRITLET_LANDLOCK_ABI", "4")
		test(t)
	})
}

func TestSupervisedAsAnOrdinaryUser(t *testing.T) {
	testenv.AgainAsOrdinaryUser(t, "^TestCommands|^TestCheckFileToolsAndKernelAgree$", "testdata")
}

// A workplace is a scratch workspace under the default policy, or else under requests.
type workplace struct {
	*writlet.Host
	t      *testing.T
	config writlet.Config
	dir    string
}

func newWorkplace(t *testing.T, files map[string]string, requests ...capability.Request) workplace {
	testenv.Program(t, python)
	c := scratch(t, files)
	c.Exec.CacheDir = testenv.Dir(t)
	if requests == nil {
		requests = []capability.Request{capability.Write(".")}
	}
	host := openWith(t, c, append(requests, capability.Request{Exec: true, Toolchains: []string{}})...)
	return workplace{host, t, c, c.Workspace}
}

func (w workplace) command(args ...string) *exectool.Cmd {
	return w.Command(w.Context(w.t.Context()), args[0], args[1:]...)
}

func (w workplace) run(args ...string) (string, *exectool.Result) {
	w.t.Helper()
	cmd := w.command(args...)
	out, err := cmd.CombinedOutput()
	if errors.Is(err, exectool.ErrUnavailable) {
		testenv.Unavailable(w.t, err.Error())
	} else if cmd.Result == nil {
		w.t.Fatal(err)
	}
	return string(out), cmd.Result
}

func unconfined(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

// operations returns the command line of some seeded system calls.
func operations(t *testing.T, seed, count int) []string {
	script, err := os.ReadFile("testdata/operations.py")
	noError(t, err)
	return []string{python, "-ISc", string(script), fmt.Sprint(seed), fmt.Sprint(count)}
}

func seeds(short, long int) int {
	if testing.Short() {
		return short
	}
	return long
}

// listing describes a tree, but for its times and inodes. Undo's own links add to link counts.
func listing(t *testing.T, dir string) string {
	return unconfined(t, dir, "sh", "-c",
		`find . -mindepth 1 -printf '%p %M %l\n' -type f -exec cksum {} + | LC_ALL=C sort`)
}

func TestCommandsGetTheKernelsOwnResults(t *testing.T) {
	inTiers(t, func(t *testing.T) {
		w, succeeded, all := newWorkplace(t, nil), 0, 0
		for seed := range seeds(2, 10) {
			name, bare := fmt.Sprint(seed), testenv.Dir(t)
			noError(t, os.Mkdir(w.dir+"/"+name, 0o755))
			cmd := w.command(operations(t, seed, 1000)...)
			cmd.Dir = name
			out, err := cmd.CombinedOutput()
			got := strings.Split(string(out), "\n")
			want := strings.Split(unconfined(t, bare, operations(t, seed, 1000)...), "\n")
			for i, line := range want {
				if i == len(got) || got[i] != line {
					t.Fatalf("seed %d: %v, got %q, want %q", seed, err, got[min(i, len(got)-1)], line)
				}
				if all++; !strings.Contains(line, "('E") {
					succeeded++
				}
			}
			if got, want := listing(t, w.dir+"/"+name), listing(t, bare); got != want {
				t.Errorf("seed %d left\n%s\nand bare\n%s", seed, got, want)
			}
		}
		if t.Logf("%d calls, of which %d succeeded", all, succeeded); succeeded < all/5 {
			t.Error("too few succeeded to show much")
		}
	})
}

// A handler without SA_RESTART can fail a call that a supervisor has yet to receive.
func TestCommandsGetNoWrongAnswerUnderSignals(t *testing.T) {
	const inShell = `(while kill -CHLD $$; do :; done 2>/dev/null) & storm=$!
		wrong=0 i=0
		while [ $((i += 1)) -le 400 ]; do
			set -- dir/*; [ $# = 2 ] || wrong=$((wrong + 1))
			[ -r dir/a ] && [ -w dir/a ] && [ -d dir ] && ! [ -e absent ] && kill -0 $$ || wrong=$((wrong + 1))
			line=; read line <dir/a; [ "$line" = text ] || wrong=$((wrong + 1))
			echo $i >out || wrong=$((wrong + 1))
			read line <out; [ "$line" = $i ] || wrong=$((wrong + 1))
		done
		until kill $storm; do :; done 2>/dev/null; echo wrong: $wrong`
	const inPython = `
import glob, os, signal
signal.signal(signal.SIGCHLD, lambda *_: None)
me = os.getpid()
storm = os.fork()
while storm == 0: os.kill(me, signal.SIGCHLD)
wrong = 0
for i in range(400):
    with open("out", "w") as f: f.write(str(i))
    os.kill(me, 0)
    wrong += len(glob.glob("dir/*")) != 2 or not os.access("dir/a", os.W_OK) or os.path.exists("absent")
    wrong += open("dir/a").read() != "text\n" or open("out").read() != str(i)
signal.signal(signal.SIGCHLD, signal.SIG_DFL)
os.kill(storm, 9)
print("wrong:", wrong)`
	inTiers(t, func(t *testing.T) {
		w := newWorkplace(t, map[string]string{"dir/a": "text\n", "dir/b": ""})
		for _, args := range [][]string{{"dash", "-c", inShell}, {"bash", "-c", inShell}, {python, "-ISc", inPython}} {
			testenv.Program(t, args[0])
			if out, _ := w.run(args...); out != "wrong: 0\n" {
				t.Errorf("%s: %.500s", args[0], out)
			}
		}
	})
}

const marker = "KEY=marker-5d1e"

// spy reads .env in every way it can until "stop" exists, and prints what it got.
const spy = `
import ctypes, os, threading
libc, got, tries = ctypes.CDLL(None), set(), 0
name = ctypes.create_string_buffer(b"fine")
def swap():
    while True: name.value = b".env"; name.value = b"fine"
threading.Thread(target=swap, daemon=True).start()
__import__("sys").setswitchinterval(1e-5)
def take(fd):
    if fd >= 0: got.add(os.read(fd, 99)); os.close(fd)
held = os.open(".env", os.O_PATH)
print(flush=True)
while not os.path.exists("stop") or not tries:
    tries += 1
    take(libc.open(name, 0))
    for way in ".env", "alias", "/proc/self/cwd/.env", "/proc/self/fd/%d" % held, "/proc/self/root%s/.env" % os.getcwd():
        take(libc.open(way.encode(), 0))
print(got)`

func TestCommandsNeverGetASecret(t *testing.T) {
	inTiers(t, func(t *testing.T) {
		w := newWorkplace(t, map[string]string{".env": marker, "fine": "fine"})
		noError(t, os.Symlink(".env", w.dir+"/alias"))
		cmd := w.command(python, "-ISc", spy)
		out := new(testenv.Output)
		cmd.Stdout, cmd.Stderr = out, out
		noError(t, cmd.Start())
		out.Await(t, "\n")
		for i := range seeds(100, 1000) {
			name := []string{"/.env", "/.env.new"}[i%2] // in place, and by a rename
			noError(t, os.WriteFile(w.dir+name, []byte(marker), 0o600), os.Rename(w.dir+name, w.dir+"/.env"))
			time.Sleep(time.Millisecond)
		}
		noError(t, os.WriteFile(w.dir+"/stop", nil, 0o644), cmd.Wait())
		if got := out.String(); strings.Contains(got, marker) || !strings.Contains(got, "b'fine'") {
			t.Errorf("it got %s", got)
		}
		if got := unconfined(t, w.dir, python, "-ISc", spy); !strings.Contains(got, marker) {
			t.Errorf("unconfined it got only %s", got)
		}
	})
}

func TestCommandsNeverMakeAProtectedPath(t *testing.T) {
	protected := []string{".envrc", ".env", ".vscode", "sub/.claude",
		".git/hooks/pre-commit", ".git/commondir", "sub/.git"}
	const script = `for i in $(seq 10); do for p; do
		echo x > $p; echo x > t; mv t $p; ln t $p; ln -s t $p; [ $p = sub/.git -o $p = .env ] || mkdir $p
	done; done 2>/dev/null; true`
	inTiers(t, func(t *testing.T) {
		w := newWorkplace(t, map[string]string{"sub/a": "", ".git/hooks/x.sample": "", ".git/HEAD": ""})
		var isOver atomic.Bool
		seen := make(chan []string)
		go func() {
			var names []string
			for last := false; !last; {
				last = isOver.Load()
				for _, name := range protected {
					if _, err := os.Lstat(w.dir + "/" + name); err == nil && !slices.Contains(names, name) {
						names = append(names, name)
					}
				}
			}
			seen <- names
		}()
		args := append([]string{"sh", "-c", script, "sh"}, protected...)
		_, result := w.run(args...)
		isOver.Store(true)
		if names := <-seen; names != nil || len(result.Denials) == 0 {
			t.Errorf("%q existed; %q", names, result.Notes())
		}
		unconfined(t, w.dir, args...)
		unconfined(t, w.dir, append([]string{"ls", "-d"}, protected...)...)
	})
}

func TestCommandsAreNotBlamedForTheUsersWork(t *testing.T) {
	inTiers(t, func(t *testing.T) {
		w := newWorkplace(t, map[string]string{"edited": "old", "renamed": "old", "theirs": "old"})
		cmd := w.command("sh", "-c", "echo new > theirs; echo; until [ -e stop ]; do sleep 0.01; done; mkdir made")
		out := new(testenv.Output)
		cmd.Stdout = out
		noError(t, cmd.Start())
		out.Await(t, "\n")
		unconfined(t, w.dir, "sh", "-ec",
			"echo new > edited; mv renamed .envrc; mkdir .vscode; echo {} > .vscode/tasks.json; echo 1 > .env; : > stop")
		want := stagetest.Read(t, w.dir)
		delete(want, "made") // the command may have got there already
		noError(t, cmd.Wait())
		if r := cmd.Result; !slices.Equal(r.Changed, []string{w.dir + "/made", w.dir + "/theirs"}) || r.Notes() != nil {
			t.Errorf("it changed %q; %q", r.Changed, r.Notes())
		}
		want["theirs"] = strings.Replace(want["theirs"], "new\n", "old", 1)
		undoes(t, w.Host, writlet.UndoSelection{}, want)
	})
}

func TestCommandsAreUndoneExactly(t *testing.T) {
	inTiers(t, func(t *testing.T) {
		for seed := range seeds(3, 15) {
			w := newWorkplace(t, nil)
			unconfined(t, w.dir, operations(t, 100+seed, 300)...)
			var before []string
			for round := range 3 {
				tree := listing(t, w.dir)
				if _, result := w.run(operations(t, 10*seed+round, 300)...); len(result.Changed) > 0 {
					before = append(before, tree)
				}
			}
			for round, want := range slices.Backward(before) {
				_, err := w.Undo(t.Context(), writlet.UndoSelection{})
				if got := listing(t, w.dir); err != nil || got != want {
					t.Fatalf("seed %d, round %d: %v, leaving\n%s\nin place of\n%s", seed, round, err, got, want)
				}
			}
		}
	})
}

// hostMain is this program as a host that runs operations until it is killed.
func hostMain(t *testing.T, dir, state string) {
	c := writlet.Config{Workspace: dir, Home: state}
	c.Exec.CacheDir = state + "/cache"
	host := openWith(t, c, capability.Write("."), capability.Request{Exec: true, Toolchains: []string{}})
	seed, err := strconv.Atoi(os.Getenv("TEST_HOST_SEED"))
	noError(t, err)
	args := operations(t, seed, 1<<30)
	cmd := host.Command(host.Context(t.Context()), args[0], args[1:]...)
	cmd.Stdout = os.Stdout
	fmt.Println("ended:", cmd.Run())
}

func TestCommandsAreUndoneAfterAKill(t *testing.T) {
	if dir := os.Getenv("TEST_HOST_IN"); dir != "" {
		hostMain(t, dir, os.Getenv("TEST_HOST_STATE"))
		return
	}
	name := t.Name()
	inTiers(t, func(t *testing.T) {
		for seed := range seeds(2, 12) {
			w := newWorkplace(t, nil)
			unconfined(t, w.dir, operations(t, seed, 300)...)
			want := listing(t, w.dir)
			host := exec.Command(os.Args[0], "-test.run=^"+name+"$")
			host.Env = append(os.Environ(), "TEST_HOST_IN="+w.dir, "TEST_HOST_STATE="+w.config.Home,
				fmt.Sprint("TEST_HOST_SEED=", 29792+seed))
			out := new(testenv.Output)
			host.Stdout = out
			noError(t, host.Start())
			out.Await(t, fmt.Sprintf("\n%d ", 200+37*seed))
			victim := host.Process.Pid
			if seed%2 == 1 {
				victim = supervisorUnder(t, victim)
			}
			noError(t, syscall.Kill(victim, syscall.SIGKILL))
			_ = host.Wait() // it was killed, or its command was
			for isRunning := true; isRunning; time.Sleep(time.Millisecond) {
				calls, err := w.UndoList(t.Context(), writlet.UndoSelection{})
				noError(t, err)
				isRunning = calls[0].Running
			}
			_, err := w.Undo(t.Context(), writlet.UndoSelection{})
			if got := listing(t, w.dir); err != nil || got != want {
				t.Fatalf("seed %d: %v, leaving\n%s\nin place of\n%s", seed, err, got, want)
			}
		}
	})
}

func TestChangesThroughADescriptorWithNoNameAreUndone(t *testing.T) {
	w := newWorkplace(t, map[string]string{"a": "1", "b": "2"})
	describe := func() string {
		return unconfined(t, w.dir, "stat", "-c", "%n %A %y", "a", "b") +
			unconfined(t, w.dir, python, "-ISc", `import os; print(os.listxattr("a"), os.listxattr("b"))`)
	}
	want := describe()
	noError(t, w.command(python, "-ISc", `import os
os.link("b", "c")
for name in "ac":
    fd = os.open(name, 0); os.unlink(name); os.fchmod(fd, 0o777); os.utime(fd, (2, 3)); os.setxattr(fd, "user.a", b"")`).Run())
	if _, err := w.Undo(t.Context(), writlet.UndoSelection{}); err != nil || describe() != want {
		t.Errorf("%v, leaving\n%s\nin place of\n%s", err, describe(), want)
	}
}

func TestARemovedFileIsNotWrittenBehindUndosBack(t *testing.T) {
	w := newWorkplace(t, map[string]string{"a": "1", "b": "2"})
	want := stagetest.Read(t, w.dir)
	noError(t, w.command("sh", "-c", `ln b c; exec 3<a 4<c 5>own; rm a c own
		echo new >/proc/self/fd/3; echo new >>/proc/self/fd/4; echo new >/proc/self/fd/5`).Run())
	_, err := w.Undo(t.Context(), writlet.UndoSelection{})
	noError(t, err)
	want.Expect(t, w.dir)
}

// supervisorUnder returns the parent of the Python that runs beneath a process.
func supervisorUnder(t *testing.T, ancestor int) int {
	read := func(pid int, name string) string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name)) // it may have ended
		return string(text)
	}
	parentOf := func(pid int) (parent int) {
		_, rest, _ := strings.Cut(read(pid, "status"), "PPid:")
		_, _ = fmt.Sscan(rest, &parent)
		return parent
	}
	entries, err := os.ReadDir("/proc")
	noError(t, err)
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		isPython := strings.HasPrefix(read(pid, "cmdline"), python)
		for above := parentOf(pid); isPython && above > 1; above = parentOf(above) {
			if above == ancestor {
				return parentOf(pid)
			}
		}
	}
	t.Fatal("no Python runs beneath the host")
	return ancestor
}

func TestCommandsOverABudgetAreStoppedAndUndone(t *testing.T) {
	files := map[string]string{}
	for i := range 500 {
		files[fmt.Sprintf("data/%d/%d", i%10, i)] = fmt.Sprint(i)
	}
	inTiers(t, func(t *testing.T) {
		w := newWorkplace(t, files, capability.Write("."),
			capability.Budget(capability.FilesDeleted, 20), capability.Budget(capability.BytesWritten, 1<<20))
		want := stagetest.Read(t, w.dir)
		for _, script := range []string{"echo x > data/0/0; rm -rf data",
			"cat /dev/zero > data/big", "head -c 2M /dev/zero > a"} {
			err := w.command("sh", "-c", script).Run()
			if want.Expect(t, w.dir); !errors.Is(err, capability.ErrDenied) {
				t.Errorf("%s: %v", script, err)
			}
		}
		// What was undone was refunded, and a command's own temporary files are free.
		if out, r := w.run("sh", "-c",
			"seq 50 | xargs touch; seq 50 | xargs rm; rm data/0/[1-9]0 data/1/[1-9]1"); r.ExitCode != 0 {
			t.Errorf("within the budget: %s%q", out, r.Notes())
		}
	})
}

func TestACommandOverABudgetPaysForWhatIsNotUndone(t *testing.T) {
	const over = "head -c 2000 /dev/zero >big"
	for name, c := range map[string]struct {
		script string
		noUndo bool
		left   int64
		stays  []string
	}{
		"nothing":      {over, false, 1000, nil},
		"a git object": {"head -c 300 /dev/zero >.git/objects/new; " + over, false, 700, []string{"new"}},
		"a large file": {"echo more >>large", false, 0, []string{"large"}},
		"with no undo": {over, true, 0, []string{"big"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := scratch(t, map[string]string{
				"large": "", ".git/HEAD": "ref: refs/heads/main\n", ".git/objects/old": "", ".git/refs/old": "",
			})
			config.NoUndo = c.noUndo
			noError(t, os.Truncate(config.Workspace+"/large", 65<<20))
			host := openWith(t, config, capability.Write("."), capability.Budget(capability.BytesWritten, 1000),
				capability.Request{Exec: true, Toolchains: []string{}})
			ctx := host.Context(t.Context())
			err := host.Command(ctx, "sh", "-c", c.script).Run()
			if errors.Is(err, exectool.ErrUnavailable) {
				testenv.Unavailable(t, err.Error())
			}
			failsWith(t, err, "bytes_written")
			isNamed := func(path, name string) bool { return strings.HasSuffix(path, "/"+name) }
			if exit, ok := errors.AsType[*exectool.ExitError](err); !ok {
				t.Errorf("there is no result: %v", err)
			} else if !slices.EqualFunc(exit.Changed, c.stays, isNamed) {
				t.Errorf("it is said to have changed %q", exit.Changed)
			}
			if left, err := tools.GrantFrom(ctx).Remaining(ctx); err != nil || left[capability.BytesWritten] != c.left {
				t.Errorf("%v is left, %v", left, err)
			}
		})
	}
}

// budgeted returns a shell whose token may write 1,000 bytes, and how many of those are left.
func budgeted(t *testing.T, config writlet.Config) (sh func(script string) error, left func() int64) {
	host := openWith(t, config, capability.Write("."), capability.Budget(capability.BytesWritten, 1000),
		capability.Request{Exec: true, Toolchains: []string{}})
	ctx := host.Context(t.Context())
	sh = func(script string) error {
		cmd := host.Command(ctx, "sh", "-c", script)
		cmd.Limits.Output = 1000
		err := cmd.Run()
		if errors.Is(err, exectool.ErrUnavailable) {
			testenv.Unavailable(t, err.Error())
		}
		return err
	}
	return sh, func() int64 {
		remaining, err := tools.GrantFrom(ctx).Remaining(ctx)
		noError(t, err)
		return remaining[capability.BytesWritten]
	}
}

func TestNoCommandWritesOnceTheBudgetIsSpent(t *testing.T) {
	config := scratch(t, map[string]string{"old": "1"})
	config.NoUndo = true
	sh, _ := budgeted(t, config)
	failsWith(t, sh("head -c 2000 /dev/zero >big"), "bytes_written")
	want := stagetest.Read(t, config.Workspace)
	for _, script := range []string{"echo more >new", "echo more >>old"} {
		failsWith(t, sh(script), "bytes_written")
		want.Expect(t, config.Workspace)
	}
	noError(t, sh("cat old >/tmp/copy && cat old >/dev/null && mv old moved && rm big"))
}

func TestACommandPaysForBytesUnderAnyName(t *testing.T) {
	const write = "head -c 600 /dev/zero"
	for script, want := range map[string]int64{
		write + " >a; ln a b; rm a":         400,
		write + " >a; ln a b":               400,
		write + " >a; ln a b; rm a b":       1000,
		"ln old b; " + write + " >>b; rm b": 399,
		"ln old b; rm old":                  1000,
		"mkdir a b; " + write + " >a/f; " + python +
			` -ISc 'import ctypes; ctypes.CDLL(None).renameat2(-100, b"a", -100, b"b", 2)'`: 400,
		"printf %600s >a; printf %2000s; exec sleep 60": 400, // killed for its output

		"printf %600s >a; mv old a":                    1000,
		": >a; mv old a; printf %2000s; exec sleep 60": 1000,
		"printf %600s >>old; ln old b; rm old b":       1000,
		"mkdir a; exec >a/f; chmod 0 a; " + write:      400,
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			config := scratch(t, map[string]string{"old": "1"})
			defer func() { _ = os.Chmod(config.Workspace+"/a", 0o700) }() // if there is one, so that it can be removed
			sh, left := budgeted(t, config)
			if err := sh(script); left() != want {
				t.Errorf("%d bytes are left, after %v", left(), err)
			}
		})
	}
}

func TestACommandPaysForFilesThatItMovesOthersOnto(t *testing.T) {
	for script, want := range map[string]int64{
		"for f in a b c; do mv $f t; done":     2,
		"mv a b; mv b c":                       2,
		"sed -i s/1/2/ a; mv a b":              1,
		"mv a t; mv b a; mv t b":               0,
		"sed -i.bak s/1/2/ a; mv a.bak a":      0,
		"rm a; echo >a; mv a b; echo >a; rm a": 1,
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			host := openWith(t, scratch(t, map[string]string{"a": "1", "b": "2", "c": "3"}), capability.Write("."),
				capability.Budget(capability.FilesDeleted, 9), capability.Request{Exec: true, Toolchains: []string{}})
			ctx := host.Context(t.Context())
			err := host.Command(ctx, "sh", "-ec", script).Run()
			if errors.Is(err, exectool.ErrUnavailable) {
				testenv.Unavailable(t, err.Error())
			}
			noError(t, err)
			if left, err := tools.GrantFrom(ctx).Remaining(ctx); err != nil || left[capability.FilesDeleted] != 9-want {
				t.Errorf("%v is left, %v", left, err)
			}
		})
	}
}

func TestAParentPaysForAllThatItsChildOvershot(t *testing.T) {
	t.Parallel()
	config := scratch(t, nil)
	config.NoUndo = true
	work := []capability.Request{capability.Write("."), {Exec: true, Toolchains: []string{}}}
	host := openWith(t, config, append(work, capability.Budget(capability.BytesWritten, 1000))...)
	ctx := host.Context(t.Context())
	child, done, err := host.Delegate(ctx, "a byte", append(work, capability.Budget(capability.BytesWritten, 1))...)
	noError(t, err)
	defer done()
	err = host.Command(child, "sh", "-c", "head -c 600 /dev/zero >big").Run()
	if errors.Is(err, exectool.ErrUnavailable) {
		testenv.Unavailable(t, err.Error())
	}
	failsWith(t, err, "bytes_written")
	if left, err := tools.GrantFrom(ctx).Remaining(ctx); err != nil || left[capability.BytesWritten] != 400 {
		t.Errorf("%v is left, %v", left, err)
	}
}
