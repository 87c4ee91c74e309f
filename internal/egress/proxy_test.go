package egress

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/nettest"
	"github.com/writlet/writlet/provenance"
)

func TestOnlyTheGrantedServerAnswers(t *testing.T) {
	f := setup(t)
	f.Name("inside.test", "10.0.0.5")
	for _, scheme := range []string{"http", "https"} {
		f.Serve(scheme+"://a.test", nil)
		other, inside := f.Serve(scheme+"://b.test", nil), f.Serve(scheme+"://inside.test", nil)
		for _, protocol := range []string{"http", "socks5"} {
			c := f.command(capability.Net("a.test", "inside.test"))
			client := c.client(protocol)
			wantReply(t, get(client, scheme+"://A.test./"), 200, "a.test")
			for _, host := range []string{"b.test", "inside.test"} {
				r := get(client, scheme+"://"+host)
				said := fmt.Sprint(r.body, r.err)
				if !strings.Contains(said, "it would pass with the grant") && !strings.Contains(said, "not allowed by ruleset") {
					t.Errorf("%s://%s over %s: %d %s", scheme, host, protocol, r.status, said)
				}
			}
			c.wantDenial("10.0.0.5")
			want(t, "requests to the others", len(other.Requests())+len(inside.Requests()), 0)
			want(t, "missing grant", fmt.Sprint(c.Denials()[0].Missing.Net), map[bool]string{
				true: "[GET http://b.test]", false: "[" + scheme + "://b.test]",
			}[scheme+protocol == "httphttp"])
		}
	}
	want(t, "looked up b.test", strings.Contains(fmt.Sprint(f.Lookups()), "b.test"), false)
}

func TestTLSIsTerminatedOnlyWhereNeeded(t *testing.T) {
	f := setup(t)
	f.Serve("https://a.test", nil)
	authority, err := f.proxy.authority()
	must(t, err)
	for name, c := range map[string]struct {
		requests           []capability.Request
		bundle, terminated bool
	}{
		"host":             {[]capability.Request{capability.Net("a.test")}, false, false},
		"https":            {[]capability.Request{capability.Net("https://a.test", "GET http://b.test")}, false, false},
		"whole and part":   {[]capability.Request{capability.Net("https://a.test", "GET a.test/v1")}, true, false},
		"another's secret": {[]capability.Request{capability.Net("a.test", "b.test"), bound("b.test")}, true, false},
		"method":           {[]capability.Request{capability.Net("GET a.test")}, true, true},
		"path":             {[]capability.Request{capability.Net("https://*.test/v1")}, true, true},
		"secret":           {[]capability.Request{capability.Net("a.test"), bound("a.test")}, true, true},
	} {
		cmd := f.command(c.requests...)
		r := get(cmd.client("http"), "https://a.test/v1")
		wantReply(t, r, 200, "a.test")
		want(t, name+": has the proxy's authority", bytes.Contains(cmd.Bundle, authority.PEM()), c.bundle)
		want(t, name+": terminated", r.issuer == commonName(t, authority.PEM()), c.terminated)
	}
}

func TestMethodAndPathRulesHoldInsideTunnels(t *testing.T) {
	f := setup(t)
	for _, origin := range []string{"http://a.test", "https://a.test"} {
		server := f.Serve(origin, nil)
		for i, protocol := range []string{"http", "socks5"} {
			c := f.command(capability.Net("GET a.test/v1/", "b.test"))
			client := c.client(protocol)
			wantReply(t, get(client, origin+"/v1/x"), 200, "a.test")
			wantReply(t, get(client, origin+"/admin"), 403, "GET "+origin+"/admin")
			wantReply(t, get(client, origin+"/v1/%2e%2e/admin"), 403, "denied")
			wantReply(t, send(client, "POST", origin+"/v1/x", strings.NewReader("body")), 403, "POST")
			wantReply(t, get(client, origin+"/v1/x", "X-HTTP-Method-Override", "DELETE"), 403, "Override")
			want(t, "requests", len(server.Requests()), i+1)
		}
	}
}

func TestTheInnerHostMustAgree(t *testing.T) {
	f := setup(t)
	servers := []*nettest.Server{
		f.Serve("http://a.test", nil), f.Serve("https://a.test", nil), f.Serve("http://b.test", nil), f.Serve("https://b.test", nil),
	}
	c := f.command(capability.Net("http://a.test", "a.test:80", "GET https://a.test", "b.test"))
	for _, request := range []string{
		"GET / HTTP/1.1\r\nHost: b.test\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a.test:81\r\n\r\n",
		"GET https://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
		"CONNECT b.test:443 HTTP/1.1\r\nHost: b.test:443\r\n\r\n",
	} {
		wantReply(t, ask(t, c.connect("a.test:80"), request), 403, "another host")
		wantReply(t, ask(t, tls.Client(c.connect("a.test:443"), c.tlsConfig("a.test")), request), 403, "another host")
	}
	for _, server := range servers {
		want(t, "requests", len(server.Requests()), 0)
	}
	// Outside a tunnel the URL decides, and is what the server is told.
	wantReply(t, ask(t, dial(t, c.addr.String()), "GET http://a.test/ HTTP/1.1\r\nHost: c.test\r\n\r\n"), 200, "a.test")
	want(t, "Host", servers[0].Requests()[0].Host, "a.test")
}

