package mcptool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
)

var errNoGuard = errors.New("mcptool: the Config has no Guard")

// NewServer returns a server of these tools, which must have been wrapped with
// c.Guard. Each caller is shown those that its token can use. Whatever is added
// to the server later is guarded as by [Middleware].
func NewServer(c Config, offered ...*tools.Tool) (*mcp.Server, error) {
	if c.Guard == nil {
		return nil, errNoGuard
	}
	g := newGate(c)
	g.own = map[string]*tools.Tool{}
	capabilities := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}}
	server := mcp.NewServer(self(), &mcp.ServerOptions{Capabilities: capabilities})
	for _, t := range offered {
		if err := g.add(server, t); err != nil {
			return nil, err
		}
	}
	server.AddReceivingMiddleware(g.middleware)
	return server, nil
}

// Announce tells a server's clients to list its tools again, as when their token has changed.
func Announce(server *mcp.Server) {
	// The SDK sends that only for a change of its own. No token grants this name, so no client sees it.
	const name = "writlet.announcement"
	server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type": "object"}`)}, nil)
	server.RemoveTools(name)
}

// toolName is the protocol's rule. A client fits such a name to its own model's.
var toolName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w.-]{1,128}$`) })

func (g *gate) add(server *mcp.Server, t *tools.Tool) error {
	if t == nil {
		return errors.New("mcptool: a tool is nil")
	}
	if g.own[t.Name()] != nil || isMethodName(t.Name()) {
		return fmt.Errorf("mcptool: the name %q is taken; give the tool another", t.Name())
	}
	if err := t.Err(); err != nil {
		return err
	}
	if !toolName().MatchString(t.Name()) {
		return fmt.Errorf(`mcptool: the name %q is not up to 128 ASCII letters, digits, "_", "-" and "."`, t.Name())
	}
	if kind, _ := strictjson.StringMember(t.Schema(), "type"); kind != "object" {
		return fmt.Errorf(`mcptool: the schema of %q needs "type": "object"`, t.Name())
	}
	g.own[t.Name()] = t
	// The SDK only lists it: the gate makes the call.
	server.AddTool(&mcp.Tool{
		Name:        t.Name(),
		Description: t.Description(),
		InputSchema: t.Schema(),
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: t.ReadOnly()},
	}, nil)
	return nil
}

// Stdio returns a server's transport on two streams, which stay the caller's to
// close. Where the SDK's own ends the session on a line that is malformed or too
// long, this one answers with an error and reads on. It refuses repeated members
// and batches, does not answer a request that was cancelled, and gives requests
// ten seconds to finish after the end of input.
// It closes when the context given to Run or Connect is done.
func Stdio(in io.Reader, out io.Writer) mcp.Transport { return stdio{in, out} }

type stdio struct {
	in  io.Reader
	out io.Writer
}

func (s stdio) Connect(ctx context.Context) (mcp.Connection, error) {
	conn := lines.ToClient(s.in, s.out)
	// The SDK would wait for the calls in progress. This cancels them.
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return conn, nil
}
