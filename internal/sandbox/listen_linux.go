package sandbox

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path"
	"sync"
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

// Listen listens on the space's loopback, so that its commands can reach a
// server in the host. Port 0 picks a free port. The caller closes the listener.
// With neither namespaces nor rules, that loopback is the host's.
func (s *Space) Listen(address netip.AddrPort) (net.Listener, error) {
	if !address.Addr().IsLoopback() {
		return nil, fmt.Errorf("listening on %v in the sandbox: it has only loopback addresses", address)
	}
	if s.isBasic() && s.plan.Rules != nil {
		return s.listenShared(address)
	}
	fd, err := s.listen(address)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "listener")
	defer func() { _ = f.Close() }()
	return net.FileListener(f)
}

// Dial connects to a server on the loopback of a space that has namespaces.
func (s *Space) Dial(address netip.AddrPort) (*net.TCPConn, error) {
	if s.isBasic() || !address.Addr().IsLoopback() {
		return nil, fmt.Errorf("%v is not on a loopback of the sandbox's own", address)
	}
	fd, err := s.keeper.callForFD(wire.KeeperRequest{Dial: address.String()})
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "connection")
	defer func() { _ = f.Close() }()
	conn, err := net.FileConn(f)
	tcp, _ := conn.(*net.TCPConn) // it is, unless there is an error
	return tcp, err
}

func (s *Space) listen(at netip.AddrPort) (int, error) {
	if at.Port() != 0 || !at.Addr().Is4() { // a low port takes the keeper's capabilities
		return s.keeper.callForFD(wire.KeeperRequest{Listen: at.String()})
	}
	fd, err := s.sockets.take(s.keeper)
	if err != nil {
		return -1, err
	}
	return kernel.BindAndListen(fd, at)
}

// listenShared listens at a free port of the host's, to which supervisors send their
// commands' connections.
func (s *Space) listenShared(address netip.AddrPort) (net.Listener, error) {
	l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(address.Addr(), 0)))
	if err != nil {
		return nil, err
	}
	actual := netip.AddrPortFrom(address.Addr(), portOf(l.Addr()).Port())
	if address.Port() == 0 {
		address = actual
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.served[address] = actual
	return &sharedListener{l, s, address, actual}, nil
}

func portOf(addr net.Addr) netip.AddrPort {
	at, _ := netip.ParseAddrPort(addr.String()) // it is a TCP socket's
	return at
}

// A sharedListener turns away the machine's other programs.
type sharedListener struct {
	*net.TCPListener
	space           *Space
	address, actual netip.AddrPort
}

// Accept fails with ECONNABORTED for a connection that no supervisor has announced.
func (l *sharedListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	note := supervisor.SourceName(portOf(conn.RemoteAddr()), l.actual.Port())
	if os.Remove(path.Join(l.space.plan.Basic.notes(), note)) != nil {
		_ = conn.Close()
		return nil, syscall.ECONNABORTED
	}
	return conn, nil
}

func (l *sharedListener) Close() error {
	l.space.mu.Lock()
	defer l.space.mu.Unlock()
	if l.space.served[l.address] == l.actual {
		delete(l.space.served, l.address)
	}
	return l.TCPListener.Close()
}

// A socketStock holds IPv4 sockets of a space's network. Each command has a port
// of its own, and this spares most of them a wait for the keeper. Until one
// is taken it is bound to nothing, so no command can reach it.
type socketStock struct {
	mu  sync.Mutex
	fds []int
}

func (s *socketStock) take(from *keeper) (fd int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.fds) == 0 {
		if s.fds, err = from.call(wire.KeeperRequest{Sockets: true}, wire.MaxFDs); err != nil {
			return -1, err
		}
	}
	fd, s.fds = s.fds[0], s.fds[1:]
	return fd, nil
}

func (s *socketStock) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	kernel.CloseFDs(s.fds...)
	s.fds = nil
}
