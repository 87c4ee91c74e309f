package helper

import (
	"errors"
	"runtime"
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
	privileged := keepThread()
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
	l, _, err := wire.Receive[wire.Layout](c) // a descriptor that comes with it is held for good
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
	s := &shields{root: r, up: map[wire.Shield]raised{}}
	for {
		request, fds, err := wire.Receive[wire.KeeperRequest](c)
		if err == nil {
			err = serveKeeperRequest(c, s, privileged, request, fds)
		}
		if err != nil {
			return err
		}
	}
}

func startInside(c *wire.Conn, role string, fds []int) error {
	return startForHost(c, role, fds, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS})
}

func serveKeeperRequest(c *wire.Conn, s *shields, privileged func(func() error) error, request wire.KeeperRequest, fds []int) error {
	switch {
	case request.Runner:
		return startInside(c, roleRunner, fds)
	case request.Branch:
		return privileged(func() error { return startInside(c, RoleKeeper, fds) })
	case request.Shields != nil:
		paths, err := s.apply(*request.Shields)
		ids, settled := s.settled(request.Shields.Want)
		return wire.Reply(c, wire.Answer{Paths: paths, Shields: ids, Settled: settled}, err)
	case request.Sweep:
		kernel.KillAll()
		return wire.Reply(c, wire.Answer{}, nil)
	case request.Sockets:
		return replySockets(c)
	case request.Listen != "":
		fd, err := kernel.Listen(request.Listen)
		return wire.ReplyFD(c, fd, err)
	case request.OpenFolder != "":
		fd, err := OpenFolder(request.OpenFolder)
		return wire.ReplyFD(c, fd, err)
	case request.Quarantine != nil:
		s.release(request.Quarantine.Path)
		movedTo, err := MoveAway(*request.Quarantine)
		return wire.Reply(c, wire.Answer{Paths: []string{movedTo}}, err)
	}
	return wire.Reply(c, wire.Answer{}, s.root.writeHome(request.Home))
}

// keepThread returns a way to run a function on a thread of its own. A keeper
// takes one while that can still pass on all of its capabilities, to start branches.
func keepThread() func(func() error) error {
	locked, work, done := make(chan struct{}), make(chan func() error), make(chan error)
	go func() {
		runtime.LockOSThread()
		close(locked)
		for f := range work {
			done <- f()
		}
	}()
	<-locked
	return func(f func() error) error {
		work <- f
		return <-done
	}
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
