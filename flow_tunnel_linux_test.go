package writlet_test

import (
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

func TestACommandKeepsTheRequestsThatALabelAllows(t *testing.T) {
	testenv.Program(t, "curl")
	for _, serve := range []func(http.Handler) *httptest.Server{httptest.NewServer, httptest.NewTLSServer} {
		var seen testenv.Output
		server := serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(&seen, r.Method+r.URL.Path+" ")
		}))
		t.Cleanup(server.Close)
		c := shopConfig(t, fmt.Sprintf(`{exec: {programs: any, toolchains: []}, net: {allow: %q}, tools: {inbox: any},
  flow: {mail: {from: {tools: inbox}, else: deny, then: {exec: {programs: any}, net: {allow: "GET %s/docs/"}}}}}`,
			server.Listener.Addr(), server.URL))
		c.Exec.CacheDir = testenv.Dir(t)
		if server.TLS != nil {
			c.Net.RootCAs = x509.NewCertPool()
			c.Net.RootCAs.AddCert(server.Certificate())
		}
		s := openShop(t, c)
		ctx := s.as("u1@acme")
		run := func(script string) []byte {
			out, _ := s.Command(ctx, "sh", "-c", strings.ReplaceAll(script, "URL", server.URL)).CombinedOutput()
			return out
		}
		run("curl -k -d a URL/before")
		ok(t, s.ask(ctx, "inbox", "[]"))
		out := run("curl -sS URL/docs/a URL/other; curl -sS -d a URL/docs/a")
		if got := seen.String(); got != "POST/before GET/docs/a " {
			t.Errorf("%s got %q, and the command %s", server.URL, got, out)
		}
		s.replay()
	}
}
