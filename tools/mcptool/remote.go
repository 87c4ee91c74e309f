package mcptool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/secret"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool/internal/oauth"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
	"github.com/writlet/writlet/tools/nettool"
)

// A Remote is a server on Streamable HTTP, for a [Proxy]. The proxy's token must grant its URL, and every
// other that is reached: by a redirect, or to sign in. All its requests are logged under one "mcp.connect".
// Nothing is started, so this works on any system.
//
// If a connection drops, the stream is resumed where the server allows that; otherwise the call fails, and is
// never sent twice. If the bearer token is refused, the call fails and names the secret, whose value neither the
// client nor the log sees. An OAuth token that has expired or lacks a scope is refreshed, or the user signs in again.
//
// It does not protect against what the server does with a call, or with the rights of its credentials.
type Remote struct {
	// URL is the server's endpoint. It is required.
	URL string
	// Transport carries every request. It is required, and must have the proxy's guard.
	Transport *nettool.Transport
	// Bearer names the secret that is sent as the bearer token. The token must bind it to
	// the server. It defaults to the secret that is bound so, if there is one.
	Bearer string
	// SignIn, if set, lets a server that asks for OAuth have it, where there is no such secret. It
	// has a person open the URL in a browser on this machine, and need not wait. What the
	// sign-in yields is kept in memory, until Run returns.
	SignIn func(ctx context.Context, url string) error
	// ClientID is the OAuth client's, for a server that does not let one register itself.
	ClientID string
}

// open begins the action under which all requests to the server are logged, as a
// process's connections are under its command. The caller ends it.
func (r *Remote) open(ctx context.Context, guard *tools.Guard) (*tools.Op, upstream.Endpoint, error) {
	endpoint := upstream.Endpoint{URL: r.URL, Transport: r.Transport}
	u, err := url.Parse(r.URL)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http":
		return nil, endpoint, errors.New("the server's URL must be like https://example.com/mcp")
	case u.User != nil:
		return nil, endpoint, errors.New("the server's URL cannot hold a user or password; bind a secret to its host")
	case r.Transport == nil:
		return nil, endpoint, errors.New("mcptool: a Remote needs a Transport")
	}
	op, err := guard.Begin(ctx, netAction("mcp.connect", http.MethodPost, r.URL))
	if err != nil {
		return nil, endpoint, err
	}
	if endpoint.Credentials, err = r.credentials(op.Context(), guard, u); err != nil {
		return nil, endpoint, op.End(tools.Result{Err: err, Undone: true})
	}
	return op, endpoint, nil
}

func netAction(label, method, target string) tools.Action {
	effect := capability.Effect{Kind: capability.EffectNet, Method: method, Target: target}
	return tools.Action{Label: label, Effects: []tools.Effect{{Effect: effect}}}
}

func (r *Remote) credentials(ctx context.Context, guard *tools.Guard, u *url.URL) (upstream.Credentials, error) {
	name, err := r.secretName(ctx, guard)
	switch {
	case err != nil:
		return nil, err
	case name != "":
		standIns, err := r.Transport.StandIns(ctx)
		if err == nil && standIns[name] == "" {
			err = fmt.Errorf("the variable %.80q, which is the server's bearer token, is not set", name)
		}
		why := fmt.Sprintf("the secret %s was refused; if it has expired, start the proxy with a new one", name)
		return fixedToken{secret.StandIn(name), why}, err
	case r.SignIn == nil:
		return fixedToken{why: "it needs credentials; bind a secret to its host"}, nil
	case !isPrivateChannel(u):
		return fixedToken{why: "it needs credentials, which plain HTTP carries to loopback only; use https"}, nil
	}
	show := func(ctx context.Context, page string) error { return r.show(ctx, guard, page) }
	return oauth.New(ctx, oauth.Config{Transport: r.Transport, Show: show, ClientID: r.ClientID}), nil
}

// secretName returns the secret to send, or "" if the token binds none to the server.
func (r *Remote) secretName(ctx context.Context, guard *tools.Guard) (string, error) {
	sending := func(name string) tools.Action {
		effect := capability.Effect{Kind: capability.EffectSecret, Target: name, Method: http.MethodPost, Host: r.URL}
		return tools.Action{Effects: []tools.Effect{{Effect: effect}}}
	}
	if r.Bearer != "" {
		return r.Bearer, guard.Check(ctx, sending(r.Bearer))
	}
	effects, err := guard.Effects(ctx)
	bound := slices.DeleteFunc(slices.Sorted(maps.Keys(effects.Secrets)), func(name string) bool {
		return guard.Check(ctx, sending(name)) != nil
	})
	switch {
	case err != nil || len(bound) == 0:
		return "", err
	case len(bound) > 1:
		return "", fmt.Errorf("the secrets %q are all bound to the server; name the one that is its bearer token",
			bound)
	}
	return bound[0], nil
}

// show holds the page to the token, since the server chose it and a browser is a way out.
func (r *Remote) show(ctx context.Context, guard *tools.Guard, page string) error {
	if u, err := url.Parse(page); err != nil || !isPrivateChannel(u) {
		return errors.New("the server's page for signing in does not use https")
	}
	op, err := guard.Begin(ctx, netAction("mcp.sign_in", http.MethodGet, page))
	if err != nil {
		return err
	}
	return op.End(tools.Result{Err: r.SignIn(ctx, page)})
}

// isPrivateChannel reports whether what is sent to u is encrypted, or stays on this machine.
func isPrivateChannel(u *url.URL) bool {
	address, err := netip.ParseAddr(u.Hostname())
	isLoopback := u.Hostname() == "localhost" || err == nil && address.IsLoopback()
	return u.Scheme == "https" || u.Scheme == "http" && isLoopback
}

// A fixedToken is a secret's stand-in, or none. It cannot be renewed, for the reason why.
type fixedToken struct{ token, why string }

func (f fixedToken) Token(context.Context) (string, error) { return f.token, nil }

func (f fixedToken) Renew(context.Context, string, *http.Response) error { return errors.New(f.why) }
