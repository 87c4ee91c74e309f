package mcptool_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool"
)

// listen serves handler with ctx, and so its token, beneath every request.
func listen(ctx context.Context, t *testing.T, handler http.Handler) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func at(url string) mcp.Transport {
	return &mcp.StreamableClientTransport{Endpoint: url, MaxRetries: -1}
}

func TestLaunchTokenNeverServesHTTP(t *testing.T) {
	s := newSite(t)
	ctx, server := s.Context(grant("send")), s.server(t)
	own := func(*http.Request) *mcp.Server { return server }
	url := listen(ctx, t, mcptool.Handler(server))
	for _, session := range []*mcp.ClientSession{
		connect(t, at(url), stateful, nil),
		connect(t, at(url), stateless, nil),
		connect(t, at(listen(ctx, t, mcp.NewStreamableHTTPHandler(own, nil))), stateful, nil),
		connect(t, &mcp.SSEClientTransport{Endpoint: listen(ctx, t, mcp.NewSSEHandler(own, nil))}, stateful, nil),
	} {
		contains(t, show(session.ListTools(ctx, nil)), "needs a presentation")
		contains(t, call(ctx, session, "send", "{}"), "needs a presentation")
	}
	s.wantSent(t, 0)
	lacks(t, dial(ctx, t, server, stateful).call("send", "{}"), isError)
}

func TestPresent(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		session := connect(t, at(listen(t.Context(), t, mcptool.Handler(s.server(t)))), revision, agreeing(), mcptool.Present(audience))
		parent := s.Context(grant("send", "wait"), ask("send"))
		child, done, err := s.Guard.Delegate(parent, "page ops", only("send", "to", "ops"))
		must(t, err)

		contains(t, show(session.ListTools(parent, nil)), `"send"`, `"wait"`)
		lacks(t, show(session.ListTools(child, nil)), `"wait"`, "failed")
		params := &mcp.CallToolParams{Name: "send", Arguments: map[string]string{"to": "ops"}}
		for range 2 {
			lacks(t, show(session.CallTool(child, params)), isError, "failed")
		}
		if params.Meta[mcptool.MetaKey] != nil {
			t.Error("the caller's params were changed")
		}
		contains(t, call(child, session, "send", `{"to":"all"}`), isError)
		contains(t, call(parent, session, "send", `{"id":9007199254740993}`), "failed", "send it as a string")
		contains(t, call(t.Context(), session, "send", "{}"), "failed", "no token")
		done()
		contains(t, call(context.WithoutCancel(child), session, "send", `{"to":"ops"}`), "failed", "ended")
		must(t, delegation.Revoke(parent, s.Store, tools.GrantFrom(parent).ID()))
		contains(t, call(parent, session, "send", "{}"), "revoked")
		s.wantSent(t, 2)
	})
}

func TestPresentedResourcesAndPrompts(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s, ctx := newSite(t), t.Context()
		chain, key := s.Issue(only("resources/read", "uri", "doc:public"),
			capability.Tool("prompts/get", capability.Args{"name": capability.Exact("public"), "arguments": capability.Anything()}))
		session := connect(t, at(listen(ctx, t, mcptool.Handler(s.guarded()))), revision, nil, mcptool.PresentToken(audience, chain, key))
		contains(t, show(session.ListPrompts(ctx, nil)), `"prompts":[{"name":"public"}]`)
		contains(t, show(session.GetPrompt(ctx, &mcp.GetPromptParams{Name: "public", Arguments: map[string]string{"a": "b"}})), "public text")
		contains(t, show(session.ReadResource(ctx, &mcp.ReadResourceParams{URI: "doc:public"})), "public text")
		contains(t, show(session.ReadResource(ctx, &mcp.ReadResourceParams{URI: "doc:private"})), "failed", "denied")
	})
}

func TestCancelOverHTTP(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		session := connect(t, at(listen(t.Context(), t, mcptool.Handler(s.server(t)))), revision, nil, mcptool.Present(audience))
		held := s.Context(grant("send", "wait"))
		ctx, cancel := context.WithCancel(held)
		go call(ctx, session, "wait", "{}")
		eventually(t, "the call began", func() bool { return s.waiting.Load() == 1 })
		cancel()
		eventually(t, "the call was stopped", func() bool { return s.stopped.Load() == 1 })
		lacks(t, call(held, session, "send", "{}"), isError, "failed")
	})
}

