package nettool_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/nettest"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools/nettool"
)

func TestOnlyTheGrantedServerAnswers(t *testing.T) {
	f := setup(t)
	for _, origins := range [][2]string{
		{"http://a.test", "http://b.test"},
		{"https://a.test", "https://b.test"},
		{"https://a.test:8443", "https://a.test:8444"},
		{"https://c.test", "http://c.test"},
		{"http://127.0.0.1:8080", "http://127.0.0.2:8080"},
	} {
		granted, other := f.Serve(origins[0], nil), f.Serve(origins[1], nil)
		ctx := f.allow(origins[0])
		f.mustGet(ctx, origins[0])
		_, err := f.get(ctx, origins[1])
		wantDenied(t, err, "it would pass with the grant")
		want(t, "requests to "+origins[0], len(granted.Requests()), 1)
		want(t, "requests to "+origins[1], len(other.Requests()), 0)

		d, _ := errors.AsType[*capability.Denial](err)
		f.mustGet(f.Context(*d.Missing), origins[1])
	}
}

func TestNoAuthorityNoLookup(t *testing.T) {
	f := setup(t)
	f.Serve("https://a.test", nil)
	ended, done, err := f.Guard.Delegate(f.allow("a.test"), "brief", capability.Net("a.test"))
	must(t, err)
	done()
	contexts := []context.Context{
		t.Context(), ended, f.allow("b.test"), f.Context(capability.Read(".")),
		f.Context(capability.Net("a.test"), capability.Budget(capability.Calls, 0)),
		f.Context(capability.Net("a.test"), capability.Request{Limits: capability.Limits{Ask: []string{string(capability.EffectNet)}}}),
		f.Context(capability.Net("a.test"), capability.Budget(capability.BytesSent, 3)),
	}
	for _, ctx := range contexts {
		_, err := f.get(ctx, "https://a.test/")
		wantDenied(t, err, "")
		_, err = f.net.DialContext(ctx, "tcp", "a.test:443")
		wantDenied(t, err, "")
	}
	want(t, "lookups and dials", len(f.Lookups())+len(f.Dials()), 0)
	want(t, "denials logged", len(f.Records(provenance.Filter{Decision: provenance.Denied})), 2*len(contexts))
}

func TestSpellingsOfOneHost(t *testing.T) {
	f := setup(t)
	for host, spellings := range map[string][]string{
		"example.test":       {"EXAMPLE.Test", "example.test.", "example.test:443", "Example.Test.:0443", "example.test:", "ｅxample。test", "user:pw@example.test"},
		"xn--bcher-kva.test": {"bücher.test", "BÜCHER.test", "bu\u0308cher.test.", "XN--BCHER-KVA.test"},
		"xn--fa-hia.test":    {"faß.test"},
		"192.175.48.99":      {"[::ffff:192.175.48.99]", "192.175.48.99:443"},
		"[2001:db8::1]":      {"[2001:DB8:0::1]:443"},
	} {
		server := f.Serve("https://"+host, nil)
		ctx := f.allow(host)
		for _, spelling := range spellings {
			f.mustGet(ctx, "https://"+spelling+"/")
		}
		want(t, "requests", len(server.Requests()), len(spellings))
		for _, r := range server.Requests() {
			want(t, "Host", r.Host, host)
		}
	}
	f.mustGet(f.allow("BÜCHER.test."), "https://xn--bcher-kva.test/")
}

func TestAnEscapedSlashStaysEscaped(t *testing.T) {
	f := setup(t)
	server := f.Serve("https://a.test", nil)
	f.mustGet(f.allow("a.test"), "https://a.test/a%2Fb|c é")
	want(t, "path", server.Requests()[0].URI, "/a%2Fb%7Cc%20%C3%A9")
}

