// Package lines carries JSON-RPC messages, one a line. Unlike the SDK's own
// stdio transport, it outlives a line that is malformed or too long.
package lines

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// MaxMessage has room for 16 MiB of arguments, and for a proof that repeats
// them in base64.
const MaxMessage = 40 << 20

// grace is how long requests that came before the end of input get to finish.
const grace = 10 * time.Second

// A Conn is an mcp.Connection. It is safe for concurrent use.
type Conn struct {
	serving  bool
	incoming chan jsonrpc.Message
	readErr  error // set before incoming is closed
	out      io.Writer
	turn     chan struct{}
	closed   context.Context
	close    context.CancelFunc
	room     Room

	mu       sync.Mutex
	open     map[jsonrpc.ID]*openRequest
	answered chan struct{}
}

// An openRequest is a client's request whose handler has not finished.
type openRequest struct {
	method    string
	cancelled bool
	leave     func() // gives back its room
}

// ToClient returns a server's end. It refuses JSON that two parsers could read
// differently, answers every bad line with an error, and does not answer a cancelled request.
func ToClient(in io.Reader, out io.Writer) *Conn { return start(in, out, true) }

// ToServer returns a client's end. It passes over output that is not a message,
// since many servers print some.
func ToServer(in io.Reader, out io.Writer) *Conn { return start(in, out, false) }

func start(in io.Reader, out io.Writer, serving bool) *Conn {
	c := &Conn{
		serving: serving, out: out, incoming: make(chan jsonrpc.Message), turn: make(chan struct{}, 1),
		open: map[jsonrpc.ID]*openRequest{}, answered: make(chan struct{}, 1),
	}
	c.closed, c.close = context.WithCancel(context.Background())
	go c.readAll(bufio.NewReaderSize(in, 64<<10))
	return c
}

func (c *Conn) readAll(in *bufio.Reader) {
	defer close(c.incoming)
	for c.readErr == nil {
		var l line
		l, c.readErr = readLine(in)
		if msg := c.admit(l); msg != nil {
			select {
			case c.incoming <- msg:
			case <-c.closed.Done():
				c.readErr = io.EOF
			}
		}
	}
	if c.serving {
		c.drain()
	}
}

// A line that was too long has only its two ends, in one of which is its id.
type line struct {
	text, tail []byte
	tooLong    bool
}

func readLine(in *bufio.Reader) (l line, err error) {
	const end = 1 << 10
	for {
		piece, err := in.ReadSlice('\n')
		if !l.tooLong && len(l.text)+len(piece) > MaxMessage {
			l = line{text: bytes.Clone(l.text[:end]), tail: bytes.Clone(l.text[len(l.text)-end:]), tooLong: true}
		}
		if l.tooLong {
			l.tail = append(l.tail, piece...)
			l.tail = l.tail[len(l.tail)-end:]
		} else {
			l.text = append(l.text, piece...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			l.text = bytes.TrimSpace(bytes.TrimPrefix(l.text, []byte("\ufeff")))
			return l, err
		}
	}
}

// admit returns the message to pass on, if the line gives one.
func (c *Conn) admit(l line) jsonrpc.Message {
	if len(l.text) == 0 && !l.tooLong {
		return nil
	}
	msg, fault := decode(l, c.serving)
	if req, isRequest := msg.(*jsonrpc.Request); isRequest && c.serving {
		if refusal := c.track(req, len(l.text)); refusal != nil {
			_ = c.Write(context.Background(), refusal)
			return nil
		}
	}
	if fault == nil {
		return msg
	}
	if !c.serving {
		if msg := amongOutput(l); msg != nil {
			return msg
		}
	}
	id, isResponse := findID(l)
	if !c.serving && !id.IsValid() {
		id, isResponse = endOfResponse(l)
	}
	if isResponse && id.IsValid() {
		return &jsonrpc.Response{ID: id, Error: errors.New("the response cannot be read: " + fault.Message)}
	}
	if c.serving {
		_ = c.Write(context.Background(), &jsonrpc.Response{ID: id, Error: fault})
	}
	return nil
}

// track notes that req awaits an answer, or that the request that it cancels is
// to get none. Nothing more is read while req waits for room. It returns nil, or a refusal.
func (c *Conn) track(req *jsonrpc.Request, size int) *jsonrpc.Response {
	cancelled := cancelledBy(req)
	c.mu.Lock()
	if r := c.open[cancelled]; r != nil {
		r.cancelled = true
	}
	isInUse := c.open[req.ID] != nil
	c.mu.Unlock()
	if !req.IsCall() {
		return nil
	}
	if isInUse {
		// Under its id, the error would pass for the answer to the earlier request.
		return &jsonrpc.Response{Error: invalid("the id is that of a request in progress")}
	}
	leave, err := c.room.Take(c.closed, size)
	if err != nil {
		return &jsonrpc.Response{ID: req.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[req.ID] = &openRequest{method: req.Method, leave: leave}
	return nil
}

func (c *Conn) owesAnswer() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.open {
		if r.method != "subscriptions/listen" { // that one lasts as long as the client
			return true
		}
	}
	return false
}

// drain lets a script pipe its requests in, and still get the answers.
func (c *Conn) drain() {
	for deadline := time.After(grace); c.owesAnswer(); {
		select {
		case <-c.answered:
		case <-deadline:
			return
		case <-c.closed.Done():
			return
		}
	}
	select {
	case c.turn <- struct{}{}: // the last answer is out
		<-c.turn
	case <-c.closed.Done():
	}
}

// Read returns the next message.
func (c *Conn) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case msg, ok := <-c.incoming:
		if !ok {
			return nil, c.readErr
		}
		return msg, nil
	case <-c.closed.Done():
		return nil, io.EOF
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Write sends a message. It returns when ctx is done even if the peer is not
// reading, and never leaves half a line for the next message to follow.
func (c *Conn) Write(ctx context.Context, msg jsonrpc.Message) error {
	data, err := encode(msg)
	if err != nil {
		return err
	}
	written := make(chan error, 1)
	for turn := c.turn; ; turn = nil { // the second time round, it waits for the write
		select {
		case turn <- struct{}{}:
			if !c.markAnswered(msg) {
				<-c.turn
				return nil
			}
			go func() {
				_, err := c.out.Write(append(data, '\n'))
				<-c.turn
				written <- err
			}()
		case err := <-written:
			return err
		case <-c.closed.Done():
			return io.ErrClosedPipe
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// markAnswered closes the request that msg answers, if any, and reports whether the peer still wants msg.
func (c *Conn) markAnswered(msg jsonrpc.Message) (wanted bool) {
	response, ok := msg.(*jsonrpc.Response)
	if !ok {
		return true
	}
	c.mu.Lock()
	r := c.open[response.ID]
	delete(c.open, response.ID)
	c.mu.Unlock()
	if r != nil {
		r.leave()
	}
	select {
	case c.answered <- struct{}{}:
	default:
	}
	return r == nil || !r.cancelled
}

// Close ends Read and Write. The streams stay the caller's to close.
func (c *Conn) Close() error {
	c.close()
	return nil
}

// SessionID returns "", since a stream has no need of one.
func (c *Conn) SessionID() string { return "" }
