package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
)

// exitGrace is how long a server has to exit once its input or output has ended.
const exitGrace = 2 * time.Second

// A process is the link to a server on standard input and output.
type process struct {
	session *Session
	job     *exectool.Job
	stdin   io.Closer
	stdout  io.Closer
	conn    *lines.Conn
}

// Start starts a server under the token in ctx. It runs until the session ends.
func Start(ctx context.Context, c Config, command func(context.Context) *exectool.Cmd) (*Session, error) {
	s := newSession(ctx, c)
	cmd := command(s.ctx)
	if cmd.Stderr == nil {
		cmd.Stderr = io.Discard // a job would keep it
	}
	if cmd.Stdin != nil || cmd.Stdout != nil {
		err := errors.New("the server's command has Stdin or Stdout set")
		s.end(err)
		return nil, err
	}
	// The sandbox relays both streams, so pipes of the kernel's would make each message wake another thread.
	theirIn, stdin := io.Pipe()
	stdout, theirOut := io.Pipe()
	cmd.Stdin, cmd.Stdout = theirIn, theirOut
	job, err := cmd.Background()
	if err != nil {
		s.end(err)
		return nil, err
	}
	go func() {
		<-job.Done()
		_, _ = theirIn.Close(), theirOut.Close()
	}()
	p := &process{session: s, job: job, stdin: stdin, stdout: stdout, conn: lines.ToServer(stdout, stdin)}
	s.attach(p)
	go p.read()
	return s, nil
}

// read passes on all that the server writes, and then ends the session.
func (p *process) read() {
	for {
		msg, err := p.conn.Read(context.Background())
		if err != nil {
			break
		}
		p.session.receive(msg)
	}
	why := errors.New("it closed its output")
	if p.exits() {
		_, why = p.job.Wait()
	}
	p.session.end(fmt.Errorf("the server has ended: %w", cmp.Or(why, errors.New("exit status 0"))))
}

func (p *process) exits() bool {
	select {
	case <-p.job.Done():
		return true
	case <-time.After(exitGrace):
		return false
	}
}

// send reports no failure to write. The server is then ending, and its status will say more.
func (p *process) send(ctx context.Context, msg jsonrpc.Message, _ json.RawMessage) error {
	if err := p.conn.Write(ctx, msg); err != nil && ctx.Err() == nil {
		time.AfterFunc(exitGrace, func() { p.session.end(errors.New("the server has ended: it closed its input")) })
	}
	return context.Cause(ctx)
}

func (p *process) watch() func(failure string) []*capability.Denial { return p.job.Watch() }

// close takes the protocol's three steps: the end of input, SIGTERM and SIGKILL.
func (p *process) close() {
	_ = p.stdin.Close()
	if !p.exits() {
		p.job.Kill()
	}
	_ = p.stdout.Close()
	_ = p.conn.Close()
}
