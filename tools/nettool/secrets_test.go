package nettool_test

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/nettest"
)

const realValue = "real-value-0123456789"

var masked = strings.Repeat("*", len(realValue))

// withSecret returns a token that reaches every host, and its stand-in.
func (f *fixture) withSecret(rules ...string) (context.Context, string) {
	f.t.Helper()
	f.Setenv("API_TOKEN", realValue+"\n")
	ctx := f.Context(capability.Net("*", "a.test:8443", "localhost"), capability.Request{Secrets: map[string][]string{"API_TOKEN": rules}})
	standIns, err := f.net.StandIns(ctx)
	must(f.t, err)
	return ctx, standIns["API_TOKEN"]
}

func TestASecretGoesOnlyWhereItIsBound(t *testing.T) {
	f := setup(t)
	ctx, standIn := f.withSecret("GET a.test/v1/", "localhost")
	servers := map[string]*nettest.Server{}
	for _, origin := range []string{"https://a.test", "https://b.test", "https://sub.a.test", "https://a.test:8443", "http://localhost"} {
		servers[origin] = f.Serve(origin, redirect)
	}
	for _, c := range []struct {
		ctx                  context.Context
		method, origin, path string
		gets                 string
	}{
		{ctx, "GET", "https://a.test", "/v1/", realValue},
		{ctx, "GET", "http://localhost", "/", realValue},
		{ctx, "POST", "https://a.test", "/v1/", standIn},
		{ctx, "GET", "https://a.test", "/v1/?_method=POST", standIn},
		{ctx, "GET", "https://a.test", "/v1/../v2/", standIn},
		{ctx, "GET", "https://a.test", "/v1/?to=/v2/", standIn},
		{ctx, "GET", "https://a.test:8443", "/v1/", standIn},
		{ctx, "GET", "https://sub.a.test", "/v1/", standIn},
		{ctx, "GET", "https://b.test", "/v1/", standIn},
		{f.allow("a.test"), "GET", "https://a.test", "/v1/", standIn},
	} {
		req := f.request(c.ctx, c.method, c.origin+c.path, nil, "X-Key", "key "+standIn)
		req.SetBasicAuth("me", standIn)
		_, err := f.do(req)
		must(t, err)
		all := servers[c.origin].Requests()
		got := http.Request{Header: all[len(all)-1].Header}
		_, password, _ := got.BasicAuth()
		want(t, c.method+" "+c.origin+c.path, got.Header.Get("X-Key")+" "+password, "key "+c.gets+" "+c.gets)
		want(t, "the caller's header", req.Header.Get("X-Key"), "key "+standIn)
	}
	use := f.results()[0].Effects[1]
	want(t, "logged", use.Name+" "+use.Target+" "+use.Host, "secret API_TOKEN a.test")

	f.mustGet(ctx, "https://a.test/v1/?to=https://b.test/", "User-Agent", standIn) // which does follow
	want(t, "after a redirect", servers["https://b.test"].Requests()[1].Header.Get("User-Agent"), standIn)
	f.wantNotLogged(realValue)
}

func TestASecretGoesOnlyInHeaders(t *testing.T) {
	f := setup(t)
	server := f.Serve("https://a.test", nil)
	ctx, standIn := f.withSecret("a.test")
	_, err := f.do(f.request(ctx, "POST", "https://a.test/"+standIn+"?"+standIn, strings.NewReader(standIn), "X-Key", standIn))
	must(t, err)
	want(t, "stand-ins left", strings.Count(server.Requests()[0].URI+server.Requests()[0].Body, standIn), 3)
}

func TestASecretIsRefusedWhereItIsNotSafe(t *testing.T) {
	f := setup(t)
	plain, secure := f.Serve("http://a.test", nil), f.Serve("https://a.test", nil)
	ctx, standIn := f.withSecret("a.test")
	_, err := f.get(ctx, "http://a.test", "X-Key", standIn)
	wantDenied(t, err, "loopback only")
	_, err = f.get(ctx, "https://a.test", "Upgrade", "h2c")
	wantDenied(t, err, "upgraded")
	for _, value := range []string{"", realValue + "\nmore"} {
		f.Setenv("API_TOKEN", value)
		_, err = f.get(ctx, "https://a.test", "X-Key", standIn)
		wantDenied(t, err, `"API_TOKEN" is not set, or`)
	}
	want(t, "requests", len(plain.Requests())+len(secure.Requests()), 0)
	f.wantNotLogged(realValue)
}

