// Package upstream is a client of one MCP server process. It keeps all JSON raw,
// where the SDK's client would round numbers and drop members that it does not know.
package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
)

const (
	// exitGrace is how long a server has to exit once its input or output has ended.
	exitGrace = 2 * time.Second
	// maxAsking bounds the requests of the server's own that are open at once.
	maxAsking = 16
)

// Config describes a server, and what to do with what it sends.
type Config struct {
	Command func(context.Context) *exectool.Cmd
	// Timeout is how long the server has for each answer.
	Timeout time.Duration
	// OnRequest answers the server's own requests.
	OnRequest func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
	// OnNotice gets its notifications, in order.
	OnNotice func(method string, params json.RawMessage)
	// OnExit is told why it ended, unless that was Close.
	OnExit func(error)
}

// A Process is a running server. It is safe for concurrent use.
type Process struct {
	config Config
	conn   *lines.Conn
	stdin  io.Closer
	ctx    context.Context
	kill   context.CancelCauseFunc
	gone   chan struct{}
	err    error // set before gone is closed

	mu      sync.Mutex
	lastID  int64
	waiting map[jsonrpc.ID]chan *jsonrpc.Response
	meta    map[string]any // the _meta of each request, if the server is stateless

	probing, closing atomic.Bool
}

// Start starts the server under the token in ctx. It runs until Close.
func Start(ctx context.Context, c Config) (*Process, error) {
	p := &Process{config: c, gone: make(chan struct{}), waiting: map[jsonrpc.ID]chan *jsonrpc.Response{}}
	p.ctx, p.kill = context.WithCancelCause(context.WithoutCancel(ctx))
	cmd := c.Command(p.ctx)
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		p.kill(err)
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		p.kill(err)
		return nil, err
	}
	p.stdin = stdin
	p.conn = lines.ToServer(stdout, stdin)
	go func() {
		p.listen()
		p.reap(cmd)
	}()
	return p, nil
}

func (p *Process) listen() {
	asking := make(chan struct{}, maxAsking)
	for {
		msg, err := p.conn.Read(p.ctx)
		if err != nil {
			return
		}
		switch msg := msg.(type) {
		case *jsonrpc.Response:
			if waiter := p.forget(msg.ID); waiter != nil {
				waiter <- msg
			}
		case *jsonrpc.Request:
			if !msg.IsCall() {
				p.config.OnNotice(msg.Method, msg.Params)
				continue
			}
			select {
			case asking <- struct{}{}:
				go func() {
					p.answer(msg)
					<-asking
				}()
			default:
				p.reply(msg, nil, errors.New("too many requests are open"))
			}
		}
	}
}

func (p *Process) answer(req *jsonrpc.Request) {
	if req.Method == "ping" {
		p.reply(req, json.RawMessage("{}"), nil)
		return
	}
	ctx, cancel := context.WithTimeout(p.ctx, p.config.Timeout)
	defer cancel()
	result, err := p.config.OnRequest(ctx, req.Method, req.Params)
	p.reply(req, result, err)
}

func (p *Process) reply(req *jsonrpc.Request, result json.RawMessage, err error) {
	if err != nil {
		// Servers take this code to mean that the client has no such feature, and go on.
		result, err = nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: err.Error()}
	}
	ctx, cancel := context.WithTimeout(p.ctx, p.config.Timeout)
	defer cancel()
	_ = p.conn.Write(ctx, &jsonrpc.Response{ID: req.ID, Result: result, Error: err}) // it may have ended
}

func (p *Process) reap(cmd *exectool.Cmd) {
	overdue := time.AfterFunc(exitGrace, func() { p.kill(errors.New("it closed its output")) })
	err := cmd.Wait()
	overdue.Stop()
	if err == nil {
		err = errors.New("exit status 0")
	}
	p.err = fmt.Errorf("the server has ended: %w", err)
	p.kill(p.err)
	if !p.closing.Load() {
		p.config.OnExit(p.err)
	}
	close(p.gone)
	_ = p.conn.Close() // it cannot fail
}

// Ended reports whether the process is gone, or going.
func (p *Process) Ended() bool { return p.ctx.Err() != nil }

// Close ends the server's input, kills it if it does not then exit, and returns
// when it is gone.
func (p *Process) Close() {
	p.closing.Store(true)
	_ = p.stdin.Close() // it is closed already if the server has ended
	overdue := time.AfterFunc(exitGrace, func() { p.kill(errors.New("the proxy is done with it")) })
	defer overdue.Stop()
	<-p.gone
}
