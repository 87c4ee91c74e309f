package egress

import (
	"errors"

	"golang.org/x/sys/unix"
)

// hasBacklog reports whether l can accept a connection without waiting.
func hasBacklog(l tcpListener) bool {
	raw, err := l.SyscallConn()
	if err != nil {
		return false
	}
	ready := 0
	_ = raw.Control(func(fd uintptr) { // a closed listener has none
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		}
	})
	return ready > 0
}
