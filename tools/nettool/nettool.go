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
//
// # Rules and addresses
//
// Case, a trailing dot, a default port and the Unicode form of a name make no difference. A path
// that any server could read as holding ".." passes only under a rule with no path.
//
// An address is public if it is global unicast and IANA's special-purpose registries do not say
// otherwise. A NAT64 or 6to4 address is judged by the IPv4 address inside it. Of a mixed answer,
// the addresses that pass are used. Names beneath localhost resolve as it does.
//
// Once a chain of redirects has changed host, port or scheme, it keeps only headers known to carry
// no credentials, such as Accept, Content-Type, Range and User-Agent, and the cookies that a jar
// chose for the new host. A 307 or 308 still takes the body along.
//
// An upstream proxy may be http, https or socks5, with a Basic or SOCKS password, and is the
// address that is logged. Raw connections use HTTPS_PROXY, loopback is never proxied, and a setting
// that cannot be read is an error.
//
// # Budgets and the log
//
// The budget bytes_sent counts the method, URL, headers and body, or all that is written to a
// connection, before it goes. A body of known length goes whole or not at all; a stream is cut
// where the budget ends. A call that is refused for its address costs only the length of its name.
// Bytes to a Unix socket or through a published port are not counted. A connection that is cut by
// its token or budget is reset, so that the server cannot take a part for the whole: close one that
// is complete.
//
// The log has the method, the URL without its user name and query, the address dialled, the bytes
// sent, and the size and digest of what was received.
//
// # Secrets
//
// A secret's value loses the white space at its ends. A stand-in in a URL is sent as it is, and the
// result of fetch says so, as does a command's where the proxy reads the request.
//
// Under a token that holds the secret, each response from a bound host and port is searched for the
// value: as it is, with its punctuation escaped for a URL, JSON or HTML, or inside base64, but not
// encoded twice or in UTF-16. A response without it keeps its bytes, compressed or not. It becomes
// asterisks in the status line, headers and trailers, and in an uncompressed body that has a status
// of 300 or more, or is application/json and not a file. A file has Accept-Ranges,
// Content-Disposition, Content-Range or Last-Modified. Any other body, or a WebSocket, ends in a
// denial at some point before the value. To make the search possible:
//
//   - Accept-Encoding loses all but gzip, deflate and identity. A body in another encoding is
//     withheld, and so is a range of a compressed one.
//   - A message of a WebSocket, gRPC or Connect is passed on once it is whole. Their compression is
//     declined; a message that has it anyway, or is over 32 MiB, is denied.
//   - In any other stream an unfinished word is held back until more arrives; or a line, if the
//     value has spaces, quotes, commas or brackets. Events and JSON are not delayed.
//   - The connection can be upgraded only to a WebSocket, and httptrace hooks are not called.
//
// # The proxy for commands
//
// Commands get the same checks from a proxy on one port of their loopback, which NO_PROXY names.
// Each connection is logged under its command, and stops with it; at a forwarded port, that is the
// token's newest. What a tunnel carries depends on the token's rules for its host and port:
//
//   - With no method, scheme or path: anything, and the server may speak first. On port 80, plain
//     text must be HTTP.
//   - With https and no method or path: only TLS, which both ends must speak.
//   - With only narrower rules, or a secret: HTTP/1 and HTTP/2, with TLS terminated.
//
// A TLS name must be the tunnel's host, and so must the Host of each request that is checked. The
// key of the proxy's authority stays in the host's memory. SSL_CERT_FILE, CURL_CA_BUNDLE,
// GIT_SSL_CAINFO, REQUESTS_CA_BUNDLE, PIP_CERT, NODE_EXTRA_CA_CERTS, npm_config_cafile and
// CARGO_HTTP_CAINFO name a bundle of that authority, the system's roots, and the files that those
// variables name on the host. Java gets the bundle and its own roots. Under a supervisor, the
// system's file of roots is read with the authority added; its folder of single certificates is
// not.
//
// A tunnel, or a forwarded or published port, changes no byte, and a reset stays a reset. One that
// Writlet cuts is reset at both sides. What a command sent just before it exited has 10 seconds to
// be passed on. A checked request and its response keep their path, query, header values and body,
// but:
//
//   - Headers that concern one connection are replaced, names of headers get their usual case and
//     are sorted, and the status gets its usual phrase.
//   - Responses of status 102 and 103 are dropped, and "Pragma: no-cache" gains a "Cache-Control:
//     no-cache" if it has none.
//   - A "#" in the target is escaped. Host loses a trailing dot, and on a forwarded port it names
//     loopback as the grant does.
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
// CONNECT, TRACE, trailers, an opaque URL, and a Host that is not the URL's are refused.
// A WebSocket, X-HTTP-Method-Override, X-HTTP-Method, X-Method-Override, or _method in the query
// needs a rule with no method. Any other Upgrade, X-Original-URL or X-Rewrite-URL needs one with no
// method or path. The request's own Content-Length, Transfer-Encoding and Proxy-Authorization
// headers are not sent.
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
