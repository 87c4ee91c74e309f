package sandbox

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/testing/testenv"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
)

func TestStatusAndSignalsPassThrough(t *testing.T) {
	f := newFixture(t, nil)
	if _, exit := f.run("exit 7"); exit.Code != 7 || exit.Signal != 0 {
		t.Errorf("%+v", exit)
	}
	if _, exit := f.run("kill -TERM $$"); exit.Code != -1 || exit.Signal != syscall.SIGTERM {
		t.Errorf("%+v", exit)
	}
	c := f.shell("trap 'exit 9' USR1; touch ready; while :; do sleep 0.1; done")
	p := f.start(c)
	eventually(t, "the trap is set", func() bool { return exists(f.work + "/ready") })
	must(t, p.Signal(syscall.SIGUSR1))
	if exit := f.wait(p); exit.Code != 9 {
		t.Errorf("%+v", exit)
	}
	if err := p.Signal(syscall.SIGUSR1); !errors.Is(err, os.ErrProcessDone) {
		t.Errorf("signalling an ended command: %v", err)
	}
}

var sleepers atomic.Int64

// sleeper returns a script that detaches a child, and a count of such children.
func sleeper() (script string, count func() int) {
	seconds := fmt.Sprintf("600.%d0%d", os.Getpid(), sleepers.Add(1))
	return "(setsid sleep " + seconds + " &); ", func() int { return countProcesses("sleep\x00" + seconds + "\x00") }
}

func countProcesses(cmdline string) (n int) {
	names, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, name := range names {
		if data, _ := os.ReadFile(name); string(data) == cmdline {
			n++
		}
	}
	return n
}

func TestNothingSurvives(t *testing.T) {
	for name, end := range map[string]func(*fixture, *Process){
		"exit":   func(f *fixture, _ *Process) { must(t, os.Remove(f.work+"/readme")) },
		"kill":   func(_ *fixture, p *Process) { p.Kill() },
		"close":  func(f *fixture, _ *Process) { must(t, f.space.Close()) },
		"keeper": func(f *fixture, _ *Process) { f.space.keeper.handle.Kill() },
	} {
		f := newFixture(t, nil)
		detach, count := sleeper()
		p := f.start(f.shell(detach + "touch ready; while test -e readme; do sleep 0.02; done"))
		eventually(t, "the child runs", func() bool { return count() == 1 && exists(f.work+"/ready") })
		end(f, p)
		exit, err := p.Wait()
		if count() != 0 {
			t.Errorf("%s: the child survived: %+v, %v", name, exit, err)
		}
		if (err != nil) != (name == "close" || name == "keeper") {
			t.Errorf("%s: %v", name, err)
		}
		if _, err := f.space.Start(f.shell("true")); name == "keeper" && !errors.Is(err, ErrStale) || name == "close" && !errors.Is(err, ErrClosed) {
			t.Errorf("%s: the next command: %v", name, err)
		}
	}
}

