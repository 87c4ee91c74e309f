package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

// vet holds a call to the proxy's own token, whichever it presents, and to its pin.
func (r *proxyRun) vet(ctx context.Context, c call) error {
	if c.presentation != nil {
		if err := r.Guard.Check(r.ctx, tools.Action{Tool: c.name, Args: c.args}); err != nil {
			return err
		}
	}
	if c.method != methodCallTool {
		return nil
	}
	return r.checkTool(ctx, c.req, c.name)
}

// applyOwnLimits holds a call that presents another token to the budgets and approvals
// of the proxy's own, by making an empty call of that name under it.
func (r *proxyRun) applyOwnLimits(ctx context.Context, c call, options []tools.Option) error {
	own := tools.GrantFrom(r.ctx)
	limits := own.Limits()
	if c.presentation == nil || len(limits.Budgets)+len(limits.Ask) == 0 {
		return nil
	}
	if slices.ContainsFunc(tools.GrantFrom(ctx).Links(), func(l delegation.Link) bool { return l.ID == own.ID() }) {
		return nil // they have been applied, as part of its chain
	}
	_, err := tools.WrapJSON(r.Guard, c.name, doNothing, options...).Call(tools.WithGrant(ctx, own), c.args)
	return err
}

func doNothing(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }

// forward sends the server a request that is built anew from what was checked.
func (r *proxyRun) forward(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	params, err := paramsFor(method, req)
	if err != nil {
		return nil, err
	}
	// A person may have taken a while since vet.
	call, isTool := req.GetParams().(*mcp.CallToolParamsRaw)
	if isTool && len(tools.GrantFrom(ctx).Limits().Ask)+len(tools.GrantFrom(r.ctx).Limits().Ask) > 0 {
		if err := r.checkTool(ctx, req, call.Name); err != nil {
			return nil, r.Guard.Refuse(ctx, tools.Action{Label: call.Name}, err)
		}
	}
	process, _, err := r.connect(ctx, req)
	if err != nil {
		return nil, err
	}
	id, leave := r.calls.enter(ctx)
	defer leave()
	if metaOf(req)["progressToken"] != nil {
		params["_meta"] = map[string]any{"progressToken": id}
	}
	for range maxRounds {
		raw, err := process.Call(ctx, method, params)
		if err != nil {
			return nil, r.checkURLRequest(ctx, err)
		}
		result, err := objectOf(raw)
		if err != nil {
			return nil, err
		}
		if kind, _ := strictjson.String(strictjson.Value(result["resultType"])); kind != "input_required" {
			return newRawResult(method, req, result), nil
		}
		if params["inputResponses"], err = r.supply(ctx, result["inputRequests"]); err != nil {
			return nil, err
		}
		delete(params, "requestState")
		if state := result["requestState"]; state != nil {
			params["requestState"] = state
		}
	}
	return nil, errRounds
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

// objectOf is lenient, since a result may hold half a surrogate pair and still be of use.
func objectOf(result json.RawMessage) (members upstream.Object, err error) {
	if json.Unmarshal(result, &members) != nil || members == nil {
		return nil, errors.New("the server's result is not a JSON object")
	}
	return members, nil
}

// textOnly drops the code and data of a server's error, on which a client might act.
func textOnly(err error) error { return errors.New(err.Error()) }

// checkURLRequest stops the one error that is a request to the client: to open a URL.
func (r *proxyRun) checkURLRequest(ctx context.Context, err error) error {
	wire, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok || wire.Code != mcp.CodeURLElicitationRequired {
		return err
	}
	var data struct{ Elicitations []json.RawMessage }
	_ = json.Unmarshal(wire.Data, &data) // if it is malformed, none of it is passed on
	for _, params := range data.Elicitations {
		if _, err := r.guarded(ctx, methodElicit, params, doNothing); err != nil {
			return err
		}
	}
	checked, err := json.Marshal(map[string]any{"elicitations": data.Elicitations})
	if err != nil {
		return err
	}
	return &jsonrpc.Error{Code: wire.Code, Message: wire.Message, Data: checked}
}