func TestTheTLSNameMustAgree(t *testing.T) {
	f := setup(t)
	server := f.Serve("https://a.test", nil) // which would answer to any name
	for _, rule := range []string{"a.test", "https://a.test", "GET https://a.test"} {
		c := f.command(capability.Net(rule, "b.test"))
		for _, open := range []func(string) net.Conn{c.connect, c.socks} {
			must(t, tls.Client(open("a.test:443"), c.tlsConfig("A.test")).Handshake())
			for _, name := range []string{"b.test", "sub.a.test", "192.175.48.1"} { // an address is sent as no name
				err := tls.Client(open("a.test:443"), c.tlsConfig(name)).Handshake()
				if err == nil || !strings.Contains(err.Error(), "access denied") {
					t.Errorf("%s under %s: %v", name, rule, err)
				}
			}
			conn := open("a.test:443")
			_, _ = conn.Write(inRecords(clientHello(t, "b.test"), 7))
			want(t, "answer to a hello in pieces", rest(t, conn), string(accessDenied))
		}
		c.wantDenial(`another host, "b.test"`)
		c.wantDenial("names no host")
	}
	want(t, "requests", len(server.Requests()), 0)
}

func TestAnHTTPSRuleCarriesOnlyTLS(t *testing.T) {
	f := setup(t)
	heard := make(chan string, 1)
	f.ServeTCP("a.test:8443", func(c net.Conn) {
		fmt.Fprint(c, "220 ready\r\n")
		data, _ := io.ReadAll(c)
		heard <- string(data)
	})
	c := f.command(capability.Net("https://a.test:8443"))
	wantReply(t, ask(t, c.connect("a.test:8443"), "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"), 403, "only TLS")
	want(t, "the server heard", <-heard, "")
	want(t, "missing grant", fmt.Sprint(c.Denials()[0].Missing.Net), "[a.test:8443]")

	hello := string(clientHello(t, "a.test"))
	conn := c.connect("a.test:8443")
	fmt.Fprint(conn, hello+"plain text")
	want(t, "the client heard", rest(t, conn), "")
	want(t, "the server heard no more than the hello", <-heard == hello, true)
}

func TestWhatIsNotHTTPStopsAtAnInspectedTunnel(t *testing.T) {
	f := setup(t)
	for _, opening := range []string{"SSH-2.0-client\r\n\r\n", "\x00\x00\x00\x08", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"} {
		c := f.command(capability.Net("GET a.test:8080"))
		conn := c.connect("a.test:8080")
		fmt.Fprint(conn, opening)
		if err := conn.(*net.TCPConn).CloseWrite(); !errors.Is(err, syscall.ENOTCONN) { // the proxy may have hung up first
			must(t, err)
		}
		rest(t, conn)
		eventually(t, func() bool { return len(c.Denials()) > 0 })
		c.wantDenial("only HTTP may")
	}
	want(t, "dials", len(f.Dials()), 0)
}

func TestAHostAndPortCarryAnything(t *testing.T) {
	f := setup(t)
	f.ServeTCP("127.0.0.1:2525", func(c net.Conn) {
		fmt.Fprint(c, "220 ready\r\n")
		data, _ := io.ReadAll(c)
		fmt.Fprintf(c, "got %q", data)
	})
	for _, authority := range []string{"127.0.0.1:2525", "localhost:2525"} {
		c := f.command(capability.Net(authority))
		want(t, "forwards", fmt.Sprint(c.Forwards), "[127.0.0.1:2525]")
		for _, said := range []string{"HELO", "", "\x16\x00\x00\x00"} {
			for _, conn := range []net.Conn{c.connect(authority), c.socks(authority), dial(t, c.forwarded())} {
				expect(t, conn, "220 ready\r\n")
				fmt.Fprint(conn, said)
				must(t, conn.(*net.TCPConn).CloseWrite())
				want(t, "after half closing", rest(t, conn), fmt.Sprintf("got %q", said))
			}
		}
		want(t, "denials", len(c.Denials()), 0)
	}
}

func TestBytesSentWithConnectAreKept(t *testing.T) {
	f := setup(t)
	f.ServeTCP("a.test:7", echo)
	conn := dial(t, f.command(capability.Net("a.test:7")).addr.String())
	fmt.Fprint(conn, "CONNECT a.test:7 HTTP/1.0\r\n\r\nearly")
	expect(t, conn, "HTTP/1.1 200 Connection established\r\n\r\nearly")
}

