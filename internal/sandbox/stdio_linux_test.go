package sandbox

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/creack/pty"
	"github.com/writlet/writlet/internal/testing/testenv"
	"golang.org/x/sys/unix"
)

func openFile(t *testing.T, name string, flags int) *os.File {
	f, err := os.OpenFile(name, flags, 0o644)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func TestFilesAsStreamsGiveNoMoreRights(t *testing.T) {
	f := newFixture(t, map[string]string{".envrc": "old\n"})
	c := f.shell("head -1; echo new > /proc/self/fd/0; chmod 777 /proc/self/fd/0; true > /dev/stdout; echo err > /dev/stderr")
	c.Stdin = openFile(t, f.work+"/.envrc", os.O_RDONLY)
	c.Stdout = openFile(t, f.outside+"/file", os.O_WRONLY|os.O_APPEND)
	c.Stderr = c.Stdout
	f.wait(f.start(c))
	info, err := os.Stat(f.work + "/.envrc")
	must(t, err)
	if got := content(t, f.outside+"/file"); got != secret+"old\nerr\n" || content(t, f.work+"/.envrc") != "old\n" || info.Mode() != 0o644 {
		t.Errorf("output %q, input's mode %v", got, info.Mode())
	}
}

func TestUnreadInputIsLeft(t *testing.T) {
	f := newFixture(t, map[string]string{"lines": "one\ntwo\nthree\n"})
	piped, w := pipe(t)
	_, err := w.WriteString("one\ntwo\nthree\n")
	must(t, err)
	must(t, w.Close())
	for _, in := range []*os.File{openFile(t, f.work+"/lines", os.O_RDONLY), piped} {
		var got string
		for _, script := range []string{"true", "read x; echo $x", "read x; echo $x"} {
			c := f.shell(script)
			c.Stdin = in
			out, _ := f.runCommand(c)
			got += out
		}
		if rest, _ := io.ReadAll(in); got != "one\ntwo\n" || string(rest) != "three\n" {
			t.Errorf("%s: read %q, left %q", in.Name(), got, rest)
		}
	}
}

func TestLargeStreams(t *testing.T) {
	f := newFixture(t, nil)
	data := strings.Repeat("0123456789abcde\n", 100_000)
	testenv.Write(t, f.outside, map[string]string{"big": data})
	piped, w := pipe(t)
	go func() { _, _ = w.WriteString(data); _ = w.Close() }()
	for _, in := range []io.Reader{strings.NewReader(data), openFile(t, f.outside+"/big", os.O_RDONLY), piped} {
		c := f.shell("cat")
		c.Stdin = in
		if out, _ := f.runCommand(c); out != data {
			t.Errorf("%T: got %d bytes of %d", in, len(out), len(data))
		}
	}
}

func TestBrokenStreams(t *testing.T) {
	f := newFixture(t, nil)
	r, w := pipe(t)
	must(t, r.Close())
	c := f.shell("exec yes")
	c.Stdout = w
	if exit := f.wait(f.start(c)); exit.Signal != syscall.SIGPIPE {
		t.Errorf("with nobody reading: %+v", exit)
	}

	// Reading memory at address 0 fails as a bad disk does.
	for _, in := range []io.Reader{iotest.ErrReader(io.ErrNoProgress), openFile(t, "/proc/self/mem", os.O_RDONLY)} {
		c = f.shell("cat")
		c.Stdin = in
		if _, err := f.start(c).Wait(); err == nil {
			t.Errorf("an error of the input was lost: %T", in)
		}
	}

	in, unblockIn := io.Pipe()
	unblockOut, out := io.Pipe()
	defer func() { _, _ = unblockIn.Close(), unblockOut.Close() }()
	c = f.shell("echo ab; sleep 600")
	c.Stdin, c.Stdout = in, out
	p := f.start(c)
	_, err := unblockOut.Read(make([]byte, 1))
	must(t, err)
	p.Kill()
	f.wait(p) // though both streams are stuck
}

func TestTerminal(t *testing.T) {
	f := newFixture(t, nil)
	user, tty, err := pty.Open()
	must(t, err)
	defer func() { _, _ = user.Close(), tty.Close() }()
	must(t, pty.Setsize(user, &pty.Winsize{Rows: 10, Cols: 50}))
	modes := func() unix.Termios {
		m, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)
		must(t, err)
		return *m
	}
	before, screen := modes(), bufio.NewReader(user)
	expect := func(want string) {
		t.Helper()
		if line, err := screen.ReadString('\n'); line != want+"\r\n" {
			t.Fatalf("the screen shows %q, %v; want %q", line, err, want)
		}
	}
	c := f.shell(`stty -echo; trap 'stty size' WINCH; stty size; read x < /dev/tty; echo "got $x"; while :; do sleep 0.02; done`)
	c.Stdin, c.Stdout, c.Stderr = tty, tty, tty
	p := f.start(c)
	expect("10 50")
	_, err = user.WriteString("keys\r")
	must(t, err)
	expect("got keys")
	must(t, pty.Setsize(user, &pty.Winsize{Rows: 20, Cols: 60}))
	must(t, syscall.Kill(os.Getpid(), syscall.SIGWINCH))
	expect("20 60")
	_, err = user.WriteString("\x03")
	must(t, err)
	if exit := f.wait(p); exit.Signal != syscall.SIGINT {
		t.Errorf("after Ctrl-C: %+v", exit)
	}
	if modes() != before {
		t.Error("the host's terminal was not put back")
	}

	// With output alone, the keyboard stays the host's.
	_, err = user.WriteString("typed\r")
	must(t, err)
	expect("typed")
	var stolen bytes.Buffer
	c = f.shell("test -t 2 && echo tty >&2; timeout 0.1 head -1 <&2")
	c.Stdout, c.Stderr = &stolen, tty
	f.wait(f.start(c))
	expect("tty")
	if line, _ := bufio.NewReader(tty).ReadString('\n'); line != "typed\n" || stolen.Len() > 0 {
		t.Errorf("the host read %q, and the command %q", line, &stolen)
	}
}

