package egress

import (
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// maxBacklog is the most connections that Linux queues for a listener by default.
const maxBacklog = 4096

// A tcpListener is a [net.TCPListener], or wraps one.
type tcpListener interface {
	net.Listener
	syscall.Conn
	SetDeadline(time.Time) error
}

// A port hands on each connection that its listener accepts.
type port struct {
	net.Listener
	handle func(net.Conn)

	mu      sync.Mutex
	waiting []chan struct{} // callers of catchUp
}

// serve returns when the listener is closed.
func (p *port) serve() {
	const pause = 50 * time.Millisecond // for descriptors to come free
	for {
		switch conn, err := p.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case errors.Is(err, os.ErrDeadlineExceeded):
			p.emptyBacklog()
		case errors.Is(err, syscall.ECONNABORTED):
		case err != nil:
			time.Sleep(pause)
		default:
			p.handle(conn)
		}
	}
}

// catchUp returns once the connections made so far have been handed on. A program
// can connect, write and exit before its connection is accepted.
func (p *port) catchUp() {
	l, ok := p.Listener.(tcpListener)
	if !ok {
		return
	}
	done := make(chan struct{})
	p.mu.Lock()
	p.waiting = append(p.waiting, done)
	err := l.SetDeadline(time.Unix(1, 0)) // which wakes serve
	p.mu.Unlock()
	if err != nil {
		return
	}
	select {
	case <-done:
	case <-time.After(drainTime):
	}
}

func (p *port) emptyBacklog() {
	l, ok := p.Listener.(tcpListener)
	if !ok {
		return
	}
	// The lock keeps another catchUp from failing the accepts with its deadline.
	p.mu.Lock()
	_ = l.SetDeadline(time.Time{})
	var queued []net.Conn
	for len(queued) < maxBacklog && hasBacklog(l) {
		conn, err := l.Accept()
		if err == nil {
			queued = append(queued, conn)
		} else if !errors.Is(err, syscall.ECONNABORTED) {
			break
		}
	}
	waiting := p.waiting
	p.waiting = nil
	p.mu.Unlock()
	for _, conn := range queued {
		p.handle(conn)
	}
	for _, done := range waiting {
		close(done)
	}
}

// acceptAll returns when l is closed.
func acceptAll(l net.Listener, handle func(net.Conn)) { (&port{Listener: l, handle: handle}).serve() }
