// Package nettest is a make-believe internet for tests. Every address in it is
// a loopback server that the test started, or refuses connections; the machine's
// resolver and proxy variables play no part.
package nettest

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"testing"

	"github.com/writlet/writlet/internal/localca"
	"github.com/writlet/writlet/internal/netguard"
)

// A World is names, servers and the host's variables.
type World struct {
	t  testing.TB
	ca *localca.Authority

	mu             sync.Mutex
	names          map[string][]netip.Addr
	servers        map[string]string // the loopback address behind each of the world's
	env            map[string]string
	lookups, dials []string
}

// New returns a world that knows only localhost.
func New(t testing.TB) *World {
	t.Helper()
	w := &World{t: t, names: map[string][]netip.Addr{}, servers: map[string]string{}, env: map[string]string{}}
	var err error
	w.ca, err = localca.New()
	w.must(err)
	w.Name("localhost", "127.0.0.1")
	return w
}

// Config returns the world as a gate takes it.
func (w *World) Config() netguard.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(w.RootPEM())
	return netguard.Config{Lookup: w.lookup, Dial: w.dial, RootCAs: roots, Getenv: w.getenv}
}

// RootPEM returns the authority of all the world's servers.
func (w *World) RootPEM() []byte { return w.ca.PEM() }

// Name sets what a name resolves to.
func (w *World) Name(name string, addrs ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.names[name] = nil
	for _, addr := range addrs {
		w.names[name] = append(w.names[name], netip.MustParseAddr(addr))
	}
}

// Setenv sets a variable of the world's host.
func (w *World) Setenv(name, value string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.env[name] = value
}

// Lookups returns the names that were asked for, in order.
func (w *World) Lookups() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.lookups)
}

// Dials returns the addresses that were dialled, in order.
func (w *World) Dials() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.dials)
}

func (w *World) getenv(name string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.env[name]
}

func (w *World) lookup(_ context.Context, _, name string) ([]netip.Addr, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.lookups = append(w.lookups, name); w.names[name] == nil {
		return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
	}
	return slices.Clone(w.names[name]), nil
}

func (w *World) dial(ctx context.Context, network, address string) (net.Conn, error) {
	w.mu.Lock()
	w.dials = append(w.dials, address)
	behind := w.servers[address]
	w.mu.Unlock()
	if behind == "" {
		return nil, &net.OpError{Op: "dial", Net: network, Err: errors.New("connection refused")}
	}
	return new(net.Dialer).DialContext(ctx, network, behind)
}

// place puts l at an endpoint. A name that is not yet known gets a public address,
// from a block of the AS112 sink. Like every address of the world, it is never dialled.
func (w *World) place(e netguard.Endpoint, l net.Listener) {
	w.mu.Lock()
	defer w.mu.Unlock()
	addr, err := netip.ParseAddr(e.Host)
	if err != nil {
		if w.names[e.Host] == nil {
			w.names[e.Host] = []netip.Addr{netip.AddrFrom4([4]byte{192, 175, 48, byte(len(w.names))})}
		}
		addr = w.names[e.Host][0]
	}
	w.servers[netip.AddrPortFrom(addr, e.Port).String()] = l.Addr().String()
}

// A Request is what a server received. Body is what its handler read.
type Request struct {
	Method, Host, URI string
	Header            http.Header
	Body              string
}

// A Server records its requests.
type Server struct {
	mu       sync.Mutex
	requests []*Request
}

// Requests returns what the server has received.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []Request
	for _, r := range s.requests {
		all = append(all, *r)
	}
	return all
}

// Serve starts a server at an origin such as "https://api.test". With no handler,
// it reads each request and answers with its own host's name. Over TLS it speaks
// HTTP/2 as well, and has a certificate for whatever name is asked of it.
func (w *World) Serve(origin string, handler http.HandlerFunc) *Server {
	w.t.Helper()
	u, err := url.Parse(origin)
	w.must(err)
	e, err := netguard.ParseEndpoint(u.Scheme, u.Host)
	w.must(err)
	s := new(Server)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r = s.record(r); handler != nil {
			handler(rw, r)
		} else if _, err := io.Copy(io.Discard, r.Body); err == nil {
			_, _ = io.WriteString(rw, e.Host)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if e.Scheme == netguard.HTTPS {
		server.EnableHTTP2, server.TLS = true, w.tlsConfig(e.Host)
		server.StartTLS()
	} else {
		server.Start()
	}
	w.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	w.place(e, server.Listener)
	return s
}

func (w *World) tlsConfig(host string) *tls.Config {
	own, err := w.ca.Issue(host)
	w.must(err)
	return &tls.Config{
		NextProtos: []string{"h2", "http/1.1"}, Certificates: []tls.Certificate{own},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			cert, err := w.ca.Issue(hello.ServerName)
			return &cert, err
		},
	}
}

func (s *Server) record(r *http.Request) *http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := &Request{Method: r.Method, Host: r.Host, URI: r.RequestURI, Header: r.Header.Clone()}
	s.requests = append(s.requests, seen)
	r = r.Clone(r.Context())
	r.Body = &recordedBody{r.Body, s, seen, bytes.Buffer{}}
	return r
}

type recordedBody struct {
	io.ReadCloser
	server *Server
	seen   *Request
	read   bytes.Buffer
}

func (b *recordedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read.Write(p[:n])
	b.server.mu.Lock()
	defer b.server.mu.Unlock()
	b.seen.Body = b.read.String()
	return n, err
}

// ServeTCP starts a raw server at "HOST:PORT". Each connection is closed when
// handle returns, or the test ends.
func (w *World) ServeTCP(address string, handle func(net.Conn)) {
	w.t.Helper()
	e, err := netguard.ParseEndpoint(netguard.TCP, address)
	w.must(err)
	l := Listen(w.t)
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			wg.Go(func() { handle(conn); _ = conn.Close() })
		}
	})
	w.t.Cleanup(func() { _ = l.Close(); cancel(); wg.Wait() })
	w.place(e, l)
}

// Listen returns a loopback listener that is closed when the test ends.
func Listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func (w *World) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}
