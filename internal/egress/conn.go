package egress

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/writlet/writlet/internal/netguard"
)

// An activeConn is a client's connection. It says when bytes move.
type activeConn struct {
	net.Conn
	moved func()
	// delivered is called once all that the client sent has been passed on, or never will be.
	delivered func()
	sentAll   atomic.Bool
}

func (c *activeConn) Read(p []byte) (int, error)  { return c.count(c.Conn.Read(p)) }
func (c *activeConn) Write(p []byte) (int, error) { return c.count(c.Conn.Write(p)) }

func (c *activeConn) CloseWrite() error {
	c.sentAll.Store(true)
	return netguard.CloseWrite(c.Conn)
}

// Reset spares an answer that is whole, and may still be on its way.
func (c *activeConn) Reset() {
	if !c.sentAll.Load() {
		netguard.Reset(c.Conn)
	}
	_ = c.Close()
}

func (c *activeConn) count(n int, err error) (int, error) {
	if n > 0 {
		c.moved()
	}
	return n, err
}

// A rewound is a connection that gives again what was already read from it.
type rewound struct {
	net.Conn
	pending []byte
}

func (c *rewound) Read(p []byte) (int, error) {
	if len(c.pending) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.pending)
	c.pending = c.pending[n:]
	return n, nil
}

func (c *rewound) CloseWrite() error { return netguard.CloseWrite(c.Conn) }
func (c *rewound) NetConn() net.Conn { return c.Conn }

// markDelivered finds the [activeConn] beneath c.
func markDelivered(c net.Conn) {
	switch c := c.(type) {
	case *activeConn:
		c.delivered()
	case interface{ NetConn() net.Conn }:
		markDelivered(c.NetConn())
	}
}

// peek returns the next byte, and a connection that still has it.
func peek(c net.Conn) (byte, net.Conn, error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(c, first); err != nil {
		return 0, c, err
	}
	return first[0], &rewound{c, first}, nil
}

// unbuffered returns c with what r has read ahead from it.
func unbuffered(c net.Conn, r *bufio.Reader) net.Conn {
	ahead, _ := r.Peek(r.Buffered())
	return &rewound{c, bytes.Clone(ahead)}
}

// lingerTime is how long a client may go on sending after its last answer.
const lingerTime = time.Second

// linger lets a client read its last answer: closing a connection that has
// unread input resets it.
func linger(c net.Conn) {
	_ = netguard.CloseWrite(c)
	_ = c.SetReadDeadline(time.Now().Add(lingerTime))
	_, _ = io.Copy(io.Discard, c)
}
