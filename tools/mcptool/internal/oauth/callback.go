package oauth

import (
	"context"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
)

// A callback is the port on loopback to which a browser comes back, as in RFC 8252.
type callback struct {
	show     func(ctx context.Context, url string) error
	listener net.Listener
	server   http.Server
}

func listen(show func(context.Context, string) error) (*callback, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return &callback{show: show, listener: l, server: http.Server{ReadHeaderTimeout: 10 * time.Second}}, nil
}

func (c *callback) url() string { return "http://" + c.listener.Addr().String() + "/callback" }

// close gives the browser a moment to get its page.
func (c *callback) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.server.Shutdown(ctx)
	_ = c.server.Close()
	_ = c.listener.Close() // if it was never served
}

// await shows a page to a person, and returns what their browser brings back from it.
func (c *callback) await(ctx context.Context, page *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
	parsed, err := url.Parse(page.URL)
	if err != nil {
		return nil, err
	}
	state := parsed.Query().Get("state")
	answers := make(chan url.Values, 1)
	c.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Any program here can reach the port, and must not be able to end the wait.
		if subtle.ConstantTimeCompare([]byte(r.URL.Query().Get("state")), []byte(state)) != 1 {
			http.Error(w, "This is not the sign-in that Writlet is waiting for.", http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, "Writlet has the answer. You can close this page.")
		select {
		case answers <- r.URL.Query():
		default:
		}
	})
	go func() { _ = c.server.Serve(c.listener) }()
	if err := c.show(ctx, page.URL); err != nil {
		return nil, err
	}
	select {
	case answer := <-answers:
		if answer.Get("code") == "" {
			return nil, fmt.Errorf("it was refused: %.64q", answer.Get("error"))
		}
		return &auth.AuthorizationResult{Code: answer.Get("code"), State: state, Iss: answer.Get("iss")}, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("nobody finished it in the browser: %w", context.Cause(ctx))
	}
}
