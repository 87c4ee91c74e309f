package nettool_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// corporateProxy answers plain requests itself, and tunnels to one address,
// whatever name it is asked for.
func (f *fixture) corporateProxy(behind map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			fmt.Fprint(w, "proxied "+r.RequestURI)
			return
		}
		server, err := f.Config().Dial(context.Background(), "tcp", behind[r.Host])
		if err != nil {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		client, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		join(client, server)
	}
}

func join(a, b net.Conn) {
	go func() { _, _ = io.Copy(a, b); _ = a.Close() }()
	_, _ = io.Copy(b, a)
	_ = b.Close()
}

func TestUpstreamProxy(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			setting := scheme + "://me:proxy-password@proxy.test:3128"
			f := setup(t, "http_proxy", setting, "HTTPS_PROXY", setting, "NO_PROXY", "near.test")
			f.Name("proxy.test", "10.0.0.1")
			f.Name("inside.test", "192.175.48.9", "10.0.0.5")
			f.Name("far.test", "192.175.48.50")
			f.Serve("https://far.test", nil)
			f.ServeTCP("far.test:7", echo)
			f.Name("far.test") // only the proxy can resolve it
			upstream := f.Serve(scheme+"://proxy.test:3128", f.corporateProxy(map[string]string{"far.test:443": "192.175.48.50:443", "far.test:7": "192.175.48.50:7"}))
			ctx := f.allow("far.test", "far.test:7", "far.test:8", "near.test", "inside.test", "localhost")

			want(t, "plain", f.mustGet(ctx, "http://far.test/x"), "proxied http://far.test/x")
			want(t, "over TLS", f.mustGet(ctx, "https://far.test/x"), "far.test")
			conn, err := f.net.DialContext(ctx, "tcp", "far.test:7")
			must(t, err)
			ping(t, conn)
			must(t, conn.Close())
			for i, r := range f.results() {
				want(t, "address logged", r.Effects[0].Address, "10.0.0.1:3128")
				want(t, "the proxy's password", upstream.Requests()[i].Header.Get("Proxy-Authorization"), "Basic bWU6cHJveHktcGFzc3dvcmQ=")
			}
			if _, err = f.net.DialContext(ctx, "tcp", "far.test:8"); err == nil || !strings.Contains(err.Error(), "status 403") {
				t.Errorf("a tunnel that the proxy refused: %v", err)
			}

			for _, denied := range []string{"https://other.test", "https://inside.test", "http://10.0.0.5", scheme + "://proxy.test:3128"} {
				_, err := f.get(ctx, denied)
				wantDenied(t, err, "")
			}
			for _, direct := range []string{"near.test", "localhost"} {
				f.Serve("http://"+direct, nil)
				want(t, "not proxied", f.mustGet(ctx, "http://"+direct), direct)
			}
			want(t, "requests to the proxy", len(upstream.Requests()), 4)
			f.wantNotLogged("proxy-password")
		})
	}
}

func TestUpstreamSOCKS(t *testing.T) {
	f := setup(t, "HTTPS_PROXY", "socks5://proxy.test")
	f.ServeTCP("proxy.test:1080", func(c net.Conn) {
		r := bufio.NewReader(c)
		_, _ = r.Discard(3)
		fmt.Fprint(c, "\x05\x00")
		request, _ := r.Peek(len("\x05\x01\x00\x03\x08far.test\x00\x07"))
		fmt.Fprintf(c, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00%s", request[5:])
	})
	conn, err := f.net.DialContext(f.allow("far.test:7"), "tcp", "far.test:7")
	must(t, err)
	got, err := io.ReadAll(conn)
	must(t, err)
	want(t, "the proxy was asked for", string(got), "far.test\x00\x07")
	must(t, conn.Close())
}

func TestAProxySettingThatCannotBeUsedIsNotBypassed(t *testing.T) {
	for i, setting := range []string{"ftp://me:proxy-password@proxy.test", "http://me:proxy-password@proxy.test:port", "http://me:proxy-password%zz@proxy.test"} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			f := setup(t, "HTTPS_PROXY", setting)
			f.Serve("https://a.test", nil)
			_, err := f.get(f.allow("a.test"), "https://a.test")
			if err == nil || !strings.Contains(err.Error(), "HTTPS_PROXY") || strings.Contains(err.Error(), "proxy-password") {
				t.Errorf("got %v", err)
			}
			want(t, "dials", len(f.Dials()), 0)
		})
	}
}
