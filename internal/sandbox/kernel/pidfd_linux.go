package kernel

import (
	"golang.org/x/sys/unix"
)

// Reap waits for a child.
func Reap(pid int) {
	_, _ = Retry(func() (int, error) { return unix.Wait4(pid, nil, 0, nil) })
}

// A Pidfd is a pidfd: it never comes to mean another process.
type Pidfd int

// Kill does not wait. It can fail only if the process is gone already.
func (h Pidfd) Kill() { _ = unix.PidfdSendSignal(int(h), unix.SIGKILL, nil, 0) }

// Destroy kills the process and waits for it. Pid 1 of a namespace is the last
// of that namespace to go.
func (h Pidfd) Destroy() {
	h.Kill()
	h.Await()
}

// Await waits for the process to end, and gives up the handle.
func (h Pidfd) Await() {
	_, _ = Retry(func() (int, error) { return unix.Poll([]unix.PollFd{{Fd: int32(h), Events: unix.POLLIN}}, -1) })
	CloseFDs(int(h))
}
