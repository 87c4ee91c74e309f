package einotool_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudwego/eino/callbacks"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"
	"go.uber.org/goleak"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/einotool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T) (*writlet.Host, context.Context) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"a": "alpha", ".env": "KEY=1", "dot": testenv.PNG(t)})
	w := must(writlet.Config{Workspace: dir, Home: t.TempDir()}.OpenWith(capability.Read("."), capability.Tool("show", nil)))
	t.Cleanup(func() { _ = w.Close() })
	return w, w.Context(t.Context())
}

func node(t *testing.T, all []tool.BaseTool, middleware ...compose.ToolMiddleware) *compose.ToolsNode {
	return must(compose.NewToolNode(t.Context(), &compose.ToolsNodeConfig{Tools: all, ToolCallMiddlewares: middleware}))
}

func request(name, args string) *schema.Message {
	return schema.AssistantMessage("", []schema.ToolCall{{ID: "1", Function: schema.FunctionCall{Name: name, Arguments: args}}})
}

func textOf(messages []*schema.Message) string {
	text := messages[0].Content
	for _, part := range messages[0].UserInputMultiContent {
		text += part.Text
	}
	return text
}

// modes are the two ways in which a graph runs a node.
var modes = map[string]func(context.Context, *compose.ToolsNode, *schema.Message) (string, error){
	"invoke": func(ctx context.Context, n *compose.ToolsNode, m *schema.Message) (string, error) {
		messages, err := n.Invoke(ctx, m)
		if err != nil {
			return "", err
		}
		return textOf(messages), nil
	},
	"stream": func(ctx context.Context, n *compose.ToolsNode, m *schema.Message) (string, error) {
		stream, err := n.Stream(ctx, m)
		if err != nil {
			return "", err
		}
		return drain(stream)
	},
}

func drain(stream *schema.StreamReader[[]*schema.Message]) (text string, err error) {
	defer stream.Close()
	for {
		messages, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return text, nil
		} else if err != nil {
			return text, err
		}
		text += textOf(messages)
	}
}

func TestTools(t *testing.T) {
	w, ctx := open(t)
	own := w.Tools(ctx)
	var events []string
	ctx = callbacks.InitCallbacks(ctx, nil, callbacks.NewHandlerBuilder().OnEndFn(func(ctx context.Context, info *callbacks.RunInfo, out callbacks.CallbackOutput) context.Context {
		events = append(events, info.Name+": "+tool.ConvCallbackOutput(out).Response)
		return ctx
	}).Build())
	for _, n := range []*compose.ToolsNode{node(t, einotool.Tools(own...)), node(t, einotool.Tools(own...), einotool.Middleware(w.Guard(), own, nil))} {
		for args, want := range map[string]string{`{"path":"a"}`: "1\talpha", `{"path":".env"}`: "ask for that grant", `{`: "JSON"} {
			for mode, run := range modes {
				events = nil
				if got := must(run(ctx, n, request("read_file", args))); !strings.Contains(got, want) || !slices.Equal(events, []string{"read_file: " + got}) {
					t.Errorf("%s %s: %q, with callbacks %q", mode, args, got, events)
				}
			}
		}
	}
	for i, offered := range einotool.Tools(w.Builtins()...) {
		var got, want map[string]any
		shown := must(json.Marshal(must(must(offered.Info(ctx)).ToJSONSchema())))
		if errors.Join(json.Unmarshal(shown, &got), json.Unmarshal(w.Builtins()[i].Schema(), &want)) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("shown as %v, not %v", got, want)
		}
	}
}

func TestAnImageReachesTheModel(t *testing.T) {
	w, ctx := open(t)
	own := w.Tools(ctx)
	read := request("read_file", `{"path":"dot"}`)
	dot := tools.Image{Data: []byte(testenv.PNG(t))}.Base64()
	for _, middleware := range [][]compose.ToolMiddleware{nil, {einotool.Middleware(w.Guard(), own, nil)}} {
		enhanced := node(t, einotool.EnhancedTools(own...), middleware...)
		stream := must(enhanced.Stream(ctx, read))
		for _, messages := range [][]*schema.Message{must(enhanced.Invoke(ctx, read)), must(stream.Recv())} {
			parts := messages[0].UserInputMultiContent
			if len(parts) != 2 || *parts[1].Image.Base64Data != dot || parts[1].Image.MIMEType != "image/png" {
				t.Errorf("got %+v", parts)
			}
		}
		must(drain(stream))
		got := textOf(must(node(t, einotool.Tools(own...), middleware...).Invoke(ctx, read)))
		if !strings.Contains(got, "left out") {
			t.Errorf("with only text, got %s", got)
		}
	}
}

