package fantasytool_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"charm.land/fantasy"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/fantasytool"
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

	own, err := fantasytool.Tools(w.Tools(ctx)...)
	if err != nil {
		log.Print(err)
		return
	}
	// An agent takes them with fantasy.WithTools, and its model makes the calls.
	for _, t := range own {
		if t.Info().Name == "glob" {
			response, _ := t.Run(ctx, fantasy.ToolCall{Input: `{"pattern": "*.mod"}`})
			fmt.Print(response.Content)
		}
	}
	// Output: go.mod
}
