package openaitool

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/openai/openai-go/v3"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

// AgentTools is [Set.ChatTools] for the Agents API.
func (s Set) AgentTools(ctx context.Context) (defined []openai.AgentToolParamUnion) {
	for _, t := range s.usable(ctx) {
		defined = append(defined, openai.AgentToolParamUnion{OfParamFunction: &openai.AgentToolParamFunction{
			Name: t.Name(), Description: t.Description(), Parameters: parameters(t),
		}})
	}
	return defined
}

// AgentHandlers returns the ToolHandlers of an agent session. The SDK decodes
// their arguments' numbers as float64, so a call with an integer past 2^53 is refused.
func (s Set) AgentHandlers() map[string]openai.AgentToolHandler {
	handlers := map[string]openai.AgentToolHandler{}
	for _, t := range s {
		handlers[t.Name()] = func(ctx context.Context, arguments map[string]any) (any, error) {
			args, err := json.Marshal(arguments)
			if err != nil {
				return nil, err
			}
			if err := tools.CheckRounded(args); err != nil {
				return tools.Text(nil, err), nil
			}
			content := tools.ContentOf(s.call(ctx, t.Name(), args))
			if len(content.Images) == 0 {
				return content.Text, nil
			}
			return agentParts(content), nil
		}
	}
	return handlers
}

func agentParts(content tools.Content) []openai.InputContentParamUnion {
	parts := []openai.InputContentParamUnion{{OfParamInputText: &openai.InputContentParamInputText{Text: content.Text}}}
	for _, image := range content.Images {
		part := &openai.InputContentParamInputImage{ImageURL: dataURL(image)}
		parts = append(parts, openai.InputContentParamUnion{OfParamInputImage: part})
	}
	return parts
}

// GuardHandler returns handler, to run only when the token in a call's context
// allows name with those arguments. A denial comes back as text, since the SDK
// hides an error from the model. The handler's own results and errors are unchanged.
//
// The handler is gated, not confined: once it runs, it has this process's rights.
func GuardHandler(
	g *tools.Guard, name string, handler openai.AgentToolHandler, options ...tools.Option,
) openai.AgentToolHandler {
	options = append([]tools.Option{tools.VouchAt("")}, options...)
	return func(ctx context.Context, arguments map[string]any) (result any, err error) {
		args, err := json.Marshal(arguments)
		if err != nil {
			return nil, err
		}
		if err := tools.CheckRounded(args); err != nil {
			return tools.Text(nil, err), nil
		}
		var ran bool
		run := func(ctx context.Context, args json.RawMessage) (_ json.RawMessage, err error) {
			var checked map[string]any
			if err := json.Unmarshal(args, &checked); err != nil {
				return nil, err
			}
			ran = true
			if result, err = handler(ctx, checked); err != nil {
				return nil, err
			}
			return json.Marshal(result)
		}
		wrapped := tools.WrapJSON(g, name, run, options...)
		out, err := wrapped.Call(ctx, args)
		if err != nil && (!ran || errors.Is(err, capability.ErrDenied)) {
			return tools.Text(nil, err), nil
		}
		switch {
		case !wrapped.Filtered():
			return result, err
		case err != nil:
			return nil, err
		}
		return tools.Text(out, nil), nil
	}
}
