package httptool

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/internal/spec"
)

// A Transport signs requests to one service, each under the token in its context.
// It sends nothing that it does not sign, and signs neither for another origin nor
// for a redirect, whose tool and arguments the caller did not choose.
//
// It refuses a call that a label denies. A token with labels is good only at a service
// that shares its store, since that is where both sides keep and find them.
//
// It logs nothing, and does not hold a request to the token's network rules: for
// that, give it the transport of package nettool as its Base. It hides nothing and
// does not authenticate the service, so use HTTPS.
//
// Numbers that JSON cannot hold exactly, such as 64-bit ids, cannot be signed:
// send them as strings.
type Transport struct {
	// Origin is the service's scheme, host and any port, such as
	// "https://billing.example.com". It is required.
	Origin string
	// Audience is the service's [Service.Audience]. It defaults to Origin.
	Audience string
	// Tool returns the tool that a request calls. It defaults to the path's last element.
	Tool func(*http.Request) string
	// Base sends the signed request. It defaults to [http.DefaultTransport].
	Base http.RoundTripper
}

type passedKey struct{}

// PassOn returns a context whose requests give the service a token of its own, to
// call onward with. Make it with [delegation.Grant.Attenuate], from the grant in ctx
// and for the public half of [Service.Key]. Only its last link is sent.
//
// The service can use it until it expires or is revoked, so give it a short TTL.
// If it names an audience, that must include this service.
func PassOn(ctx context.Context, chain delegation.Chain) context.Context {
	return context.WithValue(ctx, passedKey{}, chain)
}

// RoundTrip signs and sends a request. The service's denial is a response: see [Denied].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	signed, err := t.sign(r)
	if r.Body != nil {
		_ = r.Body.Close() // it was only read
	}
	if err != nil {
		return nil, fmt.Errorf("signing the request: %w", err)
	}
	if t.Base == nil {
		return http.DefaultTransport.RoundTrip(signed)
	}
	return t.Base.RoundTrip(signed)
}

func (t *Transport) sign(original *http.Request) (*http.Request, error) {
	if err := t.checkDestination(original); err != nil {
		return nil, err
	}
	if len(original.Header.Values("Authorization"))+len(original.Header.Values(linkHeader)) > 0 {
		return nil, fmt.Errorf("it already has an Authorization or %s header", linkHeader)
	}
	ctx := tools.Pinned(original.Context())
	grant := tools.GrantFrom(ctx)
	if err := grant.Err(ctx); err != nil {
		return nil, err
	}
	r, body, err := buffered(original)
	if err != nil {
		return nil, err
	}
	if passed, ok := ctx.Value(passedKey{}).(delegation.Chain); ok {
		link, follows := strings.CutPrefix(passed.String(), grant.Chain().String()+separator)
		if !follows || strings.Contains(link, separator) {
			return nil, errors.New("the token given to PassOn must be the context's own, and one link more")
		}
		r.Header.Set(linkHeader, link)
	}
	m, err := readMessage(r, r.URL.RequestURI(), body)
	if err != nil {
		return nil, err
	}
	args, err := m.arguments()
	if err != nil {
		return nil, err
	}
	if m.needsStore, err = spec.TaskOf(ctx).Depart(ctx, t.toolOf(original), args); err != nil {
		return nil, err
	}
	if r.Header.Del(storeHeader); m.needsStore {
		r.Header.Set(storeHeader, "shared")
	}
	presented, err := grant.Prove(ctx, delegation.Invocation{
		Tool: t.toolOf(original), Args: args, Audience: cmp.Or(t.Audience, t.Origin), Nonce: m.nonce(),
	})
	if err != nil {
		return nil, err
	}
	authorization, err := header(presented)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Authorization", authorization)
	return r, nil
}

func (t *Transport) toolOf(r *http.Request) string {
	if t.Tool != nil {
		return t.Tool(r)
	}
	return path.Base(r.URL.Path)
}

func (t *Transport) checkDestination(r *http.Request) error {
	u, err := url.Parse(t.Origin)
	isWeb := err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != ""
	switch {
	case !isWeb || !strings.EqualFold(t.Origin, u.Scheme+"://"+u.Host):
		return errors.New(`the transport needs an Origin with no path, such as "https://api.example.com"`)
	case r.Response != nil:
		return errors.New("a redirect is not followed, and the request that got it may have had its effect")
	case r.URL == nil || r.URL.Opaque != "" || r.URL.Scheme != u.Scheme,
		!sameHost(u, r.URL.Host), !sameHost(u, cmp.Or(r.Host, r.URL.Host)):
		return fmt.Errorf("this transport is only for %s", t.Origin)
	}
	return nil
}

func sameHost(origin *url.URL, host string) bool {
	port := ":443"
	if origin.Scheme == "http" {
		port = ":80"
	}
	return strings.EqualFold(strings.TrimSuffix(origin.Host, port), strings.TrimSuffix(host, port))
}

// buffered returns a copy of a request whose body is in memory, and that body.
func buffered(original *http.Request) (*http.Request, []byte, error) {
	body, err := io.ReadAll(io.LimitReader(cmp.Or[io.ReadCloser](original.Body, http.NoBody), maxBody+1))
	if err != nil {
		return nil, nil, fmt.Errorf("reading its body: %w", err)
	}
	if len(body) > maxBody {
		return nil, nil, fmt.Errorf("its body is over the limit of %d MiB", maxBody>>20)
	}
	r := original.Clone(original.Context())
	if r.Header == nil {
		r.Header = http.Header{}
	}
	r.ContentLength = int64(len(body))
	r.GetBody = func() (io.ReadCloser, error) {
		if len(body) == 0 {
			return http.NoBody, nil
		}
		return io.NopCloser(bytes.NewReader(body)), nil
	}
	r.Body, _ = r.GetBody() // which cannot fail
	return r, body, nil
}
