package anthropictool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/anthropictool"
)

// This needs ANTHROPIC_API_KEY.
func Example() {
	w, err := writlet.Open("") // the default policy
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = w.Close() }()
	ctx := w.Context(context.Background())

	client := anthropic.NewClient()
	reply, err := client.Beta.Messages.NewToolRunner(anthropictool.Tools(w.Tools(ctx)...), anthropic.BetaToolRunnerParams{
		BetaMessageNewParams: anthropic.BetaMessageNewParams{
			Model: anthropic.ModelClaudeSonnet5_5, MaxTokens: 8192,
			Messages: []anthropic.BetaMessageParam{anthropic.NewBetaUserMessage(anthropic.NewBetaTextBlock("Make the tests pass."))},
		},
	}).RunToCompletion(ctx)
	fmt.Println(reply, err)
}

// A runner calls the tools like this when its model asks.
func ExampleTools() {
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

	for _, tool := range anthropictool.Tools(w.Tools(ctx)...) {
		if tool.Name() != "glob" {
			continue
		}
		if result, err := tool.Execute(ctx, json.RawMessage(`{"pattern": "*.mod"}`)); err == nil {
			fmt.Print(result[0].OfText.Text)
		}
	}
	// Output: go.mod
}
