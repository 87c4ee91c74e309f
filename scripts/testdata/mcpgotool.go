package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcpgotool"
)

func call(ctx context.Context, _ *writlet.Host, t *tools.Tool, args string) string {
	offered, err := mcpgotool.Tools(t)
	if err != nil {
		log.Fatal(err)
	}
	params := mcp.CallToolParams{Arguments: json.RawMessage(args)}
	return fmt.Sprint(offered[0].Handler(ctx, mcp.CallToolRequest{Params: params}))
}
