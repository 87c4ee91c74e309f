// Package upstream is a client of one MCP server, which is a process or a URL. It keeps
// all JSON raw, where the SDK's client would round numbers and drop members that it does not know.
package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
)

const (
	// maxAsking bounds the requests of the server's own that are open at once.
	maxAsking = 16
	// firstID is far above the ids of a server's own requests and log lines, so
	// that none that it prints is taken for an answer.
	firstID = 1 << 30
)

const (
	noticeCancelled = "notifications/cancelled"
	noticeProgress  = "notifications/progress"
	noticeListening = "notifications/subscriptions/acknowledged"
)

// Config says what to do with what a server sends.
type Config struct {
	// Timeout is how long the server has to answer a request, or report progress on it.
	Timeout time.Duration
	// OnRequest answers the server's own requests. Its context ends if the server withdraws one.
	OnRequest func(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error)
	// OnNotice gets the notifications that are not about one request.
	OnNotice func(method string, params json.RawMessage)
	// OnEnd is told why the session ended, unless that was Close.
	OnEnd func(error)
}

// A link carries messages to a server, and gives what comes back to [Session.receive].
type link interface {
	// send may wait for the answer to a request. tool is the definition of the tool that msg calls.
	send(ctx context.Context, msg jsonrpc.Message, tool json.RawMessage) error
	// watch is [Session.Watch].
	watch() (stop func(failure string) []*capability.Denial)
	// close returns when the server is gone, or has been told that the session is over.
	close()
}

// A Session is a conversation with a server. It is safe for concurrent use.
type Session struct {
	config   Config
	link     link
	overHTTP bool
	terms    atomic.Pointer[terms]

	ctx     context.Context // its cause is why the session ended
	end     context.CancelCauseFunc
	gone    chan struct{} // closed once the link is
	probing atomic.Bool

	listening  chan struct{} // closed once the server can send unasked, or has failed to
	nowListens func()

	mu      sync.Mutex
	lastID  int64
	waiting map[jsonrpc.ID]*pending
	asking  map[jsonrpc.ID]context.CancelCauseFunc
}

var (
	errClosed    = errors.New("the proxy is done with the server")
	errWithdrawn = errors.New("the server withdrew its request")
)

func newSession(ctx context.Context, c Config) *Session {
	s := &Session{
		config: c, gone: make(chan struct{}), listening: make(chan struct{}), lastID: firstID,
		waiting: map[jsonrpc.ID]*pending{}, asking: map[jsonrpc.ID]context.CancelCauseFunc{},
	}
	s.nowListens = sync.OnceFunc(func() { close(s.listening) })
	s.terms.Store(new(terms))
	s.ctx, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	return s
}

// attach has l carry the session until that ends.
func (s *Session) attach(l link) {
	s.link = l
	context.AfterFunc(s.ctx, func() {
		defer close(s.gone)
		if cause := context.Cause(s.ctx); !errors.Is(cause, errClosed) {
			s.config.OnEnd(cause)
		}
		l.close()
	})
}

// Ended reports whether the session takes no more requests.
func (s *Session) Ended() bool { return s.ctx.Err() != nil }

// Close ends the session, and returns when its process, if it has one, is gone.
func (s *Session) Close() {
	s.end(errClosed)
	<-s.gone
}

// Watch notes the hosts that the server is refused until stop is called. If a request
// has failed meanwhile, stop takes its message, and adds the hosts that were tried without the proxy.
func (s *Session) Watch() (stop func(failure string) []*capability.Denial) { return s.link.watch() }

// receive takes a message from the server.
func (s *Session) receive(msg jsonrpc.Message) {
	switch msg := msg.(type) {
	case *jsonrpc.Response:
		if p := s.forget(msg.ID); p != nil {
			p.answer <- msg
		}
	case *jsonrpc.Request:
		if msg.IsCall() {
			s.take(msg)
		} else {
			s.notice(msg)
		}
	}
}

// notice drops a notification that is malformed, or about no request that is open.
func (s *Session) notice(msg *jsonrpc.Request) {
	switch msg.Method {
	case noticeProgress:
		var params mcp.ProgressNotificationParams
		if json.Unmarshal(msg.Params, &params) == nil {
			s.progress(params)
		}
	case noticeCancelled:
		var params mcp.CancelledParams
		if json.Unmarshal(msg.Params, &params) == nil {
			s.withdraw(params.RequestID)
		}
	case noticeListening:
		s.nowListens()
	default:
		s.config.OnNotice(msg.Method, msg.Params)
	}
}

func (s *Session) withdraw(requestID any) {
	id, _ := jsonrpc.MakeID(requestID) // no request has a malformed one
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.asking[id]; cancel != nil {
		cancel(errWithdrawn)
	}
}

// take starts on a request of the server's own.
func (s *Session) take(req *jsonrpc.Request) {
	ctx, cancel := context.WithCancelCause(s.ctx)
	s.mu.Lock()
	hasRoom := len(s.asking) < maxAsking && s.asking[req.ID] == nil
	if hasRoom {
		s.asking[req.ID] = cancel
	}
	s.mu.Unlock()
	if !hasRoom {
		cancel(nil)
		s.reply(req, nil, errors.New("too many requests are open, or one with this id"))
		return
	}
	go func() {
		defer cancel(nil)
		result, err := s.answer(ctx, req)
		s.mu.Lock()
		delete(s.asking, req.ID)
		s.mu.Unlock()
		if ctx.Err() == nil {
			s.reply(req, result, err)
		}
	}()
}

func (s *Session) answer(ctx context.Context, req *jsonrpc.Request) (json.RawMessage, error) {
	if req.Method == "ping" {
		return json.RawMessage("{}"), nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	return s.config.OnRequest(ctx, req.Method, req.Params)
}

func (s *Session) reply(req *jsonrpc.Request, result json.RawMessage, err error) {
	if err != nil {
		// Servers take this code to mean that the client has no such feature, and go on.
		result, err = nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: err.Error()}
	}
	s.tell(&jsonrpc.Response{ID: req.ID, Result: result, Error: err})
}

// tell sends a message that gets no answer, and that nothing here waits on.
func (s *Session) tell(msg jsonrpc.Message) {
	ctx, cancel := context.WithTimeout(s.ctx, s.config.Timeout)
	defer cancel()
	_ = s.link.send(ctx, msg, nil) // the server may have ended
}
