package netguard

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

// Unreadable returns the action to log when no destination could be made out.
func Unreadable() tools.Action { return tools.Action{Label: capability.EffectNet.String()} }

// DialContext makes a raw connection. As with [net.Dialer], ctx bounds only the
// dialling; the connection lasts until it is closed or the token's authority stops.
func (g *Gate) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if !slices.Contains([]string{"tcp", "tcp4", "tcp6"}, network) {
		return nil, g.guard.Refuse(ctx, Unreadable(), fmt.Errorf("only TCP can be granted, not %.20q", network))
	}
	to, err := ParseEndpoint(TCP, address)
	if err != nil {
		return nil, g.guard.Refuse(ctx, Unreadable(), err)
	}
	if ctx.Err() != nil {
		return g.open(ctx, network, to) // which says why not
	}
	lasting, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
	conn, err := g.open(lasting, network, to)
	if !stop() && err == nil {
		_ = conn.Close()
		return nil, context.Cause(ctx)
	}
	return conn, err
}

// Open makes a connection that lasts no longer than ctx. Unless the scheme is
// [TCP], it is for the caller to see that the connection speaks it.
func (g *Gate) Open(ctx context.Context, to Endpoint) (net.Conn, error) {
	return g.open(ctx, "tcp", to)
}

func (g *Gate) open(ctx context.Context, network string, to Endpoint) (net.Conn, error) {
	f, err := g.begin(tools.Pinned(ctx), to.Action())
	if err != nil {
		return nil, err
	}
	r, err := g.route(f, to)
	if err == nil {
		r, err = r.only(network, to)
	}
	if err != nil {
		return nil, f.abandon(err)
	}
	first, err := g.dial(f.ctx, r.addrs)
	if err != nil {
		return nil, f.fail(err)
	}
	f.connected(first)
	c := &conn{Conn: g.secure(first, r), socket: first.Conn, flow: f}
	f.atEnd(c.closeSocket)
	if r.proxy != nil {
		if err := tunnel(c.Conn, r.secured(), to); err != nil {
			return nil, f.fail(err)
		}
	}
	return c, nil
}

// only keeps the addresses of one family, for "tcp4" and "tcp6".
func (r route) only(network string, to Endpoint) (route, error) {
	if network == "tcp" || r.proxy != nil {
		return r, nil
	}
	r.addrs = slices.DeleteFunc(r.addrs, func(a netip.AddrPort) bool { return a.Addr().Is4() != (network == "tcp4") })
	if len(r.addrs) == 0 {
		return r, failure(fmt.Sprintf("%s has no %s address that may be dialled", to.Host, network))
	}
	return r, nil
}

// A conn charges what is written to it. It hides every method of the connection
// beneath by which bytes could go uncharged.
type conn struct {
	net.Conn
	socket net.Conn
	flow   *flow

	sentAll, broken atomic.Bool
}

func (c *conn) Read(p []byte) (int, error)  { return c.flow.read(c.Conn, p) }
func (c *conn) Write(p []byte) (int, error) { return c.flow.write(c.Conn, p) }
func (c *conn) Close() error                { return c.flow.end(nil) }

func (c *conn) CloseWrite() error {
	// After a write was refused, the server must not be told that it has everything.
	if err := c.flow.stopped(); err != nil {
		return err
	}
	c.sentAll.Store(true)
	return CloseWrite(c.Conn)
}

// Reset is for [Reset].
func (c *conn) Reset() {
	c.broken.Store(true)
	_ = c.Close()
}

// closeSocket runs when the flow has ended. A server is not left to take a part for the whole.
func (c *conn) closeSocket() {
	closed := c.flow.stopped() == net.ErrClosed //nolint:errorlint // the very cause that a flow without fault gets
	if c.sentAll.Load() || closed && !c.broken.Load() {
		_ = c.socket.Close()
	} else {
		Reset(c.socket)
	}
}
