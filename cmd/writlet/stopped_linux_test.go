package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/writlet/writlet/internal/testing/testenv"
)

// A stoppable is a host that a test sends signals to.
type stoppable struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
}

func (a account) startHost(line string) *stoppable {
	h := &stoppable{Cmd: a.command("sh", "-c", "exec "+line), t: a.t}
	h.Stdout, h.Stderr = &h.stdout, &h.stderr
	if err := h.Start(); err != nil {
		a.t.Fatal(err)
	}
	a.t.Cleanup(func() { _, _ = h.Process.Kill(), h.Wait() })
	return h
}

func (h *stoppable) signal(sig syscall.Signal) {
	if err := h.Process.Signal(sig); err != nil {
		h.t.Fatal(err)
	}
}

// ends continues the host, which must then fail for this reason.
func (h *stoppable) ends(reason string) {
	h.t.Helper()
	h.signal(syscall.SIGCONT)
	defer time.AfterFunc(time.Minute, func() { _ = h.Process.Kill() }).Stop()
	exited, ok := errors.AsType[*exec.ExitError](h.Wait())
	if !ok || exited.ExitCode() != statusRunFailed || !strings.Contains(h.stderr.String(), reason) {
		h.t.Errorf("%v, and it said %q", h.ProcessState, &h.stderr)
	}
}

func TestAStoppedHostsCommandStopsToo(t *testing.T) {
	t.Parallel()
	inModes(t, confined, func(t *testing.T, a account, m mode) {
		testenv.Write(t, a.dir, map[string]string{"p.yaml": "{files: {write: .}, exec: {programs: any}}"})
		a.expect(0, "", "sh", "-ec", `w=../bin/writlet
			$w key new ../k >../k.pub; $w token issue -p ../p.yaml --holder ../k.pub >../t`)
		k := newTicker(t)
		host := a.startHost(m.prefix("--token ../t --key ../k") + "setsid -w " + k.command("/dev/stdout"))
		k.runs()
		host.signal(syscall.SIGSTOP)
		k.stops()
		host.signal(syscall.SIGCONT)
		k.runs()

		host.signal(syscall.SIGSTOP)
		written := k.stops()
		a.expect(0, "revoked", "writlet", "token", "revoke", "../t")
		host.ends("revoked")
		if got := strconv.Itoa(host.stdout.Len()); got != written {
			t.Errorf("it had written %s bytes when its token was revoked, and %s in the end", written, got)
		}
	})
}

func TestATimeLimitHoldsWhileTheHostIsStopped(t *testing.T) {
	t.Parallel()
	inModes(t, confined[:2], func(t *testing.T, a account, m mode) {
		testenv.Write(t, a.dir, map[string]string{"p.yaml": "{files: {write: .}, exec: {programs: any, timeout: 4s}}"})
		k := newTicker(t)
		host := a.startHost(m.prefix("-p ../p.yaml") + k.command("ticks"))
		k.runs()
		host.signal(syscall.SIGSTOP)
		k.stops()
		host.ends("time limit")
	})
}

func TestACommandThatResumesItselfIsKilled(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "gcc")
	// It sets its timers only when told to. On a busy machine a host can be late with a
	// lease, and would rightly have it killed before the test had found it.
	const source = `#include <signal.h>
#include <time.h>
#include <unistd.h>
static void arm(int sig) {
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
	/* One that repeats would not do: SIGSTOP can discard its signal, which ends it. */
	for (int i = 1; i < 600; i++) {
		timer_t timer;
		struct itimerspec once = {.it_value = {i / 20, i % 20 * 50000000}};
		if (timer_create(CLOCK_MONOTONIC, &event, &timer) || timer_settime(timer, 0, &once, 0)) _exit(1);
	}
}
int main(void) {
	signal(SIGUSR1, arm);
	while (write(1, ".", 1) == 1) usleep(20000);
}`
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"restless.c": source})
	gcc := exec.Command("gcc", "-o", dir+"/restless", dir+"/restless.c")
	if out, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	inModes(t, confined[:2], func(t *testing.T, a account, m mode) {
		if out, err := exec.Command("install", "-m755", dir+"/restless", a.dir+"/work").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		k := newTicker(t)
		k.program = "./restless"
		host := a.startHost(m.prefix() + "./restless " + k.name)
		k.runs()
		pid, _ := strconv.Atoi(path.Base(k.proc))
		command, err := os.FindProcess(pid)
		if err != nil {
			t.Fatal(err)
		}
		host.signal(syscall.SIGSTOP)
		written := k.stops()
		if err := command.Signal(syscall.SIGUSR1); err != nil {
			t.Fatal(err)
		}
		eventually(t, "the ticker has set its timers", func() bool {
			return k.written() != written || command.Signal(syscall.SIGCONT) != nil
		})
		k.ends()
		host.ends("resuming itself")
	})
}
