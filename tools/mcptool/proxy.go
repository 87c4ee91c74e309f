package mcptool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/internal/spec"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

// A Proxy stands between one client and someone else's server: a stdio server,
// which it runs in a token's sandbox, or a [Remote] one.
//
// The token must name each tool. It grants resources and prompts as
// "resources/read" and "prompts/get", and lets the server reach the client as
// "sampling/createMessage", "roots/list" and "elicitation/create". A tool whose
// definition differs from its pin is withheld. A server that ends, hangs or
// forgets its session is started or greeted again for the next request.
//
// Arguments and results pass as raw JSON, so a 64-bit id arrives unchanged. Nothing of
// a request's "_meta" reaches the server. A failed call says if the server ignored HTTPS_PROXY.
//
// The two sides' revisions may differ: changes to lists, progress, cancellations and
// questions cross in the form that each knows. An older client gets text in place of
// content that its revision lacks, and of a structured result that is not an object.
//
// A server that lets a call time out, and then ignores a ping for as long, is ended: its
// input is closed, SIGTERM follows two seconds later, and SIGKILL after two more. What a
// server prints between messages is passed over.
//
// It does not protect against:
//   - what the server does, at any time, within the token's files and network. A
//     presented token narrows the calls, and not the sandbox;
//   - a definition that was hostile when it was first seen, unless the token pins it;
//   - a tool whose behaviour changes while its definition does not;
//   - instructions to the model in a result, a resource or a prompt.
type Proxy struct {
	Config
	// Command returns the server's command under ctx, with Stdin and Stdout unset.
	Command func(ctx context.Context) *exectool.Cmd
	// Remote takes the place of Command, for a server that has a URL.
	Remote *Remote
	// Pins is the folder of pins, which must be hidden from the token, and Name
	// is the server's name in it. Both are required.
	Pins, Name string
	// Timeout is how long the server has to answer, or to report progress. It defaults to five minutes.
	Timeout time.Duration
	// Notify, if set, gets messages for the operator, such as the diff of a changed
	// definition. They quote the server: escape them before showing them.
	Notify func(string)
}

// A proxyRun is the state of one [Proxy.Run].
type proxyRun struct {
	Proxy
	ctx    context.Context // of Run: it carries the proxy's own token
	gate   *gate
	server *mcp.Server
	told   sync.Map // what the operator has heard
	calls  calls

	start func() (*upstream.Session, error)

	turn     chan struct{} // held to use the two below
	session  *upstream.Session
	greeting *upstream.Greeting
}

// Run starts the server under the token in ctx, and serves the client on t until
// that leaves or ctx is done. If the server cannot start, it returns the error of
// [exectool.Cmd.Start]; if its URL is not granted, the denial.
func (p Proxy) Run(ctx context.Context, t mcp.Transport) (err error) {
	switch {
	case p.Guard == nil:
		return errNoGuard
	case (p.Command == nil) == (p.Remote == nil) || p.Pins == "" || p.Name == "" || p.Timeout < 0:
		return errors.New("mcptool: a Proxy needs Pins, Name, either Command or Remote, and no negative Timeout")
	}
	r := newProxyRun(ctx, p)
	config := upstream.Config{
		Timeout:   cmp.Or(p.Timeout, 5*time.Minute),
		OnRequest: r.askClient,
		OnNotice:  r.notice,
		OnEnd:     func(err error) { r.notify(err.Error()) },
	}
	r.start = func() (*upstream.Session, error) { return upstream.Start(spec.AsCarrier(ctx), config, p.Command) }
	if p.Remote != nil {
		op, endpoint, openErr := p.Remote.open(spec.AsCarrier(ctx), p.Guard)
		if openErr != nil {
			return openErr
		}
		defer func() { err = cmp.Or(err, op.End(tools.Result{})) }()
		r.start = func() (*upstream.Session, error) { return upstream.Connect(op.Context(), config, endpoint), nil }
	}
	if r.session, err = r.start(); err != nil {
		return err
	}
	defer func() {
		r.turn <- struct{}{} // for good: nothing starts after this
		r.session.Close()
	}()
	return r.server.Run(ctx, t)
}

func newProxyRun(ctx context.Context, p Proxy) *proxyRun {
	r := &proxyRun{Proxy: p, ctx: ctx, gate: newGate(p.Config), turn: make(chan struct{}, 1)}
	r.gate.proxied = p.Name
	r.gate.proxyCtx = ctx
	r.gate.vet = r.vet
	r.gate.limit = r.applyOwnLimits
	r.gate.toolNames = r.toolNames
	r.calls.ready = make(chan struct{})
	r.server = mcp.NewServer(self(), &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{
		Tools:     &mcp.ToolCapabilities{ListChanged: true},
		Resources: &mcp.ResourceCapabilities{ListChanged: true},
		Prompts:   &mcp.PromptCapabilities{ListChanged: true},
	}})
	r.server.AddReceivingMiddleware(r.gate.middleware, r.middleware)
	return r
}

func (r *proxyRun) notify(message string) {
	if r.Notify != nil {
		r.Notify(message)
	}
}

