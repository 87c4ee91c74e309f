package openaitool_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/scripted"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/openaitool"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var maySend = capability.Tool("send", capability.Args{"to": capability.Exact("ops")})

// open returns a task that may read and send, and is given whatever more it asks for.
func open(t *testing.T) (*writlet.Host, context.Context) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"a": "alpha", ".env": "KEY=1", "dot": testenv.PNG(t)})
	w := must(writlet.Config{
		Workspace: dir, Home: t.TempDir(),
		OnAccessRequest: func(context.Context, tools.AccessRequest) (bool, error) { return true, nil },
	}.OpenWith(capability.Write("."), maySend, capability.Tool("grep", nil)))
	t.Cleanup(func() { _ = w.Close() })
	ctx, _, err := w.Delegate(w.Context(t.Context()), "work", capability.Read("."), maySend)
	return w, must(ctx, err)
}

func clientOf(url string) openai.Client {
	return openai.NewClient(option.WithBaseURL(url), option.WithAPIKey("none"), option.WithMaxRetries(0))
}

func chat(ctx context.Context, client openai.Client, set openaitool.Set) string {
	params := openai.ChatCompletionNewParams{Model: "scripted", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("work")}}
	for {
		params.Tools = set.ChatTools(ctx)
		message := must(client.Chat.Completions.New(ctx, params)).Choices[0].Message
		if len(message.ToolCalls) == 0 {
			return message.Content
		}
		params.Messages = append(params.Messages, message.ToParam())
		params.Messages = append(params.Messages, set.ChatResults(ctx, message.ToolCalls)...)
	}
}

func respond(ctx context.Context, client openai.Client, set openaitool.Set) string {
	params := responses.ResponseNewParams{Model: "scripted"}
	input := responses.ResponseInputParam{responses.ResponseInputItemParamOfMessage("work", responses.EasyInputMessageRoleUser)}
	for {
		params.Tools, params.Input.OfInputItemList, input = set.ResponseTools(ctx), input, nil
		response := must(client.Responses.New(ctx, params))
		for _, item := range response.Output {
			if item.Type == "function_call" {
				input = append(input, set.ResponseResult(ctx, item.AsFunctionCall()))
			}
		}
		if input == nil {
			return response.OutputText()
		}
		params.PreviousResponseID = openai.String(response.ID)
	}
}

func TestLoops(t *testing.T) {
	for name, loop := range map[string]func(context.Context, openai.Client, openaitool.Set) string{"chat": chat, "responses": respond} {
		t.Run(name, func(t *testing.T) {
			w, ctx := open(t)
			var sent []string
			send := openaitool.Guard(w.Guard(), openai.FunctionDefinitionParam{Name: "send", Parameters: openai.FunctionParameters{"required": []string{"to"}}},
				func(_ context.Context, args string) (string, error) { sent = append(sent, args); return "sent", nil })
			write := scripted.Call{Name: "write_file", Args: `{"path":"b","content":"beta"}`}
			model := scripted.Start(t, scripted.Script{"work": {
				{{Name: "read_file", Args: `{"path":"a"}`}, {Name: "read_file", Args: `{"path":`}, {Name: "absent", Args: `{}`}},
				{{Name: "send", Args: `{"to":"all"}`}, {Name: "send", Args: `{"to":"ops"}`}, write},
				{{Name: "request_access", Args: `{"grant":"{files: {edit: b}}","reason":"notes"}`}, write},
			}})
			if got := loop(ctx, clientOf(model.URL), append(w.Builtins(), send)); got != "done: work" {
				t.Fatal(got)
			}
			model.Expect("work", "1\talpha", "JSON", "no tool named", `argument "to" must be`, "sent", "denied: fs.write", "Granted", "Wrote")
			if !slices.Equal(sent, []string{`{"to":"ops"}`}) {
				t.Errorf("it sent %v", sent)
			}
			offered := model.Offered("work")
			if got := strings.Join(slices.Sorted(maps.Keys(offered)), " "); got != "edit_file glob grep list_dir permissions read_file request_access send write_file" {
				t.Errorf("in the end it was shown %s", got)
			}
			if got := string(offered["send"]); got != `{"properties":{},"required":["to"],"type":"object"}` {
				t.Errorf("send was shown as %s", got)
			}
		})
	}
}

func TestAnImageReachesTheModel(t *testing.T) {
	w, ctx := open(t)
	set := openaitool.Set(w.Builtins())
	const args = `{"path":"dot"}`
	url := `"data:image/png;base64,` + tools.Image{Data: []byte(testenv.PNG(t))}.Base64() + `"`
	call := openai.ChatCompletionMessageToolCallUnion{ID: "c"}
	call.Function.Name, call.Function.Arguments = "read_file", args
	messages := set.ChatResults(ctx, []openai.ChatCompletionMessageToolCallUnion{call, call})
	if len(messages) != 3 || messages[0].OfTool == nil || messages[1].OfTool == nil {
		t.Fatalf("each call must be answered before any other message: %s", must(json.Marshal(messages)))
	}
	item := set.ResponseResult(ctx, responses.ResponseFunctionToolCall{CallID: "c", Name: "read_file", Arguments: args})
	for sent, want := range map[string]string{
		string(must(json.Marshal(messages[2]))):                                            `"image_url":{"url":` + url,
		string(must(json.Marshal(item))):                                                   `"image_url":` + url,
		session(ctx, t, set.AgentHandlers(), scripted.Call{Name: "read_file", Args: args}): `"image_url":` + url,
		string(must(json.Marshal(set.ChatResult(ctx, call)))):                              "is left out",
	} {
		if !strings.Contains(sent, want) {
			t.Errorf("want %s in %s", want, sent)
		}
	}
}

