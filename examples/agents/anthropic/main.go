// Anthropic is a coding agent on the Anthropic SDK's tool runner, which delegates
// to sub-agents. It works in the current folder, and needs ANTHROPIC_API_KEY.
//
//	anthropic [-p policy.yaml] "make the tests pass"
//
// ANTHROPIC_MODEL names another model.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/writlet/writlet/examples/agents/internal/team"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/anthropictool"
)

func main() {
	team.Main(loop(anthropic.NewClient(), cmp.Or(os.Getenv("ANTHROPIC_MODEL"), anthropic.ModelClaudeSonnet5_5)))
}

func loop(client anthropic.Client, model anthropic.Model) team.Loop {
	return func(ctx context.Context, system, task string, with []*tools.Tool) (report string, err error) {
		params := anthropic.BetaToolRunnerParams{MaxIterations: team.MaxTurns}
		params.Model, params.MaxTokens = model, 16_000
		params.System = []anthropic.BetaTextBlockParam{{Text: system}}
		params.Messages = []anthropic.BetaMessageParam{anthropic.NewBetaUserMessage(anthropic.NewBetaTextBlock(task))}

		last, err := client.Beta.Messages.NewToolRunner(anthropictool.Tools(with...), params).RunToCompletion(ctx)
		if err != nil {
			return "", err
		}
		if last.StopReason != anthropic.BetaStopReasonEndTurn {
			return "", fmt.Errorf("the model stopped before it had finished: %s", last.StopReason)
		}
		for _, block := range last.Content {
			report += block.Text
		}
		return report, nil
	}
}