func TestLookalikesAreDenied(t *testing.T) {
	f := setup(t)
	ctx := f.allow("https://example.test/v1/", "*.wild.test")
	for _, target := range []string{
		"https://example.test.other.test/v1/", "https://notexample.test/v1/", "https://example.test@other.test/v1/",
		"https://example.test:443@other.test/v1/", "https://other.test/example.test/v1/", "https://other.test#@example.test/v1/",
		"https://sub.example.test/v1/", "https://ex\u0430mple.test/v1/", "https://example.test../v1/", "https://example.test:444/v1/",
		"http://example.test:443/v1/", "https://wild.test/", "https://notwild.test/", "https://a.wild.test:8443/",
		"https://2130706433/", "https://0x7f.1/", "ftp://example.test/v1/", "tcp://a.wild.test:443", "https:///v1/",
		"https://example.test/v1/../admin", "https://example.test/v1/%2e%2e/admin", "https://example.test/v1/.%2E/admin",
		"https://example.test/v1/%252e%252e/admin", "https://example.test/v1/..%2fadmin", `https://example.test/v1/..\admin`,
		"https://example.test/v1/..;/admin", "https://example.test/v10", "https://example.test/v1", "https://example.test/V1/",
		"https://example.test//v1/", "https://example.test/v1%2Fx", "https://example.test/?/v1/", "https://example.test/admin#/v1/",
	} {
		if _, err := f.get(ctx, target); !errors.Is(err, capability.ErrDenied) {
			t.Errorf("%s: got %v", target, err)
		}
	}
	want(t, "lookups and dials", len(f.Lookups())+len(f.Dials()), 0)

	server := f.Serve("https://example.test", nil)
	for i, uri := range []string{"/v1/", "/v1/a..b", "/v1/@scope%2fname", "/v1/x?up=../..", "/v1/x?"} {
		f.mustGet(ctx, "https://example.test"+uri)
		want(t, "URI", server.Requests()[i].URI, uri)
	}
}

func TestPrivateAddresses(t *testing.T) {
	f := setup(t)
	for i, addr := range []string{
		"127.0.0.1", "127.8.8.8", "::1", "10.0.0.5", "172.16.0.5", "192.168.0.5", "169.254.7.7", "100.64.0.5", "0.0.0.0",
		"fd00::5", "fe80::5", "::ffff:10.0.0.6", "64:ff9b::a00:7", "224.0.0.5",
	} {
		name := fmt.Sprintf("host%d.test", i)
		literal := netip.AddrPortFrom(netip.MustParseAddr(addr).Unmap(), 80).String()
		f.Name(name, addr)
		server := f.Serve("http://"+literal, nil)
		dials := len(f.Dials())
		for _, rules := range [][]string{{name}, {"*"}, {name, "localhost"}, {name, strings.Replace(literal, ":80", ":81", 1)}} {
			ctx := f.allow(rules...)
			_, err := f.get(ctx, "http://"+name)
			wantDenied(t, err, "not a public address")
			_, err = f.net.DialContext(ctx, "tcp", name+":80")
			wantDenied(t, err, "not a public address")
		}
		_, err := f.get(f.allow("*"), "http://"+literal)
		wantDenied(t, err, "")
		want(t, "dials of "+addr, len(f.Dials()), dials)

		f.mustGet(f.allow(name, literal), "http://"+name)
		want(t, "requests to "+addr, len(server.Requests()), 1)
	}
}

func TestLocalhostIsOnlyLoopback(t *testing.T) {
	f := setup(t)
	f.Name("localhost", "::1", "127.0.0.1") // only the second answers
	f.Serve("http://127.0.0.1:8080", nil)
	ctx := f.allow("localhost:8080")
	f.mustGet(ctx, "http://localhost:8080")
	for _, addr := range []string{"10.0.0.5", "192.175.48.5"} {
		f.Name("localhost", addr)
		_, err := f.get(ctx, "http://localhost:8080")
		wantDenied(t, err, "not a loopback address")
	}
}

func TestANameBeneathLocalhostIsNotLookedUp(t *testing.T) {
	f := setup(t)
	f.Serve("http://127.0.0.1:8080", nil)
	f.mustGet(f.allow("api.localhost:8080"), "http://api.localhost:8080")
	want(t, "lookups", strings.Join(f.Lookups(), " "), "localhost")
}

func TestTheCheckedAddressIsDialled(t *testing.T) {
	f := setup(t)
	inside := f.Serve("http://10.0.0.5", nil)
	f.Serve("http://192.175.48.5", nil)
	f.Name("a.test", "10.0.0.5", "192.175.48.4", "192.175.48.5")
	ctx := f.allow("a.test")
	want(t, "answer", f.mustGet(ctx, "http://a.test"), "192.175.48.5")
	want(t, "lookups", len(f.Lookups()), 1)
	want(t, "address logged", f.results()[0].Effects[0].Address, "192.175.48.5:80")

	f.Name("a.test", "10.0.0.5")
	_, err := f.get(ctx, "http://a.test")
	wantDenied(t, err, "10.0.0.5")
	want(t, "requests inside", len(inside.Requests()), 0)
	want(t, "dialled inside", slices.Contains(f.Dials(), "10.0.0.5:80"), false)
}

