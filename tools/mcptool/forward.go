package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/internal/spec"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

// vet holds a call to the proxy's own token, whichever it presents, and to its pin.
func (r *proxyRun) vet(ctx context.Context, c call) error {
	if c.presentation != nil {
		if err := r.Guard.Check(c.proxyCtx, tools.Action{Tool: c.name, Args: c.args}); err != nil {
			return err
		}
	}
	if c.method != methodCallTool {
		return nil
	}
	return r.checkTool(ctx, c.req, c.name)
}

// applyOwnLimits holds a call that presents another token to the limits and labels
// of the proxy's own, by making it a call under that too.
func (r *proxyRun) applyOwnLimits(c call, options []tools.Option, run runFunc) runFunc {
	own := tools.GrantFrom(c.proxyCtx)
	limits := own.Limits()
	labels, vouchers := own.Scope().Flow()
	if c.presentation == nil || limits.IsZero() && len(labels)+len(vouchers) == 0 {
		return run
	}
	options = append(slices.Clip(options), func(t *spec.Tool) { t.IsProxys = true })
	return func(ctx context.Context, checked json.RawMessage) (out json.RawMessage, err error) {
		if slices.ContainsFunc(tools.GrantFrom(ctx).Links(), func(l delegation.Link) bool { return l.ID == own.ID() }) {
			return run(ctx, checked) // they have been applied, as part of its chain
		}
		// The result is kept from before any filter, which the caller's own call applies.
		var ran bool
		underBoth := func(context.Context, json.RawMessage) (_ json.RawMessage, err error) {
			ran = true
			out, err = run(ctx, checked)
			return out, err
		}
		_, err = tools.WrapJSON(r.Guard, c.name, underBoth, options...).Call(tools.WithGrant(ctx, own), c.args)
		if !ran {
			return nil, &spec.Unsent{Err: err}
		}
		if err != nil && !errors.Is(err, errReported) {
			return nil, err
		}
		return out, err
	}
}

func doNothing(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }

// forward sends the server a request that is built anew from what was checked.
func (r *proxyRun) forward(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	params, err := paramsFor(method, req)
	if err != nil {
		return nil, err
	}
	to, err := r.destination(ctx, req)
	if err != nil {
		return nil, err
	}
	defer r.calls.enter(ctx)()
	stop := to.session.Watch()
	request := upstream.Request{Method: method, Params: params, Tool: to.raw, OnProgress: callerOf(ctx).report}
	result, err := r.converse(ctx, req, to.session, request)
	if err != nil {
		if note := refusedMeanwhile(stop(err.Error())); note != "" {
			err = fmt.Errorf("%w\n%s", err, note)
		}
		return nil, err
	}
	restateResult(method, req, result)
	if note := refusedMeanwhile(stop(failureIn(result))); note != "" && method == methodCallTool {
		addText(result, note)
	}
	return newRawResult(method, req, result), nil
}

// destination returns the session to ask. For a tool, that is the very one in which it was as pinned.
func (r *proxyRun) destination(ctx context.Context, req mcp.Request) (offer, error) {
	call, isTool := req.GetParams().(*mcp.CallToolParamsRaw)
	if !isTool {
		session, _, err := r.connect(ctx, req)
		return offer{session: session}, err
	}
	// Since vet, a person may have taken a while, or the call's own label have stopped the server.
	labels, _ := tools.GrantFrom(r.ctx).Scope().Flow()
	if len(labels) > 0 || tools.GrantFrom(ctx).MayAsk() || tools.GrantFrom(r.ctx).MayAsk() {
		if err := r.checkTool(ctx, req, call.Name); err != nil {
			return offer{}, &spec.Unsent{Err: r.Guard.Refuse(ctx, tools.Action{Label: call.Name}, err)}
		}
	}
	return callerOf(ctx).vetted, nil
}

// converse sends a request until the server has all the input that it asks for.
func (r *proxyRun) converse(
	ctx context.Context, req mcp.Request, session *upstream.Session, request upstream.Request,
) (upstream.Object, error) {
	for range maxRounds {
		raw, err := session.Call(ctx, request)
		if wire, ok := errors.AsType[*jsonrpc.Error](err); ok {
			if wire.Code != mcp.CodeURLElicitationRequired {
				return nil, restateError(req, wire)
			}
			if err = r.askToOpen(ctx, req, wire); err == nil {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		result, err := objectOf(raw)
		if kind, _ := strictjson.String(strictjson.Value(result["resultType"])); kind != "input_required" {
			return result, err
		}
		if request.Params["inputResponses"], err = r.supply(ctx, result["inputRequests"]); err != nil {
			return nil, err
		}
		delete(request.Params, "requestState")
		if state := result["requestState"]; state != nil {
			request.Params["requestState"] = state
		}
	}
	return nil, errRounds
}

// failureIn returns the text of a result that reports an error, or else "".
func failureIn(result upstream.Object) string {
	if string(result["isError"]) != "true" {
		return ""
	}
	failure := "error:"
	for _, block := range blocksOf(result) {
		text, _ := strictjson.StringMember(block, "text")
		failure += "\n" + text
	}
	return failure
}

// refusedMeanwhile tells the model what the server itself seldom can: why a connection failed.
func refusedMeanwhile(denials []*capability.Denial) string {
	if len(denials) == 0 {
		return ""
	}
	note := "During this call, the sandbox stopped the server:"
	for _, d := range denials {
		note += "\n" + d.Error()
	}
	return note
}

// paramsFor leaves out "_meta", which no token checks.
func paramsFor(method string, req mcp.Request) (map[string]any, error) {
	name, args, err := invocationOf(method, req)
	if err != nil || method == methodCallTool {
		return map[string]any{"name": name, "arguments": args}, err
	}
	params := map[string]any{}
	members, _ := strictjson.Object(args) // there may be none
	for name, value := range members {
		params[name] = value
	}
	return params, nil
}

func objectOf(result json.RawMessage) (members upstream.Object, err error) {
	if lines.Unmarshal(result, &members) != nil || members == nil {
		return nil, errors.New("the server's result is not a JSON object")
	}
	return members, nil
}

// textOnly drops the code and data of a server's error, on which a client might act.
func textOnly(err error) error { return errors.New(err.Error()) }

// askToOpen deals with the one error that is a request to the client: to open URLs. A client with a
// session gets the error, if the token allows it, and calls again by itself. A stateless one knows
// no such error, so it is asked; askToOpen returns nil if it agreed, and the call is to be sent again.
func (r *proxyRun) askToOpen(ctx context.Context, req mcp.Request, wire *jsonrpc.Error) error {
	var data struct{ Elicitations []json.RawMessage }
	if json.Unmarshal(wire.Data, &data) != nil || len(data.Elicitations) == 0 {
		return textOnly(wire)
	}
	if !isStateless(req) {
		for _, params := range data.Elicitations {
			if _, err := r.guarded(ctx, methodElicit, params, doNothing); err != nil {
				return err
			}
		}
		checked := encoded(map[string]any{"elicitations": data.Elicitations})
		return &jsonrpc.Error{Code: wire.Code, Message: wire.Message, Data: checked}
	}
	for _, params := range data.Elicitations {
		answer, err := r.askClient(ctx, methodElicit, params)
		if err != nil {
			return err
		}
		if action, _ := strictjson.StringMember(answer, "action"); action != "accept" {
			return errors.New("the user did not open the page that the server asked for: " + wire.Message)
		}
	}
	return nil
}
