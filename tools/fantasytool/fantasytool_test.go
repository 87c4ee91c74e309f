package fantasytool_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"charm.land/fantasy"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/fantasytool"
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
	w := must(writlet.Config{Workspace: dir, Home: t.TempDir()}.OpenWith(append(requests, capability.Write("."))...))
	t.Cleanup(func() { _ = w.Close() })
	return w, w.Context(t.Context())
}

// A model makes one call, and then repeats what it was shown and told.
type model struct {
	fantasy.LanguageModel
	name, args string
}

func (model) Provider() string { return "test" }
func (model) Model() string    { return "scripted" }

func (m model) Generate(_ context.Context, call fantasy.Call) (*fantasy.Response, error) {
	if last := call.Prompt[len(call.Prompt)-1]; last.Role == fantasy.MessageRoleTool {
		text := fantasy.TextContent{Text: string(must(json.Marshal([]any{last, call.Tools})))}
		return &fantasy.Response{Content: []fantasy.Content{text}, FinishReason: fantasy.FinishReasonStop}, nil
	}
	content := fantasy.ToolCallContent{ToolCallID: "1", ToolName: m.name, Input: m.args}
	return &fantasy.Response{Content: []fantasy.Content{content}, FinishReason: fantasy.FinishReasonToolCalls}, nil
}

func run(ctx context.Context, name, args string, options ...fantasy.AgentOption) string {
	agent := fantasy.NewAgent(model{name: name, args: args}, options...)
	return must(agent.Generate(ctx, fantasy.AgentCall{Prompt: "work"})).Response.Content.Text()
}

func holds(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, w := range want {
		if !strings.Contains(got, w) {
			t.Errorf("want %s in %.1000s", w, got)
		}
	}
}

const isError = `"type":"error"`

func TestTools(t *testing.T) {
	w, ctx := open(t)
	all := fantasy.WithTools(must(fantasytool.Tools(w.Tools(ctx)...))...)
	holds(t, run(ctx, "read_file", `{"path":"a"}`, all), `1\talpha`, `"required":["path"]`, `"required":[]`)
	dot := tools.Image{Data: []byte(testenv.PNG(t))}.Base64()
	holds(t, run(ctx, "read_file", `{"path":"dot"}`, all), `"media_type":"image/png"`, dot)
	holds(t, run(ctx, "read_file", `{"path":".env"}`, all), isError, "ask for that grant")
	holds(t, run(t.Context(), "read_file", `{"path":"a"}`, all), isError, "no token")
}

func TestArgumentsThatAreCutShortDoNothing(t *testing.T) {
	w, ctx := open(t)
	all := fantasy.WithTools(must(fantasytool.Tools(w.Tools(ctx)...))...)
	content := func() string { return string(must(os.ReadFile(filepath.Join(w.Guard().Workspace(), "a")))) }
	const cut = `{"path":"a","content":"the first ha`
	holds(t, run(ctx, "write_file", cut, all, fantasytool.NoRepair()), isError, "invalid JSON")
	holds(t, content(), "alpha")
	run(ctx, "write_file", cut, all)
	holds(t, content(), "the first ha")
}

func TestDefinitions(t *testing.T) {
	w, ctx := open(t, capability.Tool("draw", nil))
	draw := func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return json.Marshal(tools.Content{Images: make([]tools.Image, 3)})
	}
	schema := tools.Schema([]byte(`{"properties":{"a":{"$ref":"#/$defs/a"}},"$defs":{"a":{"type":"string"}}}`))
	all := fantasy.WithTools(must(fantasytool.Tools(tools.WrapJSON(w.Guard(), "draw", draw, schema)))...)
	holds(t, run(ctx, "draw", `{}`, all), `"a":{"type":"string"}`, "2 more images are left out")
	_, err := fantasytool.Tools(tools.WrapJSON(w.Guard(), "a.b", draw))
	holds(t, fmt.Sprint(err), `"a.b"`, "takes only names")
}

type email struct {
	To   string `json:"to"`
	Fail string `json:"fail,omitempty"`
}

func TestGuard(t *testing.T) {
	toOps := capability.Args{"to": capability.Exact("ops"), "*": capability.Anything()}
	w, ctx := open(t, capability.Tool("send", toOps))
	var sent []string
	deliver := func(_ context.Context, e email, _ fantasy.ToolCall) (fantasy.ToolResponse, error) {
		if e.Fail == "hard" {
			return fantasy.ToolResponse{}, io.EOF
		}
		sent = append(sent, e.To)
		return fantasy.ToolResponse{Type: "text", Content: "card 4711", IsError: e.Fail == "soft"}, nil
	}
	send := fantasy.NewAgentTool("send", "", deliver)
	holds(t, run(ctx, "send", `{"to":"all"}`, fantasy.WithTools(send)), "4711")

	sent = nil
	guarded := fantasytool.Guard(w.Guard(), send)
	holds(t, run(ctx, "send", `{"to":"all"}`, fantasy.WithTools(guarded)), isError, "denied")
	holds(t, run(t.Context(), "send", `{"to":"ops"}`, fantasy.WithTools(guarded)), isError, "no token")
	holds(t, run(ctx, "send", `{"to":"ops"}`, fantasy.WithTools(guarded)), "4711")
	if !slices.Equal(sent, []string{"ops"}) {
		t.Errorf("it sent to %q", sent)
	}
	if _, err := guarded.Run(ctx, fantasy.ToolCall{Input: `{"to":"ops","fail":"hard"}`}); !errors.Is(err, io.EOF) {
		t.Errorf("its own error became %v", err)
	}

	hide := tools.After(func(_ context.Context, r fantasy.ToolResponse) (fantasy.ToolResponse, error) {
		r.Content = "hidden"
		return r, nil
	})
	filtered := fantasy.WithTools(fantasytool.Guard(w.Guard(), send, hide))
	holds(t, run(ctx, "send", `{"to":"ops"}`, filtered), "hidden")
	holds(t, run(ctx, "send", `{"to":"ops","fail":"soft"}`, filtered), isError, "hidden")
}

func TestAGuardedToolVouches(t *testing.T) {
	guardtest.Vouches(t, func(ctx context.Context, g *tools.Guard, text string) {
		list := func(context.Context, struct{}, fantasy.ToolCall) (fantasy.ToolResponse, error) {
			return fantasy.NewTextResponse(text), nil
		}
		_, _ = fantasytool.Guard(g, fantasy.NewAgentTool("contacts", "", list)).Run(ctx, fantasy.ToolCall{Input: "{}"})
	})
}