func TestConnectionsAreNotShared(t *testing.T) {
	f := setup(t)
	f.Name("a.test", "10.0.0.5")
	for i, origin := range []string{"http://a.test", "https://a.test"} {
		server := f.Serve(origin, nil)
		wide := f.allow("a.test", "GET 10.0.0.5")
		f.mustGet(wide, origin)
		f.mustGet(wide, origin)
		want(t, "dials for one token", len(f.Dials()), 2*i+1)

		_, err := f.get(f.allow("a.test"), origin)
		wantDenied(t, err, "10.0.0.5")
		_, err = f.do(f.request(wide, http.MethodPost, origin, nil))
		wantDenied(t, err, "10.0.0.5")
		want(t, "requests", len(server.Requests()), 2)

		f.mustGet(f.allow("a.test", "10.0.0.5"), origin)
		want(t, "dials for two", len(f.Dials()), 2*i+2)
	}
}

func TestEachRedirectIsChecked(t *testing.T) {
	f := setup(t)
	a, b := f.Serve("https://a.test", redirect), f.Serve("https://b.test", nil)
	f.Name("inside.test", "10.0.0.5")
	ctx := f.allow("https://a.test/v1/", "inside.test")
	refused := []string{"https://b.test/v1/", "//b.test/", "/admin", "../admin", "/v1/%2e%2e/admin", "http://a.test/v1/", "http://inside.test/", "file:///etc/hostname"}
	for _, to := range refused {
		_, err := f.get(ctx, "https://a.test/v1/?to="+url.QueryEscape(to))
		wantDenied(t, err, "")
	}
	want(t, "requests to a", len(a.Requests()), len(refused))
	want(t, "requests to b", len(b.Requests()), 0)
	f.mustGet(ctx, "https://a.test/v1/?to=/v1/next")
	want(t, "last request", a.Requests()[len(refused)+1].URI, "/v1/next")
}

func TestCredentialsStayWithTheirEndpoint(t *testing.T) {
	f := setup(t)
	credentials := []string{"Authorization", "Bearer k", "Cookie", `id="k"`, "X-Api-Key", "k", "private-token", "k"}
	ctx := f.allow("*", "a.test:8443")
	a := f.Serve("https://a.test", redirect)
	carried := func(header http.Header) (n int) {
		for i := 0; i < len(credentials); i += 2 {
			n += len(header.Values(credentials[i]))
		}
		return n
	}
	for _, origin := range []string{"https://b.test", "https://sub.a.test", "https://a.test:8443", "http://a.test"} {
		other := f.Serve(origin, redirect)
		back := origin + "/?to=https://a.test/back"
		f.mustGet(ctx, "https://a.test/?key=k&to="+url.QueryEscape(back), append(credentials, "Accept", "text/plain")...)
		got := other.Requests()[0].Header
		want(t, "credentials at "+origin, carried(got), 0)
		want(t, "Referer", got.Get("Referer"), "")
		want(t, "Accept", got.Get("Accept"), "text/plain")
		want(t, "credentials on the way back", carried(a.Requests()[len(a.Requests())-1].Header), 0)
	}
	f.mustGet(ctx, "https://a.test/?to=https://a.test:443/same", credentials...)
	want(t, "credentials at the same endpoint", carried(a.Requests()[len(a.Requests())-1].Header), 4)
}

func TestAJarsOwnCookiesSurviveARedirect(t *testing.T) {
	f := setup(t)
	f.Serve("https://a.test", redirect)
	sub := f.Serve("https://sub.a.test", nil)
	jar, err := cookiejar.New(nil)
	must(t, err)
	jar.SetCookies(&url.URL{Scheme: "https", Host: "sub.a.test"}, []*http.Cookie{{Name: "own", Value: "1"}})
	_, err = text(&http.Client{Transport: f.net, Jar: jar}, f.request(f.allow("*"), "GET", "https://a.test/?to=https://sub.a.test/", nil, "Cookie", "first=2"))
	must(t, err)
	want(t, "Cookie", sub.Requests()[0].Header.Get("Cookie"), "own=1")
}

