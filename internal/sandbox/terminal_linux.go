package sandbox

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A screen is the caller's terminal, while a command's own stands in for it.
type screen struct {
	host, master *os.File
	keyboard     *os.File // nil unless the command is to get every key
	// onRequest says that it gets none until it prompts, and isWithheld that it has yet to.
	onRequest  bool
	isWithheld atomic.Bool
	signals    chan os.Signal
	following  sync.WaitGroup

	mu      sync.Mutex
	saved   *term.State          // the keyboard's modes, while it is raw
	isRaw   atomic.Bool          // for Write, which must not hold up the rest
	place   wire.TermPlace       // the command's
	onMove  func(wire.TermPlace) // nil unless the command is running
	inFront bool                 // the command has been in the foreground
}

// terminalOf returns the file behind a stream, if it is a terminal.
func terminalOf[T any](stream T) *os.File {
	f, ok := any(stream).(*os.File)
	if !ok || kernel.Control(f, func(fd int) error {
		_, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		return err
	}) != nil {
		return nil
	}
	return f
}

// placeOn returns where the host is on a terminal. In the background, reading it or
// setting its modes would stop the host. It fails if the terminal has hung up.
func placeOn(fd int) (wire.TermPlace, error) {
	group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
	switch {
	case errors.Is(err, unix.EIO):
		return 0, err
	case err == nil && group != 0 && int(group) != unix.Getpgrp():
		return wire.Background, nil
	}
	return wire.Foreground, nil // or it is not the host's controlling terminal
}

// openTerminal gives a terminal of the space to each output that is one. If
// standard input and output both are, the command gets every keystroke, Ctrl-C
// included; otherwise the host's terminal is left as it is, since another
// program in the pipeline may be using it, until a supervisor sees the command prompt.
func (s *stdio) openTerminal(c Command, runner *wire.Conn) error {
	stdout, stderr := terminalOf(c.Stdout), terminalOf(c.Stderr)
	if stdout == nil && stderr == nil {
		return nil
	}
	_, ends, err := wire.Call(runner, wire.RunnerRequest{Terminal: true}, 2)
	if err != nil {
		return err
	}
	s.theirs = append(s.theirs, ends[1])
	master, err := pollable(ends[0])
	if err != nil {
		return err
	}
	s.screen = &screen{host: stderr, master: master}
	if stdout != nil {
		s.screen.host, s.screen.keyboard, s.slots[1] = stdout, terminalOf(c.Stdin), 0
	}
	if stderr != nil && sameWriter(s.screen.host, stderr) {
		s.slots[2] = 0
	}
	s.outputs = append(s.outputs, &output{from: master, to: s.screen, stream: slices.Index(s.slots[:], 0)})
	if c.MayPrompt && isInPipeline(c.Stdin, s.screen.host) {
		s.screen.keyboard, s.screen.onRequest, s.screen.place = s.screen.host, true, wire.Foreground
		s.screen.isWithheld.Store(true)
	}
	if err := s.screen.open(); err != nil || s.screen.keyboard == nil {
		return os.NewSyscallError("setting up the terminal", err)
	}
	s.place = s.screen.place
	fd, err := unix.FcntlInt(uintptr(ends[0]), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	keys, err := newInput(s.screen.keyboard, os.NewFile(uintptr(fd), "sandbox terminal"), -1)
	if s.screen.onRequest {
		s.keys = keys
	} else {
		s.slots[0], s.input = 0, keys
	}
	return err
}

// isInPipeline reports whether a command stands in the host's place in a pipeline of the user's:
// it has the host's own input, a pipe or a file, and writes to the host's controlling terminal.
// Any other command is not to see what the user types.
func isInPipeline(stdin io.Reader, terminal *os.File) bool {
	f, ok := stdin.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	own, ownErr := os.Stdin.Stat()
	if err != nil || ownErr != nil || !os.SameFile(info, own) || info.Mode()&os.ModeCharDevice != 0 {
		return false
	}
	return kernel.Control(terminal, func(fd int) error {
		_, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP)
		return err
	}) == nil
}

// giveKeys passes on what is typed from now on, and reports whether it does.
func (s *stdio) giveKeys() bool {
	if s.keys != nil && s.screen.isWithheld.Swap(false) {
		s.screen.update(false)
		s.keys.start()
	}
	return s.screen.hasKeyboard()
}

func (s *screen) hasKeyboard() bool { return s != nil && s.keyboard != nil && !s.isWithheld.Load() }

