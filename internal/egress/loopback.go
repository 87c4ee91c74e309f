package egress

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/netguard"
)

// A Loopback is the proxy on the private loopback that one token's commands
// share. Each command has a proxy port of its own. Forwarded ports are common, so
// a connection to one is put down to the newest command that is running.
type Loopback struct {
	proxy  *Proxy
	setup  Setup
	listen func(netip.AddrPort) (net.Listener, error)

	forwards  []*port
	accepting sync.WaitGroup

	mu      sync.Mutex
	running []*Command
	// leftover are sessions of ended commands, whose forwarded connections may
	// really be those of a command that still runs.
	leftover []*Session
}

// Loopback starts forwarding the ports that setup names. listen listens inside.
func (p *Proxy) Loopback(setup Setup, listen func(netip.AddrPort) (net.Listener, error)) (*Loopback, error) {
	lb := &Loopback{proxy: p, setup: setup, listen: listen}
	for _, at := range setup.Forwards {
		l, err := listen(at)
		if err != nil {
			lb.Close()
			return nil, fmt.Errorf("forwarding %v: %w", at, err)
		}
		forwarded := &port{Listener: l, handle: func(conn net.Conn) { lb.forward(conn, at) }}
		lb.forwards = append(lb.forwards, forwarded)
		lb.accepting.Go(forwarded.serve)
	}
	return lb, nil
}

func (lb *Loopback) forward(conn net.Conn, at netip.AddrPort) {
	var session *Session
	lb.mu.Lock()
	if len(lb.running) > 0 {
		c := lb.running[len(lb.running)-1]
		if c.forwarded == nil {
			c.forwarded = lb.proxy.Session(context.WithoutCancel(c.proxied.ctx))
			c.forwarded.onDenial = c.OnDenial
		}
		session = c.forwarded
		session.arriving.Add(1)
		defer session.arriving.Add(-1)
	}
	lb.mu.Unlock()
	if session == nil {
		netguard.Reset(conn)
		return
	}
	session.Forward(conn, at)
}

// Close stops forwarding. End every command first.
func (lb *Loopback) Close() {
	if lb == nil {
		return
	}
	for _, l := range lb.forwards {
		_ = l.Close()
	}
	lb.accepting.Wait()
}

// A Command is one command's use of a [Loopback].
type Command struct {
	// OnDenial, if it is set before Start, is told of each denial before the command is.
	OnDenial func(*capability.Denial)

	lb       *Loopback
	listener net.Listener
	proxied  *Session
	// forwarded is made on first use, under the Loopback's lock.
	forwarded *Session
}

// Command opens a proxy port, which answers from [Command.Start] on.
func (lb *Loopback) Command() (*Command, error) {
	l, err := lb.listen(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0))
	if err != nil {
		return nil, err
	}
	return &Command{lb: lb, listener: l}, nil
}

// Env returns the command's variables, as [Setup.Env] does.
func (c *Command) Env(bundlePath string) []string {
	addr, _ := netip.ParseAddrPort(c.listener.Addr().String()) // it is a TCP listener's
	return c.lb.setup.Env(addr, bundlePath)
}

// Start serves the command's connections under ctx.
func (c *Command) Start(ctx context.Context) {
	c.proxied = c.lb.proxy.Session(ctx)
	c.proxied.onDenial = c.OnDenial
	c.proxied.Serve(c.listener)
	c.lb.mu.Lock()
	defer c.lb.mu.Unlock()
	c.lb.running = append(c.lb.running, c)
}

// Notes returns those of the command's sessions, as [Session.Notes] does. Call it after End.
func (c *Command) Notes() []string {
	if c == nil {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(append(c.proxied.Notes(), c.forwarded.Notes()...))))
}

// End returns the denials that the command met, once its connections are closed
// and logged. Call it once, when its processes are gone or it failed to start.
func (c *Command) End() []*capability.Denial {
	if c == nil {
		return nil
	}
	if c.proxied == nil {
		_ = c.listener.Close()
		return nil
	}
	lb := c.lb
	ended := []*Session{c.proxied}
	for _, forwarded := range lb.forwards {
		forwarded.catchUp()
	}
	lb.mu.Lock()
	lb.running = slices.DeleteFunc(lb.running, func(o *Command) bool { return o == c })
	if c.forwarded != nil {
		lb.leftover = append(lb.leftover, c.forwarded)
	}
	var kept []*Session
	for _, s := range lb.leftover {
		if len(lb.running) > 0 && s.hasConnections() {
			kept = append(kept, s)
		} else {
			ended = append(ended, s)
		}
	}
	lb.leftover = kept
	lb.mu.Unlock()
	for _, s := range ended {
		s.drain()
		s.Close()
	}
	if c.forwarded != nil {
		return slices.Concat(c.proxied.Denials(), c.forwarded.Denials())
	}
	return c.proxied.Denials()
}
