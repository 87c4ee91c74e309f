package mcptool

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/internal/spec"
)

// list shows a caller what its token names. A proof has to be for a tool that the
// token has, so a listing's is for "permissions", which tells as much.
func (g *gate) list(ctx context.Context, c call, next mcp.MethodHandler) (result mcp.Result, err error) {
	show := func(ctx context.Context, _ json.RawMessage) (_ json.RawMessage, err error) {
		if result, err = next(ctx, c.method, c.req); err == nil {
			result, err = g.filter(ctx, result)
		}
		return nil, err
	}
	if c.presentation == nil {
		if _, err = g.Guard.Effects(ctx); err != nil {
			return nil, g.Guard.Refuse(ctx, tools.Action{Label: c.method}, err)
		}
		_, err = show(ctx, nil)
		return result, err
	}
	reserved := func(t *spec.Tool) { t.Builtin = func(context.Context, []byte) error { return nil } }
	c.args = nil
	_, err = g.invoke(ctx, tools.WrapJSON(g.Guard, builtin.Permissions, show, reserved), c)
	return result, err
}

func (g *gate) filter(ctx context.Context, result mcp.Result) (mcp.Result, error) {
	switch r := result.(type) {
	case *rawResult: // the proxy's tools, which it has filtered
		return r, nil
	case *mcp.ListToolsResult:
		shown := *r
		shown.Cacheable = private
		shown.Tools = keep(r.Tools, func(t *mcp.Tool) bool { return g.offers(ctx, t.Name) })
		return &shown, nil
	case *mcp.ListResourcesResult:
		shown := *r
		shown.Cacheable = private
		shown.Resources = keep(r.Resources, func(e *mcp.Resource) bool {
			return admits(ctx, methodReadResource, "uri", e.URI)
		})
		return &shown, nil
	case *mcp.ListResourceTemplatesResult:
		shown := *r
		shown.Cacheable = private
		shown.ResourceTemplates = keep(r.ResourceTemplates, func(*mcp.ResourceTemplate) bool {
			return hasEntry(ctx, methodReadResource)
		})
		return &shown, nil
	case *mcp.ListPromptsResult:
		shown := *r
		shown.Cacheable = private
		shown.Prompts = keep(r.Prompts, func(p *mcp.Prompt) bool {
			return admits(ctx, methodGetPrompt, "name", p.Name)
		})
		return &shown, nil
	}
	return nil, fmt.Errorf("a list of type %T cannot be filtered", result)
}

// keep never returns nil, which would be null on the wire.
func keep[T any](all []*T, shown func(*T) bool) []*T {
	return slices.DeleteFunc(append([]*T{}, all...), func(entry *T) bool { return entry == nil || !shown(entry) })
}

func (g *gate) offers(ctx context.Context, tool string) bool {
	if t := g.own[tool]; t != nil {
		return t.Usable(ctx)
	}
	return namesTool(ctx, tool)
}

// namesTool reports whether the token in ctx has an entry for someone else's tool.
func namesTool(ctx context.Context, tool string) bool {
	return hasEntry(ctx, tool) && !isMethodName(tool) && !strings.HasPrefix(tool, capability.Reserved)
}

func hasEntry(ctx context.Context, name string) bool {
	_, ok := tools.GrantFrom(ctx).Scope().Args(name)
	return ok
}

// admits reports whether the token in ctx allows one argument of a method to have
// this value, whatever it says of the others.
func admits(ctx context.Context, method, arg, value string) bool {
	args, ok := tools.GrantFrom(ctx).Scope().Args(method)
	if !ok {
		return false
	}
	for name, constraint := range args {
		if name != "*" {
			args[name] = constraint.Optional()
		}
	}
	scope, scopeErr := capability.NewScope(map[string]capability.Args{method: args})
	data, _ := json.Marshal(map[string]string{arg: value}) // strings always encode
	call, callErr := capability.ParseCall(method, data)
	return scopeErr == nil && callErr == nil && scope.Check(call) == nil
}
