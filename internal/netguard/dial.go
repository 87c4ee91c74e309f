package netguard

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"time"
)

const (
	dialTime = 30 * time.Second
	// dialStagger is how long one address is tried alone, as RFC 8305 advises.
	dialStagger = 250 * time.Millisecond
)

// A dialled is a connection that knows which checked address it was made to.
type dialled struct {
	net.Conn
	address netip.AddrPort
	forget  func() bool // if not nil, lets go of what would close it later
}

func (d *dialled) Close() error {
	if d.forget != nil {
		d.forget()
	}
	return d.Conn.Close()
}

func (d *dialled) CloseWrite() error { return CloseWrite(d.Conn) }

// CloseWrite tells the other end of c that no more will be sent.
func CloseWrite(c io.Writer) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Reset closes c so that its other end gets an error, where a plain close would
// pass for the end of the data. What c has not yet sent is dropped.
func Reset(c io.Closer) {
	switch c := c.(type) {
	case interface{ Reset() }:
		c.Reset()
	case interface{ NetConn() net.Conn }: // a wrapper, such as TLS, which must not say goodbye
		Reset(c.NetConn())
	case interface{ SetLinger(seconds int) error }:
		_ = c.SetLinger(0)
	}
	_ = c.Close()
}

// dial returns a connection to the first of addrs that answers.
func (g *Gate) dial(ctx context.Context, addrs []netip.AddrPort) (*dialled, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	won := make(chan *dialled)
	failed := make(chan error, len(addrs))
	var first error
	for started, failures := 0, 0; failures < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			go g.attempt(ctx, addrs[started], won, failed)
			started++
			next = time.After(dialStagger)
		}
		select {
		case conn := <-won:
			return conn, nil
		case err := <-failed:
			first = cmp.Or(first, err)
			failures++
		case <-next:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, first
}

func (g *Gate) attempt(ctx context.Context, addr netip.AddrPort, won chan<- *dialled, failed chan<- error) {
	conn, err := g.config.Dial(ctx, "tcp", addr.String())
	if err != nil {
		failed <- err
		return
	}
	select {
	case won <- &dialled{Conn: conn, address: addr}:
	case <-ctx.Done():
		_ = conn.Close()
	}
}
