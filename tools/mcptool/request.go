package mcptool

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"runtime/debug"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

// MetaKey is the member of a request's "_meta" that holds its presentation.
const MetaKey = "io.github.writlet/presentation"

const (
	methodInitialize    = "initialize"
	methodDiscover      = "server/discover"
	methodInitialized   = "notifications/initialized"
	methodRootsChanged  = "notifications/roots/list_changed"
	methodCallTool      = "tools/call"
	methodListTools     = "tools/list"
	methodReadResource  = "resources/read"
	methodListResources = "resources/list"
	methodListTemplates = "resources/templates/list"
	methodGetPrompt     = "prompts/get"
	methodListPrompts   = "prompts/list"
	methodSample        = "sampling/createMessage"
	methodListRoots     = "roots/list"
	methodElicit        = "elicitation/create"
)

// isProtocolOnly reports whether a request only keeps the conversation going.
func isProtocolOnly(method string, req mcp.Request) bool {
	if listen, ok := req.GetParams().(*mcp.SubscriptionsListenParams); ok {
		return listen == nil || listen.Notifications == nil || len(listen.Notifications.ResourceSubscriptions) == 0
	}
	switch method {
	case methodInitialize, methodDiscover, "ping", "logging/setLevel", "resources/unsubscribe",
		methodInitialized, "notifications/cancelled", "notifications/progress", methodRootsChanged:
		return true
	}
	return false
}

func isListing(method string) bool {
	switch method {
	case methodListTools, methodListResources, methodListTemplates, methodListPrompts:
		return true
	}
	return false
}

// isMethodName reports whether a token that has this name means a method by it.
// No tool may take such a name, and be called under that grant.
func isMethodName(name string) bool {
	switch name {
	case methodReadResource, methodGetPrompt, methodSample, methodListRoots, methodElicit,
		"resources/subscribe", "subscriptions/listen", "completion/complete", instructionsName:
		return true
	}
	return false
}

// paramsOf returns nil for absent params, which the SDK gives as a nil pointer.
func paramsOf(req mcp.Request) mcp.Params {
	params := req.GetParams()
	if v := reflect.ValueOf(params); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil
	}
	return params
}

func metaOf(req mcp.Request) map[string]any {
	if params := paramsOf(req); params != nil {
		return params.GetMeta()
	}
	return nil
}

// invocationOf returns the name and arguments that a token must allow for a
// request: a tool's own, or else the method and its params.
func invocationOf(method string, req mcp.Request) (name string, args json.RawMessage, err error) {
	switch params := paramsOf(req).(type) {
	case nil:
		return method, nil, nil
	case *mcp.CallToolParamsRaw:
		if string(params.Arguments) == "null" {
			return params.Name, nil, nil
		}
		return params.Name, params.Arguments, nil
	case *mcp.CallToolParams:
		args, err = json.Marshal(params.Arguments)
		if string(args) == "null" {
			args = nil
		}
		return params.Name, args, err
	default:
		if args, err = json.Marshal(params); err == nil {
			args, err = withoutProtocol(args)
		}
		return method, args, err
	}
}

// withoutProtocol leaves, of a request's params, those that say what is asked for.
func withoutProtocol(params json.RawMessage) (json.RawMessage, error) {
	if len(params) == 0 || string(params) == "null" {
		return json.RawMessage("{}"), nil
	}
	members, err := strictjson.Object(params)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(members, func(name string, _ strictjson.Value) bool {
		return name == "_meta" || name == "inputResponses" || name == "requestState"
	})
	return json.Marshal(members)
}

// takePresentation removes a request's presentation, so that no handler sees it.
func takePresentation(req mcp.Request) []byte {
	meta := metaOf(req)
	value, ok := meta[MetaKey]
	if !ok {
		return nil
	}
	delete(meta, MetaKey)
	data, _ := json.Marshal(value) // it came from JSON
	return data
}

// overHTTP looks at the context too, since the SDK's older SSE transport sets no header.
func overHTTP(ctx context.Context, req mcp.Request) bool {
	extra := req.GetExtra()
	return extra != nil && extra.Header != nil || ctx.Value(http.ServerContextKey) != nil
}

func isStateless(req mcp.Request) bool {
	version, _ := metaOf(req)[mcp.MetaKeyProtocolVersion].(string)
	return version >= upstream.Stateless
}

func capabilitiesOf(req mcp.Request) *mcp.ClientCapabilities {
	if params, ok := paramsOf(req).(*mcp.InitializeParams); ok && params.Capabilities != nil {
		return params.Capabilities
	}
	type asksSession interface {
		ClientCapabilities() *mcp.ClientCapabilities
	}
	if r, ok := req.(asksSession); ok && r.ClientCapabilities() != nil {
		return r.ClientCapabilities()
	}
	return new(mcp.ClientCapabilities)
}

// self is how Writlet introduces itself.
var self = sync.OnceValue(func() *mcp.Implementation {
	me := &mcp.Implementation{Name: "writlet", Version: "(devel)"}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/writlet/writlet" && module.Version != "" {
				me.Version = module.Version
			}
		}
	}
	return me
})
