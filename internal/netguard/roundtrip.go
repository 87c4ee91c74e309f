package netguard

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/secret"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools"
)

// An exchange is a request that has been allowed, and has a way to go.
type exchange struct {
	*request
	payload *payload
	flow    *flow
	route   route
	secrets *secrets // nil if none is bound to the endpoint
}

// RoundTrip sends one request, under the token in its context.
func (g *Gate) RoundTrip(req *http.Request) (*http.Response, error) { return g.roundTrip(req, false) }

// Forward is RoundTrip for a request that a client sent to a proxy. It neither
// escapes the path, nor asks for compression and undoes it.
func (g *Gate) Forward(req *http.Request) (*http.Response, error) { return g.roundTrip(req, true) }

func (g *Gate) roundTrip(req *http.Request, forwarded bool) (*http.Response, error) {
	body := payloadOf(req)
	x, err := g.admit(req, body)
	if err != nil {
		body.close()
		return nil, err
	}
	if forwarded {
		x.keepSpelling(req.URL)
		x.h2c = req.ProtoMajor == 2 && x.to.Scheme == HTTP && x.route.proxy == nil
	}
	resp, err := g.transport(x).RoundTrip(x.outgoing(req))
	if err != nil {
		return nil, x.flow.fail(x.secrets.hide(err))
	}
	x.flow.atEnd(func() { _ = resp.Body.Close() })
	return x.incoming(req, resp)
}

func (g *Gate) admit(req *http.Request, body *payload) (*exchange, error) {
	ctx := tools.Pinned(req.Context())
	r, err := newRequest(req)
	if err != nil {
		return nil, g.guard.Refuse(ctx, r.action(), err)
	}
	x := &exchange{request: r, payload: body}
	action, err := g.plan(ctx, x)
	if err != nil {
		// Only a caller whom the token allows is told what is wrong with a secret.
		return nil, g.guard.Refuse(ctx, action, cmp.Or(g.guard.Check(ctx, action), err))
	}
	// A body of known length is charged whole, so that it goes whole or not at all.
	size := r.size() + min(max(req.ContentLength, 0), strictjson.MaxInteger)
	action.Usage = delegation.Usage{capability.BytesSent: size}
	x.describe(ctx, &action)
	if x.flow, err = g.begin(ctx, action); err != nil {
		return nil, err
	}
	if x.route, err = g.route(x.flow, r.to); err == nil {
		err = x.secrets.insert(r, x.route)
	}
	if err != nil {
		return nil, x.flow.abandon(err)
	}
	x.flow.countSent(size)
	return x, nil
}

// plan returns all the effects that x would have, and finds its secrets.
func (g *Gate) plan(ctx context.Context, x *exchange) (tools.Action, error) {
	action := x.action()
	widest, because := x.widestEffect()
	if because != "" {
		widest.Because = "its " + because + " can ask for more than its method and path say"
		action.Effects = append(action.Effects, widest)
	}
	var err error
	x.secrets, err = g.secretsFor(ctx, x.request, widest)
	if x.secrets != nil {
		action.Effects = append(action.Effects, x.secrets.effects...)
	}
	return action, err
}

func (x *exchange) outgoing(req *http.Request) *http.Request {
	out := &http.Request{
		Method: x.method, URL: x.target(x.route), Host: x.host, Header: x.header,
		Body: req.Body, ContentLength: req.ContentLength, Close: req.Close,
	}
	if p := x.payload; p.body != nil {
		out.Body = newSentBody(x.flow, p.body, max(p.length, 0))
		if p.again != nil {
			out.GetBody = func() (io.ReadCloser, error) {
				again, err := p.again()
				if err != nil {
					return nil, err
				}
				return newSentBody(x.flow, again, 0), nil
			}
		}
	}
	ctx := x.flow.ctx
	if x.secrets != nil {
		ctx = untraced{ctx}
		// If a server wrongly answers HEAD with a body, net/http prints it on finding it in a kept connection.
		out.Close = out.Close || x.method == http.MethodHead
	}
	return out.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { x.flow.connected(info.Conn) },
	}))
}

// incoming returns a copy of resp that leads neither to the request that was
// sent, which may hold a secret, nor to the connection.
func (x *exchange) incoming(req *http.Request, resp *http.Response) (*http.Response, error) {
	// In HTTP/2, trailers that were not announced can follow a length of zero.
	if resp.ProtoMajor == 2 && resp.ContentLength == 0 {
		if _, err := io.Copy(io.Discard, resp.Body); err != nil {
			return nil, x.flow.fail(x.secrets.hide(err))
		}
	}
	shown := *resp
	shown.Request = req
	body := &receivedBody{exchange: x, from: resp.Body, hidden: resp, shown: &shown}
	shown.Body = body
	if resp.StatusCode == http.StatusSwitchingProtocols {
		w, ok := resp.Body.(io.Writer)
		if !ok || !x.upgrades() || isWebSocket(x.header) && !isWebSocket(resp.Header) {
			return nil, x.flow.fail(failure("the server switched protocols without being asked"))
		}
		server := &upgraded{exchange: x, r: resp.Body, w: w}
		if x.secrets != nil {
			x.secrets.maskHead(&shown)
			server.r = x.secrets.mask.ScreenMessages(resp.Body, secret.WebSocket)
		}
		shown.Body = server
		return &shown, nil
	}
	empty := x.method == http.MethodHead || isEmpty(resp)
	if x.secrets != nil {
		var err error
		if body.from, err = x.secrets.redact(&shown, resp.Body, empty || resp.ContentLength == 0); err != nil {
			return nil, x.flow.fail(err)
		}
	}
	if empty {
		shown.Body = http.NoBody
		if err := x.flow.end(nil); err != nil {
			return nil, err
		}
	}
	return &shown, nil
}

func isEmpty(resp *http.Response) bool {
	return resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified ||
		resp.ContentLength == 0 && len(resp.Trailer) == 0
}
