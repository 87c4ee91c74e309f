package anthropictool_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/testing/guardtest"
	"github.com/writlet/writlet/internal/testing/scripted"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/anthropictool"
)

func open(t *testing.T, requests ...capability.Request) (*writlet.Host, context.Context) {
	dir := testenv.Dir(t)
	testenv.Write(t, dir, map[string]string{"src/a": "alpha", ".env": "KEY=1", "dot": testenv.PNG(t)})
	w, err := writlet.Config{Workspace: dir, Home: t.TempDir()}.OpenWith(requests...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	return w, w.Context(t.Context())
}

func run(ctx context.Context, t *testing.T, all []anthropic.BetaTool, turns ...[]scripted.Call) *scripted.Endpoint {
	model := scripted.Start(t, scripted.Script{"work": turns})
	client := anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(model.URL), option.WithAPIKey("none"))
	reply, err := client.Beta.Messages.NewToolRunner(all, anthropic.BetaToolRunnerParams{BetaMessageNewParams: anthropic.BetaMessageNewParams{
		Model: "scripted", MaxTokens: 100, Messages: []anthropic.BetaMessageParam{anthropic.NewBetaUserMessage(anthropic.NewBetaTextBlock("work"))},
	}}).RunToCompletion(ctx)
	if err != nil || reply.Content[0].Text != "done: work" {
		t.Fatal(reply, err)
	}
	return model
}

func TestTools(t *testing.T) {
	w, ctx := open(t, capability.Read("."), capability.Write("src"))
	model := run(ctx, t, anthropictool.Tools(w.Tools(ctx)...),
		[]scripted.Call{{Name: "read_file", Args: `{"path":"src/a"}`}, {Name: "read_file", Args: `{"path":".env"}`}, {Name: "read_file", Args: `{}`}},
		[]scripted.Call{{Name: "write_file", Args: `{"path":"src/b","content":"beta"}`}, {Name: "permissions", Args: `{}`}})
	results := model.Expect("work", "1\talpha", "ask for that grant", "Error: read_file: invalid arguments", "Wrote", "Delete: src/")
	if results[0].IsError || !results[1].IsError || !results[2].IsError {
		t.Errorf("%+v", results)
	}
	if data, _ := os.ReadFile(filepath.Join(w.Guard().Workspace(), "src/b")); string(data) != "beta" {
		t.Errorf("src/b holds %q", data)
	}
	for _, tool := range w.Tools(ctx) {
		got, want := map[string]any{}, map[string]any{"properties": map[string]any{}}
		err := errors.Join(json.Unmarshal(model.Offered("work")[tool.Name()], &got), json.Unmarshal(tool.Schema(), &want))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s was shown as %v, not %v (%v)", tool.Name(), got, want, err)
		}
	}
}

func TestAnImageReachesTheModel(t *testing.T) {
	w, ctx := open(t, capability.Read("."))
	all := anthropictool.Tools(w.Tools(ctx)...)
	run(ctx, t, all, []scripted.Call{{Name: "read_file", Args: `{"path":"dot"}`}}).Expect("work", "pixels.](image)")
	result, err := all[0].Execute(ctx, []byte(`{"path":"dot"}`))
	if err != nil {
		t.Fatal(err)
	}
	source := result[1].OfImage.Source.OfBase64
	data, _ := base64.StdEncoding.DecodeString(source.Data)
	if string(data) != testenv.PNG(t) || source.MediaType != "image/png" {
		t.Errorf("got %+v", source)
	}
}

func TestANameThatTheAPIRefusesIsNotSent(t *testing.T) {
	w, ctx := open(t, capability.Tool("mail.send", nil))
	send := tools.Wrap(w.Guard(), "mail.send", func(context.Context, struct{}) (int, error) { return 0, nil })
	model := scripted.Start(t, nil) // which fails the test on any request
	client := anthropic.NewClient(
		option.WithoutEnvironmentDefaults(), option.WithBaseURL(model.URL), option.WithAPIKey("none"))
	var params anthropic.BetaToolRunnerParams
	params.Model, params.MaxTokens = "scripted", 1
	_, err := client.Beta.Messages.NewToolRunner(anthropictool.Tools(send.Tool), params).RunToCompletion(ctx)
	if err == nil || !strings.Contains(err.Error(), send.Offerable().Error()) {
		t.Errorf("got %v", err)
	}
}