func TestBadRequests(t *testing.T) {
	f := setup(t)
	c := f.command(capability.Net("a.test", "down.test"))
	f.Name("down.test", "192.175.48.200")
	for _, bad := range []struct {
		request string
		status  int
		saying  string
	}{
		{"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", 400, "this is a proxy"},
		{"GET ftp://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", 403, "http://"},
		{"CONNECT a.test HTTP/1.1\r\nHost: a.test\r\n\r\n", 403, "port"},
		{"CONNECT a.test:443@b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n", 403, "not understood"},
		{"GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\nX: " + strings.Repeat("x", 2*maxRequestHead) + "\r\n\r\n", 431, ""},
		{"GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", 502, "no such host"},
		{"CONNECT down.test:443 HTTP/1.1\r\nHost: down.test\r\n\r\n", 502, "refused"},
	} {
		wantReply(t, ask(t, dial(t, c.addr.String()), bad.request), bad.status, bad.saying)
	}
	const hello, accepted, address = "\x05\x01\x00", "\x05\x00", "\x00\x01\x00\x00\x00\x00\x00\x00"
	for request, answer := range map[string]string{
		"\x04\x01\x00\x50": "",
		"\x05\x01\x02":     "\x05\xff",
		hello + "\x05\x02\x00\x03\x06a.test\x00\x50":  accepted + "\x05\x07" + address,
		hello + "\x05\x03\x00\x03\x06a.test\x00\x35":  accepted + "\x05\x07" + address,
		hello + "\x05\x01\x00\x09":                    accepted + "\x05\x08" + address,
		hello + "\x05\x01\x00\x03\x07a.test/\x00\x50": accepted + "\x05\x02" + address,
		hello + "\x05\x01\x00\x03\x00\x00\x50":        accepted + "\x05\x02" + address,
	} {
		conn := dial(t, c.addr.String())
		fmt.Fprint(conn, request)
		want(t, fmt.Sprintf("answer to %q", request), rest(t, conn), answer)
	}
	c.wantDenial("not UDP")
}

func TestRequestsAndResponsesPassUnchanged(t *testing.T) {
	f := setup(t)
	large := strings.Repeat("0123456789", 200_000)
	handler := func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		w.Header()["Content-Type"], w.Header()["Set-Cookie"] = nil, []string{"a=1", "b=2"}
		w.Header().Set("Location", "http://b.test/")
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(data)
	}
	for _, origin := range []string{"http://a.test", "https://a.test"} {
		server := f.Serve(origin, handler)
		client := f.command(capability.Net("PUT a.test")).client("http")
		for _, body := range []io.Reader{strings.NewReader(large), io.MultiReader(strings.NewReader(large))} {
			r := send(client, "PUT", origin+"/a%2Fb?x=%20;y", body, "Expect", "100-continue", "Connection", "X-Hop", "X-Hop", "1", "X-End", "2", "User-Agent", "")
			must(t, r.err)
			want(t, "echoed", r.status == 201 && r.body == large, true)
			want(t, "headers", fmt.Sprint(r.header["Content-Type"], r.header["Set-Cookie"], r.header["Location"]), "[] [a=1 b=2] [http://b.test/]")
		}
		got := server.Requests()[1]
		want(t, "request", got.URI+" "+got.Header.Get("X-Hop")+got.Header.Get("X-End")+got.Header.Get("User-Agent"), "/a%2Fb?x=%20;y 2")
	}
}

func TestResponsesWithNoBody(t *testing.T) {
	f := setup(t)
	f.Serve("https://a.test", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "5")
		w.Header().Set("Content-Encoding", "br")
		if r.Method == http.MethodGet {
			w.WriteHeader(http.StatusNotModified)
		}
	})
	client := f.command(capability.Net("a.test"), bound("a.test")).client("http")
	wantReply(t, get(client, "https://a.test"), 304, "")
	want(t, "length", send(client, "HEAD", "https://a.test", nil).header.Get("Content-Length"), "5")
}

func TestStreamsAreNeitherHeldNorCompleted(t *testing.T) {
	f := setup(t)
	seen := make(chan bool)
	f.Serve("https://a.test", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "data: 1\n\n")
		_ = http.NewResponseController(w).Flush()
		<-seen
		panic(http.ErrAbortHandler)
	})
	resp, err := f.command(capability.Net("a.test"), bound("a.test")).client("http").Get("https://a.test")
	must(t, err)
	expect(t, resp.Body, "data: 1\n\n")
	close(seen)
	if _, err := io.ReadAll(resp.Body); err == nil {
		t.Error("a body that was cut short looked whole")
	}
	must(t, resp.Body.Close())
}

