package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/tools/mcptool/internal/lines"
)

// An Object is a JSON object whose values are left as they were written.
type Object = map[string]json.RawMessage

// A Request is what a server is asked.
type Request struct {
	Method string
	// Params has no "_meta", which the session makes.
	Params map[string]any
	// Tool is the definition of the tool that is called, if one is.
	Tool json.RawMessage
	// OnProgress, if set, has the server asked for progress. Each report starts the timeout anew.
	OnProgress func(mcp.ProgressNotificationParams)
}

// A pending is a request that awaits its answer.
type pending struct {
	answer     chan *jsonrpc.Response
	onProgress func(mcp.ProgressNotificationParams)
}

// Call sends a request and returns its result. An error that the server itself
// sent is a *jsonrpc.Error.
func (s *Session) Call(ctx context.Context, r Request) (json.RawMessage, error) {
	result, abandoned, err := s.timed(ctx, r)
	if abandoned.IsValid() {
		go s.abandon(abandoned)
	}
	return result, err
}

// timed is exchange under the timeout.
func (s *Session) timed(ctx context.Context, r Request) (result json.RawMessage, abandoned jsonrpc.ID, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(s.config.Timeout, func() {
		cancel(fmt.Errorf("the server did not answer %s within %v", r.Method, s.config.Timeout))
	})
	defer silence.Stop()
	if report := r.OnProgress; report != nil {
		r.OnProgress = func(params mcp.ProgressNotificationParams) {
			silence.Reset(s.config.Timeout)
			report(params)
		}
	}
	return s.exchange(ctx, r)
}

// exchange returns the request's id as abandoned if it stopped waiting for the answer.
func (s *Session) exchange(ctx context.Context, r Request) (result json.RawMessage, abandoned jsonrpc.ID, err error) {
	if err := context.Cause(s.ctx); err != nil {
		return nil, abandoned, err
	}
	req, err := s.request(r)
	if err != nil {
		return nil, abandoned, err
	}
	p := &pending{make(chan *jsonrpc.Response, 1), r.OnProgress}
	s.mu.Lock()
	s.waiting[req.ID] = p
	s.mu.Unlock()
	defer s.forget(req.ID)

	if err := s.link.send(ctx, req, r.Tool); err != nil {
		if ctx.Err() != nil {
			abandoned = req.ID
		}
		return nil, abandoned, err
	}
	var response *jsonrpc.Response
	select {
	case response = <-p.answer:
	case <-ctx.Done():
		return nil, req.ID, context.Cause(ctx)
	case <-s.ctx.Done():
		if len(p.answer) == 0 { // else it answered before it ended
			return nil, abandoned, context.Cause(s.ctx)
		}
		response = <-p.answer
	}
	return response.Result, abandoned, response.Error
}

func (s *Session) request(r Request) (*jsonrpc.Request, error) {
	s.mu.Lock()
	s.lastID++
	number := s.lastID
	s.mu.Unlock()
	params, meta := map[string]any{}, map[string]any{}
	maps.Copy(params, r.Params)
	maps.Copy(meta, s.terms.Load().meta)
	if r.OnProgress != nil {
		meta["progressToken"] = number
	}
	if len(meta) > 0 {
		params["_meta"] = meta
	}
	data, err := lines.Marshal(params)
	if err != nil {
		return nil, err
	}
	id, err := jsonrpc.MakeID(float64(number))
	return &jsonrpc.Request{ID: id, Method: r.Method, Params: data}, err
}

func (s *Session) forget(id jsonrpc.ID) *pending {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.waiting[id]
	delete(s.waiting, id)
	return p
}

func (s *Session) progress(params mcp.ProgressNotificationParams) {
	id, _ := jsonrpc.MakeID(params.ProgressToken) // no request has a malformed one
	s.mu.Lock()
	p := s.waiting[id]
	s.mu.Unlock()
	if p != nil && p.onProgress != nil {
		p.onProgress(params)
	}
}

// abandon cancels a request, and then tells a slow tool from a process that hangs:
// the one still answers, if only with an error, and the other is ended.
func (s *Session) abandon(id jsonrpc.ID) {
	if s.overHTTP && s.isStateless() {
		return // closing the request's stream has cancelled it
	}
	s.tell(&jsonrpc.Request{Method: noticeCancelled, Params: fmt.Appendf(nil, `{"requestId":%d}`, id.Raw())})
	if s.overHTTP || s.probing.Swap(true) {
		return
	}
	defer s.probing.Store(false)
	probe := Request{Method: "ping"}
	if s.isStateless() {
		probe.Method = methodDiscover
	}
	if _, unanswered, err := s.timed(s.ctx, probe); unanswered.IsValid() && err != nil {
		s.end(errors.New("the server was ended: it stopped answering"))
	}
}
