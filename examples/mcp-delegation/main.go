// Mcp-delegation has an orchestrator hand part of its authority to a worker in
// another process, which uses it over MCP. No secret passes between them: the
// worker makes its own key, and gets a token for it. The worker follows a script,
// so no model is needed.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
)

func main() {
	var err error
	if len(os.Args) == 3 && os.Args[1] == "worker" {
		err = work(context.Background(), os.Args[2], os.Stdin, os.Stdout)
	} else {
		err = inScratchFolder(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "mcp-delegation:", err)
		os.Exit(1)
	}
}

func inScratchFolder(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "writlet-mcp-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	return run(ctx, dir, os.Stdout)
}

func open(dir string) (*writlet.Host, error) {
	workspace := filepath.Join(dir, "work")
	if err := os.Mkdir(workspace, 0o755); err != nil {
		return nil, err
	}
	return writlet.Config{
		Workspace: workspace, Home: filepath.Join(dir, "state"), Audience: audience,
	}.OpenWith(capability.Write("."))
}
