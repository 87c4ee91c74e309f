package main

import (
	"context"
	"fmt"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/anthropictool"
)

func call(ctx context.Context, _ *writlet.Host, t *tools.Tool, args string) string {
	blocks, err := anthropictool.Tools(t)[0].Execute(ctx, []byte(args))
	return fmt.Sprint(len(blocks), err)
}
