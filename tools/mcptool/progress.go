package mcptool

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// heartbeat is well under the minute after which the official clients give up on a silent call.
	heartbeat = 10 * time.Second
	// smallStep is what a report adds if it has nothing to add: the protocol has each be greater than the last.
	smallStep = 1e-6
)

// A progress reports on one request to a client that asked for that. A nil one reports nothing.
type progress struct {
	ctx     context.Context // of the request, which over HTTP picks the stream
	session *mcp.ServerSession
	began   time.Time
	every   time.Duration

	mu    sync.Mutex
	last  mcp.ProgressNotificationParams
	sent  bool
	timer *time.Timer // nil once the request is answered
}

// startProgress tells the client that a call goes on, whenever nothing else has for a while.
func (g *gate) startProgress(ctx context.Context, c call) *progress {
	token := metaOf(c.req)["progressToken"]
	session, _ := c.req.GetSession().(*mcp.ServerSession)
	// A handler behind the middleware sends its own, which these would put out of order.
	isOurs := g.vet != nil || c.method == methodCallTool && g.own[c.name] != nil
	if token == nil || session == nil || !isOurs {
		return nil
	}
	p := &progress{ctx: ctx, session: session, began: time.Now(), every: cmp.Or(g.heartbeat, heartbeat)}
	p.last.ProgressToken = token
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(p.every, p.beat)
	return p
}

func (p *progress) beat() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.send(p.last.Progress, p.last.Total, fmt.Sprintf("still running after %v", time.Since(p.began).Round(time.Second)))
}

// report passes on a server's progress.
func (p *progress) report(theirs mcp.ProgressNotificationParams) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.send(theirs.Progress, theirs.Total, theirs.Message)
}

func (p *progress) send(done, total float64, message string) {
	if p.timer == nil || p.ctx.Err() != nil {
		return
	}
	if before := p.last.Progress; p.sent && done <= before {
		done = max(before+smallStep, math.Nextafter(before, math.MaxFloat64))
	}
	p.sent = true
	p.last.Progress, p.last.Total, p.last.Message = done, total, message
	_ = p.session.NotifyProgress(p.ctx, new(p.last)) // the client may have left
	p.timer.Reset(p.every)
}

// stop returns once no report can follow the answer.
func (p *progress) stop() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer.Stop()
	p.timer = nil
}
