package main

import (
	"context"

	"github.com/openai/openai-go/v3"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/openaitool"
)

func call(ctx context.Context, _ *writlet.Host, t *tools.Tool, args string) string {
	var c openai.ChatCompletionMessageToolCallUnion
	c.ID, c.Type, c.Function.Name, c.Function.Arguments = "1", "function", t.Name(), args
	return openaitool.Set{t}.ChatResult(ctx, c).OfTool.Content.OfString.Value
}
