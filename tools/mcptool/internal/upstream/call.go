package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The last revision of MCP with a handshake, and the first without.
const (
	Stateful  = "2025-11-25"
	Stateless = "2026-07-28"
)

// An Object is a JSON object whose values are left as they were written.
type Object = map[string]json.RawMessage

// A Greeting is what a server says of itself.
type Greeting struct {
	Capabilities struct {
		Tools, Resources, Prompts *struct{}
	}
	Instructions string
}

// Greet opens the conversation on whichever revision the server speaks. It tries
// the older first, since some servers exit on a request that comes before "initialize".
func (p *Process) Greet(ctx context.Context, self *mcp.Implementation, capabilities Object) (g Greeting, err error) {
	result, err := p.Call(ctx, "initialize", map[string]any{
		"protocolVersion": Stateful,
		"capabilities":    capabilities,
		"clientInfo":      self,
	})
	if _, refused := errors.AsType[*jsonrpc.Error](err); refused {
		p.mu.Lock()
		p.meta = map[string]any{
			mcp.MetaKeyProtocolVersion:    Stateless,
			mcp.MetaKeyClientCapabilities: capabilities,
			mcp.MetaKeyClientInfo:         self,
		}
		p.mu.Unlock()
		var again error
		if result, again = p.Call(ctx, "server/discover", nil); again == nil {
			err = nil
		}
	} else if err == nil {
		err = p.conn.Write(ctx, &jsonrpc.Request{Method: "notifications/initialized"})
	}
	if err == nil {
		err = json.Unmarshal(result, &g)
	}
	if err != nil {
		return g, fmt.Errorf("greeting the server: %w", err)
	}
	return g, nil
}

// Call sends a request and returns its result. An error that the server itself
// sent is a *jsonrpc.Error. A "_meta" among the params must be a map[string]any.
func (p *Process) Call(ctx context.Context, method string, params map[string]any) (json.RawMessage, error) {
	result, abandoned, err := p.exchange(ctx, method, params)
	if abandoned.IsValid() {
		go p.abandon(abandoned)
	}
	return result, err
}

// exchange returns the request's id as abandoned if it stopped waiting for the answer.
func (p *Process) exchange(
	ctx context.Context, method string, params map[string]any,
) (result json.RawMessage, abandoned jsonrpc.ID, err error) {
	tooSlow := fmt.Errorf("the server did not answer %s within %v", method, p.config.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, p.config.Timeout, tooSlow)
	defer cancel()
	req, waiter, err := p.request(method, params)
	if err != nil {
		return nil, abandoned, err
	}
	defer p.forget(req.ID)
	if err := p.conn.Write(ctx, req); err != nil && ctx.Err() == nil {
		time.AfterFunc(exitGrace, func() { p.kill(errors.New("it closed its input")) })
	}
	var response *jsonrpc.Response
	select {
	case response = <-waiter:
	case <-ctx.Done():
		return nil, req.ID, context.Cause(ctx)
	case <-p.gone:
		if len(waiter) == 0 { // else it answered before it ended
			return nil, abandoned, p.err
		}
		response = <-waiter
	}
	return response.Result, abandoned, response.Error
}

func (p *Process) request(method string, params map[string]any) (*jsonrpc.Request, chan *jsonrpc.Response, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := map[string]any{}
	maps.Copy(all, params)
	if p.meta != nil {
		meta := maps.Clone(p.meta)
		own, _ := params["_meta"].(map[string]any)
		maps.Copy(meta, own)
		all["_meta"] = meta
	}
	data, err := jsonv2.Marshal(all, jsonv2.Deterministic(true), jsontext.PreserveRawStrings(true))
	if err != nil {
		return nil, nil, err
	}
	p.lastID++
	id, err := jsonrpc.MakeID(float64(p.lastID))
	p.waiting[id] = make(chan *jsonrpc.Response, 1)
	return &jsonrpc.Request{ID: id, Method: method, Params: data}, p.waiting[id], err
}

func (p *Process) forget(id jsonrpc.ID) chan *jsonrpc.Response {
	p.mu.Lock()
	defer p.mu.Unlock()
	waiter := p.waiting[id]
	delete(p.waiting, id)
	return waiter
}

// abandon cancels a request, and then tells a slow tool from a server that hangs:
// the one still answers a ping, if only with an error, and the other is killed.
func (p *Process) abandon(id jsonrpc.ID) {
	ctx, cancel := context.WithTimeout(p.ctx, p.config.Timeout)
	defer cancel()
	params := fmt.Appendf(nil, `{"requestId":%d}`, id.Raw())
	_ = p.conn.Write(ctx, &jsonrpc.Request{Method: "notifications/cancelled", Params: params})
	if p.probing.Swap(true) {
		return
	}
	defer p.probing.Store(false)
	if _, unanswered, err := p.exchange(ctx, "ping", nil); unanswered.IsValid() && err != nil {
		p.kill(errors.New("it stopped answering"))
	}
}
