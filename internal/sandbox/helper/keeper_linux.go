package helper

import (
	"errors"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

func serveKeeper(c *wire.Conn) error {
	setup, fds, err := wire.Receive[wire.KeeperSetup](c)
	if err != nil {
		return err
	}
	privileged := newThread() // while it can still pass on all capabilities, to start branches
	r, err := newRoot(setup.IsBranch)
	if err == nil {
		err = kernel.NarrowInheritance()
	}
	if err != nil {
		return errors.Join(err, wire.Reply(c, wire.Answer{}, err))
	}
	if err := startInside(c, roleRunner, fds); err != nil {
		return err
	}
	failure := errors.Join(r.mountDevices(), kernel.RaiseLoopback())
	l, _, err := wire.Receive[wire.Layout](c)
	if err != nil {
		return err
	}
	if failure == nil {
		failure = r.build(l)
	}
	view := -1
	if failure == nil {
		view, failure = kernel.OpenExact(r.fd, "/", unix.O_PATH)
	}
	if err := errors.Join(failure, wire.ReplyFD(c, view, failure)); err != nil {
		return err
	}
	for {
		request, fds, err := wire.Receive[wire.KeeperRequest](c)
		if err == nil {
			err = serveKeeperRequest(c, privileged, request, fds)
		}
		if err != nil {
			return err
		}
	}
}

func startInside(c *wire.Conn, role string, fds []int) error {
	return startForHost(c, role, fds, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS})
}

func serveKeeperRequest(c *wire.Conn, privileged thread, request wire.KeeperRequest, fds []int) error {
	switch {
	case request.Runner:
		return startInside(c, roleRunner, fds)
	case request.Branch:
		return privileged.do(func() error { return startInside(c, RoleKeeper, fds) })
	}
	return serveSockets(c, request)
}

func serveSockets(c *wire.Conn, request wire.KeeperRequest) error {
	if request.Sockets {
		return replySockets(c)
	}
	if request.Dial != "" {
		fd, err := kernel.Dial(request.Dial)
		return wire.ReplyFD(c, fd, err)
	}
	fd, err := kernel.Listen(request.Listen)
	return wire.ReplyFD(c, fd, err)
}

// replySockets answers with as many as one message can carry.
func replySockets(c *wire.Conn) error {
	var fds []int
	for range wire.MaxFDs {
		fd, err := kernel.NewSocket(unix.AF_INET)
		if err != nil {
			return wire.Reply(c, wire.Answer{}, err, fds...)
		}
		fds = append(fds, fd)
	}
	return wire.Reply(c, wire.Answer{}, nil, fds...)
}
