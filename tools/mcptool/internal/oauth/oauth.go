// Package oauth signs in to a remote MCP server, with the SDK's authorisation code flow.
// Its tokens are kept only in memory, and the log is told to withhold them.
package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/redact"
)

// Config describes how to sign in.
type Config struct {
	// Transport carries every request to the authorisation server.
	Transport http.RoundTripper
	// Show has a person open a URL in a browser on this machine.
	Show func(ctx context.Context, url string) error
	// ClientID names a client that is registered already. With none, one is registered.
	ClientID string
}

// A Client holds one sign-in. It is safe for concurrent use.
type Client struct {
	config Config
	ctx    context.Context

	turn    chan struct{} // held to use those below, so that a person is asked once
	granted *oauth2.Config
	token   *oauth2.Token
}

// New returns a client whose requests are made under ctx. It has yet to sign in.
func New(ctx context.Context, c Config) *Client {
	return &Client{config: c, ctx: ctx, turn: make(chan struct{}, 1), token: new(oauth2.Token)}
}

// lock waits for the client's turn. It returns a context that ends with ctx and has the client's authority.
func (c *Client) lock(ctx context.Context) (own context.Context, unlock func(), err error) {
	select {
	case c.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, fmt.Errorf("waiting for a sign-in: %w", context.Cause(ctx))
	}
	own, cancel := context.WithCancelCause(context.WithoutCancel(c.ctx))
	stop := context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
	return own, func() {
		stop()
		cancel(nil)
		<-c.turn
	}, nil
}

// Token returns the access token, refreshed if it has expired, or "" before the first sign-in.
func (c *Client) Token(ctx context.Context) (string, error) {
	ctx, unlock, err := c.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	if !c.token.Valid() {
		_, err = c.refresh(ctx)
	}
	return c.token.AccessToken, err
}

// Renew replaces a token that resp refuses: by a refresh if that will do, or else by signing in.
func (c *Client) Renew(ctx context.Context, refused string, resp *http.Response) error {
	ctx, unlock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if c.token.AccessToken != refused {
		return nil // another request has renewed it
	}
	if resp.StatusCode == http.StatusUnauthorized { // a refresh gains no scope
		if refreshed, err := c.refresh(ctx); refreshed || err != nil {
			return err
		}
	}
	if err := c.signIn(ctx, resp); err != nil {
		return fmt.Errorf("signing in: %w", err)
	}
	return nil
}

// refresh reports false, and no error, if only a new sign-in will give a token.
func (c *Client) refresh(ctx context.Context) (refreshed bool, err error) {
	if c.token.RefreshToken == "" {
		return false, nil
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: c.config.Transport})
	token, err := c.granted.TokenSource(ctx, &oauth2.Token{RefreshToken: c.token.RefreshToken}).Token()
	refusal, isRefusal := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		c.keep(token)
		return true, nil
	case !isRefusal:
		return false, fmt.Errorf("refreshing the sign-in: %w", err)
	case refusal.Response.StatusCode >= http.StatusTooManyRequests: // its body may quote the token
		return false, fmt.Errorf("refreshing the sign-in: the status is %d", refusal.Response.StatusCode)
	}
	c.token.RefreshToken = ""
	return false, nil
}

func (c *Client) keep(token *oauth2.Token) {
	redact.Remember(token.AccessToken)
	redact.Remember(token.RefreshToken)
	c.token = token
}

func (c *Client) signIn(ctx context.Context, resp *http.Response) error {
	back, err := listen(c.config.Show)
	if err != nil {
		return err
	}
	defer back.close()
	transport := &watched{RoundTripper: c.config.Transport}
	config := &auth.AuthorizationCodeHandlerConfig{
		RedirectURL:              back.url(),
		Client:                   &http.Client{Transport: transport},
		RequestRefreshToken:      true,
		AcceptUnadvertisedIss:    true, // it is still compared
		ScopeFilter:              c.withEarlierScopes,
		AuthorizationCodeFetcher: back.await,
		NewTokenSource:           c.take,
	}
	if c.config.ClientID != "" {
		config.PreregisteredClient = &oauthex.ClientCredentials{ClientID: c.config.ClientID}
	} else {
		config.DynamicClientRegistrationConfig = registration(back.url())
	}
	handler, err := auth.NewAuthorizationCodeHandler(config)
	if err != nil {
		return err
	}
	challenge := &http.Response{StatusCode: resp.StatusCode, Header: resp.Header, Body: http.NoBody}
	err = handler.Authorize(ctx, resp.Request, challenge)
	if denial := transport.denial.Load(); err != nil && denial != nil {
		return denial
	}
	return err
}

// take keeps what a sign-in has yielded. The client refreshes it, so the SDK need not.
func (c *Client) take(_ context.Context, granted *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
	c.granted = granted
	c.keep(token)
	return oauth2.StaticTokenSource(token), nil
}

func registration(redirect string) *auth.DynamicClientRegistrationConfig {
	return &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
		ClientName:              "Writlet",
		RedirectURIs:            []string{redirect},
		GrantTypes:              []string{"authorization_code", "refresh_token"},
		ResponseTypes:           []string{"code"},
		TokenEndpointAuthMethod: "none",
	}}
}

// withEarlierScopes keeps a sign-in for one more scope from losing the others.
func (c *Client) withEarlierScopes(scopes []string) []string {
	if c.granted != nil {
		scopes = slices.Concat(scopes, c.granted.Scopes)
	}
	return slices.Compact(slices.Sorted(slices.Values(scopes)))
}

// A watched remembers its first denial. The SDK passes over a document that it
// cannot fetch, and would report only what went wrong for want of it.
type watched struct {
	http.RoundTripper
	denial atomic.Pointer[capability.Denial]
}

func (w *watched) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := w.RoundTripper.RoundTrip(req)
	if d, ok := errors.AsType[*capability.Denial](err); ok {
		w.denial.CompareAndSwap(nil, d)
	}
	return resp, err
}