// A camera is someone's own tool, which returns an image and has to be closed.
type camera struct {
	shots  []string
	closed bool
}

func (*camera) Name() string        { return "camera" }
func (*camera) Description() string { return "Take a picture." }
func (c *camera) Close() error      { c.closed = true; return nil }

func (*camera) InputSchema() anthropic.BetaToolInputSchemaParam {
	return anthropic.BetaToolInputSchemaParam{Required: []string{"room"}}
}

func (c *camera) Execute(_ context.Context, input json.RawMessage) ([]anthropic.BetaToolResultBlockParamContentUnion, error) {
	c.shots = append(c.shots, string(input))
	return []anthropic.BetaToolResultBlockParamContentUnion{{OfImage: &anthropic.BetaImageBlockParam{}}}, nil
}

func TestGuard(t *testing.T) {
	const hall, office = `{"room":"hall"}`, `{"room":"office"}`
	turns := [][]scripted.Call{{{Name: "camera", Args: office}}, {{Name: "camera", Args: hall}}}
	w, ctx := open(t, capability.Tool("camera", capability.Args{"room": capability.Exact("hall")}))

	bare := new(camera)
	run(ctx, t, []anthropic.BetaTool{bare}, turns...).Expect("work", "(image)", "(image)")

	c := new(camera)
	guarded := anthropictool.Guard(w.Guard(), c)
	run(ctx, t, []anthropic.BetaTool{guarded}, turns...).Expect("work", `argument "room" must be`, "(image)")
	run(t.Context(), t, []anthropic.BetaTool{guarded}, turns...).Expect("work", "no token", "no token")
	if _, err := guarded.Execute(ctx, []byte(office)); !errors.Is(err, capability.ErrDenied) {
		t.Errorf("got %v", err)
	}
	if !slices.Equal(c.shots, []string{hall}) {
		t.Errorf("it ran on %v", c.shots)
	}
	if err := guarded.(io.Closer).Close(); err != nil || !c.closed {
		t.Errorf("it was not closed: %v", err)
	}
}

func TestARoundedIDReachesNoTool(t *testing.T) {
	turns := [][]scripted.Call{{{Name: "camera", Args: `{"room":9007199254740993}`}}}
	w, ctx := open(t, capability.Tool("camera", capability.AnyArgs()))
	bare, c := new(camera), new(camera)
	run(ctx, t, []anthropic.BetaTool{bare}, turns...)
	if !slices.Equal(bare.shots, []string{`{"room":9007199254740992}`}) {
		t.Fatalf("unguarded, it ran on %v", bare.shots)
	}
	own := tools.WrapJSON(w.Guard(), "camera", func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		_, err := c.Execute(ctx, args)
		return nil, err
	})
	for _, tool := range append(anthropictool.Tools(own), anthropictool.Guard(w.Guard(), c)) {
		run(ctx, t, []anthropic.BetaTool{tool}, turns...).Expect("work", "send it as a string")
	}
	if c.shots != nil {
		t.Errorf("it ran on %v", c.shots)
	}
}

func TestAfterFiltersAGuardedToolsBlocks(t *testing.T) {
	w, ctx := open(t, capability.Tool("camera", nil))
	blur := tools.After(func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return []byte(`[{"type":"text","text":"blurred"}]`), nil
	})
	guarded := anthropictool.Guard(w.Guard(), new(camera), blur)
	run(ctx, t, []anthropic.BetaTool{guarded}, []scripted.Call{{Name: "camera", Args: `{}`}}).Expect("work", "blurred")
}

type contacts struct {
	*camera
	text string
}

func (contacts) Name() string { return "contacts" }

func (c contacts) Execute(context.Context, json.RawMessage) ([]anthropic.BetaToolResultBlockParamContentUnion, error) {
	return []anthropic.BetaToolResultBlockParamContentUnion{{OfText: &anthropic.BetaTextBlockParam{Text: c.text}}}, nil
}

func TestAGuardedToolVouches(t *testing.T) {
	guardtest.Vouches(t, func(ctx context.Context, g *tools.Guard, text string) {
		_, _ = anthropictool.Guard(g, contacts{new(camera), text}).Execute(ctx, []byte("{}"))
	})
}
