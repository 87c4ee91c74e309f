package helper

import (
	"os"
	"os/signal"

	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// A controllingTerminal is the command's terminal, held by its runner. The runner
// leads the session as a shell would. If the command did, the kernel would discard
// its Ctrl-Z, and hang up on its leftovers when it ended.
type controllingTerminal struct {
	fd int
	// front is the group to have the terminal when the host has its own again.
	front int
}

// takeTerminal makes fd the runner's controlling terminal, for good.
func takeTerminal(fd int) (*controllingTerminal, error) {
	if err := unix.IoctlSetInt(fd, unix.TIOCSCTTY, 0); err != nil {
		return nil, os.NewSyscallError("taking the terminal", err)
	}
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	return &controllingTerminal{fd: own}, err
}

// started is called once the command has, which must not inherit ignored signals.
func (t *controllingTerminal) started(pid int) {
	t.front = pid
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
}

// move puts the command where the host is. In the background, the kernel stops it
// when it reads the terminal or sets its modes.
func (t *controllingTerminal) move(to wire.TermPlace) {
	group := t.front
	if to == wire.Background {
		group = unix.Getpgrp()
		if now, err := unix.IoctlGetUint32(t.fd, unix.TIOCGPGRP); err == nil && int(now) != group {
			t.front = int(now) // a shell may have given it to a job
		}
	}
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) // the group may have ended
}
