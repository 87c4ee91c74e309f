package kernel

import (
	"os"

	"golang.org/x/sys/unix"
)

// OpenTerminal returns the master and slave of a new terminal of the space.
func OpenTerminal() ([]int, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, os.NewSyscallError("opening a terminal", err)
	}
	if err = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err == nil {
		slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
		if errno == 0 {
			return []int{master, int(slave)}, nil
		}
		err = errno
	}
	CloseFDs(master)
	return nil, os.NewSyscallError("opening a terminal", err)
}

// Devices are those that any command may open.
var Devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
