package mcptool_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"github.com/writlet/writlet/capability"
)

// An authority is an authorisation server on loopback, whose user agrees to all unless told not to.
type authority struct {
	*httptest.Server
	mu              sync.Mutex
	asked           url.Values // at the last sign-in
	access, refresh string     // those that are good
	issued          []string
	signIns         int
	declines        bool
	lifetime        int
	needsScope      string
}

// protect has h take only the access token of a new authority.
func protect(h *hosted) *authority {
	a := &authority{lifetime: 3600}
	a.Server = httptest.NewServer(http.HandlerFunc(a.serve))
	h.t.Cleanup(a.Close)
	h.on(func(w http.ResponseWriter, r *http.Request, _ string) bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		switch {
		case r.URL.Path == "/about":
			reply(w, map[string]any{"resource": h.Remote.URL, "authorization_servers": []string{a.URL}})
		case a.access == "" || r.Header.Get("Authorization") != "Bearer "+a.access:
			w.Header().Set("WWW-Authenticate", `Bearer scope="read", resource_metadata="`+h.web.URL+`/about"`)
			w.WriteHeader(http.StatusUnauthorized)
		case !strings.Contains(a.asked.Get("scope"), a.needsScope):
			const challenge = `Bearer error="insufficient_scope", scope=%q, resource_metadata="%s/about"`
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(challenge, a.needsScope, h.web.URL))
			w.WriteHeader(http.StatusForbidden)
		default:
			return false
		}
		return true
	})
	h.Remote.SignIn = func(_ context.Context, page string) error { // a browser
		resp, err := http.Get(page)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	return a
}

func reply(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v)
}

func (a *authority) serve(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch r.URL.Path {
	case "/.well-known/oauth-authorization-server":
		reply(w, map[string]any{
			"issuer": a.URL, "authorization_endpoint": a.URL + "/authorize", "token_endpoint": a.URL + "/token",
			"registration_endpoint": a.URL + "/register", "code_challenge_methods_supported": []string{"S256"},
		})
	case "/register":
		reply(w, map[string]any{"client_id": "registered", "token_endpoint_auth_method": "none"})
	case "/authorize":
		a.signIns++
		a.asked = r.URL.Query()
		answer := url.Values{"state": {a.asked.Get("state")}, "code": {"the-code"}}
		if a.declines {
			answer = url.Values{"state": {a.asked.Get("state")}, "error": {"access_denied"}}
		}
		http.Redirect(w, r, a.asked.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
	case "/token":
		proved := oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == a.asked.Get("code_challenge")
		if !proved && r.FormValue("refresh_token") != cmp.Or(a.refresh, "none") {
			answers(http.StatusBadRequest, "application/json", `{"error":"invalid_grant"}`)(w, r)
			return
		}
		a.access, a.refresh = rand.Text(), rand.Text()
		a.issued = append(a.issued, a.access, a.refresh)
		reply(w, map[string]any{"access_token": a.access, "refresh_token": a.refresh, "expires_in": a.lifetime})
	default:
		http.NotFound(w, r)
	}
}

func (a *authority) with(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
}

func (a *authority) wantSignIns(t *testing.T, want int) {
	t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.signIns != want {
		t.Fatalf("the user signed in %d times, want %d", a.signIns, want)
	}
}

func (a *authority) granted() capability.Request { return capability.Net(a.Listener.Addr().String()) }

func TestOAuth(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		h := newHosted(t, revision)
		a := protect(h)
		w := h.dial(revision, grant("echo", "whoami"), a.granted())
		shown := w.call("whoami", "{}")
		contains(t, shown, "you are Bearer ****")
		a.wantSignIns(t, 1)

		a.with(func() { a.access = "" }) // it has expired, and many calls find that at once
		for range 5 {
			w.send("tools/call", tool("echo", "{}"))
		}
		for range 5 {
			lacks(t, w.read(), isError)
		}
		a.wantSignIns(t, 1)

		a.with(func() { a.access, a.refresh, a.declines = "", "", true })
		refused := w.call("echo", "{}")
		contains(t, refused, isError, "401", "signing in", "access_denied")
		a.with(func() { a.declines = false })
		lacks(t, w.call("echo", "{}"), isError)
		a.wantSignIns(t, 3)

		a.with(func() { a.needsScope = "write" })
		lacks(t, w.call("echo", "{}"), isError)
		a.wantSignIns(t, 4)

		shown += refused + w.rest() + h.logged()
		contains(t, a.asked.Get("scope"), "read", "write")
		contains(t, shown, "mcp.sign_in", a.URL+"/token")
		lacks(t, shown, append(a.issued, "the-code")...)
	})
}

func TestOAuthRefreshesBeforeExpiry(t *testing.T) {
	h := newHosted(t, stateful)
	a := protect(h)
	a.lifetime = 1 // which counts as expired at once
	h.Remote.ClientID = "known"
	w := h.dial(stateful, grant("echo"), a.granted())
	var before, after int
	a.with(func() { before = len(a.issued) })
	lacks(t, w.call("echo", "{}"), isError)
	a.with(func() { after = len(a.issued) })
	a.wantSignIns(t, 1)
	if after == before || a.asked.Get("client_id") != "known" {
		t.Errorf("%d tokens became %d, for %v", before, after, a.asked)
	}
}

func TestOAuthIsHeldToTheToken(t *testing.T) {
	h := newHosted(t, stateless)
	a := protect(h)
	contains(t, h.dial(stateless, grant("echo")).greeting, "denied", a.Listener.Addr().String())
	allButThePage := capability.Net(a.URL+"/.well-known/", a.URL+"/register", a.URL+"/token")
	contains(t, h.dial(stateless, grant("echo"), allButThePage).greeting, "denied", "/authorize")
	a.wantSignIns(t, 0)
}
