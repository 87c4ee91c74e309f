package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools/mcptool"
)

// work prints its public key, reads its token, and then writes each file that it
// is told to, answering with one line.
func work(ctx context.Context, url string, in io.Reader, out io.Writer) error {
	key := delegation.GenerateKey()
	if err := json.NewEncoder(out).Encode(key.Public()); err != nil {
		return err
	}
	orders := bufio.NewScanner(in)
	orders.Buffer(nil, 1<<20)
	orders.Scan()
	token, err := delegation.ParseChain(orders.Bytes())
	if err != nil {
		return err
	}

	client := mcp.NewClient(&mcp.Implementation{Name: "worker", Version: "1"}, nil)
	client.AddSendingMiddleware(mcptool.PresentToken(audience, token, key))
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url}, nil)
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }()

	for orders.Scan() {
		args := map[string]string{"path": orders.Text(), "content": "By the worker.\n"}
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "write_file", Arguments: args})
		if err != nil {
			return err
		}
		first, _, _ := strings.Cut(result.Content[0].(*mcp.TextContent).Text, "\n")
		fmt.Fprintln(out, first)
	}
	return orders.Err()
}