func TestDefinitions(t *testing.T) {
	w, ctx := open(t)
	nothing := func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }
	given := tools.Schema([]byte(
		`{"properties":{"a":{"$ref":"#/definitions/a"}},"definitions":{"a":{"type":"string"}}}`))
	all := einotool.Tools(tools.WrapJSON(w.Guard(), "t", nothing, given), tools.WrapJSON(w.Guard(), "a b", nothing))
	shown := must(json.Marshal(must(must(all[0].Info(ctx)).ToJSONSchema())))
	if string(shown) != `{"properties":{"a":{"type":"string"}}}` {
		t.Errorf("shown as %s", shown)
	}
	_, err := compose.NewToolNode(ctx, &compose.ToolsNodeConfig{Tools: all})
	if err == nil || !strings.Contains(err.Error(), `"a b"`) {
		t.Errorf("got %v", err)
	}
}

// An existing tool is one of Eino's four kinds, around one function.
type (
	existing struct {
		name string
		run  func(ctx context.Context, args string) (*schema.StreamReader[string], error)
	}
	invokable          struct{ existing }
	streamable         struct{ existing }
	enhancedInvokable  struct{ existing }
	enhancedStreamable struct{ existing }
)

func (e existing) kinds() []tool.BaseTool {
	return []tool.BaseTool{invokable{e}, streamable{e}, enhancedInvokable{e}, enhancedStreamable{e}}
}

func (e existing) Info(context.Context) (*schema.ToolInfo, error) {
	return &schema.ToolInfo{Name: e.name}, nil
}

func (e invokable) InvokableRun(ctx context.Context, args string, _ ...tool.Option) (string, error) {
	stream, err := e.run(ctx, args)
	if err != nil {
		return "", err
	}
	return stream.Recv()
}

func (e streamable) StreamableRun(ctx context.Context, args string, _ ...tool.Option) (*schema.StreamReader[string], error) {
	return e.run(ctx, args)
}

func rich(text string) (*schema.ToolResult, error) {
	return &schema.ToolResult{Parts: []schema.ToolOutputPart{{Type: schema.ToolPartTypeText, Text: text}}}, nil
}

func (e enhancedInvokable) InvokableRun(ctx context.Context, args *schema.ToolArgument, _ ...tool.Option) (*schema.ToolResult, error) {
	text, err := invokable(e).InvokableRun(ctx, args.Text)
	return must(rich(text)), err
}

func (e enhancedStreamable) StreamableRun(ctx context.Context, args *schema.ToolArgument, _ ...tool.Option) (*schema.StreamReader[*schema.ToolResult], error) {
	stream, err := e.run(ctx, args.Text)
	if err != nil {
		return nil, err
	}
	return schema.StreamReaderWithConvert(stream, rich), nil
}

func TestMiddleware(t *testing.T) {
	w, ctx := open(t)
	var runs int
	var failure error
	echo := func(_ context.Context, args string) (*schema.StreamReader[string], error) {
		runs++
		return schema.StreamReaderFromArray([]string{"ran on " + args}), failure
	}
	guard := einotool.Middleware(w.Guard(), w.Tools(ctx), map[string][]tools.Option{"show": {tools.PathArg("path", capability.EffectRead)}})
	for _, c := range []struct {
		name, args, want string
		runs             int
	}{
		{"show", `{"path":"a"}`, `ran on {"path":` + string(must(json.Marshal(w.Guard().Workspace()+"/a"))), 1},
		{"show", `{"path":".env"}`, "denied: fs.read", 0},
		{"show", `{}`, "invalid arguments", 0},
		{"other", `{}`, "denied: other", 0},
		{"read_file", `{"path":".env"}`, "denied: fs.read", 0},
	} {
		for _, kind := range (existing{c.name, echo}).kinds() {
			for mode, run := range modes {
				if got := must(run(ctx, node(t, []tool.BaseTool{kind}), request(c.name, c.args))); got != "ran on "+c.args {
					t.Errorf("unguarded, %T gave %q", kind, got)
				}
				runs = 0
				if got := must(run(ctx, node(t, []tool.BaseTool{kind}, guard), request(c.name, c.args))); !strings.Contains(got, c.want) || runs != c.runs {
					t.Errorf("%s %T %s %s: %q after %d runs", mode, kind, c.name, c.args, got, runs)
				}
			}
		}
	}
	failure = errors.New("its own error")
	for _, kind := range (existing{"show", echo}).kinds() {
		for mode, run := range modes {
			if _, err := run(ctx, node(t, []tool.BaseTool{kind}, guard), request("show", `{"path":"a"}`)); !errors.Is(err, failure) {
				t.Errorf("%s %T: %v", mode, kind, err)
			}
		}
	}
}

