// Package mcpgotool joins Writlet to a server made with github.com/mark3labs/mcp-go.
//
//   - A call is made under the token in the context that the server gives its handler.
//   - A denial reaches the client as an error result.
//
// [Tools] offers Writlet's tools, and [Middleware] gates all the others:
//
//	own := w.Tools(ctx)
//	offered, err := mcpgotool.Tools(own...)
//	s.AddTools(offered...)
//	s.Use(mcpgotool.Middleware(w.Guard(), own, nil))
//	err = server.ServeStdio(s, server.WithStdioContextFunc(w.Context))
//
// Only calls of tools are guarded, and a caller cannot present a token of its own. For those, see package mcptool.
package mcpgotool

import (
	"context"
	"encoding/json"
	"errors"
	"maps"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

// Tools returns ts as a server's tools, whose failures are all results for the model.
func Tools(ts ...*tools.Tool) ([]server.ServerTool, error) {
	all := make([]server.ServerTool, len(ts))
	for i, t := range ts {
		if err := t.Offerable(); err != nil {
			return nil, err
		}
		definition := mcp.NewToolWithRawSchema(t.Name(), t.Description(), t.Schema())
		definition.Annotations.ReadOnlyHint = new(t.ReadOnly())
		all[i] = server.ServerTool{Tool: definition, Handler: handler(t)}
	}
	return all, nil
}

func handler(t *tools.Tool) server.ToolHandlerFunc {
	return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		args, err := argumentsOf(req)
		if err != nil {
			return resultOf(nil, err), nil
		}
		return resultOf(t.Call(ctx, args)), nil
	}
}

// argumentsOf returns the client's own JSON, unless an earlier middleware has changed the arguments.
func argumentsOf(req mcp.CallToolRequest) (args json.RawMessage, err error) {
	if err := req.BindArguments(&args); err != nil || string(args) == "null" {
		return nil, err
	}
	return args, nil
}

func resultOf(out json.RawMessage, err error) *mcp.CallToolResult {
	content := tools.ContentOf(out, err)
	result := mcp.NewToolResultText(content.Text)
	result.IsError = err != nil
	for _, image := range content.Images {
		result.Content = append(result.Content, mcp.NewImageContent(image.Base64(), image.MediaType))
	}
	return result
}

// Middleware lets a server's tools run only when the token in a call's context allows their names
// with those arguments. Their results and their own errors are unchanged. Options, which may be
// nil, are by tool name. Add it last, so that nothing changes what it has checked.
//
// List in own the tools that you gave to [Tools]. It calls those itself, so that no other tool
// can run unchecked under one of their names.
//
// The other tools are gated, not confined: once one runs, it has this process's rights. Each
// round of a call that asks for input counts as a call. A tool given to AddTaskTool passes
// through no middleware, and so is not guarded.
func Middleware(g *tools.Guard, own []*tools.Tool, options map[string][]tools.Option) server.ToolHandlerMiddleware {
	options = maps.Clone(options)
	handlers := map[string]server.ToolHandlerFunc{}
	for _, t := range own {
		handlers[t.Name()] = handler(t)
	}
	return func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
		return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if handle := handlers[req.Params.Name]; handle != nil {
				return handle(ctx, req)
			}
			return pass(ctx, g, req, next, options[req.Params.Name])
		}
	}
}

// errReported has the log say that a tool failed, without repeating its output.
var errReported = errors.New("the tool reported an error")

// pass calls next if the token allows it.
func pass(
	ctx context.Context, g *tools.Guard, req mcp.CallToolRequest, next server.ToolHandlerFunc, options []tools.Option,
) (result *mcp.CallToolResult, _ error) {
	args, err := argumentsOf(req)
	if err != nil {
		return resultOf(nil, err), nil
	}
	var ran bool
	run := func(ctx context.Context, checked json.RawMessage) (out json.RawMessage, err error) {
		// A handler may read either form, so both must be what was checked.
		req.Params.RawArguments, req.Params.Arguments = checked, nil
		if err := json.Unmarshal(checked, &req.Params.Arguments); err != nil {
			return nil, err
		}
		ran = true
		if result, err = next(ctx, req); err != nil || result == nil {
			return nil, err
		}
		if out, err = json.Marshal(result); err == nil && result.IsError {
			err = errReported
		}
		return out, err
	}
	options = append([]tools.Option{tools.VouchAt("structuredContent", "content.text")}, options...)
	wrapped := tools.WrapJSON(g, req.Params.Name, run, options...)
	out, err := wrapped.Call(ctx, args)
	switch {
	case err != nil && (!ran || errors.Is(err, capability.ErrDenied)):
		return resultOf(nil, err), nil
	case err != nil && !errors.Is(err, errReported):
		return nil, err
	case wrapped.Filtered():
		return mcp.ParseCallToolResult(&out)
	}
	return result, nil
}
