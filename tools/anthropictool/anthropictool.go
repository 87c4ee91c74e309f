// Package anthropictool joins Writlet to the tool runner of the Anthropic SDK.
//
//   - A call is made under the token in the context that the runner is given.
//   - A denial reaches the model as an error result, and the run goes on.
//
// [Tools] offers Writlet's tools, and [Guard] gates one that you already have:
//
//	all := append(anthropictool.Tools(w.Tools(ctx)...), anthropictool.Guard(w.Guard(), sendEmail))
//	reply, err := client.Beta.Messages.NewToolRunner(all, params).RunToCompletion(ctx)
//
// Tools that the vendor's servers run, such as web search, never pass through here.
package anthropictool

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/writlet/writlet/tools"
)

type blocks = []anthropic.BetaToolResultBlockParamContentUnion

// Tools returns ts in the form that a tool runner takes. If one is not [tools.Tool.Offerable],
// a request that offers it fails with that error before it is sent.
func Tools(ts ...*tools.Tool) []anthropic.BetaTool {
	all := make([]anthropic.BetaTool, len(ts))
	for i, t := range ts {
		all[i] = offered{t}
	}
	return all
}

type offered struct{ *tools.Tool }

func (t offered) InputSchema() (schema anthropic.BetaToolInputSchemaParam) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(t.Schema(), &members) // with no schema to show, any object will do
	schema.Properties = struct{}{}
	schema.ExtraFields = map[string]any{}
	for name, value := range members {
		switch name {
		case "type":
		case "properties":
			schema.Properties = value
		case "required":
			_ = json.Unmarshal(value, &schema.Required) // likewise
		default:
			schema.ExtraFields[name] = value
		}
	}
	if err := t.Offerable(); err != nil {
		schema.Properties = unsendable{err}
	}
	return schema
}

// unsendable fails the request that holds it, since a definition has no other way to report an error.
type unsendable struct{ err error }

func (u unsendable) MarshalJSON() ([]byte, error) { return nil, u.err }

func (t offered) Execute(ctx context.Context, input json.RawMessage) (blocks, error) {
	if err := tools.CheckRounded(input); err != nil {
		return nil, err
	}
	out, err := t.Call(ctx, input)
	if err != nil {
		return nil, forModel{err}
	}
	content := tools.ContentOf(out, nil)
	result := blocks{{OfText: &anthropic.BetaTextBlockParam{Text: content.Text}}}
	for _, image := range content.Images {
		source := anthropic.BetaImageBlockParamSourceUnion{OfBase64: &anthropic.BetaBase64ImageSourceParam{
			Data: image.Base64(), MediaType: anthropic.BetaBase64ImageSourceMediaType(image.MediaType),
		}}
		result = append(result, blocks{{OfImage: &anthropic.BetaImageBlockParam{Source: source}}}...)
	}
	return result, nil
}

// Guard returns t, to run only when the token in a call's context allows its
// name with those arguments. Its definition and results are unchanged, images
// included, and if t is an [io.Closer], closing the result closes it.
//
// The tool is gated, not confined: once it runs, it has this process's rights.
func Guard(g *tools.Guard, t anthropic.BetaTool, options ...tools.Option) anthropic.BetaTool {
	// The schema tells the guard which arguments are known. It can do without.
	schema, _ := json.Marshal(t.InputSchema())
	return &guarded{t, g, slices.Concat([]tools.Option{tools.Schema(schema), tools.VouchAt("text")}, options)}
}

type guarded struct {
	anthropic.BetaTool
	guard   *tools.Guard
	options []tools.Option
}

func (t *guarded) Execute(ctx context.Context, input json.RawMessage) (result blocks, err error) {
	if err := tools.CheckRounded(input); err != nil {
		return nil, err
	}
	run := func(ctx context.Context, checked json.RawMessage) (_ json.RawMessage, err error) {
		if result, err = t.BetaTool.Execute(ctx, checked); err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}
	wrapped := tools.WrapJSON(t.guard, t.Name(), run, t.options...)
	out, err := wrapped.Call(ctx, input)
	if err == nil && wrapped.Filtered() {
		result = nil
		err = json.Unmarshal(out, &result)
	}
	if err != nil {
		return nil, forModel{err}
	}
	return result, nil
}

func (t *guarded) Close() error {
	if closer, ok := t.BetaTool.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// forModel has the text that the runner sends, after its own "Error: ".
type forModel struct{ err error }

func (e forModel) Error() string { return strings.TrimPrefix(tools.Text(nil, e.err), "error: ") }
func (e forModel) Unwrap() error { return e.err }
