package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/testing/testenv"
)

const ctrlC, ctrlZ = "\x03", "\x1a"

// A console is an interactive shell on a terminal of its own.
type console struct {
	t        *testing.T
	terminal *os.File

	mu     sync.Mutex
	unread string
}

func (a account) console() *console {
	a.env = append(a.env, "PS1=prompt:", "TERM=dumb")
	shell := a.command(testenv.Program(a.t, "bash"), "--norc", "--noediting", "-i")
	shell.SysProcAttr.Setctty = true
	terminal, err := pty.StartWithAttrs(shell, &pty.Winsize{Rows: 24, Cols: 80}, shell.SysProcAttr)
	if err != nil {
		a.t.Fatal(err)
	}
	// With deadlines, closing it interrupts the read below and so hangs up.
	fd, err := unix.FcntlInt(terminal.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil || unix.SetNonblock(fd, true) != nil || terminal.Close() != nil {
		a.t.Fatal("the terminal cannot be set up: ", err)
	}
	c := &console{t: a.t, terminal: os.NewFile(uintptr(fd), "terminal")}
	a.t.Cleanup(func() { _, _, _ = c.terminal.Close(), shell.Process.Signal(syscall.SIGHUP), shell.Wait() })
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := c.terminal.Read(buffer)
			c.mu.Lock()
			c.unread += string(buffer[:n])
			c.mu.Unlock()
			if err != nil {
				return
			}
		}
	}()
	c.types("set -b\n", "prompt:.*prompt:|set -b.*prompt:")
	return c
}

// types sends keys, and waits until the screen has shown the pattern.
func (c *console) types(keys, pattern string) {
	c.t.Helper()
	fmt.Fprint(c.terminal, keys)
	want := regexp.MustCompile("(?s)" + pattern)
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		c.mu.Lock()
		shown := c.unread
		at := want.FindStringIndex(shown)
		if at != nil {
			c.unread = shown[at[1]:]
		}
		c.mu.Unlock()
		if at != nil {
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("after %q the screen shows %q, and not %q", keys, shown, pattern)
		}
	}
}

func (c *console) stopForeground() {
	raw, err := c.terminal.SyscallConn()
	if err != nil {
		c.t.Fatal(err)
	}
	var group uint32
	_ = raw.Control(func(fd uintptr) { group, err = unix.IoctlGetUint32(int(fd), unix.TIOCGPGRP) })
	if err != nil || group <= 1 || unix.Kill(-int(group), unix.SIGSTOP) != nil {
		c.t.Fatalf("group %d cannot be stopped: %v", group, err)
	}
}

// editor takes the screen and single keys, and gives them back when it is stopped.
const editor = `
import os, select, signal, sys, termios, tty
def enter():
    global modes
    termios.tcdrain(0)
    modes = termios.tcgetattr(0)
    tty.setcbreak(0)
    os.write(1, b'<enter>')
def leave():
    termios.tcsetattr(0, termios.TCSADRAIN, modes)
    os.write(1, b'<leave>')
def suspend(*_):
    leave()
    signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, suspend)
    enter()
def read():
    while not select.select([0], [], [], 0.05)[0]: pass # a handler runs only between calls
    return os.read(0, 1)
signal.signal(signal.SIGTSTP, suspend)
enter()
while (key := read()) != b'q':
    os.write(1, b'<key %s>' % key)
leave()
sys.exit(7)
`

func TestJobControlInAPipeline(t *testing.T) {
	t.Parallel()
	inModes(t, allModes, func(t *testing.T, a account, m mode) {
		c, k := a.console(), newTicker(t)
		c.types(m.prefix()+k.command("ticks")+" | cat\n", "")
		k.runs()
		c.types(ctrlZ, "Stopped.*prompt:")
		k.stops()
		c.types("bg\n", "&.*prompt:")
		k.runs()
		c.types("sleep 0.2\necho $((6*7)); jobs\n", `42\s+\[1\]\+ +Running.*prompt:`) // keys wait, and are the shell's
		c.types("fg\n", `\| cat`)
		k.runs()
		c.types(ctrlZ, "Stopped.*prompt:")
		k.stops()
		c.types("fg\n", `\| cat`)
		k.runs()
		c.types(ctrlC, "prompt:")
		k.ends()

		// One that ignores Ctrl-Z keeps its job running.
		c.types(m.prefix()+`sh -c 'trap "" TSTP; echo re""ady; read x; echo "got $x"' >out`+"\n", "")
		eventually(t, "it is ready", func() bool { out, _ := os.ReadFile(a.dir + "/work/out"); return len(out) > 0 })
		c.types(ctrlZ, `\^Z`)
		c.types("line\n", "prompt:")
		c.types("cat out\n", "got line")
	})
}

