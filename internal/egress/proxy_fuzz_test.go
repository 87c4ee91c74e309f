package egress

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/netguard"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
)

// A scriptedClient says its piece, and then has no more to say.
type scriptedClient struct {
	net.Conn
	mu     sync.Mutex
	script bytes.Reader
	probes int
}

func (c *scriptedClient) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// net/http reads one byte to learn whether to give up on a request.
	if len(p) == 1 && c.script.Len() == 0 && c.probes < 50 {
		c.probes++
		return 0, nil
	}
	return c.script.Read(p)
}

func (*scriptedClient) Write(p []byte) (int, error)     { return len(p), nil }
func (*scriptedClient) Close() error                    { return nil }
func (*scriptedClient) LocalAddr() net.Addr             { return &net.TCPAddr{} }
func (*scriptedClient) RemoteAddr() net.Addr            { return &net.TCPAddr{} }
func (*scriptedClient) SetDeadline(time.Time) error     { return nil }
func (*scriptedClient) SetReadDeadline(time.Time) error { return nil }

func (*scriptedClient) SetWriteDeadline(time.Time) error { return nil }

// A pipedWorld has no sockets. Its servers fail the test if they are sent what pipedRules do not allow.
type pipedWorld struct {
	t       testing.TB
	serving sync.WaitGroup
	reached sync.Map // by address
}

var pipedRules = capability.Net("GET http://api.test/v1/", "https://tls.test", "raw.test:7")

func (w *pipedWorld) lookup(_ context.Context, _, name string) ([]netip.Addr, error) {
	last, granted := map[string]byte{"api.test": 1, "tls.test": 2, "raw.test": 3}[name]
	if !granted {
		w.t.Errorf("looked up %q", name)
	}
	return []netip.Addr{netip.AddrFrom4([4]byte{192, 175, 48, last})}, nil
}

func (w *pipedWorld) dial(_ context.Context, _, address string) (net.Conn, error) {
	serve := map[string]func(net.Conn) bool{"192.175.48.1:80": w.serveAPI, "192.175.48.2:443": w.serveTLS, "192.175.48.3:7": w.serveRaw}[address]
	if serve == nil {
		w.t.Errorf("dialled %q", address)
		return nil, net.ErrClosed
	}
	near, far := net.Pipe()
	w.serving.Go(func() {
		if serve(far) {
			w.reached.Store(address, true)
		}
		_ = far.Close()
	})
	return near, nil
}

func (w *pipedWorld) serveAPI(c net.Conn) bool {
	r, err := http.ReadRequest(bufio.NewReader(c))
	if err != nil {
		return false
	}
	if r.Method != http.MethodGet || r.Host != "api.test" || !strings.HasPrefix(path.Clean(r.URL.Path)+"/", "/v1/") || r.URL.Query().Has("_method") ||
		r.Header.Get("Upgrade")+r.Header.Get("X-Http-Method-Override")+r.Header.Get("Proxy-Authorization") != "" {
		w.t.Errorf("forwarded %s %q for %q, with %q", r.Method, r.RequestURI, r.Host, r.Header)
	}
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok")
	return true
}

func (w *pipedWorld) serveTLS(c net.Conn) bool {
	first := make([]byte, 2*maxHello)
	n, _ := c.Read(first) // a pipe gives one write whole
	if name, err := serverName(first[:n]); n > 0 && (err != nil || !strings.EqualFold(name, "tls.test")) && isASCII(name) {
		w.t.Errorf("passed on %q, which asks for %q: %v", first[:n], name, err)
	}
	return n > 0
}

func isASCII(s string) bool { return !strings.ContainsFunc(s, func(r rune) bool { return r > '~' }) }

func (*pipedWorld) serveRaw(c net.Conn) bool {
	n, _ := io.Copy(io.Discard, c)
	return n > 0
}

// FuzzProxy gives any bytes to the proxy as one client's. Nothing may be looked
// up, dialled or passed on that the token does not allow.
func FuzzProxy(f *testing.F) {
	const get, socks = "GET /v1/a?q=1 HTTP/1.1\r\nHost: api.test\r\n\r\n", "\x05\x01\x00\x05\x01\x00\x03\x08"
	connect := func(to string) string { return "CONNECT " + to + " HTTP/1.1\r\nHost: " + to + "\r\n\r\n" }
	// Each seed has the server that it must reach, if any.
	seeds := map[string]string{
		"GET http://api.test/v1/a HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n": "192.175.48.1:80",
		connect("api.test:80") + get + "POST /v1/ HTTP/1.1\r\nHost: api.test\r\nContent-Length: 1\r\n\r\na":                                        "192.175.48.1:80",
		socks + "api.test\x00\x50" + get:                                     "192.175.48.1:80",
		socks + "raw.test\x00\x07hello":                                      "192.175.48.3:7",
		connect("tls.test:443") + string(clientHello(f, "tls.test")):         "192.175.48.2:443",
		connect("tls.test:443") + string(clientHello(f, "api.test")):         "",
		connect("[2001:db8::1]:443"):                                         "",
		"GET http://api.test/v1/%2e%2e/admin HTTP/1.0\r\n\r\n":               "",
		"GET http://api.test/v1/?_method=PUT HTTP/1.0\r\nUpgrade: a\r\n\r\n": "",
	}
	for seed := range seeds {
		f.Add([]byte(seed))
	}
	host := guardtest.New(f, testenv.Dir(f))
	ctx := host.Context(pipedRules)
	f.Fuzz(func(t *testing.T, data []byte) {
		w := &pipedWorld{t: t}
		p := New(host.Guard, netguard.Config{Lookup: w.lookup, Dial: w.dial, Getenv: func(string) string { return "" }})
		s := p.Session(ctx)
		s.serveConn(&scriptedClient{script: *bytes.NewReader(data)}, s.dispatch, func() {})
		s.Close()
		p.Close()
		w.serving.Wait()
		if address := seeds[string(data)]; address != "" {
			if _, ok := w.reached.Load(address); !ok {
				t.Errorf("nothing reached %s: %v", address, s.Denials())
			}
		}
	})
}
