package sandbox

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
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
	if at.Port() != 0 || !at.Addr().Is4() { // a low port takes the keeper's capabilities
		return s.keeper.callForFD(wire.KeeperRequest{Listen: at.String()})
	}
	fd, err := s.sockets.take(s.keeper)
	if err != nil {
		return -1, err
	}
	return kernel.BindAndListen(fd, at)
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
		if _, s.fds, err = from.call(wire.KeeperRequest{Sockets: true}, wire.MaxFDs); err != nil {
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
