package sandbox

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Listen listens on the space's loopback, so that its commands can reach a
// server in the host. Port 0 picks a free port. The caller closes the listener.
// In the basic tier, that loopback is the host's.
func (s *Space) Listen(address netip.AddrPort) (net.Listener, error) {
	if !address.Addr().IsLoopback() {
		return nil, fmt.Errorf("listening on %v in the sandbox: it has only loopback addresses", address)
	}
	fd, err := s.listen(address)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "listener")
	defer func() { _ = f.Close() }()
	return net.FileListener(f)
}

func (s *Space) listen(at netip.AddrPort) (int, error) {
	if at.Port() != 0 || !at.Addr().Is4() { // a low port takes the supervisor's capabilities
		return s.supervisor.callForFD(spaceRequest{Listen: at.String()})
	}
	fd, err := s.sockets.take(s.supervisor)
	if err != nil {
		return -1, err
	}
	return bindAndListen(fd, at)
}

// A socketStock holds IPv4 sockets of a space's network. Each command has a port
// of its own, and this spares most of them a wait for the supervisor. Until one
// is taken it is bound to nothing, so no command can reach it.
type socketStock struct {
	mu  sync.Mutex
	fds []int
}

func (s *socketStock) take(from *supervisor) (fd int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.fds) == 0 {
		if _, s.fds, err = from.call(spaceRequest{Sockets: true}, maxFDs); err != nil {
			return -1, err
		}
	}
	fd, s.fds = s.fds[0], s.fds[1:]
	return fd, nil
}

func (s *socketStock) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	closeFDs(s.fds...)
	s.fds = nil
}

// replySockets answers with as many as one message can carry.
func replySockets(c *conn) error {
	var fds []int
	for range maxFDs {
		fd, err := newSocket(unix.AF_INET)
		if err != nil {
			return reply(c, answer{}, err, fds...)
		}
		fds = append(fds, fd)
	}
	return reply(c, answer{}, nil, fds...)
}

func newSocket(family int) (int, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	return fd, os.NewSyscallError("socket", err)
}

func listen(address string) (int, error) {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return -1, err
	}
	family := unix.AF_INET6
	if at.Addr().Is4() {
		family = unix.AF_INET
	}
	fd, err := newSocket(family)
	if err != nil {
		return -1, err
	}
	return bindAndListen(fd, at)
}

// bindAndListen returns the socket fd, listening, or else closes it.
func bindAndListen(fd int, at netip.AddrPort) (int, error) {
	name := unix.Sockaddr(&unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())})
	if at.Addr().Is4() {
		name = &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	err := errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, name))
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		closeFDs(fd)
		return -1, os.NewSyscallError("listening on "+at.String()+" in the sandbox", err)
	}
	return fd, nil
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
