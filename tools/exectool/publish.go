package exectool

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	"github.com/writlet/writlet/internal/egress"
	"github.com/writlet/writlet/internal/netguard"
	"github.com/writlet/writlet/internal/sandbox"
)

var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// A publisher holds ports of the host's loopback while commands that may publish them run.
type publisher struct {
	mu    sync.Mutex
	ports map[uint16]*published
}

// A published is a port, and the spaces that may serve it, one for each running command.
type published struct {
	listeners []net.Listener
	spaces    []*sandbox.Space
	serving   context.Context // done when there is no space left
	stop      context.CancelFunc
}

// publishes reports whether the host's port leads to the space. It must not also be
// forwarded from there, or each connection would go round without end.
func (s *confinement) publishes(port string) bool {
	return s.basic == nil && slices.Contains(s.effects.Publish, port)
}

// publish forwards the command's granted ports to it until it ends. Without namespaces, its
// servers are on the host's loopback as it is.
func (r *run) publish() {
	if r.sandbox.basic != nil {
		return
	}
	for _, text := range r.sandbox.effects.Publish {
		port, _ := strconv.ParseUint(text, 10, 16) // zero if it is no port, which adds nothing
		remove, err := r.cmd.runner.publisher.add(uint16(port), r.sandbox.sharedSpace())
		if err != nil {
			r.unpublished = append(r.unpublished, fmt.Sprintf("port %s could not be published: %v", text, err))
			continue
		}
		r.unpublish = append(r.unpublish, remove)
	}
}

func (p *publisher) add(port uint16, space *sandbox.Space) (remove func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	held := p.ports[port]
	if held == nil {
		if held, err = p.listen(port); err != nil {
			return nil, err
		}
		p.ports[port] = held
	}
	held.spaces = append(held.spaces, space)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		i := slices.Index(held.spaces, space)
		if held.spaces = slices.Delete(held.spaces, i, i+1); len(held.spaces) > 0 {
			return
		}
		delete(p.ports, port)
		held.stop()
		for _, l := range held.listeners {
			_ = l.Close() // nothing is buffered
		}
	}, nil
}

func (p *publisher) listen(port uint16) (*published, error) {
	if port == 0 {
		return nil, errors.New("it is no port")
	}
	held := new(published)
	held.serving, held.stop = context.WithCancel(context.Background())
	for _, ip := range loopbacks {
		l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, port)))
		if err != nil && ip.Is4() {
			return nil, err
		} else if err != nil {
			continue // the host may have no IPv6
		}
		held.listeners = append(held.listeners, l)
		go func() {
			for conn, err := l.AcceptTCP(); !errors.Is(err, net.ErrClosed); conn, err = l.AcceptTCP() {
				if err == nil {
					go p.forward(conn, held, port)
				}
			}
		}()
	}
	return held, nil
}

// forward joins a connection to the newest command that serves its port.
func (p *publisher) forward(client *net.TCPConn, held *published, port uint16) {
	p.mu.Lock()
	spaces := slices.Clone(held.spaces)
	p.mu.Unlock()
	for _, space := range slices.Backward(spaces) {
		for _, ip := range loopbacks {
			if server, err := space.Dial(netip.AddrPortFrom(ip, port)); err == nil {
				egress.Join(held.serving, client, server)
				return
			}
		}
	}
	netguard.Reset(client)
}