func TestKeystrokesCannotBeForged(t *testing.T) {
	f := newFixture(t, nil)
	const ownTerminal = `
import os, fcntl, signal, termios
if os.fork(): os._exit(os.wait()[1] != 0)
signal.signal(signal.SIGHUP, signal.SIG_IGN)
os.setsid()
_, tty = os.openpty()
fcntl.ioctl(tty, termios.TIOCSCTTY, 0)
`
	if _, confined := f.python(ownTerminal); !confined {
		t.Fatal("a command cannot make a terminal of its own")
	}
	bare, confined := f.python(ownTerminal + "fcntl.ioctl(tty, termios.TIOCSTI, b'x')")
	if confined {
		t.Error("TIOCSTI was allowed")
	}
	t.Log("allowed unconfined, which depends on the kernel:", bare)
}

func TestASlowTerminalGetsEverything(t *testing.T) {
	f := newFixture(t, nil)
	user, tty, err := pty.Open()
	must(t, err)
	defer func() { _ = user.Close() }()
	// Nothing is shown until the command has long ended, as after Ctrl-S.
	must(t, unix.IoctlSetInt(int(tty.Fd()), unix.TCXONC, unix.TCOOFF))
	c := f.shell("printf a; sleep 0.1; head -c 10000 /dev/zero; touch ended")
	c.Stdout = tty
	p := f.start(c)
	eventually(t, "the command ends", func() bool { return exists(f.work + "/ended") })
	time.Sleep(drainTime * 3 / 2)
	must(t, unix.IoctlSetInt(int(tty.Fd()), unix.TCXONC, unix.TCOON))
	go func() { _, _ = p.Wait(); _ = tty.Close() }()
	if shown, _ := io.ReadAll(user); len(shown) != 10001 {
		t.Errorf("%d bytes were shown", len(shown))
	}
}