func TestAnEchoIsMaskedOrRefused(t *testing.T) {
	f := setup(t)
	ctx, standIn := f.withSecret("a.test")
	server := f.Serve("https://a.test", func(w http.ResponseWriter, r *http.Request) {
		said := realValue + " " + r.Header.Get("Authorization")
		w.Header().Set("X-Echo", said)
		w.Header().Set(realValue, "1")
		var body io.Writer = w
		switch coding := r.URL.Query().Get("coding"); coding {
		case "gzip", "x-gzip":
			z := gzip.NewWriter(w)
			defer func() { _ = z.Close() }()
			body = z
		case "deflate":
			z := zlib.NewWriter(w)
			defer func() { _ = z.Close() }()
			body = z
		}
		w.Header().Set("Content-Encoding", r.URL.Query().Get("coding"))
		if r.URL.Path != "/ok" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		for i := range said {
			fmt.Fprint(body, said[i:i+1])
			_ = http.NewResponseController(w).Flush()
		}
		w.Header().Set(http.TrailerPrefix+"X-Last", said)
	})
	credentials := base64.StdEncoding.EncodeToString([]byte("me:" + realValue))
	wanted := masked + " Basic " + strings.Repeat("*", len(credentials))
	for _, coding := range []string{"", "identity", "gzip", "x-gzip", "deflate"} {
		req := f.request(ctx, "GET", "https://a.test/?coding="+coding, nil, "Accept-Encoding", "br")
		req.SetBasicAuth("me", standIn)
		resp, err := f.net.RoundTrip(req)
		must(t, err)
		body, err := io.ReadAll(resp.Body)
		must(t, resp.Body.Close())
		if coding == "" || coding == "identity" {
			must(t, err)
			want(t, coding+" body", string(body), wanted)
		} else {
			wantDenied(t, err, "holds a secret")
		}
		want(t, "the codings offered", server.Requests()[0].Header.Get("Accept-Encoding"), "identity")
		want(t, coding+" header", resp.Header.Get("X-Echo"), wanted)
		if coding == "" {
			want(t, "trailer", resp.Trailer.Get("X-Last"), wanted)
		}
		all := strings.ToLower(fmt.Sprint(resp.Header, resp.Trailer, resp.Request.Header))
		want(t, all, strings.Contains(all, realValue) || strings.Contains(all, strings.ToLower(credentials)), false)
	}
	want(t, "a later request that carries none", f.mustGet(ctx, "https://a.test"), masked+" ")
	body, err := f.get(ctx, "https://a.test/ok")
	wantDenied(t, err, "holds a secret")
	want(t, "what came of a success", body, "")
	want(t, "with no secret in the token", f.mustGet(f.allow("a.test"), "https://a.test"), realValue+" ")
	for _, coding := range []string{"br", "gzip,gzip"} {
		if body, err := f.get(ctx, "https://a.test/?coding="+coding); err == nil || !strings.Contains(err.Error(), "withheld") {
			t.Errorf("%s: got %q, %v", coding, body, err)
		}
	}
	f.wantNotLogged(realValue, credentials)
}

func TestAnEchoInABrokenResponseIsNotQuoted(t *testing.T) {
	f := setup(t)
	ctx, standIn := f.withSecret("localhost")
	answers := []string{
		"%s\r\n\r\n",
		"HTTP/1.1 200 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
		"HTTP/1.1 200 OK\r\n%s\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: %s\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n%s\r\n\r\n",
		"HTTP/1.1 302 Found\r\nLocation: http://%s.test:1/\r\nConnection: close\r\n\r\n",
	}
	for _, answer := range answers {
		f.ServeTCP("localhost:80", func(c net.Conn) {
			if r, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
				fmt.Fprintf(c, answer, r.Header.Get("X-Key"))
			}
		})
		var seen string
		resp, err := f.net.Client().Do(f.request(ctx, "GET", "http://localhost", nil, "X-Key", standIn))
		if err == nil {
			_, err = io.ReadAll(resp.Body)
			seen = resp.Status
			must(t, resp.Body.Close())
		}
		if seen += fmt.Sprint(err); strings.Contains(seen, realValue) {
			t.Errorf("%q showed as %s", answer, seen)
		}
	}
	want(t, "dials", len(f.Dials()), len(answers))
	f.wantNotLogged(realValue)
}

func TestATraceIsNotShownASecret(t *testing.T) {
	f := setup(t)
	f.Serve("https://a.test", nil)
	f.Serve("https://b.test", nil)
	ctx, standIn := f.withSecret("a.test")
	traced := make(chan string, 2)
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaderField: func(name string, values []string) {
		if strings.EqualFold(name, "X-Key") {
			traced <- values[0]
		}
	}})
	f.mustGet(ctx, "https://a.test", "X-Key", standIn)
	f.mustGet(ctx, "https://b.test", "X-Key", standIn)
	want(t, "traced", <-traced, standIn)
}