// connect returns a server that is running and has been greeted.
func (r *proxyRun) connect(ctx context.Context, req mcp.Request) (*upstream.Session, *upstream.Greeting, error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	if r.session.Ended() {
		r.session.Close()
		session, err := r.start()
		if err != nil {
			return nil, nil, fmt.Errorf("starting the server again: %w", err)
		}
		r.session = session
		r.greeting = nil
	}
	if r.greeting == nil {
		greeting, err := r.session.Greet(ctx, self(), r.declare(req))
		if err != nil {
			r.session.Close()
			return nil, nil, textOnly(err)
		}
		r.greeting = &greeting
	}
	return r.session, r.greeting, nil
}

// listing gives list a session, and another if the server has forgotten the first or a label has stopped
// it. A listing changes nothing, and one comes before each tool call, so a client seldom sees either.
func (r *proxyRun) listing(
	ctx context.Context, req mcp.Request, list func(*upstream.Session, *upstream.Greeting) error,
) error {
	for again := true; ; again = false {
		session, greeting, err := r.connect(ctx, req)
		if err == nil {
			err = list(session, greeting)
		}
		if err == nil {
			return nil
		}
		d, isDenial := errors.AsType[*capability.Denial](err)
		isStopped := isDenial && d.Code == capability.CodeLabelled
		if !again || !isStopped && !errors.Is(err, upstream.ErrExpired) {
			return textOnly(err)
		}
	}
}

// middleware answers, from the server, the requests that the gate has let through.
func (r *proxyRun) middleware(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		switch method {
		case methodInitialize, methodDiscover:
			return r.introduce(ctx, method, req, next)
		case methodInitialized:
			r.calls.open(req)
		case methodRootsChanged:
			r.rootsChanged(ctx, req)
		case methodListTools:
			return r.listTools(ctx, req)
		case methodListResources, methodListTemplates, methodListPrompts:
			return r.listOthers(ctx, method, req)
		case methodCallTool, methodReadResource, methodGetPrompt:
			return r.forward(ctx, method, req)
		}
		return next(ctx, method, req)
	}
}

// introduce offers the client what the server has and the token grants.
func (r *proxyRun) introduce(
	ctx context.Context, method string, req mcp.Request, next mcp.MethodHandler,
) (mcp.Result, error) {
	_, greeting, err := r.connect(ctx, req)
	if err != nil {
		return failure(method, req, err)
	}
	offer := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}}
	if greeting.Capabilities.Resources != nil && hasEntry(r.ctx, methodReadResource) {
		offer.Resources = &mcp.ResourceCapabilities{ListChanged: true}
	}
	if greeting.Capabilities.Prompts != nil && hasEntry(r.ctx, methodGetPrompt) {
		offer.Prompts = &mcp.PromptCapabilities{ListChanged: true}
	}
	result, err := next(ctx, method, req)
	if err != nil {
		return nil, err
	}
	switch result := result.(type) {
	case *mcp.InitializeResult:
		result.Capabilities = offer
		result.Instructions = r.instructions(greeting.Instructions)
	case *mcp.DiscoverResult:
		result.Capabilities = offer
		result.Instructions = r.instructions(greeting.Instructions)
		result.Cacheable = private
	}
	return result, nil
}

func (r *proxyRun) rootsChanged(ctx context.Context, req mcp.Request) {
	if !hasEntry(r.ctx, methodListRoots) {
		return
	}
	if session, _, err := r.connect(ctx, req); err == nil {
		session.RootsChanged()
	}
}

func (r *proxyRun) listOthers(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	grant := methodReadResource
	var result mcp.Result
	switch method {
	case methodListResources:
		result = new(mcp.ListResourcesResult)
	case methodListTemplates:
		result = new(mcp.ListResourceTemplatesResult)
	default:
		grant = methodGetPrompt
		result = new(mcp.ListPromptsResult)
	}
	_, args, err := invocationOf(method, req)
	if err != nil {
		return nil, err
	}
	var cursor *string
	if given, ok := strictjson.StringMember(args, "cursor"); ok {
		cursor = &given
	}
	var page upstream.Page
	err = r.listing(ctx, req, func(session *upstream.Session, greeting *upstream.Greeting) (err error) {
		has := greeting.Capabilities.Resources
		if grant == methodGetPrompt {
			has = greeting.Capabilities.Prompts
		}
		if has != nil && hasEntry(r.ctx, grant) {
			page, err = session.List(ctx, method, cursor)
		}
		return err
	})
	if err == nil {
		err = json.Unmarshal(encoded(page), result)
	}
	if err != nil {
		return nil, err
	}
	return r.gate.filter(r.ctx, result) // a presented token shows no more than the proxy's own
}

// notice passes on word that a list has changed, or that the user is done at a URL.
// All else that a server sends unasked is dropped.
func (r *proxyRun) notice(method string, params json.RawMessage) {
	// The SDK tells its clients of a change only when something is added. What is
	// added here is never listed or called, since the proxy answers first.
	const placeholder = "placeholder"
	switch {
	case method == "notifications/elicitation/complete" && hasEntry(r.ctx, methodElicit):
		r.calls.finished(r.ctx, params)
	case method == "notifications/tools/list_changed":
		r.server.AddTool(&mcp.Tool{Name: placeholder, InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
	case method == "notifications/resources/list_changed" && hasEntry(r.ctx, methodReadResource):
		r.server.AddResource(&mcp.Resource{Name: placeholder, URI: "writlet:" + placeholder}, nil)
	case method == "notifications/prompts/list_changed" && hasEntry(r.ctx, methodGetPrompt):
		r.server.AddPrompt(&mcp.Prompt{Name: placeholder}, nil)
	}
}
