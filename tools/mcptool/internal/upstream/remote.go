package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/writlet/writlet/capability"
)

const (
	sessionHeader  = "Mcp-Session-Id"
	revisionHeader = "Mcp-Protocol-Version"
	// farewellTime is how long a server has to hear that its session is over.
	farewellTime = 2 * time.Second
	maxRedirects = 10
)

// ErrExpired ends a session that its server has forgotten. The request that met it was not carried out.
var ErrExpired = errors.New("the server no longer knows this session")

// An Endpoint is a server on Streamable HTTP.
type Endpoint struct {
	URL string
	// Transport carries every request, under the token in the session's context.
	Transport   http.RoundTripper
	Credentials Credentials
}

// Credentials are what a server is shown. They outlast its sessions.
type Credentials interface {
	// Token returns the bearer token to send, or "" for none.
	Token(ctx context.Context) (string, error)
	// Renew gets a token in place of the one that resp refuses, or says why it cannot.
	Renew(ctx context.Context, refused string, resp *http.Response) error
}

// A remote is the link to an endpoint.
type remote struct {
	Endpoint
	session   *Session
	client    *http.Client
	sessionID atomic.Pointer[string] // the server's, if it gave one
}

// Connect returns a session with an endpoint, under the token in ctx. It sends nothing yet.
func Connect(ctx context.Context, c Config, e Endpoint) *Session {
	s := newSession(ctx, c)
	s.overHTTP = true
	client := &http.Client{Transport: e.Transport, CheckRedirect: checkRedirect}
	s.attach(&remote{Endpoint: e, session: s, client: client})
	return s
}

// checkRedirect refuses a redirect that would drop the message. The transport checks where it leads.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if req.Method != via[0].Method {
		to := url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: req.URL.Path}
		return fmt.Errorf("it redirects to %.200q with the status %d, which drops the request",
			to.String(), req.Response.StatusCode)
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("it redirects more than %d times", maxRedirects)
	}
	return nil
}

func (r *remote) send(ctx context.Context, msg jsonrpc.Message, tool json.RawMessage) error {
	token, err := r.Credentials.Token(ctx)
	if err != nil {
		return err
	}
	err = r.post(ctx, msg, tool, token)
	// Only a request that someone waits for is worth troubling a person to sign in.
	req, isRequest := msg.(*jsonrpc.Request)
	status, isStatus := errors.AsType[*statusError](err)
	if !isStatus || !status.wantsCredentials() || !isRequest || !req.IsCall() || req.Method == methodListen {
		return err
	}
	if err := r.Credentials.Renew(ctx, token, status.response); err != nil {
		return fmt.Errorf("%w; %w", status, err)
	}
	if token, err = r.Credentials.Token(ctx); err != nil {
		return err
	}
	return r.post(ctx, msg, tool, token)
}

// header returns what every request of the session carries.
func (r *remote) header(token string) http.Header {
	h := http.Header{}
	if token != "" {
		h.Set("Authorization", "Bearer "+token)
	}
	if revision := r.session.terms.Load().revision; revision != "" {
		h.Set(revisionHeader, revision)
	}
	if id := r.sessionID.Load(); id != nil {
		h.Set(sessionHeader, *id)
	}
	return h
}

// watch finds nothing, since a remote server's own connections do not pass through here.
func (*remote) watch() func(string) []*capability.Denial {
	return func(string) []*capability.Denial { return nil }
}

// close ignores failures: a server that does not hear of the end forgets the session in time.
func (r *remote) close() {
	if r.sessionID.Load() == nil || errors.Is(context.Cause(r.session.ctx), ErrExpired) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.session.ctx), farewellTime)
	defer cancel()
	token, err := r.Credentials.Token(ctx)
	if err != nil {
		return
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodDelete, r.URL, nil)
	if err != nil {
		return
	}
	req.Header = r.header(token)
	if resp, err := r.client.Do(req); err == nil {
		_ = resp.Body.Close()
	}
}
