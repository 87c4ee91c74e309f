package mcptool_test

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/tools/mcptool"
)

// callsAreInvalid needs a granted tool, and another that exists and is not granted.
func callsAreInvalid(t *testing.T, w *wire, granted, other string) {
	for args, want := range map[string]string{
		`"{\"to\":\"ops\"}"`: "came as a string",
		`"{\"to\":\"op"`:     "cut short",
		`["ops"]`:            "JSON object",
	} {
		got := w.call(granted, args)
		w.finished(got)
		contains(t, got, isError, "invalid arguments", want, "Send the call again")
		lacks(t, got, "denied", "Do not repeat")
	}
	got := w.call("sned", "{}")
	contains(t, got, isError, "invalid call", `no tool named \"sned\"`)
	lacks(t, got, "denied", "grant")
	contains(t, w.call(other, "{}"), "denied", "it would pass with the grant")
	lacks(t, w.call(granted, "{}"), isError)
}

func TestAMalformedCallIsNotADenial(t *testing.T) {
	onBothRevisions(t, func(t *testing.T, revision string) {
		s := newSite(t)
		callsAreInvalid(t, dial(s.Context(grant("send")), t, s.server(t), revision), "send", "twice")
		s.wantSent(t, 1)
		contains(t, s.logged(), `"sned"`)

		theirs := mcp.NewServer(&mcp.Implementation{Name: "theirs"}, &mcp.ServerOptions{PageSize: 1})
		for _, name := range []string{"a", "b"} {
			mcp.AddTool(theirs, &mcp.Tool{Name: name},
				func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
					return nil, nil, nil
				})
		}
		theirs.AddReceivingMiddleware(mcptool.Middleware(s.config))
		callsAreInvalid(t, dial(s.Context(grant("a")), t, theirs, revision), "a", "b")
	})
}

func TestAMalformedCallIsNotADenialAtTheProxy(t *testing.T) {
	p := newProxied(t, stateful)
	w := p.dial(stateless, grant("echo", "absent"))
	callsAreInvalid(t, w, "echo", "other")
	contains(t, w.call("absent", "{}"), "invalid call")
	lacks(t, p.seen(), "ops", "sned", "absent")
}

func TestOnlyATokenLearnsWhichToolsThereAreNot(t *testing.T) {
	s := newSite(t)
	contains(t, dial(t.Context(), t, s.server(t), stateful).call("sned", "{}"), "denied", "no token")
}
