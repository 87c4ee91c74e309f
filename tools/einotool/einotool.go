// Package einotool joins Writlet to Eino.
//
//   - A call is made under the token in the context that the graph or agent is given.
//   - A denial reaches the model as the call's text, since an error would end the run.
//
// [Tools] offers Writlet's tools, and [Middleware] gates all the others in a node:
//
//	own := w.Tools(ctx)
//	config := compose.ToolsNodeConfig{
//		Tools:               append(existing, einotool.Tools(own...)...),
//		ToolCallMiddlewares: []compose.ToolMiddleware{einotool.Middleware(w.Guard(), own, nil)},
//	}
package einotool

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/schema"
	"github.com/eino-contrib/jsonschema"

	"github.com/writlet/writlet/tools"
)

// Tools returns ts as Eino's tools. Each is a [tool.InvokableTool], whose
// failures are all text for the model.
func Tools(ts ...*tools.Tool) []tool.BaseTool {
	all := make([]tool.BaseTool, len(ts))
	for i, t := range ts {
		all[i] = offered{t}
	}
	return all
}

// EnhancedTools is [Tools] for a model that takes images from tools. Each is a
// [tool.EnhancedInvokableTool], whose result is in a message's UserInputMultiContent.
func EnhancedTools(ts ...*tools.Tool) []tool.BaseTool {
	all := make([]tool.BaseTool, len(ts))
	for i, t := range ts {
		all[i] = enhanced{offered{t}}
	}
	return all
}

type enhanced struct{ offered }

func (e enhanced) InvokableRun(
	ctx context.Context, arguments *schema.ToolArgument, _ ...tool.Option,
) (*schema.ToolResult, error) {
	return enhancedResult(e.tool.Call(ctx, []byte(arguments.Text))), nil
}

func enhancedResult(out json.RawMessage, err error) *schema.ToolResult {
	content := tools.ContentOf(out, err)
	parts := []schema.ToolOutputPart{{Type: schema.ToolPartTypeText, Text: content.Text}}
	for _, image := range content.Images {
		data := schema.MessagePartCommon{Base64Data: new(image.Base64()), MIMEType: image.MediaType}
		parts = append(parts, schema.ToolOutputPart{
			Type: schema.ToolPartTypeImage, Image: &schema.ToolOutputImage{MessagePartCommon: data},
		})
	}
	return &schema.ToolResult{Parts: parts}
}

type offered struct{ tool *tools.Tool }

func (o offered) Info(context.Context) (*schema.ToolInfo, error) {
	if err := o.tool.Offerable(); err != nil {
		return nil, err
	}
	flat, err := o.tool.FlatSchema() // Eino drops "definitions", and its models may drop "$defs"
	if err != nil {
		return nil, err
	}
	params := new(jsonschema.Schema)
	if err := json.Unmarshal(flat, params); err != nil {
		return nil, fmt.Errorf("the schema of %s: %w", o.tool.Name(), err)
	}
	return &schema.ToolInfo{
		Name:        o.tool.Name(),
		Desc:        o.tool.Description(),
		ParamsOneOf: schema.NewParamsOneOfByJSONSchema(params),
	}, nil
}

func (o offered) InvokableRun(ctx context.Context, arguments string, _ ...tool.Option) (string, error) {
	return tools.Text(o.tool.Call(ctx, []byte(arguments))), nil
}