func TestANameThatTheAPIRefusesIsNotSent(t *testing.T) {
	w := must(writlet.Config{Home: t.TempDir()}.OpenWith(capability.Tool("mail.send", nil)))
	defer func() { _ = w.Close() }()
	ctx := w.Context(t.Context())
	send := tools.Wrap(w.Guard(), "mail.send", func(context.Context, struct{}) (int, error) { return 0, nil })
	set := openaitool.Set{send.Tool}
	client := clientOf(scripted.Start(t, nil).URL) // which fails the test on any request
	_, chatErr := client.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{Tools: set.ChatTools(ctx)})
	_, responseErr := client.Responses.New(ctx, responses.ResponseNewParams{Tools: set.ResponseTools(ctx)})
	_, agentErr := json.Marshal(set.AgentTools(ctx))
	for _, err := range []error{chatErr, responseErr, agentErr} {
		if err == nil || !strings.Contains(err.Error(), send.Offerable().Error()) {
			t.Errorf("got %v", err)
		}
	}
}

func TestTwoToolsWithOneName(t *testing.T) {
	w, task := open(t)
	mine := openaitool.Guard(w.Guard(), openai.FunctionDefinitionParam{Name: "grep"}, func(context.Context, string) (string, error) { return "mine", nil })
	set := openaitool.Set(append(w.Builtins(), mine))
	for want, ctx := range map[string]context.Context{"mine": w.Context(t.Context()), "a:1:alpha\n": task} {
		if got := must(set.AgentHandlers()["grep"](ctx, map[string]any{"pattern": "alpha"})); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if shown := string(must(json.Marshal(set.AgentTools(ctx)))); strings.Count(shown, `"name":"grep"`) != 1 {
			t.Errorf("shown: %s", shown)
		}
	}
}

// session scripts one turn of the Agents API, and returns what the SDK posted.
func session(ctx context.Context, t *testing.T, handlers map[string]openai.AgentToolHandler, call scripted.Call) string {
	var posted strings.Builder
	mux := http.NewServeMux()
	mux.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		must(io.Copy(&posted, r.Body))
		w.WriteHeader(http.StatusNoContent)
	})
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/events") {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"status":"idle"}`)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for i, event := range []string{
			`turn.created","turn":{"id":"t"}`,
			fmt.Sprintf(`turn.item.added","item":{"type":"function_call","turn_id":"t","call_id":"c","name":%q,"arguments":%s}`, call.Name, call.Args),
			`turn.completed"`, `idle"`,
		} {
			fmt.Fprintf(w, `data: {"event_id":"%d","turn_id":"t","type":"agent.session.%s}`+"\n\n", i, event)
		}
	})
	server := httptest.NewServer(mux)
	client := clientOf(server.URL)
	stream := client.Beta.Agents.Sessions.Stream(ctx, "s", openai.AgentSessionStreamParams{Input: "work", ToolHandlers: handlers})
	for more := true; more; {
		more = stream.Next()
	}
	if err := errors.Join(stream.Err(), stream.Close()); err != nil {
		t.Error(err)
	}
	server.Close()
	return posted.String()
}

func TestAgentSessions(t *testing.T) {
	w, ctx := open(t)
	var sent []any
	handlers := openaitool.Set(w.Builtins()).AgentHandlers()
	handlers["send"] = openaitool.GuardHandler(w.Guard(), "send", func(_ context.Context, args map[string]any) (any, error) {
		sent = append(sent, args["to"])
		return map[string]any{"queued": true}, nil
	})
	for call, want := range map[scripted.Call]string{
		{Name: "read_file", Args: `{"path":"a"}`}: "alpha", {Name: "read_file", Args: `{"path":".env"}`}: "denied: fs.read",
		{Name: "send", Args: `{"to":"ops"}`}: "queued", {Name: "send", Args: `{"to":"all"}`}: "denied: send",
		{Name: "send", Args: `{"to":9007199254740993}`}:                     "send it as a string",
		{Name: "read_file", Args: `{"path":"a","offset":9007199254740993}`}: "send it as a string",
	} {
		if got := session(ctx, t, handlers, call); !strings.Contains(got, want) {
			t.Errorf("%v: posted %s", call, got)
		}
	}
	if !slices.Equal(sent, []any{"ops"}) {
		t.Errorf("it sent to %v", sent)
	}
}

func TestAfterFiltersAHandlersResult(t *testing.T) {
	w, ctx := open(t)
	hide := tools.After(func(_ context.Context, kept struct{ Queued bool }) (struct{ Queued bool }, error) {
		return kept, nil
	})
	handler := openaitool.GuardHandler(w.Guard(), "send", func(context.Context, map[string]any) (any, error) {
		return map[string]any{"Queued": true, "Card": "4711"}, nil
	}, hide)
	if got, err := handler(ctx, map[string]any{"to": "ops"}); got != `{"Queued":true}` || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAGuardedToolVouches(t *testing.T) {
	guardtest.Vouches(t, func(ctx context.Context, g *tools.Guard, text string) {
		contacts := func(context.Context, string) (string, error) { return text, nil }
		_, _ = openaitool.Guard(g, openai.FunctionDefinitionParam{Name: "contacts"}, contacts).Call(ctx, nil)
	})
	for _, resultOf := range []func(string) any{
		func(text string) any { return text },
		func(text string) any { return json.RawMessage(text) },
	} {
		guardtest.Vouches(t, func(ctx context.Context, g *tools.Guard, text string) {
			contacts := func(context.Context, map[string]any) (any, error) { return resultOf(text), nil }
			_, _ = openaitool.GuardHandler(g, "contacts", contacts)(ctx, map[string]any{})
		})
	}
}
