package httptool

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
	"github.com/writlet/writlet/tools"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type grants = map[string]capability.Args

var (
	user    = capability.Identity{Subject: "user-17", Claims: map[string]string{"tenant": "acme"}}
	refunds = grants{"refund": {"amount": capability.Range(0, 100)}}
	anyCall = grants{"refund": capability.AnyArgs()}
)

func terms(g grants) delegation.Terms { return delegation.Terms{Scope: must(capability.NewScope(g))} }

// A node is one machine: its own guard, store, log and key, and a server on the loopback.
type node struct {
	Service
	t      *testing.T
	issuer *delegation.Key
	store  delegation.Store
	log    *provenance.Log
	logDir string
	mux    *http.ServeMux
	url    string
	runs   atomic.Int64 // of its handlers
}

func newNode(t *testing.T, issuer *delegation.Key, adjust ...func(*tools.Config)) *node {
	state := t.TempDir()
	n := &node{t: t, issuer: issuer, store: new(delegation.MemoryStore), mux: http.NewServeMux()}
	server := httptest.NewServer(n.mux)
	n.url = server.URL
	n.logDir = filepath.Join(state, "log")
	n.log = must(provenance.Open(n.logDir, provenance.Config{KeyDir: filepath.Join(state, "keys")}))
	t.Cleanup(func() {
		server.Close()
		_ = n.log.Close()
	})
	config := tools.Config{Log: n.log, Workspace: t.TempDir(), Verifier: must(delegation.NewVerifier(
		delegation.Config{Anchors: []delegation.Anchor{issuer.Anchor()}, Audience: n.url, Store: n.store}))}
	for _, f := range adjust {
		f(&config)
	}
	n.Service = Service{Guard: must(tools.NewGuard(config)), Audience: n.url, Key: delegation.GenerateKey()}
	return n
}

// pair returns a client and a server that trust one issuer.
func pair(t *testing.T, adjust ...func(*tools.Config)) (client, server *node) {
	issuer := delegation.GenerateKey()
	return newNode(t, issuer), newNode(t, issuer, adjust...)
}

func echo(w http.ResponseWriter, r *http.Request) {
	_, _ = w.Write(append([]byte(r.URL.RawQuery), must(io.ReadAll(r.Body))...))
}

// serve routes the tool's name, and all below it, to handler.
func (n *node) serve(route Route, handler http.HandlerFunc) {
	wrapped := must(n.Wrap(route, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.runs.Add(1)
		handler(w, r)
	})))
	n.mux.Handle("/"+route.Tool, wrapped)
	n.mux.Handle("/"+route.Tool+"/", wrapped)
}

// hold returns a context with a new root token for user.
func (n *node) hold(t delegation.Terms) context.Context {
	t.Identity = user
	key := delegation.GenerateKey()
	ctx, done, err := n.Guard.Hold(n.t.Context(), must(delegation.Issue(n.issuer, key.Public(), t)), key)
	n.t.Cleanup(done)
	return must(ctx, err)
}

// pass returns a context that passes n a link.
func (n *node) pass(ctx context.Context, g grants) context.Context {
	return PassOn(ctx, must(tools.GrantFrom(ctx).Attenuate(ctx, n.Key.Public(), terms(g))))
}

func (n *node) request(ctx context.Context, target, body string) *http.Request {
	r := must(http.NewRequestWithContext(ctx, http.MethodPost, n.url+target, strings.NewReader(body)))
	r.Header.Set("Content-Type", "application/json")
	return r
}

// signed returns a request as it would go on the wire.
func (n *node) signed(r *http.Request) *http.Request {
	return must((&Transport{Origin: n.url}).sign(r))
}

func (n *node) post(ctx context.Context, target, body string) answer {
	return send(&Transport{Origin: n.url}, n.request(ctx, target, body))
}

func (n *node) records(f provenance.Filter) (records []provenance.Record) {
	for r, err := range provenance.Read(n.t.Context(), n.logDir, f) {
		records = append(records, must(r, err))
	}
	return records
}

func (n *node) replay() *audit.Replay {
	must(0, n.log.Close())
	trust := audit.Config{Key: n.log.PublicKey(), Anchors: []delegation.Anchor{n.issuer.Anchor()}}
	return must(audit.Verify(n.t.Context(), n.logDir, trust)).Replay
}

type answer struct {
	status int
	header http.Header
	body   string
	err    error
}

// send sends r as it is if transport is nil.
func send(transport http.RoundTripper, r *http.Request) answer {
	resp, err := (&http.Client{Transport: transport}).Do(r)
	if err != nil {
		return answer{err: err}
	}
	defer resp.Body.Close() //nolint:errcheck // it is only read
	err = Denied(resp)
	body, _ := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, string(body), err}
}

func (a answer) is(t *testing.T, status int, body string) {
	t.Helper()
	if a.err != nil || a.status != status || a.body != body {
		t.Errorf("got %d %.200q, %v; want %d %.200q", a.status, a.body, a.err, status, body)
	}
}

func (a answer) denies(t *testing.T, status int, code capability.Code, rule string) capability.Denial {
	t.Helper()
	d, ok := errors.AsType[*capability.Denial](a.err)
	if !ok || a.status != status || d.Code != code || !strings.Contains(d.Rule, rule) {
		t.Fatalf("got %d %.200q, %#v; want %d, %s and %q", a.status, a.body, a.err, status, code, rule)
	}
	return *d
}

func (a answer) fails(t *testing.T, part string) {
	t.Helper()
	if a.status != 0 || a.err == nil || !strings.Contains(a.err.Error(), part) {
		t.Errorf("got %d, %v; want an error with %q", a.status, a.err, part)
	}
}

func (n *node) ran(want int64) {
	n.t.Helper()
	if got := n.runs.Load(); got != want {
		n.t.Errorf("the handler ran %d times, want %d", got, want)
	}
}