// post sends a stateless call of "send", and returns the status and the body.
func post(t *testing.T, url, body string, headers ...string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	must(t, err)
	headers = append([]string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream",
		"Mcp-Protocol-Version", stateless, "Mcp-Method", "tools/call", "Mcp-Name", "send"}, headers...)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	response, err := http.DefaultClient.Do(req)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	return response.Status + " " + string(text)
}

func sendRequest(args string, meta ...string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":` + (&wire{revision: stateless}).params(tool("send", args), meta...) + "}"
}

func TestProofIsForOneCallAtOneServer(t *testing.T) {
	s := newSite(t)
	url := listen(t.Context(), t, mcptool.Handler(s.server(t)))
	chain, key := s.Issue(grant("send", "wait"))
	for _, other := range []string{"", "https://other.example.com/mcp"} {
		contains(t, call(t.Context(), connect(t, at(url), stateless, nil, mcptool.PresentToken(other, chain, key)), "send", "{}"), isError, "aud")
	}
	proof := presentation(t, chain, key, "send", `{"to":"ops"}`)
	contains(t, post(t, url, sendRequest(`{"to":"all"}`, proof)), "other arguments")
	contains(t, post(t, url, sendRequest(`{}`, presentation(t, chain, key, "wait", "{}"))), "another tool")
	s.wantSent(t, 0)
	lacks(t, post(t, url, sendRequest(`{"to":"ops"}`, proof)), isError)
	contains(t, post(t, url, sendRequest(`{"to":"ops"}`, proof)), "used before")

	s.config.Audience = ""
	nameless := listen(t.Context(), t, mcptool.Handler(s.server(t)))
	contains(t, post(t, nameless, sendRequest("{}", presentation(t, chain, key, "send", "{}"))), "no audience")
	s.wantSent(t, 1)
}

func TestHandlerRefusals(t *testing.T) {
	s := newSite(t)
	url := listen(t.Context(), t, mcptool.Handler(s.server(t), "tools.example.com"))
	chain, key := s.Issue(grant("send"))
	good := func() string { return sendRequest("{}", presentation(t, chain, key, "send", "{}")) }
	for _, header := range [][]string{
		{"Host", "other.example.com"}, {"Host", "localhost.example.com"}, {"Host", "other.example.com", "Origin", "http://other.example.com"},
		{"Origin", "https://other.example.com"}, {"Origin", "null"}, {"Origin", "http://localhost:1"},
	} {
		contains(t, post(t, url, good(), header...), "403 Forbidden")
	}
	for _, body := range []string{"", "{", "[" + good() + "]", sendRequest(`{"a":1,"a":2}`), `{"jsonrpc":"1.0"}`} {
		contains(t, post(t, url, body), "400 Bad Request")
	}
	contains(t, post(t, url, good(), "Mcp-Name", "wait"), "400 Bad Request")
	contains(t, post(t, url, good()+strings.Repeat(" ", 40<<20)), "413", "40 MiB")
	s.wantSent(t, 0)
	for _, header := range [][]string{{"Host", "Tools.example.com:443"}, {"Host", "localhost"}, {"Host", "[::1]:80"}, {"Origin", url}} {
		contains(t, post(t, url, good(), header...), "200 OK", `"resultType":"complete"`)
	}
	s.wantSent(t, 4)
}

func TestSessionsAreBounded(t *testing.T) {
	s := newSite(t)
	server := s.server(t)
	url := listen(t.Context(), t, mcptool.Handler(server))
	open := func() string {
		return post(t, url, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"`+stateful+`"}}`, "Mcp-Protocol-Version", stateful)
	}
	for range 1024 {
		contains(t, open(), "200 OK")
	}
	contains(t, open(), "503")
	for session := range server.Sessions() {
		must(t, session.Close())
	}
	contains(t, open(), "200 OK")
}
