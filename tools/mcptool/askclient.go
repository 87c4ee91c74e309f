package mcptool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

// declare returns the client's features that the token lets the server use.
//
//nolint:staticcheck // sampling and roots are deprecated, and servers still use them
func (r *proxyRun) declare(req mcp.Request) upstream.Object {
	client := capabilitiesOf(req)
	declared := upstream.Object{}
	if client.RootsV2 != nil && hasEntry(r.ctx, methodListRoots) {
		declared["roots"], _ = json.Marshal(client.RootsV2) // it came from JSON
	}
	if client.Sampling != nil && hasEntry(r.ctx, methodSample) {
		declared["sampling"], _ = json.Marshal(client.Sampling)
	}
	if client.Elicitation != nil && hasEntry(r.ctx, methodElicit) {
		declared["elicitation"], _ = json.Marshal(client.Elicitation)
	}
	return declared
}

// guarded makes a request of the server's a call under the proxy's own token.
func (r *proxyRun) guarded(
	ctx context.Context, method string, params json.RawMessage,
	do func(context.Context, json.RawMessage) (json.RawMessage, error),
) (json.RawMessage, error) {
	args, err := withoutProtocol(params)
	if err != nil {
		return nil, err
	}
	ctx = tools.WithGrant(ctx, tools.GrantFrom(r.ctx))
	bulky := tools.Bulky("messages", "systemPrompt", "tools")
	return tools.WrapJSON(r.Guard, method, do, bulky, r.gate.naming).Call(ctx, args)
}

// askClient puts a request of the server's to the client, if the token allows it.
//
//nolint:staticcheck // sampling and roots are deprecated, and servers still use them
func (r *proxyRun) askClient(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	var request mcp.InputRequest
	switch method {
	case methodSample:
		request = new(mcp.CreateMessageWithToolsParams)
	case methodListRoots:
		request = new(mcp.ListRootsParams)
	case methodElicit:
		request = new(mcp.ElicitParams)
	default:
		return nil, fmt.Errorf("the proxy does not pass on %.64q", method)
	}
	return r.guarded(ctx, method, params, func(ctx context.Context, checked json.RawMessage) (json.RawMessage, error) {
		if err := json.Unmarshal(checked, request); err != nil {
			return nil, err
		}
		if form, ok := request.(*mcp.ElicitParams); ok {
			form.Message = "The server asks: " + form.Message // so that it cannot pass for an approval
		}
		responses, err := r.calls.ask(ctx, mcp.InputRequestMap{method: request})
		if err != nil || responses[method] == nil {
			return nil, cmp.Or(err, errors.New("the client gave no answer"))
		}
		return json.Marshal(responses[method])
	})
}

// supply gets the answers that a stateless server wants before it goes on.
func (r *proxyRun) supply(ctx context.Context, wanted json.RawMessage) (responses upstream.Object, err error) {
	var requests map[string]struct {
		Method string
		Params json.RawMessage
	}
	if wanted != nil && json.Unmarshal(wanted, &requests) != nil {
		return nil, errors.New("the server's inputRequests are malformed")
	}
	responses = upstream.Object{}
	for _, id := range slices.Sorted(maps.Keys(requests)) {
		if responses[id], err = r.askClient(ctx, requests[id].Method, requests[id].Params); err != nil {
			return nil, err
		}
	}
	return responses, nil
}

// calls are the ways to the client: its session, and its calls in progress.
type calls struct {
	mu      sync.Mutex
	lastID  int
	active  map[int]*caller
	session *caller
	ready   chan struct{} // closed once there is a session, or a call
	once    sync.Once
}

func (c *calls) open(req mcp.Request) {
	c.mu.Lock()
	c.session = newCaller(req)
	c.mu.Unlock()
	c.once.Do(func() { close(c.ready) })
}

func (c *calls) enter(ctx context.Context) (leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.active == nil {
		c.active = map[int]*caller{}
	}
	c.lastID++
	id := c.lastID
	c.active[id] = callerOf(ctx)
	c.once.Do(func() { close(c.ready) })
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.active, id)
	}
}

func (c *calls) ask(ctx context.Context, requests mcp.InputRequestMap) (mcp.InputResponseMap, error) {
	if own := callerOf(ctx); own != nil {
		return own.ask(ctx, requests)
	}
	for {
		client, err := c.client(ctx)
		if err != nil {
			return nil, err
		}
		if responses, err := client.ask(ctx, requests); !errors.Is(err, errCallEnded) {
			return responses, err
		}
	}
}

// client returns whom to ask. A server with a session does not say which call a
// request is for, and a stateless client can be asked only within one: the newest serves.
func (c *calls) client(ctx context.Context) (*caller, error) {
	select {
	case <-c.ready:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil {
		return c.session, nil
	}
	if len(c.active) == 0 {
		return nil, errors.New("this client can be asked only during a call")
	}
	return c.active[slices.Max(slices.Collect(maps.Keys(c.active)))], nil
}

// finished tells a client with a session that its user is done at a URL. The stateless revision has no such word.
func (c *calls) finished(ctx context.Context, raw json.RawMessage) {
	c.mu.Lock()
	client := c.session
	c.mu.Unlock()
	id, ok := strictjson.StringMember(raw, "elicitationId")
	if client != nil && ok {
		params := &mcp.ElicitationCompleteParams{ElicitationID: id}
		_ = client.session.NotifyElicitationComplete(ctx, params) // the client may have left
	}
}
