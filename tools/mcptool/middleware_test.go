package mcptool_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool"
)

// existing is a server that was written with no thought of tokens.
func (s *site) existing() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "existing"}, &mcp.ServerOptions{
		CompletionHandler: func(context.Context, *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{"completed"}}}, nil
		},
	})
	for _, name := range []string{"send", "drop", "resources/read"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(_ context.Context, req *mcp.CallToolRequest, in map[string]any) (*mcp.CallToolResult, any, error) {
			s.sent.Add(1)
			return nil, map[string]any{"got": in, "meta": fmt.Sprint(req.Params.Meta)}, nil
		})
	}
	server.AddTool(&mcp.Tool{Name: "greet", InputSchema: map[string]any{"type": "object"}}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if answer, ok := req.Params.InputResponses["who"].(*mcp.ElicitResult); ok {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: req.Params.RequestState + answer.Action}}}, nil
		}
		return &mcp.CallToolResult{RequestState: "own state, ", InputRequests: mcp.InputRequestMap{"who": &mcp.ElicitParams{Message: "Who?"}}}, nil
	})
	for _, name := range []string{"public", "private"} {
		server.AddResource(&mcp.Resource{Name: name, URI: "doc:" + name}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: name + " text"}}}, nil
		})
		server.AddPrompt(&mcp.Prompt{Name: name}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return &mcp.GetPromptResult{Description: name + " text", Messages: []*mcp.PromptMessage{}}, nil
		})
	}
	return server
}

func (s *site) guarded() *mcp.Server {
	server := s.existing()
	server.AddReceivingMiddleware(mcptool.Middleware(s.config))
	return server
}

const completion = `"ref":{"type":"ref/prompt","name":"private"},"argument":{"name":"a","value":""}`

func TestMiddleware(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		ctx := s.Context(only("send", "to", "ops"), only("resources/read", "uri", "doc:public"), only("prompts/get", "name", "public"))
		bare, w := dial(ctx, t, s.existing(), revision), dial(ctx, t, s.guarded(), revision)
		for _, c := range []struct{ method, members, reached, want string }{
			{"tools/list", "", "drop", `"send"`},
			{"tools/list", "", "resources/read", `"cacheScope":"private"`},
			{"tools/call", tool("drop", "{}"), "got", isError},
			{"tools/call", tool("send", `{"to":"all"}`), "got", isError},
			{"tools/call", tool("resources/read", `{"uri":"doc:public"}`), "got", isError},
			{"resources/list", "", "doc:private", "doc:public"},
			{"resources/read", `"uri":"doc:private"`, "private text", `"code":403`},
			{"prompts/list", "", `"name":"private"`, `"name":"public"`},
			{"prompts/get", `"name":"private"`, "private text", `"code":403`},
			{"completion/complete", completion, "completed", `"code":403`},
		} {
			contains(t, bare.do(c.method, c.members), c.reached)
			got := w.do(c.method, c.members)
			contains(t, got, c.want)
			lacks(t, got, c.reached)
		}
		s.wantSent(t, 3)
		w.finished(w.call("drop", "{}"))
		w.finished(w.call("send", `{"to":"ops"}`))
		s.wantSent(t, 4)
		contains(t, w.do("resources/read", `"uri":"doc:public"`), "public text", `"cacheScope":"private"`)
		contains(t, w.do("prompts/get", `"name":"public"`), "public text")
	})
}

func TestMiddlewareHidesThePresentation(t *testing.T) {
	s := newSite(t)
	chain, key := s.Issue(grant("send"))
	meta := presentation(t, chain, key, "send", "{}")
	contains(t, dial(t.Context(), t, s.existing(), stateful).call("send", "{}", meta), "aat_pop")
	got := dial(t.Context(), t, s.guarded(), stateful).call("send", "{}", meta, `"other":"kept"`)
	contains(t, got, "kept")
	lacks(t, got, "aat_pop")
}

func TestMiddlewareOptions(t *testing.T) {
	s := newSite(t)
	s.config.Options = func(string) []tools.Option {
		return []tools.Option{tools.Sensitive("password"), tools.PathArg("file", capability.EffectRead)}
	}
	w := dial(s.Context(grant("send"), capability.Read("docs/")), t, s.guarded(), stateful)
	contains(t, w.call("send", `{"file":"docs/../key","password":"hunter2"}`), isError, "fs.read")
	contains(t, w.call("send", `{"file":"docs/a","password":"hunter2"}`), filepath.Base(s.work), "hunter2")
	lacks(t, s.logged(), "hunter2")
}

func TestHandlersOwnQuestionsAreOneCall(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		chain, key := s.Issue(grant("greet"), capability.Budget(capability.Calls, 1))
		session := connect(t, pipes(start(t.Context(), t, s.guarded())), revision, agreeing(), mcptool.PresentToken(audience, chain, key))
		contains(t, call(t.Context(), session, "greet", "{}"), "own state, accept")
	})
}

func agreeing() *mcp.ClientOptions {
	return &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
	}}
}

func TestAfterFiltersWhatTheClientGets(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		hide := tools.After(func(_ context.Context, result json.RawMessage) (json.RawMessage, error) {
			return bytes.ReplaceAll(result, []byte("4711"), []byte("hidden")), nil
		})
		s.config.Options = func(string) []tools.Option { return []tools.Option{hide} }
		got := dial(s.Context(capability.Tool("send", nil)), t, s.guarded(), revision).call("send", `{"card":"4711"}`)
		contains(t, got, "hidden")
		lacks(t, got, "4711")
	})
}
