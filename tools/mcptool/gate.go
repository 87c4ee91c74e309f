package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/internal/spec"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

// maxCalls bounds the calls in progress, those that wait for an answer included.
const maxCalls = 256

// Config says how requests are guarded.
type Config struct {
	// Guard decides and logs. It is required.
	Guard *tools.Guard
	// Audience is the name that the guard's verifier goes by. If it is set, every
	// presentation must name it. HTTP callers are refused without it.
	Audience string
	// Elicit, if set, has approvals asked of the client that made the call, and
	// signs each yes. Set it only where a person controls the client: an agent
	// that connects by itself would approve its own calls. Otherwise, and for a
	// client that cannot show a form, the guard's approver is asked.
	Elicit *delegation.Key
	// Options, if set, describes the arguments of a tool behind [Middleware] or
	// [Proxy], with such as [tools.Sensitive] and [tools.PathArg]. With or without
	// it, an argument over 1 KiB or with a line end is logged as a digest and size.
	Options func(tool string) []tools.Option

	heartbeat time.Duration // tests shorten it
}

// Middleware guards a server that you already have. Add it last, so that it
// sees each request first:
//
//	server.AddReceivingMiddleware(mcptool.Middleware(config))
//
// The server's handlers are gated, not confined. Their context carries the
// caller's grant, so what they do through fstool, exectool and nettool is held to it.
func Middleware(c Config) mcp.Middleware { return newGate(c).middleware }

type gate struct {
	Config
	// own are the tools of NewServer, which guard themselves.
	own map[string]*tools.Tool
	// vet, if set, may refuse a call that its token allows, before it is approved or charged.
	vet func(context.Context, call) error
	// limit, if set, runs a call that the caller's token has been charged for, or refuses it.
	limit func(call, []tools.Option, runFunc) runFunc
	// proxied is the name of the server that calls are passed on to, if any.
	proxied string
	// proxyCtx, if set, carries the proxy's own token.
	proxyCtx context.Context
	// toolNames, if set, returns every tool that the server has, whatever the token.
	toolNames func(context.Context, mcp.Request) ([]string, error)

	slots  chan struct{}
	paused pausedCalls
}

type runFunc = func(context.Context, json.RawMessage) (json.RawMessage, error)

func newGate(c Config) *gate { return &gate{Config: c, slots: make(chan struct{}, maxCalls)} }

// A call is a request, as a token sees it.
type call struct {
	method       string
	req          mcp.Request
	name         string
	args         json.RawMessage
	presentation []byte
	progress     *progress
	proxyCtx     context.Context // the gate's, under one link
}

func (g *gate) middleware(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		c := call{method: method, req: req, presentation: takePresentation(req)}
		remote := overHTTP(ctx, req)
		if remote {
			ctx = tools.WithGrant(ctx, nil)
		}
		if isProtocolOnly(method, req) {
			return next(ctx, method, req)
		}
		result, err := g.handle(ctx, c, remote, next)
		if err != nil {
			return failure(method, req, err)
		}
		return result, nil
	}
}

func (g *gate) handle(ctx context.Context, c call, remote bool, next mcp.MethodHandler) (_ mcp.Result, err error) {
	if c.name, c.args, err = invocationOf(c.method, c.req); err != nil {
		return nil, invalidParams(err.Error())
	}
	switch {
	case remote && g.Audience == "":
		return nil, g.refuse(ctx, c, "this server has no audience, which it needs to take calls over HTTP")
	case remote && c.presentation == nil:
		rule := fmt.Sprintf("over HTTP, each request needs a presentation under %q in its _meta", MetaKey)
		return nil, g.refuse(ctx, c, rule)
	case c.method == methodCallTool && isMethodName(c.name):
		return nil, g.refuse(ctx, c, "a tool cannot have the name of a method")
	case isListing(c.method):
		return g.list(ctx, c, next)
	}
	c.progress = g.startProgress(ctx, c)
	defer c.progress.stop()
	if state, responses := inputOf(c.req); state != nil && *state != "" {
		return g.resume(ctx, c, *state, *responses)
	}
	select {
	case g.slots <- struct{}{}:
	default:
		return nil, fmt.Errorf("the limit of %d calls at once is reached; try again later", maxCalls)
	}
	return g.runAsking(ctx, c, func(ctx context.Context) (mcp.Result, error) {
		defer func() { <-g.slots }()
		if c.method == methodCallTool && g.own[c.name] != nil {
			out, err := g.invoke(ctx, g.own[c.name], c)
			return toolResult(c.req, tools.ContentOf(out, g.asInvalid(ctx, c, next, err)), err != nil), nil
		}
		result, err := g.callNext(ctx, c, next)
		return result, g.asInvalid(ctx, c, next, err)
	})
}

