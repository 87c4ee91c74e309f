package mcpgotool_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/mcpgotool"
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

	own, err := mcpgotool.Tools(w.Tools(ctx)...)
	if err != nil {
		log.Print(err)
		return
	}
	s := server.NewMCPServer("files", "1")
	s.AddTools(own...)

	// To serve a client: server.ServeStdio(s, server.WithStdioContextFunc(w.Context))
	params := mcp.CallToolParams{Arguments: map[string]any{"pattern": "*.mod"}}
	if result, err := s.GetTool("glob").Handler(ctx, mcp.CallToolRequest{Params: params}); err == nil {
		fmt.Print(mcp.GetTextFromContent(result.Content[0]))
	}
	// Output: go.mod
}
