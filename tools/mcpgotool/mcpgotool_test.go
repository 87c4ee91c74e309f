package mcpgotool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcpgotool"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T, requests ...capability.Request) (*writlet.Host, context.Context) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"a": "alpha", ".env": "KEY=1", "dot": testenv.PNG(t)})
	w := must(writlet.Config{Workspace: dir, Home: t.TempDir()}.OpenWith(append(requests, capability.Read("."))...))
	t.Cleanup(func() { _ = w.Close() })
	return w, w.Context(t.Context())
}

func send(ctx context.Context, s *server.MCPServer, method, params string) string {
	request := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
	return string(must(json.Marshal(s.HandleMessage(ctx, request))))
}

func call(ctx context.Context, s *server.MCPServer, name, args string) string {
	return send(ctx, s, "tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, name, args))
}

func holds(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(got, w) {
			t.Errorf("want %s in %s", w, got)
		}
	}
}

const isError = `"isError":true`

func TestTools(t *testing.T) {
	w, ctx := open(t)
	own := w.Tools(ctx)
	s := server.NewMCPServer("test", "1")
	s.AddTools(must(mcpgotool.Tools(own...))...)
	holds(t, send(ctx, s, "tools/list", "{}"), `"read_file"`, `"readOnlyHint":true`, string(own[0].Schema()))
	dot := tools.Image{Data: []byte(testenv.PNG(t))}.Base64()
	for range 2 {
		holds(t, call(ctx, s, "read_file", `{"path":"a","limit":"1"}`), `1\talpha`)
		holds(t, call(ctx, s, "read_file", `{"path":"dot"}`), `"mimeType":"image/png"`, dot)
		holds(t, call(ctx, s, "read_file", `{"path":".env"}`), isError, "ask for that grant")
		holds(t, call(ctx, s, "read_file", `"{\"path\":"`), isError, "Send the call again")
		holds(t, call(t.Context(), s, "read_file", `{"path":"a"}`), isError, "no token")
		holds(t, call(ctx, s, "permissions", `null`), "Read: ./")
		s.Use(mcpgotool.Middleware(w.Guard(), own, nil))
	}
	misnamed := tools.Wrap(w.Guard(), "a b", func(context.Context, struct{}) (int, error) { return 0, nil })
	_, err := mcpgotool.Tools(misnamed.Tool)
	holds(t, fmt.Sprint(err), `"a b"`, "takes only names")
}

// mailer returns a server of someone's own, which notes the arguments of each call in both their forms.
func mailer(ran *[]string, names ...string) *server.MCPServer {
	s := server.NewMCPServer("test", "1")
	for _, name := range names {
		s.AddTool(mcp.NewTool(name), func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			*ran = append(*ran, fmt.Sprintf("%s %s", req.GetString("to", ""), req.GetRawArguments()))
			result := mcp.NewToolResultText("card 4711")
			result.IsError = req.GetBool("fail", false)
			return result, nil
		})
	}
	return s
}

func TestMiddleware(t *testing.T) {
	toOps := capability.Args{"to": capability.Exact("ops"), "*": capability.Anything()}
	w, ctx := open(t, capability.Tool("send", toOps))
	var ran []string
	s := mailer(&ran, "send", "read_file")
	holds(t, call(ctx, s, "send", `{"to":"all"}`), "4711")

	ran = nil
	s.Use(mcpgotool.Middleware(w.Guard(), w.Tools(ctx), nil))
	holds(t, call(ctx, s, "send", `{"to":"all"}`), isError, "denied")
	holds(t, call(ctx, s, "send", `{"to":"all","to":"ops"}`), isError, "repeated")
	holds(t, call(t.Context(), s, "send", `{"to":"ops"}`), isError, "no token")
	holds(t, call(ctx, s, "read_file", `{"path":"a"}`), "alpha")
	holds(t, call(ctx, s, "send", `{"to":"ops","id":9007199254740993}`), "4711")
	holds(t, call(ctx, s, "send", `{"to":"ops","fail":true}`), isError, "4711")
	if !slices.Equal(ran, []string{`ops {"to":"ops","id":9007199254740993}`, `ops {"to":"ops","fail":true}`}) {
		t.Errorf("it ran on %q", ran)
	}
}

func TestOptions(t *testing.T) {
	w, ctx := open(t, capability.Tool("send", nil))
	hide := tools.After(func(_ context.Context, result json.RawMessage) (json.RawMessage, error) {
		return []byte(strings.ReplaceAll(string(result), "4711", "hidden")), nil
	})
	var ran []string
	s := mailer(&ran, "send")
	options := map[string][]tools.Option{"send": {hide, tools.PathArg("to", capability.EffectRead)}}
	s.Use(mcpgotool.Middleware(w.Guard(), nil, options))
	holds(t, call(ctx, s, "send", `{"to":".env"}`), "denied")
	holds(t, call(ctx, s, "send", `{"to":"a"}`), "card hidden")
	holds(t, call(ctx, s, "send", `{"to":"a","fail":true}`), isError, "card hidden")
	if path := w.Guard().Workspace() + "/a"; ran[0] != fmt.Sprintf(`%s {"to":%[1]q}`, path) {
		t.Errorf("it ran on %q", ran)
	}
}

func TestAGuardedToolVouches(t *testing.T) {
	for _, resultOf := range []func(string) *mcp.CallToolResult{
		mcp.NewToolResultText,
		func(text string) *mcp.CallToolResult {
			return mcp.NewToolResultStructured(json.RawMessage(text), `[{"email":"all"}]`)
		},
	} {
		guardtest.Vouches(t, func(ctx context.Context, g *tools.Guard, text string) {
			contacts := func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return resultOf(text), nil
			}
			req := mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "contacts"}}
			_, _ = mcpgotool.Middleware(g, nil, nil)(contacts)(ctx, req)
		})
	}
}
