// Openai is a coding agent for any OpenAI-compatible endpoint, which delegates to
// sub-agents. It works in the current folder, and needs OPENAI_MODEL, with
// OPENAI_API_KEY or OPENAI_BASE_URL or both.
//
//	openai [-p policy.yaml] "make the tests pass"
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/openai/openai-go/v3"

	"github.com/writlet/writlet/examples/agents/internal/team"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/openaitool"
)

func main() { team.Main(loop(openai.NewClient(), os.Getenv("OPENAI_MODEL"))) }

func loop(client openai.Client, model string) team.Loop {
	return func(ctx context.Context, system, task string, with []*tools.Tool) (string, error) {
		if model == "" {
			return "", errors.New("set OPENAI_MODEL to a model that the endpoint serves")
		}
		set := openaitool.Set(with)
		params := openai.ChatCompletionNewParams{
			Model: model, Tools: set.ChatTools(ctx),
			Messages: []openai.ChatCompletionMessageParamUnion{openai.SystemMessage(system), openai.UserMessage(task)},
		}
		for range team.MaxTurns {
			reply, err := client.Chat.Completions.New(ctx, params)
			if err != nil {
				return "", err
			}
			if len(reply.Choices) == 0 {
				return "", errors.New("the endpoint gave no reply")
			}
			message := reply.Choices[0].Message
			if len(message.ToolCalls) == 0 {
				return message.Content, nil
			}
			params.Messages = append(append(params.Messages, message.ToParam()), results(ctx, set, message.ToolCalls)...)
		}
		return "", fmt.Errorf("the model had not finished after %d turns", team.MaxTurns)
	}
}

// results makes a turn's calls at once, so that sub-agents work side by side.
func results(ctx context.Context, set openaitool.Set, calls []openai.ChatCompletionMessageToolCallUnion) []openai.ChatCompletionMessageParamUnion {
	messages := make([]openai.ChatCompletionMessageParamUnion, len(calls))
	var wg sync.WaitGroup
	for i, call := range calls {
		wg.Go(func() { messages[i] = set.ChatResult(ctx, call) })
	}
	wg.Wait()
	return messages
}