func TestAStreamLastsAsLongAsItsToken(t *testing.T) {
	w, ctx := open(t)
	ctx, done, err := w.Delegate(ctx, "watch", capability.Tool("show", nil))
	if err != nil {
		t.Fatal(err)
	}
	endless := streamable{existing{"show", func(ctx context.Context, _ string) (*schema.StreamReader[string], error) {
		reader, writer := schema.Pipe[string](0)
		go func() {
			defer writer.Close()
			for closed := false; !closed; {
				closed = writer.Send("tick", ctx.Err())
			}
		}()
		return reader, nil
	}}}
	stream := must(node(t, []tool.BaseTool{endless}, einotool.Middleware(w.Guard(), nil, nil)).Stream(context.WithoutCancel(ctx), request("show", `{}`)))
	for range 100 {
		must(stream.Recv())
	}
	done()
	if text, err := drain(stream); err != nil || !strings.Contains(text, "denied") {
		t.Errorf("it ended with %q, %v", text, err)
	}
}

func TestASilentStreamEndsWithItsToken(t *testing.T) {
	w, ctx := open(t)
	ctx, done, err := w.Delegate(ctx, "watch", capability.Tool("show", nil))
	if err != nil {
		t.Fatal(err)
	}
	reader, writer := schema.Pipe[string](1)
	writer.Send("tick", nil)
	giveUp := time.AfterFunc(30*time.Second, writer.Close)
	silent := streamable{existing{"show", func(context.Context, string) (*schema.StreamReader[string], error) { return reader, nil }}}
	stream := must(node(t, []tool.BaseTool{silent}, einotool.Middleware(w.Guard(), nil, nil)).Stream(context.WithoutCancel(ctx), request("show", `{}`)))
	must(stream.Recv())
	done()
	text, err := drain(stream)
	if !giveUp.Stop() {
		t.Fatal("it waited for the tool")
	}
	if writer.Close(); err != nil || !strings.Contains(text, "denied") {
		t.Errorf("it ended with %q, %v", text, err)
	}
}

func TestAPanicInAStreamIsAnError(t *testing.T) {
	w, ctx := open(t)
	broken := streamable{existing{"show", func(context.Context, string) (*schema.StreamReader[string], error) { panic("broken") }}}
	_, err := node(t, []tool.BaseTool{broken}, einotool.Middleware(w.Guard(), nil, nil)).Stream(ctx, request("show", `{}`))
	if err == nil || !strings.Contains(err.Error(), "broken") {
		t.Errorf("got %v", err)
	}
}

func TestAfterFiltersAResultAndRefusesAStream(t *testing.T) {
	w, ctx := open(t)
	hide := tools.After(func(_ context.Context, out json.RawMessage) (json.RawMessage, error) {
		return []byte(strings.ReplaceAll(string(out), "4711", "****")), nil
	})
	middleware := einotool.Middleware(w.Guard(), nil, map[string][]tools.Option{"show": {hide}})
	show := existing{"show", func(context.Context, string) (*schema.StreamReader[string], error) {
		return schema.StreamReaderFromArray([]string{"card 4711"}), nil
	}}
	for i, kind := range show.kinds() {
		got, err := modes["invoke"](ctx, node(t, []tool.BaseTool{kind}, middleware), request("show", "{}"))
		if streams := i%2 == 1; streams && (err == nil || got != "") || !streams && got != "card ****" {
			t.Errorf("%T: got %q, %v", kind, got, err)
		}
	}
}

func TestAGuardedToolVouches(t *testing.T) {
	for _, invokable := range []int{0, 2} {
		guardtest.Vouches(t, func(ctx context.Context, g *tools.Guard, text string) {
			contacts := existing{"contacts", func(context.Context, string) (*schema.StreamReader[string], error) {
				return schema.StreamReaderFromArray([]string{text}), nil
			}}
			guarded := node(t, []tool.BaseTool{contacts.kinds()[invokable]}, einotool.Middleware(g, nil, nil))
			_, _ = modes["invoke"](ctx, guarded, request("contacts", "{}"))
		})
	}
}
