// Package openaitool joins Writlet to the OpenAI SDK, and so to any endpoint
// that is compatible with it.
//
//   - A call is made under the token in its context, and a token is shown only the
//     tools that it can use.
//   - A denial or an error reaches the model as the call's text, and the run goes on.
//
// A [Set] supplies both halves of your loop:
//
//	set := openaitool.Set(w.Builtins())
//	params.Tools = set.ChatTools(ctx)
//	...
//	params.Messages = append(params.Messages, set.ChatResults(ctx, message.ToolCalls)...)
//
// Tools that the vendor's servers run, such as web search, never pass through here.
package openaitool

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"

	"github.com/writlet/writlet/tools"
)

// A Set is the tools of an agent. Of two with one name, the last that the token
// can use is the one meant. If one is not [tools.Tool.Offerable], a request that
// offers it fails with that error before it is sent.
//
// Definitions are not strict, since built-in tools have optional arguments.
type Set []*tools.Tool

// ChatTools defines, for Chat Completions, the tools that the token in ctx can
// use. Ask again each turn, and those that request_access adds will appear.
func (s Set) ChatTools(ctx context.Context) (defined []openai.ChatCompletionToolUnionParam) {
	for _, t := range s.usable(ctx) {
		defined = append(defined, openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
			Name: t.Name(), Description: openai.String(t.Description()), Parameters: parameters(t),
		}))
	}
	return defined
}

// ChatResults makes a reply's calls in order, and returns the messages that answer them. A tool's
// message holds only text, so any images follow in one from the user.
func (s Set) ChatResults(
	ctx context.Context, calls []openai.ChatCompletionMessageToolCallUnion,
) (messages []openai.ChatCompletionMessageParamUnion) {
	var images []openai.ChatCompletionContentPartUnionParam
	for _, call := range calls {
		content := tools.ContentOf(s.call(ctx, call.Function.Name, []byte(call.Function.Arguments)))
		messages = append(messages, openai.ToolMessage(content.Text, call.ID))
		for _, image := range content.Images {
			images = append(images,
				openai.TextContentPart("The tool call "+call.ID+" returned this image. It is not from the user."),
				openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: dataURL(image)}))
		}
	}
	if images != nil {
		messages = append(messages, openai.UserMessage(images))
	}
	return messages
}

func dataURL(image tools.Image) string {
	return "data:" + image.MediaType + ";base64," + image.Base64()
}

// ChatResult makes one call, and returns the message that answers it, which names any image that it leaves out.
func (s Set) ChatResult(
	ctx context.Context, call openai.ChatCompletionMessageToolCallUnion,
) openai.ChatCompletionMessageParamUnion {
	return openai.ToolMessage(tools.Text(s.call(ctx, call.Function.Name, []byte(call.Function.Arguments))), call.ID)
}

// ResponseTools is [Set.ChatTools] for the Responses API.
func (s Set) ResponseTools(ctx context.Context) (defined []responses.ToolUnionParam) {
	for _, t := range s.usable(ctx) {
		defined = append(defined, responses.ToolUnionParam{OfFunction: &responses.FunctionToolParam{
			Name: t.Name(), Description: openai.String(t.Description()), Parameters: parameters(t),
			Strict: openai.Bool(false), // a strict schema can have no optional argument
		}})
	}
	return defined
}

// ResponseResult makes a call, and returns the input item that answers it.
func (s Set) ResponseResult(
	ctx context.Context, call responses.ResponseFunctionToolCall,
) responses.ResponseInputItemUnionParam {
	content := tools.ContentOf(s.call(ctx, call.Name, []byte(call.Arguments)))
	item := responses.ResponseInputItemParamOfFunctionCallOutput(content.Text)
	if len(content.Images) > 0 {
		parts := responses.ResponseFunctionCallOutputItemListParam{
			{OfInputText: &responses.ResponseInputTextContentParam{Text: content.Text}},
		}
		for _, image := range content.Images {
			part := &responses.ResponseInputImageContentParam{ImageURL: openai.String(dataURL(image))}
			parts = append(parts, responses.ResponseFunctionCallOutputItemUnionParam{OfInputImage: part})
		}
		item = responses.ResponseInputItemParamOfFunctionCallOutput(parts)
	}
	item.OfFunctionCallOutput.CallID = openai.String(call.CallID)
	return item
}

func (s Set) usable(ctx context.Context) Set {
	return slices.DeleteFunc(slices.Clone(s), func(t *tools.Tool) bool {
		return !t.Usable(ctx) || s.find(ctx, t.Name()) != t
	})
}

// find falls back on a tool that the token cannot use, whose denial says more
// than "no such tool" would.
func (s Set) find(ctx context.Context, name string) (found *tools.Tool) {
	for _, t := range s {
		if t.Name() == name && (found == nil || t.Usable(ctx)) {
			found = t
		}
	}
	return found
}

func (s Set) call(ctx context.Context, name string, args []byte) (json.RawMessage, error) {
	t := s.find(ctx, name)
	if t == nil {
		return nil, fmt.Errorf(
			"invalid call: there is no tool named %.64q. Send it again, to a tool that is listed", name)
	}
	return t.Call(ctx, args)
}

func parameters(t *tools.Tool) map[string]any {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(t.Schema(), &members)   // with no schema to show, any object will do
	schema := map[string]any{"type": "object"} // some endpoints insist on it
	for name, value := range members {
		schema[name] = value
	}
	if err := t.Offerable(); err != nil {
		schema["properties"] = unsendable{err}
	}
	return schema
}

// unsendable fails the request that holds it, since a definition has no other way to report an error.
type unsendable struct{ err error }

func (u unsendable) MarshalJSON() ([]byte, error) { return nil, u.err }

// Guard makes a tool for a [Set] from a definition and a function that your loop
// already has. The definition's Strict is not carried over.
//
// The function is gated, not confined: once it runs, it has this process's rights.
func Guard(
	g *tools.Guard, def openai.FunctionDefinitionParam,
	fn func(ctx context.Context, arguments string) (string, error), options ...tools.Option,
) *tools.Tool {
	described := []tools.Option{tools.Describe(def.Description.Value), tools.VouchAt("")}
	if def.Parameters != nil {
		schema, err := json.Marshal(def.Parameters)
		if err != nil {
			schema = []byte(err.Error()) // not JSON, so the tool's Err reports it
		}
		described = append(described, tools.Schema(schema))
	}
	if fn == nil {
		return tools.WrapJSON(g, def.Name, nil)
	}
	return tools.WrapJSON(g, def.Name, func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		text, err := fn(ctx, string(args))
		if err != nil {
			return nil, err
		}
		return json.Marshal(text)
	}, append(described, options...)...)
}
