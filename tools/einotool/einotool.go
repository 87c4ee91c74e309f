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

type offered struct{ tool *tools.Tool }

func (o offered) Info(context.Context) (*schema.ToolInfo, error) {
	if err := o.tool.Err(); err != nil {
		return nil, err
	}
	params := new(jsonschema.Schema)
	if err := json.Unmarshal(o.tool.Schema(), params); err != nil {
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
