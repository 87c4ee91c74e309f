// Package egress is the proxy through which confined commands reach the
// network. It runs in the host process, and makes each request and connection
// through netguard, as nettool does.
//
//   - One port speaks HTTP, CONNECT and SOCKS5.
//   - A TLS name must be the granted host's.
//   - TLS is terminated only where a secret, or a rule with a method or path,
//     needs it. Each Host inside must then be the granted host too.
//   - A denial reaches the client, the log and [Session.Denials].
//
// For each token, and then for each of its commands:
//
//	setup, err := proxy.Setup(ctx)
//	loopback, err := proxy.Loopback(setup, space.Listen)
//
//	c, err := loopback.Command() // c.Env leads to the proxy
//	c.Start(op.Context())
//	denials := c.End()
package egress

import (
	"sync"
	"time"

	"github.com/writlet/writlet/internal/localca"
	"github.com/writlet/writlet/internal/netguard"
	"github.com/writlet/writlet/tools"
)

// limits bound what commands can make the host hold.
type limits struct {
	// Past these, a connection waits to be served. Package managers open up to about 100.
	perSession, perProxy int
	streams              int           // a session's requests in HTTP/2
	handshake            time.Duration // for a request's head, or a handshake
	keepAlive            time.Duration // between requests
	idle                 time.Duration // with no byte either way; a database's pool sits for long
}

var defaultLimits = limits{
	perSession: 256,
	perProxy:   2048,
	streams:    256,
	handshake:  30 * time.Second,
	keepAlive:  2 * time.Minute,
	idle:       time.Hour,
}

// A Proxy serves any number of tokens. It is safe for concurrent use.
//
// Beyond what nettool leaves open, it does not protect against a server that is
// asked for another site inside a tunnel that is not terminated: by an inner
// Host, an encrypted TLS name, or TLS that begins after other bytes.
type Proxy struct {
	guard     *tools.Guard
	gate      *netguard.Gate
	authority func() (*localca.Authority, error)
	bundle    func() ([]byte, error)
	limits    limits
	slots     chan struct{}
}

// New returns a proxy whose calls pass through guard. It starts nothing.
func New(guard *tools.Guard, c netguard.Config) *Proxy { return newProxy(guard, c, defaultLimits) }

func newProxy(guard *tools.Guard, c netguard.Config, l limits) *Proxy {
	p := &Proxy{
		guard: guard, gate: netguard.New(guard, c), authority: sync.OnceValues(localca.New),
		limits: l, slots: make(chan struct{}, l.perProxy),
	}
	p.bundle = sync.OnceValues(p.makeBundle)
	return p
}

// Close closes the connections to servers that were kept for later requests.
// Close each session first.
func (p *Proxy) Close() { p.gate.CloseIdleConnections() }
