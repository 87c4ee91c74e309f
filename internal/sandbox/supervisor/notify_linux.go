package supervisor

import (
	"errors"
	"io/fs"
	"syscall"
	"unsafe"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// A notification is struct seccomp_notif.
type notification struct {
	id        uint64
	tid, _    uint32
	number, _ uint32
	_         uint64
	args      [6]uint64
}

// A response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// An addFD is struct seccomp_notif_addfd.
type addFD struct {
	id             uint64
	_, source      uint32
	_, targetFlags uint32
}

// A call is a receiver, and the system call that it is serving.
type call struct {
	*Supervisor
	planner  *fileop.Planner
	replaced bool // another receiver has taken its place

	notification
	cmd       *command
	response  response
	isConnect bool   // the decision is on a socket, and not on what a file holds
	status    []byte // the caller's, from /proc, once it has been read
	text      [unix.PathMax]byte
}

func (s *Supervisor) newCall() *call {
	c := &call{Supervisor: s}
	c.planner = c.newPlanner()
	return c
}

// begin brings a command's files up to date, before a call of its is served.
func (c *call) begin(cmd *command) {
	c.cmd, c.planner.Finder, c.status = cmd, cmd.finder, nil
	c.settleDrafts()
}

// receive serves calls, until one of them has to wait for something.
func (s *Supervisor) receive() {
	c := s.newCall()
	for !c.replaced {
		c.notification = notification{}
		_, err := ioctl(s.listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &c.notification)
		switch {
		case err == nil:
			c.serve()
		case !errors.Is(err, unix.ENOENT): // which means that a signal got to the caller first
			syscall.Exit(1) // and the command ends with its runner
		}
	}
}

func (c *call) serve() {
	c.response = response{id: c.id}
	var err error = unix.ENOSYS
	if handle, cmd := handlers()[c.number], c.command.Load(); handle != nil && cmd != nil {
		c.begin(cmd)
		err = handle(c)
	}
	if err != nil {
		c.response = response{id: c.id, errno: -int32(errnoOf(err))}
	}
	_, _ = ioctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &c.response) // the caller may have been killed
}

// stepAside starts another receiver, so that this one can wait.
func (c *call) stepAside() {
	if !c.replaced {
		c.replaced = true
		go c.receive()
	}
}

// stillWaits fails if the caller has gone. What was read of it may then be another process's.
func (c *call) stillWaits() error {
	_, err := ioctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &c.id)
	return err
}

// proceed has the kernel make the call, with whatever its arguments point to by then.
func (c *call) proceed() error {
	c.response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	return nil
}

// give makes a copy of fd the result of the call. Of flags, only O_CLOEXEC counts.
//
// The kernel could answer the call in the same step. But a signal to the supervisor would
// then answer it with descriptor 0, and a program that the caller has written could not
// be run until the supervisor had closed its own copy.
func (c *call) give(fd, flags int) error {
	request := addFD{id: c.id, source: uint32(fd), targetFlags: uint32(flags & unix.O_CLOEXEC)}
	number, err := ioctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, &request)
	c.response.value = int64(number)
	return err
}

func ioctl[T any](fd int, request uintptr, arg *T) (int, error) {
	return kernel.Retry(func() (int, error) {
		n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg)))
		if errno != 0 {
			return 0, errno
		}
		return int(n), nil
	})
}

func errnoOf(err error) unix.Errno {
	switch {
	case errors.Is(err, disk.ErrChanged):
		return unix.EBUSY
	case errors.Is(err, fs.ErrInvalid):
		return unix.EINVAL
	}
	return kernel.ErrnoOf(err)
}
