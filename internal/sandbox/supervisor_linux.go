package sandbox

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// A spaceRequest asks a supervisor for one thing.
type spaceRequest struct {
	Runner     bool // start one, on the socket that comes with the request
	Branch     bool // start a branch's supervisor, likewise
	Sweep      bool // kill what runners have left to a keeper, or all that is under a supervisor
	Sockets    bool
	Shields    *shieldRequest
	Home       map[string][]byte
	Listen     string
	OpenFolder string // of the host, which its mode keeps the host itself from listing
	Quarantine *Quarantined
}

// A supervisorSetup is a supervisor's first message. It comes with the first
// runner's socket, and is answered with that runner's handle. The second message
// is a layout, and is answered with the root.
type supervisorSetup struct {
	// IsBranch says that the supervisor starts with a copy of another's root.
	IsBranch bool
}

func serveSupervisor(c *conn) error {
	setup, fds, err := receive[supervisorSetup](c)
	if err != nil {
		return err
	}
	privileged := keepThread()
	r, err := newRoot(setup.IsBranch)
	if err == nil {
		err = narrowInheritance()
	}
	if err != nil {
		return errors.Join(err, reply(c, answer{}, err))
	}
	if err := startInside(c, roleRunner, fds); err != nil {
		return err
	}
	failure := errors.Join(r.mountDevices(), raiseLoopback())
	l, _, err := receive[layout](c) // a descriptor that comes with it is held for good
	if err != nil {
		return err
	}
	if failure == nil {
		failure = r.build(l)
	}
	view := -1
	if failure == nil {
		view, failure = openExact(r.fd, "/", unix.O_PATH)
	}
	if err := errors.Join(failure, replyFD(c, view, failure)); err != nil {
		return err
	}
	s := &shields{root: r, up: map[shield]raised{}}
	for {
		request, fds, err := receive[spaceRequest](c)
		if err == nil {
			err = supervise(c, s, privileged, request, fds)
		}
		if err != nil {
			return err
		}
	}
}

func startInside(c *conn, role string, fds []int) error {
	return startForHost(c, role, fds, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS})
}

func supervise(c *conn, s *shields, privileged func(func() error) error, request spaceRequest, fds []int) error {
	switch {
	case request.Runner:
		return startInside(c, roleRunner, fds)
	case request.Branch:
		return privileged(func() error { return startInside(c, roleSupervisor, fds) })
	case request.Shields != nil:
		paths, err := s.apply(*request.Shields)
		ids, settled := s.settled(request.Shields.Want)
		return reply(c, answer{Paths: paths, Shields: ids, Settled: settled}, err)
	case request.Sweep:
		killAll()
		return reply(c, answer{}, nil)
	case request.Sockets:
		return replySockets(c)
	case request.Listen != "":
		fd, err := listen(request.Listen)
		return replyFD(c, fd, err)
	case request.OpenFolder != "":
		fd, err := openFolder(request.OpenFolder)
		return replyFD(c, fd, err)
	case request.Quarantine != nil:
		s.release(request.Quarantine.Path)
		movedTo, err := moveAway(*request.Quarantine)
		return reply(c, answer{Paths: []string{movedTo}}, err)
	}
	return reply(c, answer{}, s.root.writeHome(request.Home))
}

func replyFD(c *conn, fd int, err error) error {
	if err != nil {
		return reply(c, answer{}, err)
	}
	return reply(c, answer{}, nil, fd)
}
