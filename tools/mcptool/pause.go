package mcptool

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

// On the stateless revision, a server asks by ending the request with
// "input_required", and the client sends it again with the answers. To run the
// call again would repeat what it had done before it asked. So the call itself
// waits, under a random requestState that one retry of that very call can redeem.

// retryTimeout is how long a call waits for its retry.
const retryTimeout = 5 * time.Minute

// A running is a call that may span several requests.
type running struct {
	caller   *caller
	identity [sha256.Size]byte
	cancel   context.CancelCauseFunc

	result mcp.Result // set, like err, before the caller's done is closed
	err    error
}

// runAsking runs a call that can put questions to its client.
func (g *gate) runAsking(
	ctx context.Context, c call, run func(context.Context) (mcp.Result, error),
) (mcp.Result, error) {
	client := newCaller(c.req)
	client.progress.Store(c.progress)
	inner := context.WithValue(ctx, callerKey{}, client)
	if g.Elicit != nil && showsForms(c.req) {
		inner = tools.WithApprover(inner, tools.NewApprover(g.Elicit, client.approve))
	}
	if state, _ := inputOf(c.req); state == nil || client.questions == nil {
		return run(inner)
	}
	r := &running{caller: client, identity: c.identity()}
	inner, r.cancel = context.WithCancelCause(context.WithoutCancel(inner))
	go func() {
		defer close(client.done)
		defer r.cancel(nil)
		r.result, r.err = run(inner)
	}()
	return g.respond(ctx, r)
}

// respond answers the present request with the call's result, or its next question.
func (g *gate) respond(ctx context.Context, r *running) (mcp.Result, error) {
	select {
	case q := <-r.caller.questions:
		requests, err := json.Marshal(q.requests)
		if err == nil {
			state, _ := strictjson.Quote(g.paused.put(r, q))
			return &rawResult{members: upstream.Object{
				"resultType":    json.RawMessage(`"input_required"`),
				"inputRequests": requests,
				"requestState":  json.RawMessage(state),
			}}, nil
		}
		r.cancel(err)
	case <-ctx.Done():
		r.cancel(context.Cause(ctx))
	case <-r.caller.done:
	}
	<-r.caller.done
	return r.result, r.err
}

func (g *gate) resume(ctx context.Context, c call, state string, responses mcp.InputResponseMap) (mcp.Result, error) {
	p := g.paused.take(state)
	switch {
	case p == nil:
		return nil, g.refuse(ctx, c, "its requestState is unknown, used or expired; call again without it")
	case p.identity != c.identity():
		p.cancel(errors.New("the answer came with another call"))
		return nil, g.refuse(ctx, c, "its requestState is for another call; call again without it")
	}
	p.caller.progress.Store(c.progress)
	p.answer <- responses
	return g.respond(ctx, p.running)
}

// identity is the same for a call and its retry. It takes in the token but not
// the proof: the first request's proof is the one that authorises the call.
func (c call) identity() [sha256.Size]byte {
	args := jsontext.Value(c.args).Clone()
	_ = args.Format(jsontext.ReorderRawObjects(true)) // if they are malformed, the guard says so
	presented, _ := strictjson.Object(c.presentation)
	chain := presented["aat_chain"]
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %s", c.method, c.name, []byte(chain), []byte(args)))
}

type pausedCalls struct {
	mu    sync.Mutex
	calls map[string]*pausedCall
}

type pausedCall struct {
	*running
	question
	expiry *time.Timer
}

func (p *pausedCalls) put(r *running, q question) (state string) {
	state = rand.Text()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.calls == nil {
		p.calls = map[string]*pausedCall{}
	}
	p.calls[state] = &pausedCall{r, q, time.AfterFunc(retryTimeout, func() {
		if p.take(state) != nil {
			r.cancel(fmt.Errorf("the client did not answer within %v", retryTimeout))
		}
	})}
	return state
}

func (p *pausedCalls) take(state string) *pausedCall {
	p.mu.Lock()
	defer p.mu.Unlock()
	call := p.calls[state]
	if call != nil {
		call.expiry.Stop()
		delete(p.calls, state)
	}
	return call
}
