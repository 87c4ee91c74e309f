package mcptool_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/provenance"
)

func TestContentIsLoggedAsADigest(t *testing.T) {
	p := newProxied(t, stateful)
	w := p.dial(stateful, grant("echo"), only("other", "content", "this alone"))
	for _, content := range []string{
		`"marker\n"`, `"marker\u000d"`, `"marker` + strings.Repeat("x", 1024) + `"`,
		`[{"oldText":"marker\n"}]`, `[` + strings.Repeat(`"marker",`, 200) + `""]`,
	} {
		args := `{"path":"short.md","content":` + content + `}`
		contains(t, w.call("echo", args), "marker")
		contains(t, w.call("other", `{"content":`+content+`}`), isError)
		contains(t, w.call("not granted", args), isError)
		contains(t, w.call("echo", content), isError)
	}
	lacks(t, p.logged(), "marker")
	contains(t, p.logged(), "short.md", provenance.Digest([]byte("marker\n")))
}

func TestErrorThatQuotesContentIsNotLogged(t *testing.T) {
	s := newSite(t)
	server := s.guarded()
	server.AddTool(&mcp.Tool{Name: "edit", InputSchema: map[string]any{"type": "object"}}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, fmt.Errorf("no match for %s", req.Params.Arguments)
	})
	w := dial(s.Context(grant("edit")), t, server, stateful)
	contains(t, w.call("edit", `{"old":"marker\n"}`), "no match for", "marker")
	lacks(t, s.logged(), "marker")
	w.call("edit", `{"old":"short"}`)
	contains(t, s.logged(), "no match for")
}
