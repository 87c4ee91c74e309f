package sandbox

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"unsafe"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// maxUses bounds a trace, and so what one command adds to the log.
var maxUses = 50_000

// A notification is struct seccomp_notif.
type notification struct {
	id      uint64
	pid, _  uint32
	call, _ uint32
	_       uint64
	args    [6]uint64
}

// A response is struct seccomp_notif_resp.
type response struct {
	id       uint64
	_        int64
	_, flags uint32
}

// A tracer notes a command's calls and lets each go on. It decides nothing: a
// command can change a path after it has been read here.
type tracer struct {
	listener int
	quit     [2]int // a pipe, closed to stop
	done     chan struct{}

	begun bool // until the first exec, the calls are the runner's
	used  map[Use]bool
	more  bool
}

func startTracer(runner *wire.Conn) (*tracer, error) {
	_, fds, err := wire.Call(runner, wire.RunnerRequest{Trace: true}, 1)
	if err != nil {
		return nil, err
	}
	t := &tracer{listener: fds[0], done: make(chan struct{}), used: map[Use]bool{}}
	if err := unix.Pipe2(t.quit[:], unix.O_CLOEXEC); err != nil {
		kernel.CloseFDs(fds...)
		return nil, os.NewSyscallError("pipe", err)
	}
	go t.serve()
	return t, nil
}

func (t *tracer) serve() {
	defer close(t.done)
	defer kernel.CloseFDs(t.listener, t.quit[0])
	for {
		ready := []unix.PollFd{{Fd: int32(t.listener), Events: unix.POLLIN}, {Fd: int32(t.quit[0]), Events: unix.POLLIN}}
		if _, err := kernel.Retry(func() (int, error) { return unix.Poll(ready, -1) }); err != nil || ready[1].Revents != 0 || ready[0].Revents&unix.POLLHUP != 0 {
			return
		}
		var n notification
		if ready[0].Revents&unix.POLLIN == 0 || ioctl(t.listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &n) != nil {
			continue // a signal interrupted the call
		}
		t.note(&n)
		_ = ioctl(t.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}) // it may have been killed
	}
}

func ioctl[T any](fd int, request uintptr, arg *T) error {
	_, err := kernel.Retry(func() (int, error) {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg))); errno != 0 {
			return 0, errno
		}
		return 0, nil
	})
	return err
}

func (t *tracer) note(n *notification) {
	if !t.begun {
		t.begun = n.call == unix.SYS_EXECVE
		return
	}
	uses, err := usesOf(n)
	// If the caller has gone, its pid may have been another process's.
	if ioctl(t.listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &n.id) != nil {
		return
	}
	t.more = t.more || err != nil
	for _, use := range uses {
		if len(t.used) < maxUses {
			t.used[use] = true
		} else if !t.used[use] {
			t.more = true
		}
	}
}

// stop returns what was used, by path, and whether there may have been more.
func (t *tracer) stop() (used []Use, more bool) {
	if t == nil {
		return nil, false
	}
	kernel.CloseFDs(t.quit[1])
	<-t.done
	return slices.SortedFunc(maps.Keys(t.used), func(a, b Use) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Verb, b.Verb))
	}), t.more
}
