package egress

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
)

// direct connects to a server of the world with no proxy between.
func (f *fixture) direct(host, port string) net.Conn {
	f.t.Helper()
	addrs, err := f.Config().Lookup(f.t.Context(), "ip", host)
	must(f.t, err)
	conn, err := f.Config().Dial(f.t.Context(), "tcp", net.JoinHostPort(addrs[0].String(), port))
	must(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	must(f.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

func gzipped(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, err := z.Write(data)
	must(t, err)
	must(t, z.Close())
	return packed.Bytes()
}

// noise is long enough to take many reads, and compresses only a little.
func noise(size int) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.IntN(100))
	}
	return data
}

// exchange sends a request without a body, and describes the response.
func exchange(t *testing.T, conn net.Conn, method, rest string) string {
	t.Helper()
	fmt.Fprintf(conn, "%s %s\r\n", method, rest)
	resp, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	must(t, err)
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	must(t, resp.Body.Close())
	return fmt.Sprintf("%d %q %q", resp.StatusCode, resp.Header, body)
}

func TestTheProxyChangesNothingThatAServerOrClientSees(t *testing.T) {
	f := setup(t)
	archive := gzipped(t, noise(200_000))
	handler := func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Connection") // which concerns only the last hop
		w.Header()["Date"] = nil
		w.Header().Set("X-Saw", fmt.Sprintf("%s %q %q", r.Host, r.RequestURI, r.Header))
		content := []byte("0123456789")
		if r.URL.Path == "/a.tgz" {
			w.Header().Set("Content-Encoding", "gzip")
			w.Header().Set("Content-Length", fmt.Sprint(len(archive)))
			content = archive
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
	f.Serve("http://a.test", handler)
	f.Serve("https://a.test", handler)
	underRule := f.command(capability.Net("GET a.test", "HEAD a.test"))
	underSecret := f.command(capability.Net("a.test"), bound("a.test"))
	for _, r := range []struct{ method, target, host, header string }{
		{"GET", "/a%2Fb|c", "a.test", ""},
		{"GET", "/{a}/[b]^`\\\"/%7e%2f/é\xff;x=1?q=a|b%2f+c;d&&é=%", "a.test", ""},
		{"GET", "//a/./b/../c?", "a.test", ""},
		{"GET", "/", "A.test", "User-Agent: x\r\nX-A: 1\r\nX-A: é,  2\r\nX-Empty:\r\nAccept-Encoding: deflate, gzip\r\n"},
		{"GET", "/", "a.test", "Range: bytes=2-4\r\n"},
		{"HEAD", "/", "a.test", ""},
		{"HEAD", "/a.tgz", "a.test", ""},
		{"GET", "/a.tgz", "a.test", ""},
		{"GET", "/a.tgz", "a.test", "Accept-Encoding: gzip\r\n"},
	} {
		rest := fmt.Sprintf("%s HTTP/1.1\r\nHost: %s\r\n%s", r.target, r.host, r.header)
		bare := exchange(t, f.direct("a.test", "80"), r.method, rest)
		for name, c := range map[string]*command{"a rule": underRule, "a secret": underSecret} {
			for way, got := range map[string]string{
				"proxied":    exchange(t, dial(t, c.addr.String()), r.method, "http://"+r.host+rest),
				"tunnelled":  exchange(t, c.socks("a.test:80"), r.method, rest),
				"terminated": exchange(t, tls.Client(c.connect("a.test:443"), c.tlsConfig("a.test")), r.method, rest),
			} {
				if got != bare {
					t.Errorf("%s %q, %s under %s:\n got %.400s\nbare %.400s", r.method, r.target, way, name, got, bare)
				}
			}
		}
	}
}

func TestAPathIsCheckedAsItIsSent(t *testing.T) {
	f := setup(t)
	server := f.Serve("http://a.test", nil)
	c := f.command(capability.Net("a.test/v1/"))
	const request = "GET http://a.test%s HTTP/1.1\r\nHost: a.test\r\n\r\n"
	wantReply(t, ask(t, dial(t, c.addr.String()), fmt.Sprintf(request, "/v1%2Fa|b")), 403, "/v1%2Fa%7Cb")
	wantReply(t, ask(t, dial(t, c.addr.String()), fmt.Sprintf(request, `/v1/..\a|b`)), 403, "denied")
	want(t, "requests", len(server.Requests()), 0)
}

func TestAPathIsUnchangedForAnUpstreamProxy(t *testing.T) {
	f := setup(t)
	upstream := f.Serve("http://proxy.test:3128", nil)
	f.Setenv("HTTP_PROXY", "http://proxy.test:3128")
	f.proxy = New(f.Guard, f.Config())
	t.Cleanup(f.proxy.Close)
	conn := dial(t, f.command(capability.Net("a.test")).addr.String())
	wantReply(t, ask(t, conn, "GET http://a.test/a%2Fb|c?d HTTP/1.1\r\nHost: a.test\r\n\r\n"), 200, "")
	want(t, "target", upstream.Requests()[0].URI, "http://a.test/a%2Fb|c?d")
}

func TestADownloadThatHoldsASecretIsRefused(t *testing.T) {
	f := setup(t)
	file := append(noise(100_000), "key="+realValue+"\nthe end"...)
	f.Serve("https://a.test", func(w http.ResponseWriter, r *http.Request) {
		content := file
		if r.URL.Path == "/a.tgz" {
			w.Header().Set("Content-Encoding", "gzip")
			content = gzipped(t, file)
		}
		if r.URL.Path == "/a.json" {
			http.ServeContent(w, r, "a.json", time.Time{}, bytes.NewReader(content))
		} else {
			_, _ = w.Write(content)
		}
	})
	for _, path := range []string{"/a.tar", "/a.tgz", "/a.json"} {
		c := f.command(capability.Net("a.test"), bound("a.test"))
		u := url.URL{Scheme: "https", Host: "a.test", Path: path}
		r := get(c.client("http"), u.String()) // which unpacks all that it is given
		want(t, path+" ends in an error", r.err != nil, true)
		want(t, path+" is true as far as it goes", bytes.HasPrefix(file, []byte(r.body)), true)
		want(t, path+" shows the secret's start", strings.Contains(r.body, "key="+realValue[:1]), false)
		c.wantDenial("holds a secret")
	}
}
