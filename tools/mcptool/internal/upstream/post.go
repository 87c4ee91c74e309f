package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/secret"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
)

// drainTime is how long a stream has to end after its answer, so that its connection can be used again.
const drainTime = time.Second

const eventStream = "text/event-stream"

var errNotMCP = errors.New("the answer is not MCP over Streamable HTTP")

// A post is one message on its way, and all that comes back for it. Each has one of the SDK's
// connections to itself, since a dropped stream fails such a connection, and all its calls, for
// good. So the session is kept here: a post is its connection's [http.RoundTripper], and adds it.
type post struct {
	remote *remote
	call   *jsonrpc.Request // nil for a message that gets no answer
	header http.Header
	mask   secret.Mask

	fail    context.CancelCauseFunc
	dropped atomic.Pointer[error] // why the connection was last lost; a stream may yet be resumed
}

// post sends a message, and returns once the session has been given its answer.
func (r *remote) post(ctx context.Context, msg jsonrpc.Message, tool json.RawMessage, token string) error {
	p := &post{remote: r, header: r.header(token)}
	if req, ok := msg.(*jsonrpc.Request); ok && req.IsCall() {
		p.call = req
	}
	if tool != nil && r.session.isStateless() {
		maps.Copy(p.header, paramHeaders(tool, p.call.Params))
	}
	if token != "" {
		p.mask.Add(token)
	}
	// It runs under the session's token, whichever the call presented.
	own, fail := context.WithCancelCause(r.session.ctx)
	p.fail = fail
	defer context.AfterFunc(ctx, func() { fail(context.Cause(ctx)) })()
	if err := p.run(own, msg); err != nil {
		fail(err)
		return context.Cause(own) // the first failure, and not what the SDK made of it
	}
	time.AfterFunc(drainTime, func() { fail(nil) })
	return nil
}

func (p *post) run(ctx context.Context, msg jsonrpc.Message) error {
	transport := &mcp.StreamableClientTransport{
		Endpoint: p.remote.URL, HTTPClient: &http.Client{Transport: p}, MaxEventSize: lines.MaxMessage,
	}
	conn, err := transport.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // it knows of no session, so it sends nothing
	if err := conn.Write(ctx, msg); err != nil {
		return p.explain("the request to the server failed", err)
	}
	if p.isStandalone() {
		p.remote.session.nowListens()
	}
	for p.call != nil {
		msg, err := conn.Read(ctx)
		if err != nil {
			return p.explain("the server's answer cannot be read", err)
		}
		response, isResponse := msg.(*jsonrpc.Response)
		if !isResponse {
			p.remote.session.receive(msg)
			continue
		}
		if _, fromServer := errors.AsType[*jsonrpc.Error](response.Error); response.Error != nil && !fromServer {
			return p.explain("the connection was lost before the server answered", errors.New("its stream ended"))
		}
		if response.ID != p.call.ID {
			return errors.New("the server answered another request than the one that it was sent")
		}
		p.remote.session.receive(msg)
		break
	}
	return nil
}

// explain keeps only the text of the SDK's error, which would pass for a JSON-RPC error of the server's.
func (p *post) explain(what string, fromSDK error) error {
	if cause := p.dropped.Load(); cause != nil {
		return fmt.Errorf("%s: %w", what, *cause)
	}
	return errors.New(what + ": " + fromSDK.Error())
}

// isStandalone reports whether p listens on the older revision, where that is a GET with no message.
func (p *post) isStandalone() bool {
	return p.call != nil && p.call.Method == methodListen && !p.remote.session.isStateless()
}

// RoundTrip sends the message, or resumes its stream.
func (p *post) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	maps.Copy(req.Header, p.header)
	if p.isStandalone() {
		req.Method = http.MethodGet
		req.Body, req.GetBody, req.ContentLength = nil, nil, 0
		req.Header.Del("Content-Type")
		req.Header.Set("Accept", eventStream)
	}
	resp, err := p.remote.client.Do(req)
	if err != nil {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err // without the URL, whose query may hold a key
		}
		p.lost(err)
		return nil, err
	}
	resp.Body = &body{Closer: resp.Body, from: p.mask.Reader(resp.Body), post: p}
	if err := p.accept(req, resp); err != nil {
		_ = resp.Body.Close()
		p.fail(err)
		return nil, err
	}
	return resp, nil
}

// accept returns the failure that the head of a response stands for, if any.
func (p *post) accept(req *http.Request, resp *http.Response) error {
	if resp.StatusCode >= http.StatusMultipleChoices {
		resp.Request = req // and not where it was redirected to
		return p.refusal(resp)
	}
	if id := resp.Header.Get(sessionHeader); id != "" && p.call != nil && p.call.Method == methodInitialize {
		p.remote.sessionID.Store(&id)
	}
	resp.Header.Del(sessionHeader)
	kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	switch {
	case p.call == nil, kind == eventStream:
	case kind == "application/json" && !p.isStandalone():
		resp.Body = http.MaxBytesReader(nil, resp.Body, lines.MaxMessage)
	default:
		return fmt.Errorf("%w: its status is %d, and its type %.64q", errNotMCP, resp.StatusCode, p.mask.Text(kind))
	}
	return nil
}

func (p *post) lost(err error) {
	p.dropped.Store(&err)
	if errors.Is(err, capability.ErrDenied) {
		p.fail(err) // it would be denied again
	}
}

// A body is a response's, without the token. The SDK does not say why a stream broke, so this does.
type body struct {
	io.Closer
	from io.Reader
	post *post
}

func (b *body) Read(data []byte) (int, error) {
	n, err := b.from.Read(data)
	if err != nil && err != io.EOF { // a wrapped EOF is a failure, not the end
		b.post.lost(fmt.Errorf("the connection dropped: %w", err))
	}
	return n, err
}

// refusal returns the error for a response whose status is not a success.
func (p *post) refusal(resp *http.Response) error {
	const enough = 64 << 10
	text, _ := io.ReadAll(io.LimitReader(resp.Body, enough)) // the status says the most
	status := newStatusError(resp)
	status.detail = p.mask.Text(status.detail)
	if p.call == nil || p.isStandalone() || status.wantsCredentials() {
		return status
	}
	var answer struct {
		ID    any            `json:"id"`
		Error *jsonrpc.Error `json:"error"`
	}
	if lines.Unmarshal(text, &answer) == nil && answer.Error != nil {
		id, _ := jsonrpc.MakeID(answer.ID) // no request has a malformed one
		if id == p.call.ID && resp.StatusCode != http.StatusNotFound {
			return answer.Error
		}
		status.detail = cmp.Or(status.detail, answer.Error.Message)
	}
	// The protocol has 404 for this, and many servers send 400.
	forgotten := resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusBadRequest
	if forgotten && p.header.Get(sessionHeader) != "" {
		p.remote.session.end(fmt.Errorf("%w: %w", ErrExpired, status))
	}
	return status
}
