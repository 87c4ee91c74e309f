package einotool_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/einotool"
)

func Example() {
	home, err := os.MkdirTemp("", "writlet")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(home) }()
	w, err := writlet.Config{Home: home}.OpenWith(capability.Read("."))
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = w.Close() }()
	ctx := w.Context(context.Background())

	// An agent takes the same config, and its model makes the calls.
	node, err := compose.NewToolNode(ctx, &compose.ToolsNodeConfig{Tools: einotool.Tools(w.Tools(ctx)...)})
	if err != nil {
		log.Print(err)
		return
	}
	results, err := node.Invoke(ctx, schema.AssistantMessage("", []schema.ToolCall{
		{ID: "1", Function: schema.FunctionCall{Name: "glob", Arguments: `{"pattern": "*.mod"}`}},
	}))
	if err == nil {
		fmt.Print(results[0].Content)
	}
	// Output: go.mod
}
