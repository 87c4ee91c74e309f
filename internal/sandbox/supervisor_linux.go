package sandbox

import (
	"errors"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A spaceRequest asks a supervisor for one thing.
type spaceRequest struct {
	Runner     bool // start one, on the socket that comes with the request
	Branch     bool // start a branch's supervisor, likewise
	Sweep      bool // kill what runners have left to a keeper
	Shields    *shieldRequest
	Home       map[string][]byte
	Listen     string
	OpenFolder string // of the host, which its mode keeps the host itself from listing
	Quarantine *Quarantined
}

// A supervisorSetup is a supervisor's first message. It comes with the first
// runner's socket, and is answered with that runner's handle. The second message
// is a layout.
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
	l, _, err := receive[layout](c)
	if err != nil {
		return err
	}
	if failure == nil {
		failure = r.build(l)
	}
	if err := errors.Join(failure, reply(c, answer{}, failure)); err != nil {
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
		return reply(c, answer{Paths: paths}, err)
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

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer closeFDs(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return os.NewSyscallError("raising loopback", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request))
}

func listen(address string) (int, error) {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return -1, err
	}
	family, name := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())})
	if at.Addr().Is4() {
		family, name = unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("socket", err)
	}
	err = errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, name))
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		closeFDs(fd)
		return -1, os.NewSyscallError("listening on "+address+" in the sandbox", err)
	}
	return fd, nil
}
