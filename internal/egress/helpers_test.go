package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/proxy"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/nettest"
	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const realValue = "real/value+0123456789"

type fixture struct {
	*nettest.World
	*guardtest.Host
	t     *testing.T
	proxy *Proxy
}

func setup(t *testing.T, adjust ...func(*limits)) *fixture {
	t.Helper()
	t.Parallel()
	dir := testenv.Dir(t)
	f := &fixture{World: nettest.New(t), Host: guardtest.New(t, dir), t: t}
	must(t, os.WriteFile(filepath.Join(dir, "roots.pem"), f.RootPEM(), 0o600))
	f.Setenv("SSL_CERT_FILE", filepath.Join(dir, "roots.pem"))
	f.Setenv("API_TOKEN", realValue)
	l := defaultLimits
	for _, change := range adjust {
		change(&l)
	}
	f.proxy = newProxy(f.Guard, f.Config(), l)
	t.Cleanup(f.proxy.Close)
	return f
}

func bound(rules ...string) capability.Request {
	return capability.Request{Secrets: map[string][]string{"API_TOKEN": rules}}
}

// A command is the test in the place of one.
type command struct {
	*Session
	Setup
	t    *testing.T
	addr netip.AddrPort
}

func (f *fixture) command(requests ...capability.Request) *command {
	return f.commandUnder(f.Context(requests...))
}

func (f *fixture) commandUnder(ctx context.Context) *command {
	f.t.Helper()
	l := nettest.Listen(f.t)
	c := &command{Session: f.proxy.Session(ctx), t: f.t, addr: netip.MustParseAddrPort(l.Addr().String())}
	f.t.Cleanup(c.Close)
	var err error
	c.Setup, err = f.proxy.Setup(ctx)
	must(f.t, err)
	if c.Bundle == nil {
		c.Bundle = f.RootPEM()
	}
	c.Serve(l)
	return c
}

func (c *command) tlsConfig(name string) *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.Bundle)
	return &tls.Config{RootCAs: roots, ServerName: name}
}

// client uses the proxy as "http" or "socks5".
func (c *command) client(protocol string) *http.Client {
	transport := &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: protocol, Host: c.addr.String()}), TLSClientConfig: c.tlsConfig(""),
	}
	c.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// A reply is a response that has been read.
type reply struct {
	status int
	header http.Header
	body   string
	issuer string
	err    error
}

// send takes headers as names and values in turn.
func send(client *http.Client, method, url string, body io.Reader, header ...string) reply {
	req, err := http.NewRequest(method, url, body)
	if err != nil {
		return reply{err: err}
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := client.Do(req)
	if err != nil {
		return reply{err: err}
	}
	data, err := io.ReadAll(resp.Body)
	r := reply{status: resp.StatusCode, header: resp.Header, body: string(data), err: errors.Join(err, resp.Body.Close())}
	if resp.TLS != nil {
		r.issuer = resp.TLS.PeerCertificates[0].Issuer.CommonName
	}
	return r
}

func get(client *http.Client, url string, header ...string) reply {
	return send(client, http.MethodGet, url, nil, header...)
}

func dial(t *testing.T, addr string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn.(*net.TCPConn)
}

// connect returns a tunnel made with CONNECT.
func (c *command) connect(authority string) net.Conn {
	c.t.Helper()
	conn := dial(c.t, c.addr.String())
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", authority)
	expect(c.t, conn, "HTTP/1.1 200 Connection established\r\n\r\n")
	return conn
}

// socks returns a tunnel made with SOCKS5.
func (c *command) socks(authority string) net.Conn {
	c.t.Helper()
	dialer, err := proxy.SOCKS5("tcp", c.addr.String(), nil, proxy.Direct)
	must(c.t, err)
	conn, err := dialer.Dial("tcp", authority)
	must(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// forwarded returns where the test can reach the one port that is forwarded.
func (c *command) forwarded() string {
	c.t.Helper()
	if len(c.Forwards) != 1 {
		c.t.Fatalf("forwards: %v", c.Forwards)
	}
	l := nettest.Listen(c.t)
	go acceptAll(l, func(conn net.Conn) { c.Forward(conn, c.Forwards[0]) })
	return l.Addr().String()
}

// ask sends raw text, and reads one response.
func ask(t *testing.T, conn net.Conn, request string) reply {
	t.Helper()
	fmt.Fprint(conn, request)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	data, err := io.ReadAll(resp.Body)
	return reply{status: resp.StatusCode, header: resp.Header, body: string(data), err: errors.Join(err, resp.Body.Close())}
}

func expect(t *testing.T, r io.Reader, text string) {
	t.Helper()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(r, got); err != nil || string(got) != text {
		t.Fatalf("got %q, %v; want %q", got, err, text)
	}
}

// rest returns what is left to read once the proxy hangs up.
func rest(t *testing.T, conn net.Conn) string {
	t.Helper()
	data, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the proxy did not hang up")
	}
	return string(data)
}

func (c *command) wantDenial(saying string) {
	c.t.Helper()
	if got := fmt.Sprint(c.Denials()); !strings.Contains(got, saying) {
		c.t.Errorf("denials: got %s, want one saying %q", got, saying)
	}
}

func wantReply(t *testing.T, r reply, status int, saying string) {
	t.Helper()
	if r.err != nil || r.status != status || !strings.Contains(r.body, saying) {
		t.Errorf("got %d %q, %v; want %d saying %q", r.status, r.body, r.err, status, saying)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func echo(c net.Conn) { _, _ = io.Copy(c, c) }