func TestAnAnswerMayComeBeforeTheBodyEnds(t *testing.T) {
	f := setup(t)
	f.ServeTCP("a.test:80", func(c net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(c))
		fmt.Fprint(c, "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
		_, _ = io.Copy(io.Discard, c)
	})
	conn := dial(t, f.command(capability.Net("a.test")).addr.String())
	wantReply(t, ask(t, conn, "POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\nContent-Length: 99\r\n\r\nstart"), 413, "no")
	want(t, "more", rest(t, conn), "")
}

func TestUpgrade(t *testing.T) {
	f := setup(t)
	f.ServeTCP("a.test:80", func(c net.Conn) {
		if _, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
			fmt.Fprint(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			echo(c)
		}
	})
	const request = "GET / HTTP/1.1\r\nHost: a.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	wantReply(t, ask(t, f.command(capability.Net("GET a.test")).connect("a.test:80"), request), 403, "Upgrade")
	conn := f.command(capability.Net("a.test")).connect("a.test:80")
	wantReply(t, ask(t, conn, request), 101, "")
	fmt.Fprint(conn, "ping")
	expect(t, conn, "ping")
}

func TestSecrets(t *testing.T) {
	f := setup(t)
	repeat := func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, r.Header.Get("X-Key"))
	}
	mine, other, plain := f.Serve("https://a.test", repeat), f.Serve("https://b.test", repeat), f.Serve("http://a.test", repeat)
	c := f.command(capability.Net("a.test", "GET b.test"), bound("a.test"))
	standIn := c.standIns["API_TOKEN"]
	for i, protocol := range []string{"http", "socks5"} {
		client := c.client(protocol)
		want(t, "echo", get(client, "https://a.test", "X-Key", standIn).body, strings.Repeat("*", len(realValue)))
		want(t, "the bound host got", mine.Requests()[i].Header.Get("X-Key"), realValue)
		wantReply(t, get(client, "https://b.test", "X-Key", standIn), 401, standIn)
		want(t, "the other got", other.Requests()[i].Header.Get("X-Key"), standIn)
		wantReply(t, get(client, "http://a.test", "X-Key", standIn), 403, "loopback only")
	}
	want(t, "requests in the clear", len(plain.Requests()), 0)
	seen := fmt.Sprint(c.Env(c.addr, "bundle.pem"), string(c.Bundle), c.Denials(), f.Records(provenance.Filter{}))
	want(t, "the real value shows", strings.Contains(seen, realValue), false)
}

func TestAForwardedPortKeepsItsRulesAndSecret(t *testing.T) {
	f := setup(t)
	for scheme, port := range map[string]string{"http": ":8080", "https": ":8443"} {
		server := f.Serve(scheme+"://localhost"+port, nil)
		c := f.command(capability.Net("localhost"+port+"/v1"), bound("localhost"+port))
		for i, host := range []string{"localhost", "127.0.0.1"} {
			var conn net.Conn = dial(t, c.forwarded())
			if scheme == "https" {
				conn = tls.Client(conn, c.tlsConfig(host))
			}
			const request = "GET %s HTTP/1.1\r\nHost: %s\r\nX-Key: %s\r\n\r\n"
			wantReply(t, ask(t, conn, fmt.Sprintf(request, "/v1", host+port, c.standIns["API_TOKEN"])), 200, "")
			wantReply(t, ask(t, conn, fmt.Sprintf(request, "/v2", host+port, "")), 403, "/v2")
			wantReply(t, ask(t, conn, fmt.Sprintf(request, "/v1", "b.test"+port, "")), 403, "another host")
			want(t, "requests", len(server.Requests()), i+1)
			want(t, "the server got", server.Requests()[i].Header.Get("X-Key"), realValue)
		}
	}
}

func TestBytesSentAreBudgeted(t *testing.T) {
	f := setup(t)
	heard := make(chan int, 1)
	f.ServeTCP("a.test:7", func(c net.Conn) { n, _ := io.Copy(io.Discard, c); heard <- int(n) })
	f.Serve("http://a.test", nil)
	c := f.command(capability.Net("a.test", "a.test:7"), capability.Budget(capability.BytesSent, 1000))
	conn := c.connect("a.test:7")
	_, _ = conn.Write(make([]byte, 5000))
	rest(t, conn)
	want(t, "within the budget", <-heard < 1000, true)
	eventually(t, func() bool { return len(c.Denials()) > 0 })
	c.wantDenial("bytes_sent")
	for _, body := range []io.Reader{bytes.NewReader(make([]byte, 5000)), io.MultiReader(bytes.NewReader(make([]byte, 5000)))} {
		wantReply(t, send(c.client("http"), "POST", "http://a.test", body), 403, "bytes_sent")
	}
}
