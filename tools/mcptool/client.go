package mcptool

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/internal/spec"
)

// Present has a client sign a proof for each request, under the token in that
// request's context, for the server that goes by audience:
//
//	client.AddSendingMiddleware(mcptool.Present(audience))
//
// A tool's name means the built-in of that name, unless the token grants another
// tool by it. Numbers that JSON cannot hold exactly, such as 64-bit ids, cannot
// be signed: send them as strings. If the token has labels, a server that does not
// share its store refuses the call.
func Present(audience string) mcp.Middleware {
	return presenting(func(ctx context.Context, name string, args []byte) ([]byte, error) {
		ctx = tools.Pinned(ctx)
		grant := tools.GrantFrom(ctx)
		call := delegation.Invocation{Tool: inToken(grant.Scope(), name), Args: args, Audience: audience}
		if err := grant.Err(ctx); err != nil {
			return nil, err
		}
		needsStore, err := spec.TaskOf(ctx).Depart(ctx, call.Tool, args)
		if err != nil {
			return nil, err
		}
		if needsStore {
			call.Nonce = spec.NeedsStore
		}
		return grant.Prove(ctx, call)
	})
}

// PresentToken is [Present] for a process that has a token and its key, and no guard.
func PresentToken(audience string, chain delegation.Chain, key *delegation.Key) mcp.Middleware {
	var scope capability.Scope
	if links, err := chain.UntrustedLinks(); err == nil { // if not, Prove says why
		scope = links[len(links)-1].Scope
	}
	return presenting(func(_ context.Context, name string, args []byte) ([]byte, error) {
		call := delegation.Invocation{Tool: inToken(scope, name), Args: args, Audience: audience}
		return delegation.Prove(chain, key, call)
	})
}

func inToken(scope capability.Scope, name string) string {
	if _, own := scope.Args(name); !own && slices.Contains(builtin.Names(), capability.Reserved+name) {
		return capability.Reserved + name
	}
	return name
}

func presenting(prove func(ctx context.Context, name string, args []byte) ([]byte, error)) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			session, isClient := req.GetSession().(*mcp.ClientSession)
			if !isClient || isProtocolOnly(method, req) {
				return next(ctx, method, req)
			}
			name, args, err := invocationOf(method, req)
			if isListing(method) {
				name, args = builtin.Permissions, nil
			}
			var presentation []byte
			if err == nil {
				presentation, err = prove(ctx, name, args)
			}
			if err != nil {
				return nil, fmt.Errorf("signing a proof for %s: %w", method, err)
			}
			params := withPresentation(req, presentation)
			return next(ctx, method, &mcp.ClientRequest[mcp.Params]{Session: session, Params: params})
		}
	}
}

// withPresentation copies the params, since the caller may use its own again.
func withPresentation(req mcp.Request, presentation json.RawMessage) mcp.Params {
	var params mcp.Params = new(mcp.ParamsBase)
	if theirs := paramsOf(req); theirs != nil {
		clone := reflect.New(reflect.TypeOf(theirs).Elem())
		clone.Elem().Set(reflect.ValueOf(theirs).Elem())
		params = clone.Interface().(mcp.Params)
	}
	meta := map[string]any{}
	maps.Copy(meta, params.GetMeta())
	meta[MetaKey] = presentation
	params.SetMeta(meta)
	return params
}
