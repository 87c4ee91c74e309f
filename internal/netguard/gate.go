// Package netguard makes requests and connections under a token. It is all that
// nettool does, and all that the egress proxy does on the far side.
//
//   - A name is looked up only once the call is allowed, charged and logged.
//   - Only an address that was checked is dialled.
//   - A request is rebuilt from the parts that were checked.
//   - A connection serves one token, and stops with it.
package netguard

import (
	"context"
	"crypto/x509"
	"net"
	"net/netip"
	"os"

	"github.com/writlet/writlet/tools"
)

// Config is the outside world. The zero value is the host's own. The fields are
// described on nettool.Config.
type Config struct {
	Lookup  func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	RootCAs *x509.CertPool
	Getenv  func(name string) string
}

// A Gate is the way out to the network. It is safe for concurrent use.
type Gate struct {
	guard    *tools.Guard
	config   Config
	upstream upstream
	pools    pools
}

// New returns a gate whose calls pass through guard.
func New(guard *tools.Guard, c Config) *Gate {
	if c.Lookup == nil {
		c.Lookup = net.DefaultResolver.LookupNetIP
	}
	if c.Dial == nil {
		c.Dial = new(net.Dialer).DialContext
	}
	if c.Getenv == nil {
		c.Getenv = os.Getenv
	}
	return &Gate{guard: guard, config: c, upstream: newUpstream(c.Getenv)}
}

// Getenv returns a variable of the host.
func (g *Gate) Getenv(name string) string { return g.config.Getenv(name) }

// CloseIdleConnections closes the connections that are kept for later requests.
func (g *Gate) CloseIdleConnections() { g.pools.closeIdle() }
