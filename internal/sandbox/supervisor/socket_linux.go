package supervisor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"unsafe"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"golang.org/x/sys/unix"
)

// An address is a struct sockaddr, copied from the caller.
type address []byte

func (a address) family() int { return int(binary.NativeEndian.Uint16(a)) }

// unixName returns the path of a Unix socket, or with a NUL first its abstract name.
func (a address) unixName() string {
	name := a[2:]
	if end := bytes.IndexByte(name, 0); end > 0 {
		name = name[:end]
	}
	return string(name)
}

// ip returns an IPv4 or IPv6 address and its port, or the zero value.
func (a address) ip() netip.AddrPort {
	var ip netip.Addr
	switch {
	case a.family() == unix.AF_INET && len(a) >= 8:
		ip = netip.AddrFrom4([4]byte(a[4:]))
	case a.family() == unix.AF_INET6 && len(a) >= 24:
		ip = netip.AddrFrom16([16]byte(a[8:])).Unmap()
	default:
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:]))
}

func unixAddress(path string) address {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), path...)
}

// use makes a call, bind or connect, with a.
func (a address) use(number uintptr, fd int) error {
	if _, _, errno := unix.Syscall(number, uintptr(fd), uintptr(unsafe.Pointer(&a[0])), uintptr(len(a))); errno != 0 {
		return errno
	}
	return nil
}

func isIP(family int) bool { return family == unix.AF_INET || family == unix.AF_INET6 }

// socket makes one for the caller. The filter has seen to which kinds there may be.
func (c *call) socket(family, kind, protocol int) error {
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return err
	}
	if c.setup.Shared != nil && isIP(family) {
		// Without a capability this cannot be undone, so no server is reached from elsewhere.
		err = unix.BindToDevice(fd, "lo")
	}
	if err == nil {
		err = c.give(fd, kind)
	}
	if err != nil {
		kernel.CloseFDs(fd)
		return err
	}
	link := c.descriptorLink(int(c.response.value))
	return c.sockets.hold(&heldSocket{fd: fd, family: family, kind: kind & kernel.SocketTypeMask, link: link})
}

// withSocket serves a call whose arguments are a socket, an address and its size. If the
// socket is past being bound or connected, it fails with tooLate.
func (c *call) withSocket(tooLate error, f func(id string, h heldSocket, a address) error) error {
	id, err := c.describe(max(c.int(0), -1))
	if err != nil {
		return err
	}
	h, err := c.sockets.borrow(id)
	if errors.Is(err, errNotHeld) {
		return tooLate
	}
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(h.fd)
	const maxAddress = 128 // struct sockaddr_storage
	size := c.int(2)
	if size < 2 || size > maxAddress {
		return unix.EINVAL
	}
	a := make(address, size)
	if err := errors.Join(c.read(c.args[1], a), c.stillWaits()); err != nil {
		return err
	}
	return f(id, h, a)
}

func (c *call) bind(_ string, h heldSocket, a address) error {
	if name := a.unixName(); h.family == unix.AF_UNIX && name != "" && name[0] != 0 {
		return c.bindFile(h, a)
	}
	if at := a.ip(); c.setup.Shared != nil && isIP(h.family) {
		if !at.Addr().IsLoopback() && !at.Addr().IsUnspecified() {
			return unix.EADDRNOTAVAIL
		}
		// With SO_REUSEPORT it could take the connections of a server of the host's.
		if at.Port() != 0 {
			if _, others := c.sockets.tcpServers(at.Port()); others > 0 {
				return unix.EADDRINUSE
			}
		}
	}
	err := a.use(unix.SYS_BIND, h.fd)
	if errors.Is(err, unix.EADDRINUSE) {
		c.sockets.sweep() // the command may have closed the socket that has it
		err = a.use(unix.SYS_BIND, h.fd)
	}
	return err
}

// bindFile makes a socket's file. There is no bindat, and programs read the path back, so
// the kernel is given it as it was written, while no command can change where it leads.
func (c *call) bindFile(h heldSocket, a address) error {
	o := operation{verb: fileop.Write, name: name{unix.AT_FDCWD, a.unixName()},
		noFollow: true, create: fileop.Makes, isAlone: true}
	err := c.change(o, func(t *target) error {
		if err := unix.Chdir(c.descriptorLink(unix.AT_FDCWD)); err != nil {
			return err
		}
		for _, symlink := range t.At.Symlinks {
			if _, isSubstitute := c.substitute(symlink.Path); isSubstitute {
				a = unixAddress(t.At.Path) // it would mean something else to the supervisor
			}
		}
		if err := c.withUmask(func() error { return a.use(unix.SYS_BIND, h.fd) }); err != nil {
			return err
		}
		fd, err := t.open(unix.O_PATH, 0)
		if err != nil {
			return err
		}
		defer kernel.CloseFDs(fd)
		note, err := fileNote(fd)
		if err != nil {
			return err
		}
		return c.sockets.note(note)
	})
	if errors.Is(err, unix.EEXIST) {
		return unix.EADDRINUSE
	}
	return err
}

