// Package nettool makes HTTP requests and TCP connections that need a token.
//
//   - Each request, redirect and connection is checked, charged and logged
//     before anything is sent, its name's lookup included.
//   - The address that was checked is the one that is dialled. A granted name
//     reaches a loopback, private or link-local address only if the token grants
//     that address too, or the name is localhost.
//   - Credentials never follow a redirect to another host, port or scheme.
//   - The caller holds a stand-in for each secret. The real value goes into
//     request headers for its bound hosts only, and is kept out of what comes back.
//   - Bodies and connections stop when the token's authority does.
//   - Bodies, header values and queries are never logged.
//
// The authority is that of the request's context:
//
//	client := nettool.New(guard, nettool.Config{}).Client()
//	req, err := http.NewRequestWithContext(ctx, "GET", "https://example.com/", nil)
//	resp, err := client.Do(req)
package nettool

import (
	"context"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"

	"github.com/writlet/writlet/internal/netguard"
	"github.com/writlet/writlet/tools"
)

// Config replaces parts of the outside world. The zero value is the host's own.
type Config struct {
	// Lookup finds a name's addresses, as [net.Resolver.LookupNetIP] does.
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// Dial connects, as [net.Dialer.DialContext] does. It is given only
	// addresses, never a name.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// RootCAs are the authorities that servers' certificates must come from.
	RootCAs *x509.CertPool
	// Getenv reads the host's variables, as [os.Getenv] does: the value of each
	// secret, and HTTP_PROXY, HTTPS_PROXY and NO_PROXY, in either case.
	Getenv func(name string) string
}

// A Transport is an [http.RoundTripper] and a dialer. One serves any number of
// tokens, which never share a connection. It is safe for concurrent use.
//
// It does not protect against:
//
//   - Data sent to a granted host, or what that host passes on.
//   - A server that takes its method, path or host from the body, or from a
//     header other than the well-known overrides.
//   - What is said over a raw or upgraded connection.
//   - A private address behind an upstream proxy. The proxy looks the name up for
//     itself, so only a name that resolves to such an address here is refused.
//   - A bound host that returns a secret in pieces or transformed.
//   - Go code that uses another transport.
type Transport struct {
	gate *netguard.Gate
}

// New returns a transport whose calls pass through guard.
func New(guard *tools.Guard, c Config) *Transport {
	config := netguard.Config{Lookup: c.Lookup, Dial: c.Dial, RootCAs: c.RootCAs, Getenv: c.Getenv}
	return &Transport{netguard.New(guard, config)}
}

// Client returns a client that uses t. Any other [http.Client] whose Transport
// is t is held to the same rules.
func (t *Transport) Client() *http.Client { return &http.Client{Transport: t} }

// RoundTrip sends a request under the token in its context. A refusal matches
// [github.com/writlet/writlet/capability.ErrDenied]. The result is logged when
// the body is read out or closed.
//
// A request with an Upgrade header needs a rule with no method or path. CONNECT,
// TRACE, trailers, an opaque URL, and a Host that is not the URL's are refused.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.gate.RoundTrip(req)
}

// DialContext makes a TCP connection under the token in ctx. Since anything can
// be said over it, it needs a rule with no method, scheme or path, and it carries
// no secret.
//
// As with [net.Dialer], ctx bounds only the dialling. The connection lasts until
// it is closed or the token's authority stops.
func (t *Transport) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return t.gate.DialContext(ctx, network, address)
}

// StandIns returns, by name, the text to put in a header in place of each secret
// that the token in ctx has and the host has a value for. A stand-in is safe to
// show to a model, and is good until this process exits.
func (t *Transport) StandIns(ctx context.Context) (map[string]string, error) {
	return t.gate.StandIns(ctx)
}

// CloseIdleConnections closes the connections that are kept for later requests.
// They also close after a minute, and when their token is done.
func (t *Transport) CloseIdleConnections() { t.gate.CloseIdleConnections() }
