package main

import (
	"context"
	"fmt"

	"github.com/cloudwego/eino/components/tool"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/einotool"
)

func call(ctx context.Context, _ *writlet.Host, t *tools.Tool, args string) string {
	return fmt.Sprint(einotool.Tools(t)[0].(tool.InvokableTool).InvokableRun(ctx, args))
}
