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

	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

// A Proxy runs someone else's stdio server in a token's sandbox, and stands
// between it and one client.
//
// The token must name each tool. It grants resources and prompts as
// "resources/read" and "prompts/get", and lets the server reach the client as
// "sampling/createMessage", "roots/list" and "elicitation/create". A tool whose
// definition differs from its pin is withheld. A server that ends or hangs is
// started again for the next request.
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
	// Pins is the folder of pins, which must be hidden from the token, and Name
	// is the server's name in it. Both are required.
	Pins, Name string
	// Timeout is how long the server has for each answer. It defaults to five minutes.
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

	turn     chan struct{} // held to use the two below
	process  *upstream.Process
	greeting *upstream.Greeting
}

// Run starts the server under the token in ctx, and serves the client on t until
// that leaves or ctx is done. If the server cannot start, it returns the error of
// [exectool.Cmd.Start].
func (p Proxy) Run(ctx context.Context, t mcp.Transport) (err error) {
	switch {
	case p.Guard == nil:
		return errNoGuard
	case p.Command == nil || p.Pins == "" || p.Name == "" || p.Timeout < 0:
		return errors.New("mcptool: a Proxy needs Command, Pins and Name, and a Timeout that is not negative")
	}
	r := &proxyRun{Proxy: p, ctx: ctx, gate: newGate(p.Config), turn: make(chan struct{}, 1)}
	r.gate.vet = r.vet
	r.gate.limit = r.applyOwnLimits
	r.calls.ready = make(chan struct{})
	r.server = mcp.NewServer(self(), &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{
		Tools:     &mcp.ToolCapabilities{ListChanged: true},
		Resources: &mcp.ResourceCapabilities{ListChanged: true},
		Prompts:   &mcp.PromptCapabilities{ListChanged: true},
	}})
	r.server.AddReceivingMiddleware(r.gate.middleware, r.middleware)
	if r.process, err = r.start(); err != nil {
		return err
	}
	defer func() {
		r.turn <- struct{}{} // for good: nothing starts after this
		r.process.Close()
	}()
	return r.server.Run(ctx, t)
}

func (r *proxyRun) start() (*upstream.Process, error) {
	return upstream.Start(r.ctx, upstream.Config{
		Command:   r.Command,
		Timeout:   cmp.Or(r.Timeout, 5*time.Minute),
		OnRequest: r.askClient,
		OnNotice:  r.notice,
		OnExit:    func(err error) { r.notify(err.Error()) },
	})
}

func (r *proxyRun) notify(message string) {
	if r.Notify != nil {
		r.Notify(message)
	}
}

// connect returns a server that is running and has been greeted.
func (r *proxyRun) connect(ctx context.Context, req mcp.Request) (*upstream.Process, *upstream.Greeting, error) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	if r.process.Ended() {
		r.process.Close()
		process, err := r.start()
		if err != nil {
			return nil, nil, fmt.Errorf("starting the server again: %w", err)
		}
		r.process = process
		r.greeting = nil
	}
	if r.greeting == nil {
		greeting, err := r.process.Greet(ctx, self(), r.declare(req))
		if err != nil {
			r.process.Close()
			return nil, nil, textOnly(err)
		}
		r.greeting = &greeting
	}
	return r.process, r.greeting, nil
}

// middleware answers, from the server, the requests that the gate has let through.
func (r *proxyRun) middleware(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		switch method {
		case methodInitialize, methodDiscover:
			return r.introduce(ctx, method, req, next)
		case methodInitialized:
			r.calls.open(req)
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

func (r *proxyRun) listOthers(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	process, greeting, err := r.connect(ctx, req)
	if err != nil {
		return nil, err
	}
	grant := methodReadResource
	has := greeting.Capabilities.Resources
	var result mcp.Result
	switch method {
	case methodListResources:
		result = new(mcp.ListResourcesResult)
	case methodListTemplates:
		result = new(mcp.ListResourceTemplatesResult)
	default:
		grant = methodGetPrompt
		has = greeting.Capabilities.Prompts
		result = new(mcp.ListPromptsResult)
	}
	if has == nil || !hasEntry(r.ctx, grant) {
		return result, nil
	}
	params, err := paramsFor(method, req)
	if err != nil {
		return nil, err
	}
	raw, err := process.Call(ctx, method, params)
	if err != nil {
		return nil, textOnly(err)
	}
	members, err := objectOf(raw)
	if err == nil {
		raw, err = newRawResult(method, req, members).MarshalJSON()
	}
	if err == nil {
		err = json.Unmarshal(raw, result)
	}
	if err != nil {
		return nil, err
	}
	return r.gate.filter(r.ctx, result) // a presented token shows no more than the proxy's own
}

// notice passes on progress, and word that a list has changed. All else that a
// server sends unasked is dropped.
func (r *proxyRun) notice(method string, params json.RawMessage) {
	// The SDK tells its clients of a change only when something is added. What is
	// added here is never listed or called, since the proxy answers first.
	const placeholder = "placeholder"
	switch {
	case method == "notifications/progress":
		r.calls.progress(r.ctx, params)
	case method == "notifications/tools/list_changed":
		r.server.AddTool(&mcp.Tool{Name: placeholder, InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
	case method == "notifications/resources/list_changed" && hasEntry(r.ctx, methodReadResource):
		r.server.AddResource(&mcp.Resource{Name: placeholder, URI: "writlet:" + placeholder}, nil)
	case method == "notifications/prompts/list_changed" && hasEntry(r.ctx, methodGetPrompt):
		r.server.AddPrompt(&mcp.Prompt{Name: placeholder}, nil)
	}
}
