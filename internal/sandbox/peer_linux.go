package sandbox

import (
	"syscall"

	"github.com/writlet/writlet/internal/sandbox/helper"
	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
)

// A peer is the host's hold on one helper process.
type peer struct {
	conn   *wire.Conn
	handle kernel.Pidfd
	pid    int // if it is the host's own child, for the host to reap
}

// startChild starts a helper as a child of the host.
func startChild(role string, sys *syscall.SysProcAttr) (*peer, error) {
	var pid int
	child, err := requestPeer(func(sock int) (h kernel.Pidfd, err error) {
		pid, h, err = helper.Start(role, sock, sys)
		return h, err
	})
	if err == nil {
		child.pid = pid
	}
	return child, err
}

// requestPeer gets a new helper from start, which is given its socket.
func requestPeer(start func(sock int) (kernel.Pidfd, error)) (*peer, error) {
	c, sock, err := wire.ConnPair()
	if err != nil {
		return nil, err
	}
	defer kernel.CloseFDs(sock)
	h, err := start(sock)
	if err != nil {
		c.Close()
		return nil, err
	}
	return &peer{conn: c, handle: h}, nil
}

func (h *peer) destroy() {
	h.handle.Destroy()
	h.conn.Close()
	if h.pid != 0 {
		kernel.Reap(h.pid)
	}
}
