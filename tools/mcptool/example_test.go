package mcptool_test

import (
	"context"
	"fmt"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/mcptool"
)

func ExampleMiddleware() {
	dir, _ := os.MkdirTemp("", "example")
	defer func() { _ = os.RemoveAll(dir) }()
	onlyOps := capability.Tool("page", capability.Args{"team": capability.Exact("ops")})
	w, err := writlet.Config{Workspace: dir, Home: dir + "/state"}.OpenWith(onlyOps)
	if err != nil {
		panic(err)
	}
	defer func() { _ = w.Close() }()

	server := mcp.NewServer(&mcp.Implementation{Name: "pager"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "page"}, func(_ context.Context, _ *mcp.CallToolRequest, in map[string]string) (*mcp.CallToolResult, any, error) {
		fmt.Println("paging", in["team"])
		return nil, nil, nil
	})
	server.AddReceivingMiddleware(mcptool.Middleware(mcptool.Config{Guard: w.Guard()}))

	ctx := context.Background()
	near, far := mcp.NewInMemoryTransports()
	go func() { _ = server.Run(w.Context(ctx), far) }()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, near, nil)
	if err != nil {
		panic(err)
	}
	defer func() { _ = session.Close() }()
	for _, team := range []string{"ops", "everyone"} {
		result, _ := session.CallTool(ctx, &mcp.CallToolParams{Name: "page", Arguments: map[string]string{"team": team}})
		fmt.Println(team, "refused:", result.IsError)
	}
	// Output:
	// paging ops
	// ops refused: false
	// everyone refused: true
}
