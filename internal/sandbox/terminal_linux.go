package sandbox

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A screen is the caller's terminal, while a command's own stands in for it.
type screen struct {
	host, master *os.File
	keyboard     *os.File // in raw mode, if not nil
	saved        *term.State
	resized      chan os.Signal
	resizing     sync.WaitGroup
}

// terminalOf returns the file behind a stream, if it is a terminal.
func terminalOf[T any](stream T) *os.File {
	f, ok := any(stream).(*os.File)
	if !ok || control(f, func(fd int) error { _, err := unix.IoctlGetTermios(fd, unix.TCGETS); return err }) != nil {
		return nil
	}
	return f
}

// isOthersTerminal reports whether r is a terminal in whose background the host
// runs. Reading it would stop the host.
func isOthersTerminal(r io.Reader) bool {
	f := terminalOf(r)
	return f != nil && control(f, func(fd int) error {
		if group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err == nil && int(group) != unix.Getpgrp() {
			return unix.EBUSY
		}
		return nil
	}) != nil
}

// openTerminal gives a terminal of the space to each output that is one. If
// standard input and output both are, the command gets every keystroke, Ctrl-C
// included; otherwise the host's terminal is left as it is, since another
// program in the pipeline may be using it.
func (s *stdio) openTerminal(c Command, runner *conn) error {
	stdout, stderr := terminalOf(c.Stdout), terminalOf(c.Stderr)
	if stdout == nil && stderr == nil {
		return nil
	}
	_, ends, err := call(runner, runnerRequest{Terminal: true}, 2)
	if err != nil {
		return err
	}
	s.theirs = append(s.theirs, ends[1])
	master, err := pollable(ends[0])
	if err != nil {
		return err
	}
	s.screen = &screen{host: stdout, master: master}
	if stdout == nil {
		s.screen.host = stderr
	} else {
		s.slots[1] = 0
	}
	if stderr != nil && sameWriter(s.screen.host, stderr) {
		s.slots[2] = 0
	}
	s.outputs = append(s.outputs, &output{from: master, to: s.screen.host, stream: slices.Index(s.slots[:], 0)})
	if stdout != nil && !isOthersTerminal(c.Stdin) {
		s.screen.keyboard = terminalOf(c.Stdin)
	}
	if err := s.screen.takeOver(ends[1]); err != nil || s.screen.keyboard == nil {
		return err
	}
	s.slots[0], s.terminal = 0, 0
	keys, err := unix.FcntlInt(uintptr(ends[0]), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		s.input, err = newInput(c.Stdin, os.NewFile(uintptr(keys), "sandbox terminal"), -1)
	}
	return err
}

// takeOver makes the command's terminal like the host's, and keeps it so.
func (s *screen) takeOver(slave int) error {
	err := control(s.host, func(fd int) error {
		modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err != nil {
			return err
		}
		if s.keyboard == nil {
			modes.Oflag &^= unix.OPOST // the host's terminal still does that
		}
		return unix.IoctlSetTermios(slave, unix.TCSETS, modes)
	})
	if err == nil && s.keyboard != nil {
		err = control(s.keyboard, func(fd int) (err error) {
			s.saved, err = term.MakeRaw(fd)
			return err
		})
	}
	s.resized = make(chan os.Signal, 1)
	signal.Notify(s.resized, unix.SIGWINCH)
	s.resizing.Go(func() {
		for range s.resized {
			_ = s.resize() // the command may just have ended
		}
	})
	return os.NewSyscallError("setting up the terminal", errors.Join(err, s.resize()))
}

func (s *screen) resize() error {
	return control(s.host, func(host int) error {
		size, err := unix.IoctlGetWinsize(host, unix.TIOCGWINSZ)
		if err != nil {
			return err
		}
		return control(s.master, func(fd int) error { return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
	})
}

func (s *screen) restore() {
	if s == nil {
		return
	}
	signal.Stop(s.resized)
	close(s.resized)
	s.resizing.Wait()
	if s.saved != nil {
		_ = control(s.keyboard, func(fd int) error { return term.Restore(fd, s.saved) }) // it may have hung up
	}
}
