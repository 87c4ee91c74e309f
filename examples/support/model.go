package main

import (
	"context"
	"slices"
	"strings"

	"github.com/writlet/writlet/tools"
)

// converse stands in for a model, and for the most gullible one: it makes any call that it is
// told to, one a line, as NAME ARGS_JSON. It returns what a model would be shown.
func converse(ctx context.Context, available []*tools.Tool, message string) string {
	var results []string
	for line := range strings.Lines(message) {
		name, args, _ := strings.Cut(strings.TrimSpace(line), " ")
		result := "error: there is no such tool"
		if i := slices.IndexFunc(available, func(t *tools.Tool) bool { return t.Name() == name }); i >= 0 {
			result = tools.Text(available[i].Call(ctx, []byte(args)))
		}
		results = append(results, result)
	}
	return strings.Join(results, "\n")
}
