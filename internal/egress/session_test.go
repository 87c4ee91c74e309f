package egress

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/testing/nettest"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

func eventually(t *testing.T, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it did not happen")
		}
	}
}

func commonName(t *testing.T, certificate []byte) string {
	t.Helper()
	block, _ := pem.Decode(certificate)
	cert, err := x509.ParseCertificate(block.Bytes)
	must(t, err)
	return cert.Subject.CommonName
}

func TestConnectionsBelongToTheirCommand(t *testing.T) {
	for _, how := range []string{"closed", "command ended", "revoked"} {
		t.Run(how, func(t *testing.T) {
			f := setup(t)
			hungUp := make(chan bool, 2)
			f.ServeTCP("a.test:7", func(c net.Conn) { echo(c); hungUp <- true })
			f.Serve("http://a.test", func(w http.ResponseWriter, r *http.Request) {
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
				hungUp <- true
			})
			ctx := f.Context(capability.Net("a.test", "a.test:7"), capability.Tool("build", nil))
			op, err := f.Guard.Begin(ctx, tools.Action{Tool: "build"})
			must(t, err)
			c := f.commandUnder(op.Context())
			silent, tunnel, request := dial(t, c.addr.String()), c.connect("a.test:7"), dial(t, c.addr.String())
			fmt.Fprint(request, "GET http://a.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n")
			expect(t, request, "HTTP/1.1 200 OK")

			switch how {
			case "closed":
				c.Close()
			case "command ended":
				must(t, op.End(tools.Result{}))
			case "revoked":
				must(t, delegation.Revoke(ctx, f.Store, tools.GrantFrom(ctx).ID()))
			}
			for _, conn := range []net.Conn{silent, tunnel, request} {
				rest(t, conn)
			}
			<-hungUp
			<-hungUp
			c.Close()
			_ = op.End(tools.Result{})

			command := f.Records(provenance.Filter{Tool: "build"})[0].ID
			var kinds []string
			for _, r := range f.Records(provenance.Filter{Host: "a.test", Tool: "net"}) {
				kinds = append(kinds, fmt.Sprint(r.Kind, " ", r.Cause == command, " ", r.Effects[0].Address != ""))
			}
			want(t, "records", strings.Join(kinds, ", "), "intent true false, intent true false, result false true, result false true")

			late := nettest.Listen(t)
			c.Serve(late)
			if _, err := late.Accept(); err == nil {
				t.Error("a closed session left a listener open")
			}
		})
	}
}

func TestQuietConnectionsAreClosed(t *testing.T) {
	const soon = 300 * time.Millisecond
	for name, c := range map[string]struct {
		adjust func(*limits)
		says   []string
	}{
		"handshake": {func(l *limits) { l.handshake = soon }, []string{
			"", "GET http://a.test/ HT", "\x05\x01", "CONNECT a.test:443 HTTP/1.0\r\n\r\n", "CONNECT a.test:443 HTTP/1.0\r\n\r\n\x16\x03\x01",
		}},
		"between requests": {func(l *limits) { l.keepAlive = soon }, []string{"GET http://b.test/ HTTP/1.1\r\nHost: b.test\r\n\r\n"}},
		"idle":             {func(l *limits) { l.idle = soon }, []string{"CONNECT a.test:7 HTTP/1.0\r\n\r\n"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := setup(t, func(l *limits) { l.handshake = time.Hour }, c.adjust)
			f.ServeTCP("a.test:7", echo)
			cmd := f.command(capability.Net("a.test:7", "GET a.test"))
			for _, text := range c.says {
				conn := dial(t, cmd.addr.String())
				fmt.Fprint(conn, text)
				rest(t, conn)
			}
		})
	}
}