// listen is trapped only to learn of the server. Whichever socket the caller has there
// by the time the kernel looks, it can be reached from nowhere but the loopback.
func (c *call) listen(fd int) error {
	id, err := c.describe(max(fd, -1))
	if err != nil {
		return err
	}
	if h, err := c.sockets.borrow(id); err == nil {
		kernel.CloseFDs(h.fd)
		c.sockets.drop(id)
		if c.setup.Shared != nil {
			err = c.sockets.note(id)
		}
		if err != nil {
			return err
		}
	}
	return c.proceed()
}

func (c *call) connect(id string, h heldSocket, a address) (err error) {
	isShared := c.setup.Shared != nil
	switch name := a.unixName(); {
	case h.family == unix.AF_UNIX && a.family() == unix.AF_UNIX && name != "" && name[0] != 0:
		file, err := c.openSocket(name)
		if err != nil {
			return err
		}
		defer kernel.CloseFDs(file)
		a = unixAddress(kernel.FDPath(file))
	case h.family == unix.AF_UNIX && isShared:
		if own, others := c.sockets.abstractServers(name); own == 0 || others > 0 {
			return unix.ECONNREFUSED
		}
	case isIP(h.family) && isShared:
		if err := c.route(h, a); err != nil {
			return err
		}
	}
	return c.dial(id, h, a)
}

// openSocket opens the file of a socket that is granted, or that a command of this sandbox has bound.
func (c *call) openSocket(path string) (int, error) {
	t, err := c.decide(operation{verb: fileop.Read, name: name{unix.AT_FDCWD, path}, isConnect: true})
	if err != nil {
		return -1, err
	}
	defer t.close()
	fd, err := t.open(unix.O_PATH, 0)
	if err != nil {
		return -1, err
	}
	effect := capability.Effect{Kind: capability.EffectSocket, Target: t.At.Path}
	if slices.Contains(c.setup.HostSockets, t.At.Path) {
		c.cmd.record.add(event{effect: effect})
		return fd, nil
	}
	if note, err := fileNote(fd); err == nil && c.sockets.isNoted(note) {
		return fd, nil
	}
	defer kernel.CloseFDs(fd)
	// A program removes a socket that refuses it, so only one that is dead may.
	if isDead(fd) {
		return -1, unix.ECONNREFUSED
	}
	c.cmd.record.add(event{outcome: refused, effect: effect})
	return -1, unix.EACCES
}

// isDead reports whether no socket is bound to a file. Its server sees nothing of this.
func isDead(file int) bool {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer kernel.CloseFDs(fd)
	return errors.Is(unixAddress(kernel.FDPath(file)).use(unix.SYS_CONNECT, fd), unix.ECONNREFUSED)
}

// route holds a connection on the host's network to what a private one would have: the
// command's own servers, and those that the host runs for it. It may change a.
func (c *call) route(h heldSocket, a address) error {
	to := a.ip()
	if !to.Addr().IsLoopback() && !to.Addr().IsUnspecified() {
		return unix.ENETUNREACH
	}
	actual, isServed := c.cmd.Served[to]
	if !isServed {
		if own, others := c.sockets.tcpServers(to.Port()); own == 0 || others > 0 {
			return unix.ECONNREFUSED
		}
		return nil
	}
	// Any program on the machine could connect there, so the host is told which is to come.
	binary.BigEndian.PutUint16(a[2:], 0)
	if err := a.use(unix.SYS_BIND, h.fd); err != nil && !errors.Is(err, unix.EINVAL) { // it may be bound already
		return err
	}
	binary.BigEndian.PutUint16(a[2:], actual.Port())
	from, err := kernel.LocalAddress(h.fd)
	if err != nil {
		return err
	}
	if from.Addr().IsUnspecified() {
		from = netip.AddrPortFrom(to.Addr(), from.Port())
	}
	return c.sockets.note(SourceName(from, actual.Port()))
}

// dial connects, and waits if the caller would have.
func (c *call) dial(id string, h heldSocket, a address) error {
	flags, err := unix.FcntlInt(uintptr(h.fd), unix.F_GETFL, 0)
	if err != nil {
		return err
	}
	blocks := flags&unix.O_NONBLOCK == 0
	try := func() error {
		if blocks {
			_ = unix.SetNonblock(h.fd, true) // it is open
			defer func() { _ = unix.SetNonblock(h.fd, false) }()
		}
		return a.use(unix.SYS_CONNECT, h.fd)
	}
	err = c.await(func() (bool, error) {
		err := try()
		if blocks && errors.Is(err, unix.EINPROGRESS) {
			err = try() // on a loopback it is done by now
		}
		if blocks && (errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EALREADY)) {
			return false, nil
		}
		return true, err
	})
	if _, notConnected := unix.Getpeername(h.fd); notConnected == nil &&
		h.kind != unix.SOCK_DGRAM && h.kind != unix.SOCK_RAW {
		c.sockets.drop(id) // or the peer would not see the command close it
	}
	return err
}