func TestWhatWouldDifferFromTheCheckIsRefused(t *testing.T) {
	f := setup(t)
	server := f.Serve("http://a.test", nil)
	narrow, whole := f.allow("GET http://a.test/v1/"), f.allow("a.test")
	header := func(name, value string) func(*http.Request) {
		return func(r *http.Request) { r.Header[name] = []string{value} }
	}
	for _, c := range []struct {
		saying    string
		change    func(*http.Request)
		wholeHost bool // a rule with no method or path allows it
	}{
		{"Host header", func(r *http.Request) { r.Host = "b.test" }, false},
		{"Host header", func(r *http.Request) { r.Host = "a.test:81" }, false},
		{"opaque", func(r *http.Request) { r.URL.Opaque = "//b.test/admin" }, false},
		{"CONNECT", func(r *http.Request) { r.Method = "CONNECT" }, false},
		{"TRACE", func(r *http.Request) { r.Method = "TRACE" }, false},
		{"method", func(r *http.Request) { r.Method = "GET /admin" }, false},
		{"trailers", func(r *http.Request) { r.Trailer = http.Header{"X": {"y"}} }, false},
		{"escaped", func(r *http.Request) { r.URL.RawQuery = "a\r\nb" }, false},
		{"character", header("X", "a\r\nHost: b.test"), false},
		{"not within", func(r *http.Request) { r.Method = "get" }, true},
		{"not within", func(r *http.Request) { r.URL.Path, r.URL.RawPath = "/admin", "/v1/" }, true},
		{"_method", func(r *http.Request) { r.URL.RawQuery = "a=1&%5Fmethod=DELETE" }, true},
		{"Override", header("x-http-method-override", "DELETE"), true},
		{"header", header("X_HTTP_METHOD", "DELETE"), true},
		{"Override", header("X-Method-Override", "DELETE"), true},
		{"Original", header("X-Original-URL", "/admin"), true},
		{"Upgrade", header("upgrade", "websocket"), true},
	} {
		before := len(server.Requests())
		req := f.request(narrow, "GET", "http://a.test/v1/", nil)
		c.change(req)
		_, err := f.do(req)
		wantDenied(t, err, c.saying)
		want(t, "requests after "+c.saying, len(server.Requests()), before)
		_, err = f.do(req.WithContext(whole))
		want(t, "passes under the whole host after "+c.saying, err == nil, c.wholeHost)
	}
}

func TestFramingIsNotTheCallers(t *testing.T) {
	f := setup(t)
	server := f.Serve("http://a.test", nil)
	const second = "DELETE /admin HTTP/1.1\r\nHost: a.test\r\n\r\n"
	req := f.request(f.allow("POST http://a.test/v1/"), "POST", "http://a.test/v1/", io.MultiReader(strings.NewReader(second)),
		"host", "b.test", "content-length", "0", "transfer-encoding", "identity", "Proxy-Authorization", "k")
	req.TransferEncoding, req.URL.RawQuery = []string{"identity"}, "a b#c"
	_, err := f.do(req)
	must(t, err)
	got := server.Requests()
	want(t, "requests", len(got), 1)
	want(t, "request", got[0].Host+got[0].URI+got[0].Header.Get("Proxy-Authorization"), "a.test/v1/?a%20b%23c")
	want(t, "body", got[0].Body, second)
}

func TestBytesArriveAsSent(t *testing.T) {
	f := setup(t)
	const latin1 = "<meta charset=iso-8859-1>caf\xe9"
	f.Serve("http://a.test", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprint(w, latin1)
	})
	want(t, "page", f.mustGet(f.allow("a.test"), "http://a.test"), latin1)
}

func TestCertificatesAreVerified(t *testing.T) {
	f := setup(t)
	server := f.Serve("https://a.test", nil)
	config := f.Config()
	config.RootCAs = nettest.New(t).Config().RootCAs
	_, err := text(nettool.New(f.Guard, nettool.Config(config)).Client(), f.request(f.allow("a.test"), "GET", "https://a.test", nil))
	if err == nil || !strings.Contains(f.results()[0].Outcome.Error, "unknown authority") {
		t.Errorf("got %v, and logged %q", err, f.results()[0].Outcome.Error)
	}
	want(t, "requests", len(server.Requests()), 0)
}
