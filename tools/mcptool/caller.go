package mcptool

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/tools"
)

// A caller is the client behind a call, as someone to put questions to.
type caller struct {
	session *mcp.ServerSession
	// progress is that of the request that awaits the result: the first, or a retry.
	progress atomic.Pointer[progress]
	// vetted is, behind a proxy, the tool as it was when it was last compared with its pin.
	vetted offer
	// questions is nil on the revisions where a server sends requests itself.
	questions chan question
	// done is closed when a call that takes questions has ended.
	done chan struct{}
}

var errCallEnded = errors.New("the call ended before the client could be asked")

type question struct {
	requests mcp.InputRequestMap
	answer   chan mcp.InputResponseMap
}

type callerKey struct{}

func newCaller(req mcp.Request) *caller {
	c := new(caller)
	c.session, _ = req.GetSession().(*mcp.ServerSession)
	if isStateless(req) {
		c.questions = make(chan question)
		c.done = make(chan struct{})
	}
	return c
}

func callerOf(ctx context.Context) *caller {
	c, _ := ctx.Value(callerKey{}).(*caller)
	return c
}

func (c *caller) report(p mcp.ProgressNotificationParams) { c.progress.Load().report(p) }

// ask waits for the client's answers, on either revision.
func (c *caller) ask(ctx context.Context, requests mcp.InputRequestMap) (mcp.InputResponseMap, error) {
	requests = c.restate(requests)
	if c.questions == nil {
		return askDirectly(ctx, c.session, requests)
	}
	q := question{requests, make(chan mcp.InputResponseMap, 1)}
	select {
	case c.questions <- q:
	case <-c.done:
		return nil, errCallEnded
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case responses := <-q.answer:
		return responses, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// restate gives each question about a URL an id if the client's revision needs one, and none if it has none.
func (c *caller) restate(requests mcp.InputRequestMap) mcp.InputRequestMap {
	requests = maps.Clone(requests)
	for key, request := range requests {
		if theirs, ok := request.(*mcp.ElicitParams); ok && theirs != nil && theirs.URL != "" {
			params := *theirs
			params.ElicitationID = ""
			if c.questions == nil {
				params.ElicitationID = cmp.Or(theirs.ElicitationID, rand.Text())
			}
			requests[key] = &params
		}
	}
	return requests
}

//nolint:staticcheck // sampling and roots are deprecated, and servers still use them
func askDirectly(
	ctx context.Context, session *mcp.ServerSession, requests mcp.InputRequestMap,
) (_ mcp.InputResponseMap, err error) {
	if session == nil {
		return nil, errors.New("there is no client to ask")
	}
	responses := mcp.InputResponseMap{}
	for id, request := range requests {
		switch params := request.(type) {
		case *mcp.ElicitParams:
			responses[id], err = session.Elicit(ctx, params)
		case *mcp.CreateMessageWithToolsParams:
			responses[id], err = session.CreateMessageWithTools(ctx, params)
		case *mcp.ListRootsParams:
			responses[id], err = session.ListRoots(ctx, params)
		default:
			err = fmt.Errorf("a client cannot be asked for %T", request)
		}
		if err != nil {
			return nil, err
		}
	}
	return responses, nil
}

// showsForms reports whether the client can put a question to its user during this request.
func showsForms(req mcp.Request) bool {
	if state, _ := inputOf(req); state == nil && isStateless(req) {
		return false
	}
	e := capabilitiesOf(req).Elicitation
	return e != nil && (e.Form != nil || e.URL == nil)
}

// approvalForm has a box to tick, since some clients accept an empty form unasked.
var approvalForm = map[string]any{
	"type": "object", "required": []string{"approve"},
	"properties": map[string]any{
		"approve": map[string]any{"type": "boolean", "title": "Allow this once", "default": false},
	},
}

func (c *caller) approve(ctx context.Context, q tools.Question) (bool, error) {
	const id = "approval"
	form := &mcp.ElicitParams{Mode: "form", Message: q.String(), RequestedSchema: approvalForm}
	responses, err := c.ask(ctx, mcp.InputRequestMap{id: form})
	if errors.Is(err, errCallEnded) { // as for a job that it started
		return false, fmt.Errorf("%w: %w", tools.ErrNobodyToAsk, err)
	}
	result, _ := responses[id].(*mcp.ElicitResult)
	return result != nil && result.Action == "accept" && result.Content["approve"] == true, err
}

// inputOf points to the params by which a retry answers, if the method has them.
func inputOf(req mcp.Request) (state *string, responses *mcp.InputResponseMap) {
	switch p := paramsOf(req).(type) {
	case *mcp.CallToolParamsRaw:
		return &p.RequestState, &p.InputResponses
	case *mcp.GetPromptParams:
		return &p.RequestState, &p.InputResponses
	case *mcp.ReadResourceParams:
		return &p.RequestState, &p.InputResponses
	}
	return nil, nil
}

// wantedBy returns what a handler's result asks of the client, or nil.
func wantedBy(result mcp.Result) (requests mcp.InputRequestMap, state string) {
	if r, _ := result.(*mcp.CallToolResult); r != nil {
		return r.InputRequests, r.RequestState
	}
	if r, _ := result.(*mcp.GetPromptResult); r != nil {
		return r.InputRequests, r.RequestState
	}
	if r, _ := result.(*mcp.ReadResourceResult); r != nil {
		return r.InputRequests, r.RequestState
	}
	return nil, ""
}
