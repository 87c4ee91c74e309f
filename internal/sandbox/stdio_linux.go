package sandbox

import (
	"errors"
	"io"
	"os"
	"reflect"
	"time"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

const (
	// drainTime bounds the wait for the end of output once a command is gone.
	// Only a stuck writer, or another command that it passed its pipe to, delays that.
	drainTime = time.Second
	// stuckTime bounds the wait for a reader that cannot be interrupted.
	stuckTime = 250 * time.Millisecond
)

// stdio joins a command to its caller's streams. The command gets none of the
// host's descriptors: through /proc/self/fd it could open them again with other
// rights, and through a terminal's it could read and forge keystrokes.
type stdio struct {
	theirs []int          // the command's ends
	slots  [3]int         // for each stream, an index in theirs, or -1
	place  wire.TermPlace // zero unless theirs[0] is the command's controlling terminal

	input   *input
	keys    *input // for a command whose input is piped, and that may prompt
	outputs []*output
	screen  *screen
}

func openStdio(c Command, runner *wire.Conn) (*stdio, error) {
	s := &stdio{slots: [3]int{-1, -1, -1}}
	err := s.openTerminal(c, runner)
	for i, w := range []io.Writer{1: c.Stdout, 2: c.Stderr} {
		switch {
		case err != nil || w == nil || s.slots[i] >= 0:
		case i == 2 && sameWriter(c.Stdout, w):
			s.slots[2] = s.slots[1] // one pipe keeps their order
		default:
			var from *os.File
			if from, err = s.pipe(i); err == nil {
				s.outputs = append(s.outputs, &output{from: from, to: w, stream: i})
			}
		}
	}
	if err == nil && c.Stdin != nil && s.slots[0] < 0 {
		var to *os.File
		if to, err = s.pipe(0); err == nil {
			s.input, err = newInput(c.Stdin, to, s.theirs[s.slots[0]])
		}
	}
	if err != nil {
		s.abandon()
		return nil, err
	}
	return s, nil
}

// pipe gives one end of a new pipe to a stream, and returns the other.
func (s *stdio) pipe(stream int) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	ours, theirs := ends[0], ends[1]
	if stream == 0 {
		ours, theirs = theirs, ours
	}
	s.slots[stream], s.theirs = len(s.theirs), append(s.theirs, theirs)
	return pollable(ours)
}

// pollable returns fd as a file that heeds deadlines and Close.
func pollable(fd int) (*os.File, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		kernel.CloseFDs(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "sandbox stream"), nil
}

func sameWriter(a, b io.Writer) bool {
	fileA, okA := a.(*os.File)
	fileB, okB := b.(*os.File)
	if okA && okB {
		infoA, errA := fileA.Stat()
		infoB, errB := fileB.Stat()
		return errA == nil && errB == nil && os.SameFile(infoA, infoB)
	}
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}

// abandon undoes openStdio, for a command that did not start.
func (s *stdio) abandon() {
	kernel.CloseFDs(s.theirs...)
	s.input.close()
	s.keys.close()
	for _, o := range s.outputs {
		_ = o.from.Close()
	}
	s.screen.close()
}

// relay starts to copy.
func (s *stdio) relay(observe func(int, []byte) int) {
	kernel.CloseFDs(s.theirs...)
	s.input.start()
	for _, o := range s.outputs {
		o.done, o.observe = make(chan struct{}), observe
		go o.copy()
	}
}

// flushScreen shows what the command has written to its terminal.
func (s *stdio) flushScreen() {
	if s.screen != nil {
		s.outputs[0].flush()
	}
}

// finish ends the copying for a command that is gone. If it was killed, a writer
// that is stuck loses the rest.
func (s *stdio) finish(killed <-chan struct{}) (isCut bool, err error) {
	err = s.input.stop()
	if s.screen.hasKeyboard() {
		err = errors.Join(err, s.keys.stop())
	} else {
		s.keys.close()
	}
	for _, o := range s.outputs {
		o.commandEnded()
	}
	for _, o := range s.outputs {
		select {
		case <-o.done:
		case <-killed:
			if !arrivesWithin(o.done, drainTime) {
				_ = o.from.Close()
				isCut = true
				continue
			}
		}
		err = errors.Join(err, o.err)
	}
	s.screen.close()
	return isCut, err
}

func arrivesWithin[T any](c <-chan T, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-c:
		return true
	case <-timer.C:
		return false
	}
}
