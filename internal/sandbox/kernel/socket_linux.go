package kernel

import (
	"cmp"
	"errors"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// NewSocket returns a stream socket.
func NewSocket(family int) (int, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	return fd, os.NewSyscallError("socket", err)
}

// Listen returns a TCP socket that listens at address.
func Listen(address string) (int, error) {
	fd, at, err := socketFor(address)
	if err != nil {
		return -1, err
	}
	return BindAndListen(fd, at)
}

// Dial returns a TCP socket that is connected to an address of the loopback. A server
// that accepts nothing can hold it up for a second.
func Dial(address string) (int, error) {
	fd, at, err := socketFor(address)
	if err != nil {
		return -1, err
	}
	if err = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 1}); err == nil {
		_, err = Retry(func() (int, error) { return 0, unix.Connect(fd, sockaddrOf(at)) })
	}
	if err != nil && !errors.Is(err, unix.EISCONN) {
		CloseFDs(fd)
		return -1, os.NewSyscallError("connect", err)
	}
	return fd, nil
}

func socketFor(address string) (fd int, at netip.AddrPort, err error) {
	if at, err = netip.ParseAddrPort(address); err != nil {
		return -1, at, err
	}
	family := unix.AF_INET6
	if at.Addr().Is4() {
		family = unix.AF_INET
	}
	fd, err = NewSocket(family)
	return fd, at, err
}

func sockaddrOf(at netip.AddrPort) unix.Sockaddr {
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

// BindAndListen returns the socket fd, listening, or else closes it.
func BindAndListen(fd int, at netip.AddrPort) (int, error) {
	err := errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, sockaddrOf(at)))
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		CloseFDs(fd)
		return -1, os.NewSyscallError("listening on "+at.String()+" in the sandbox", err)
	}
	return fd, nil
}

// RaiseLoopback brings up the loopback of a new network namespace.
func RaiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer CloseFDs(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return os.NewSyscallError("raising loopback", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request))
}

// LocalAddress returns where an IPv4 or IPv6 socket is bound.
func LocalAddress(fd int) (netip.AddrPort, error) {
	name, err := unix.Getsockname(fd)
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port)), nil
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port)), nil
	}
	return netip.AddrPort{}, cmp.Or(err, error(unix.EAFNOSUPPORT))
}
