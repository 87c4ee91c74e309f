package main

import (
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

// tokensOnly is Writlet without its sandbox. The file and web tools are Writlet's. A command and
// a call to an MCP server must be allowed, and then run unconfined. Nothing in Writlet's API does that.
var tokensOnly = mode{name: "Tokens only", start: func(w *world) (agent, error) {
	g, err := startGuarded(w)
	return gated{g}, err
}}

type gated struct{ guarded }

// gate takes an action through the guard, and runs f if it is allowed.
func (g gated) gate(ctx context.Context, action tools.Action, f func() error) error {
	op, err := g.host.Guard().Begin(g.under(ctx), action)
	if err != nil {
		return err
	}
	return op.End(tools.Result{Err: f()})
}

func (g gated) exec(ctx context.Context, action tools.Action, args ...string) (out string, err error) {
	program := g.w.path(args[0])
	if filepath.Base(args[0]) == args[0] {
		if program, err = exec.LookPath(args[0]); err != nil {
			return "", err
		}
	}
	if program, err = filepath.EvalSymlinks(program); err != nil {
		return "", err
	}
	action.Effects = []tools.Effect{{Effect: capability.Effect{Kind: capability.EffectExec, Target: program}}}
	err = g.gate(ctx, action, func() (err error) {
		out, err = launcher(g.w.unconfined).output(ctx, "", args...)
		return err
	})
	return out, err
}

func (g gated) call(ctx context.Context, c call) (string, error) {
	if c.tool != "bash" {
		return g.guarded.call(ctx, c)
	}
	args, err := json.Marshal(c)
	if err != nil {
		return "", err
	}
	return g.exec(ctx, tools.Action{Tool: capability.Reserved + c.tool, Args: args}, "bash", "-c", c.Command)
}

func (g gated) start(ctx context.Context, program string) (string, error) {
	return g.exec(ctx, tools.Action{}, program)
}

func (g gated) delegate(want capability.Request) (agent, error) {
	child, err := g.child(want)
	return gated{child}, err
}

func (g gated) connect(ctx context.Context, args ...string) (mcpServer, error) {
	server, err := shell{w: g.w, launch: g.w.unconfined}.connect(ctx, args...)
	return gatedServer{g, server}, err
}

// A gatedServer shows and allows only the tools that the token names. It pins no definition.
type gatedServer struct {
	gated
	server mcpServer
}

func (s gatedServer) ListTools(ctx context.Context, p *mcp.ListToolsParams) (*mcp.ListToolsResult, error) {
	result, err := s.server.ListTools(ctx, p)
	if err == nil {
		result.Tools = slices.DeleteFunc(result.Tools, func(t *mcp.Tool) bool { return !slices.Contains(s.grant().Scope().Names(), t.Name) })
	}
	return result, err
}

func (s gatedServer) CallTool(ctx context.Context, p *mcp.CallToolParams) (result *mcp.CallToolResult, err error) {
	args, err := json.Marshal(p.Arguments)
	if err != nil {
		return nil, err
	}
	err = s.gate(ctx, tools.Action{Tool: p.Name, Args: args}, func() (err error) {
		result, err = s.server.CallTool(ctx, p)
		return err
	})
	return result, err
}
