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
//	for _, call := range message.ToolCalls {
//		params.Messages = append(params.Messages, set.ChatResult(ctx, call))
//	}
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
// can use is the one meant.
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

// ChatResult makes a call, and returns the message that answers it.
func (s Set) ChatResult(
	ctx context.Context, call openai.ChatCompletionMessageToolCallUnion,
) openai.ChatCompletionMessageParamUnion {
	return openai.ToolMessage(s.call(ctx, call.Function.Name, []byte(call.Function.Arguments)), call.ID)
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
	item := responses.ResponseInputItemParamOfFunctionCallOutput(s.call(ctx, call.Name, []byte(call.Arguments)))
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

func (s Set) call(ctx context.Context, name string, args []byte) string {
	t := s.find(ctx, name)
	if t == nil {
		return tools.Text(nil, fmt.Errorf("there is no tool named %.64q", name))
	}
	return tools.Text(t.Call(ctx, args))
}

func parameters(t *tools.Tool) map[string]any {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(t.Schema(), &members)                             // with no schema to show, any object will do
	schema := map[string]any{"type": "object", "properties": struct{}{}} // some endpoints insist on both
	for name, value := range members {
		schema[name] = value
	}
	return schema
}

// Guard makes a tool for a [Set] from a definition and a function that your loop
// already has. The definition's Strict is not carried over.
//
// The function is gated, not confined: once it runs, it has this process's rights.
func Guard(
	g *tools.Guard, def openai.FunctionDefinitionParam,
	fn func(ctx context.Context, arguments string) (string, error), options ...tools.Option,
) *tools.Tool {
	described := []tools.Option{tools.Describe(def.Description.Value)}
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