func TestConnectionsPastTheLimitWait(t *testing.T) {
	for name, adjust := range map[string]func(*limits){
		"session": func(l *limits) { l.perSession = 2 },
		"proxy":   func(l *limits) { l.perProxy = 2 },
	} {
		t.Run(name, func(t *testing.T) {
			f := setup(t, adjust)
			f.ServeTCP("a.test:7", echo)
			c := f.command(capability.Net("a.test:7"))
			first := c.connect("a.test:7")
			c.connect("a.test:7")
			third := dial(t, c.addr.String())
			fmt.Fprint(third, "CONNECT a.test:7 HTTP/1.0\r\n\r\n")
			time.Sleep(200 * time.Millisecond) // it could only make a broken limit show
			want(t, "dials", len(f.Dials()), 2)
			must(t, first.Close())
			expect(t, third, "HTTP/1.1 200")
		})
	}
}

func TestManyClientsAtOnce(t *testing.T) {
	f := setup(t)
	f.Serve("https://a.test", nil)
	f.Serve("https://b.test", nil)
	c := f.command(capability.Net("a.test", "b.test"), bound("a.test"))
	var wg sync.WaitGroup
	for i := range 16 {
		client := c.client([]string{"http", "socks5"}[i%2])
		wg.Go(func() {
			for j := range 4 {
				wantReply(t, send(client, "POST", "https://a.test", strings.NewReader("body")), 200, "a.test")
				wantReply(t, get(client, "https://b.test"), 200, "b.test")
				want(t, "denied", get(client, fmt.Sprintf("https://%d.%d.test", i, j)).err != nil, true)
			}
		})
	}
	wg.Wait()
	want(t, "denials kept", len(c.Denials()), maxDenials)
	want(t, "denials logged", len(f.Records(provenance.Filter{Decision: provenance.Denied})), 64)
}

func TestSetup(t *testing.T) {
	f := setup(t)
	addr := netip.MustParseAddrPort("127.0.0.1:3128")
	if _, err := f.proxy.Setup(t.Context()); err == nil {
		t.Error("a setup with no token")
	}

	s, err := f.proxy.Setup(f.Context(capability.Net("localhost:81", "127.0.0.1:81", "127.0.0.2:82", "[::1]:83", "app.localhost:84", "*", "10.0.0.5:85")))
	must(t, err)
	want(t, "forwards", fmt.Sprint(s.Forwards), "[127.0.0.1:81 127.0.0.1:84 127.0.0.2:82 [::1]:83]")
	want(t, "has a proxy", slices.Contains(s.Env(addr, "b.pem"), "https_proxy=http://127.0.0.1:3128"), true)
	want(t, "names a bundle", strings.Contains(fmt.Sprint(s.Env(addr, "b.pem")), "b.pem"), false)

	own := filepath.Join(t.TempDir(), "own.pem")
	extra := nettest.New(t).RootPEM()
	must(t, os.WriteFile(own, slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("k")}), extra, f.RootPEM()), 0o600))
	f.Setenv("NODE_EXTRA_CA_CERTS", own)
	f.Setenv("PIP_CERT", t.TempDir())
	s, err = f.proxy.Setup(f.Context(capability.Net("a.test"), bound("a.test"), capability.Request{Secrets: map[string][]string{"UNSET": {"a.test"}}}))
	must(t, err)
	want(t, "blocks", bytes.Count(s.Bundle, []byte("-----BEGIN")), 3)
	want(t, "has the host's roots", bytes.Contains(s.Bundle, extra) && bytes.Contains(s.Bundle, f.RootPEM()), true)
	env := fmt.Sprint(s.Env(addr, "b.pem"))
	want(t, env, strings.Contains(env, "API_TOKEN=writlet_") && strings.Contains(env, "SSL_CERT_FILE=b.pem") && !strings.Contains(env, "UNSET"), true)
}

func TestForwardingGrantsNothing(t *testing.T) {
	f := setup(t)
	f.ServeTCP("127.0.0.1:7", echo)
	c, l := f.command(capability.Net("localhost:8")), nettest.Listen(t)
	go acceptAll(l, func(conn net.Conn) { c.Forward(conn, netip.MustParseAddrPort("127.0.0.1:7")) })
	wantReset(t, l.Addr().String())
	want(t, "dials", len(f.Dials()), 0)
	c.wantDenial("127.0.0.1:7")
}