// hostEndsLines reports whether the host's terminal goes on adding carriage returns, as
// it must while other programs of a pipeline write to it.
func (s *screen) hostEndsLines() bool { return s.keyboard == nil || s.onRequest }

// open makes the command's terminal like the host's.
func (s *screen) open() error {
	s.signals = make(chan os.Signal, 2)
	signal.Notify(s.signals, unix.SIGWINCH, unix.SIGCONT)
	return errors.Join(s.copyModes(), s.take(false), s.copySize())
}

// follow keeps it so, and calls onMove when the host has changed its place.
func (s *screen) follow(onMove func(wire.TermPlace)) {
	if s == nil {
		return
	}
	s.onMove = onMove
	s.following.Go(func() {
		for sig := range s.signals {
			if sig == unix.SIGCONT {
				s.update(true)
			} else {
				_ = s.copySize() // the command may just have ended
			}
		}
	})
}

// update catches up with the host's terminal, and reports whether the command has
// the keyboard. If the host was stopped, its shell has set the modes meanwhile.
func (s *screen) update(wasStopped bool) bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.updateLocked(wasStopped)
	return s.saved != nil
}

func (s *screen) updateLocked(wasStopped bool) {
	if s.onMove == nil {
		return
	}
	before := s.place
	if errors.Is(s.take(wasStopped), unix.EIO) {
		_ = s.master.Close() // so that the command's terminal hangs up too
	}
	if s.place != before {
		s.onMove(s.place)
	}
	if s.place != before || wasStopped { // SIGWINCH goes only to the foreground
		_ = s.copySize() // either may have hung up
	}
}

// take makes the keyboard raw, if the host is in the foreground.
func (s *screen) take(again bool) error {
	if !s.hasKeyboard() {
		return nil
	}
	defer func() { s.isRaw.Store(s.saved != nil) }()
	return kernel.Control(s.keyboard, func(fd int) error {
		now, err := placeOn(fd)
		if err != nil {
			return err
		}
		if s.place = now; now == wire.Background {
			s.saved = nil // the modes are the shell's
			return nil
		}
		if s.saved != nil && !again {
			return nil
		}
		if !s.inFront {
			// Seen from the background, the modes were those of the shell's line editor.
			if err := s.copyModes(); err != nil {
				return err
			}
			s.inFront = true
		}
		modes, err := s.makeRaw(fd)
		if s.saved == nil {
			s.saved = modes
		}
		return err
	})
}

func (s *screen) makeRaw(fd int) (*term.State, error) {
	before, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return nil, err
	}
	saved, err := term.MakeRaw(fd)
	if err != nil || !s.hostEndsLines() {
		return saved, err
	}
	modes, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err != nil {
		return saved, err
	}
	modes.Oflag = before.Oflag
	return saved, unix.IoctlSetTermios(fd, unix.TCSETS, modes)
}

// giveBack undoes take.
func (s *screen) giveBack() {
	if s.saved == nil {
		return
	}
	_ = kernel.Control(s.keyboard, func(fd int) error { // it may have hung up
		if now, err := placeOn(fd); now != wire.Foreground {
			return err
		}
		return term.Restore(fd, s.saved)
	})
	s.saved = nil
	s.isRaw.Store(false)
}

// lend gives the terminal back for as long as f takes.
func (s *screen) lend(f func()) {
	if s == nil {
		f()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.giveBack()
	f()
	s.updateLocked(true)
}

func (s *screen) copyModes() error {
	return kernel.Control(s.host, func(host int) error {
		modes, err := unix.IoctlGetTermios(host, unix.TCGETS)
		if err != nil {
			return err
		}
		if s.hostEndsLines() {
			modes.Oflag &^= unix.OPOST
		}
		return kernel.Control(s.master, func(fd int) error { return unix.IoctlSetTermios(fd, unix.TCSETS, modes) })
	})
}

func (s *screen) copySize() error {
	return kernel.Control(s.host, func(host int) error {
		size, err := unix.IoctlGetWinsize(host, unix.TIOCGWINSZ)
		if err != nil {
			return err
		}
		return kernel.Control(s.master, func(fd int) error { return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, size) })
	})
}

// Write shows the command's output.
func (s *screen) Write(data []byte) (int, error) {
	shown := data
	if !s.hostEndsLines() && !s.isRaw.Load() { // both terminals would add a carriage return
		shown = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	}
	if _, err := s.host.Write(shown); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (s *screen) close() {
	if s == nil {
		return
	}
	signal.Stop(s.signals)
	close(s.signals)
	s.following.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onMove = nil
	s.giveBack()
}
