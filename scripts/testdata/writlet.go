package main

import (
	"context"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/tools"
)

func call(ctx context.Context, _ *writlet.Host, t *tools.Tool, args string) string {
	return tools.Text(t.Call(ctx, []byte(args)))
}
