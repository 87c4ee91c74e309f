package main

import (
	"context"
	"fmt"
	"log"

	"charm.land/fantasy"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/fantasytool"
)

func call(ctx context.Context, _ *writlet.Host, t *tools.Tool, args string) string {
	offered, err := fantasytool.Tools(t)
	if err != nil {
		log.Fatal(err)
	}
	return fmt.Sprint(offered[0].Run(ctx, fantasy.ToolCall{Input: args}))
}