func TestJobControlOfAFullScreenProgram(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "/usr/bin/python3")
	inModes(t, allModes, func(t *testing.T, a account, m mode) {
		testenv.Write(t, a.dir, map[string]string{"work/editor.py": editor})
		c, edit := a.console(), m.prefix()+"/usr/bin/python3 editor.py"
		c.types("modes=$(stty -g)\n", "prompt:")
		c.types(edit+"\n", "<enter>")
		c.types("a", "^<key a>")
		c.types(ctrlZ, "<leave>.*Stopped.*prompt:")
		c.types(`echo "status $?"`+"\n", "status 148\r\nprompt:")
		c.types("bg\n", "Stopped") // it wants the terminal
		c.types("fg\n", "<enter>")
		c.types("b", "^<key b>")
		c.types("q", "<leave>.*prompt:")
		c.types(`echo "status $?"; test "$modes" = "$(stty -g)" && echo same-$?`+"\n", "status 7\r\nsame-0")

		c.types(edit+" &\n", "Stopped")
		c.types("fg\n", "<enter>")
		c.types("c", "^<key c>")
		c.types("q", "<leave>.*prompt:")

		if m == bare {
			return // the shell would race with the editor for the terminal
		}
		// A host that is stopped from outside takes the keyboard again.
		c.types(edit+"\n", "<enter>")
		c.stopForeground()
		c.types("", "Stopped.*prompt:")
		c.types("fg\n", "editor.py\r\n")
		c.types("d", "<key d>")
		c.types("q", "<leave>.*prompt:")

		// Under a script the whole job stops, once the editor has put the screen back.
		c.types("sh -c '"+m.prefix()+`sh -c "/usr/bin/python3 editor.py; exit"; echo after-$?'`+"\n", "<enter>")
		c.types(ctrlZ, "<leave>.*Stopped.*prompt:")
		c.types("fg\n", "<enter>")
		c.types("q", "after-7.*prompt:")
	})
}

func TestJobControlOfAPlainProgram(t *testing.T) {
	t.Parallel()
	inModes(t, allModes, func(t *testing.T, a account, m mode) {
		c := a.console()
		c.types(m.prefix()+`sh -c 'echo re""ady; exec tr a-z A-Z'`+"\n", "ready\r\n")
		c.types(ctrlZ, "Stopped.*prompt:")
		c.types("bg\n", "Stopped")
		c.types("fg\n", "A-Z'\r\n")
		c.types("one\n", "ONE\r\n")
		c.types(ctrlZ, "Stopped.*prompt:")
		c.types("kill %1; while kill -0 %1 2>/dev/null; do sleep 0.05; done; echo gone-$?\n", "gone-0")

		// A job that runs in the background gets the keyboard on fg, with no signal to say so.
		k := newTicker(t)
		c.types(m.prefix()+strings.Replace(k.command("ticks"), "while", `echo re""ady; while`, 1)+" &\n", "ready\r\n")
		k.runs()
		c.types("fg\n", "fg\r\n.*"+k.name+"\r\n")
		k.runs()
		c.types(ctrlZ, "Stopped.*prompt:")
		k.stops()
		c.types("fg\n", k.name+"\r\n")
		k.runs()
		c.types(ctrlC, "prompt:")
		k.ends()
	})
}

func TestAShellInTheSandboxKeepsItsOwnJobs(t *testing.T) {
	t.Parallel()
	inModes(t, confined[:2], func(t *testing.T, a account, m mode) {
		c, k := a.console(), newTicker(t)
		c.types(m.prefix()+"env PS1=inner$((1+1)): bash --norc --noediting -i\n", "inner2:")
		c.types(k.command("ticks")+"\n", "")
		k.runs()
		c.types(ctrlZ, "Stopped.*inner2:")
		k.stops()
		c.types("bg\n", "inner2:")
		c.types("suspend\n", "Stopped.*prompt:")
		k.stops() // with no host to watch it
		c.types("fg\n", "-i\r\n")
		k.runs()
		c.types("jobs\n", "Running.*inner2:")
	})
}

func TestAClosedTerminalEndsTheCommandInGoodOrder(t *testing.T) {
	t.Parallel()
	inModes(t, allModes, func(t *testing.T, a account, m mode) {
		c := a.console()
		c.types(m.prefix()+`sh -c 'trap "" HUP; echo re""ady; cat; echo saved >kept'`+"\n", "ready\r\n")
		if err := c.terminal.Close(); err != nil {
			t.Fatal(err)
		}
		if m != bare {
			eventually(t, "the result is logged", a.hasResult)
		}
		eventually(t, "the work is kept", func() bool {
			a.run("writlet", "staged", "apply") // if there is a stage, and it is free
			_, err := os.Stat(a.dir + "/work/kept")
			return err == nil
		})
	})
}
