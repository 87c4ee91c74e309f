// Package fantasytool joins Writlet to the agents of charm.land/fantasy.
//
//   - A call is made under the token in the context that the agent is given.
//   - A denial reaches the model as an error result, and the run goes on.
//
// [Tools] offers Writlet's tools, and [Guard] gates one that you already have:
//
//	own, err := fantasytool.Tools(w.Tools(ctx)...)
//	all := append(own, fantasytool.Guard(w.Guard(), sendEmail))
//	agent := fantasy.NewAgent(model, fantasy.WithTools(all...), fantasytool.NoRepair())
//
// Tools that a provider defines or runs never pass through here.
package fantasytool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"charm.land/fantasy"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

// Tools returns ts as an agent's tools. Those that only read may run in parallel.
func Tools(ts ...*tools.Tool) ([]fantasy.AgentTool, error) {
	all := make([]fantasy.AgentTool, len(ts))
	for i, t := range ts {
		if err := t.Offerable(); err != nil {
			return nil, err
		}
		flat, err := t.FlatSchema() // an agent passes on only the properties, and which are required
		if err != nil {
			return nil, err
		}
		o := &offered{tool: t, schema: flat}
		if _, err := o.parameters(); err != nil {
			return nil, fmt.Errorf("the schema of %q: %w", t.Name(), err)
		}
		all[i] = o
	}
	return all, nil
}

// NoRepair has an agent tell the model of arguments that are not JSON. Without it the agent
// completes those that were cut short, and so would write half of a file and report success.
func NoRepair() fantasy.AgentOption {
	refuse := func(_ context.Context, o fantasy.ToolCallRepairOptions) (*fantasy.ToolCallContent, error) {
		return nil, o.ValidationError
	}
	return fantasy.WithRepairToolCall(refuse)
}

type offered struct {
	tool    *tools.Tool
	schema  json.RawMessage
	options fantasy.ProviderOptions
}

type parameters struct {
	Properties map[string]any `json:"properties"`
	Required   []string       `json:"required"`
}

// parameters makes new maps each time, since an agent changes those that it gets.
func (o *offered) parameters() (parameters, error) {
	p := parameters{Required: []string{}}
	err := json.Unmarshal(o.schema, &p)
	return p, err
}

func (o *offered) Info() fantasy.ToolInfo {
	p, _ := o.parameters() // Tools has tried it
	return fantasy.ToolInfo{
		Name: o.tool.Name(), Description: o.tool.Description(),
		Parameters: p.Properties, Required: p.Required, Parallel: o.tool.ReadOnly(),
	}
}

func (o *offered) ProviderOptions() fantasy.ProviderOptions           { return o.options }
func (o *offered) SetProviderOptions(options fantasy.ProviderOptions) { o.options = options }

func (o *offered) Run(ctx context.Context, call fantasy.ToolCall) (fantasy.ToolResponse, error) {
	out, err := o.tool.Call(ctx, []byte(call.Input))
	content := tools.ContentOf(out, err)
	response := fantasy.NewTextResponse(content.Text)
	if len(content.Images) > 0 {
		response = fantasy.NewImageResponse(content.Images[0].Data, content.Images[0].MediaType)
		response.Content = content.Text
	}
	if more := len(content.Images) - 1; more > 0 {
		response.Content += fmt.Sprintf("\n[%d more images are left out, as only one can be shown here.]", more)
	}
	response.IsError = err != nil
	return response, nil
}

// Guard returns t, to run only when the token in a call's context allows its name with
// those arguments. Its definition, its responses and its own errors are unchanged.
//
// The tool is gated, not confined: once it runs, it has this process's rights.
func Guard(g *tools.Guard, t fantasy.AgentTool, options ...tools.Option) fantasy.AgentTool {
	// The schema tells the guard which arguments are known. It can do without.
	schema, _ := json.Marshal(parameters{Properties: t.Info().Parameters})
	return guarded{t, g, slices.Concat([]tools.Option{tools.Schema(schema), tools.VouchAt("content")}, options)}
}

type guarded struct {
	fantasy.AgentTool
	guard   *tools.Guard
	options []tools.Option
}

// errReported has the log say that a tool failed, without repeating its output.
var errReported = errors.New("the tool reported an error")

func (t guarded) Run(ctx context.Context, call fantasy.ToolCall) (response fantasy.ToolResponse, _ error) {
	var ran bool
	run := func(ctx context.Context, checked json.RawMessage) (out json.RawMessage, err error) {
		ran = true
		call.Input = string(checked)
		if response, err = t.AgentTool.Run(ctx, call); err != nil {
			return nil, err
		}
		if out, err = json.Marshal(response); err == nil && response.IsError {
			err = errReported
		}
		return out, err
	}
	wrapped := tools.WrapJSON(t.guard, t.Info().Name, run, t.options...)
	out, err := wrapped.Call(ctx, []byte(call.Input))
	if errors.Is(err, errReported) {
		err = nil
	}
	if err != nil && (!ran || errors.Is(err, capability.ErrDenied)) {
		return fantasy.NewTextErrorResponse(tools.Text(nil, err)), nil
	}
	if wrapped.Filtered() {
		response = fantasy.ToolResponse{}
		if err == nil {
			err = json.Unmarshal(out, &response)
		}
	}
	return response, err
}