func TestNothingSurvivesTheHost(t *testing.T) {
	if script := os.Getenv("SANDBOX_TEST_HOST"); script != "" {
		f := fixtureIn(t, os.Getenv("SANDBOX_TEST_DIR"), nil)
		p := f.start(f.shell(script + "sleep 600"))
		fmt.Println(os.Getpid())
		f.wait(p)
	}
	f := newFixture(t, nil)
	detach, count := sleeper()
	host := exec.Command("/proc/self/exe", "-test.run=^TestNothingSurvivesTheHost$")
	host.Env = append(os.Environ(), "SANDBOX_TEST_HOST="+detach, "SANDBOX_TEST_DIR="+f.outside)
	out, err := host.StdoutPipe()
	must(t, err)
	must(t, host.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	pid, err := strconv.Atoi(strings.TrimSpace(line))
	must(t, err)
	eventually(t, "the child runs", func() bool { return count() == 1 })
	helpers := descendants(pid)
	must(t, host.Process.Kill())
	_ = host.Wait()
	eventually(t, "the child dies", func() bool { return count() == 0 })
	for _, pid := range helpers {
		eventually(t, "the helpers die", func() bool {
			cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			return len(cmdline) == 0
		})
	}
}

func descendants(pid int) (all []int) {
	names, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, name := range names {
		if status, _ := os.ReadFile(name); kernel.ProcField(status, "PPid") == int64(pid) {
			child := int(kernel.ProcField(status, "Pid"))
			all = append(append(all, child), descendants(child)...)
		}
	}
	return all
}

func killLauncher() {
	launcher.Lock()
	defer launcher.Unlock()
	launcher.handle.Kill()
}

func TestDeadHelpersAreReplaced(t *testing.T) {
	f := newFixture(t, nil)
	f.passes("echo kept > /tmp/f")
	killLauncher()
	f.space.idle[0].handle.Kill()
	newFixture(t, nil).passes("true")
	f.passes("grep kept /tmp/f")
}

func TestManyCommandsLeakNothing(t *testing.T) {
	f := newFixture(t, map[string]string{"sub/.env": secret, ".envrc": ""})
	newFixture(t, nil).passes("true") // so that the launcher and the poller are counted
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	count := func(pid int) int {
		fds, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		must(t, err)
		return len(fds)
	}
	mountsOf := func() string { return f.passes("wc -l < /proc/self/mountinfo") }
	fds, helpers, hostMounts := count(os.Getpid()), len(descendants(launcher.pid)), content(t, "/proc/self/mountinfo")
	mounts := mountsOf()

	var group errgroup.Group
	group.SetLimit(32)
	total := 1000
	if testing.Short() {
		total = 64
	}
	for i := range total {
		group.Go(func() error {
			var out bytes.Buffer
			c := f.shell("sleep 0.01 & cat")
			c.Stdin, c.Stdout = strings.NewReader(strconv.Itoa(i)), &out
			p, err := f.space.Start(c)
			if err != nil {
				return err
			}
			if exit, err := p.Wait(); err != nil || exit.Code != 0 || out.String() != strconv.Itoa(i) {
				return fmt.Errorf("command %d: %+v, %q: %w", i, exit, &out, err)
			}
			return nil
		})
		if i%50 == 0 {
			replace(t, f.work+"/sub/.env", secret)
		}
	}
	must(t, group.Wait())
	if got := mountsOf(); got != mounts {
		t.Errorf("the space had %s mounts, and now %s", mounts, got)
	}
	eventually(t, "only idle helpers are left", func() bool { return len(descendants(launcher.pid)) <= helpers+1+maxIdleRunners })
	must(t, f.space.Close())
	eventually(t, "the space's helpers are gone", func() bool { return len(descendants(launcher.pid)) <= helpers })
	if got := count(os.Getpid()); got > fds {
		t.Errorf("the host had %d descriptors, and now %d", fds, got)
	}
	if strings.Count(content(t, "/proc/self/mountinfo"), f.work) != strings.Count(hostMounts, f.work) {
		t.Error("a mount reached the host")
	}
}

// TestOtherSettings runs these tests again with an older Landlock, and as an
// ordinary user.
func TestOtherSettings(t *testing.T) {
	if testing.Short() {
		t.Skip("this is one of those runs, or -short was given")
	}
	newFixture(t, nil)
	dir, err := os.MkdirTemp("", "s")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	must(t, os.Chmod(dir, 0o777))
	must(t, exec.Command(testenv.Program(t, "install"), "-m755", fmt.Sprintf("/proc/%d/exe", os.Getpid()), dir+"/test").Run())
	again := func(t *testing.T, abi string, user *syscall.Credential) {
		t.Parallel()
		cmd := exec.Command(dir+"/test", "-test.short")
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: user}
		cmd.Env = []string{"PATH=/usr/bin:/bin", "CI=" + os.Getenv("CI"), "SANDBOX_TEST_ABI=" + abi, "GOCOVERDIR=" + dir}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
	}
	t.Run("Landlock 4", func(t *testing.T) { again(t, "4", nil) })
	if os.Getuid() == 0 {
		t.Run("ordinary user", func(t *testing.T) { again(t, "", &syscall.Credential{Uid: 65534, Gid: 65534}) })
	}
}