// refuse logs no arguments, since it cannot tell which of them are sensitive.
func (g *gate) refuse(ctx context.Context, c call, rule string) error {
	return g.Guard.Refuse(ctx, tools.Action{Label: fmt.Sprintf("%.128s", c.name)}, &capability.Denial{Rule: rule})
}

// invoke runs t under the call's presentation, if it has one.
func (g *gate) invoke(ctx context.Context, t *tools.Tool, c call) (json.RawMessage, error) {
	if c.presentation != nil {
		return t.CallWithProof(ctx, c.presentation, g.Audience, c.args)
	}
	return t.Call(ctx, c.args)
}

func (g *gate) optionsFor(c call, content []string) []tools.Option {
	options := []tools.Option{tools.Bulky(content...), g.naming, tools.VouchAt("structuredContent", "content.text")}
	if g.Options == nil || c.method != methodCallTool {
		return options
	}
	return append(options, g.Options(c.name)...)
}

func (g *gate) naming(t *spec.Tool) { t.Server = g.proxied }

func (g *gate) vetting(c call) tools.Option {
	if g.vet == nil {
		return nil
	}
	return tools.Before(func(ctx context.Context, _ json.RawMessage) error { return g.vet(ctx, c) })
}

func (g *gate) callNext(ctx context.Context, c call, next mcp.MethodHandler) (result mcp.Result, err error) {
	var failed error // for the client alone, since it may quote the content
	content := contentIn(c.args)
	options := g.optionsFor(c, content)
	run := func(ctx context.Context, checked json.RawMessage) (out json.RawMessage, err error) {
		if params, ok := c.req.GetParams().(*mcp.CallToolParamsRaw); ok {
			params.Arguments = checked
		}
		if result, err = finish(ctx, c, next); err != nil {
			if content != nil && !errors.Is(err, capability.ErrDenied) {
				failed = err
				return nil, errReported
			}
			return nil, err
		}
		if out, err = lines.Marshal(result); err == nil && reportsError(result) {
			err = errReported
		}
		return out, err
	}
	if g.limit != nil {
		c.proxyCtx = tools.Pinned(g.proxyCtx)
		run = g.limit(c, options, run)
	}
	t := tools.WrapJSON(g.Guard, c.name, run, append(options, g.vetting(c))...)
	out, err := g.invoke(ctx, t, c)
	if err != nil && !errors.Is(err, errReported) {
		return nil, err
	}
	if t.Filtered() && failed == nil {
		var members upstream.Object
		if json.Unmarshal(out, &members) != nil || members == nil {
			return nil, fmt.Errorf("%s ran, but its filter left no result", c.name)
		}
		return newRawResult(c.method, c.req, members), nil
	}
	return result, failed
}

// maxRounds bounds how often one call may come back for more input.
const maxRounds = 16

var errRounds = fmt.Errorf("the call asked for input more than %d times", maxRounds)

// finish gets a handler the input that it asks for, so that all its rounds are
// one call: proved, approved and charged once.
func finish(ctx context.Context, c call, next mcp.MethodHandler) (mcp.Result, error) {
	for range maxRounds {
		result, err := next(ctx, c.method, c.req)
		if err != nil {
			return nil, err
		}
		requests, theirState := wantedBy(result)
		state, responses := inputOf(c.req)
		if requests == nil || state == nil {
			if read, ok := result.(*mcp.ReadResourceResult); ok && read != nil {
				read.Cacheable = private
			}
			return result, nil
		}
		if *responses, err = callerOf(ctx).ask(ctx, requests); err != nil {
			return nil, err
		}
		*state = theirState
	}
	return nil, errRounds
}
