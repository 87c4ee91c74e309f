package anthropictool_test

import (
	"context"
	"fmt"
	"log"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/writlet/writlet"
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
