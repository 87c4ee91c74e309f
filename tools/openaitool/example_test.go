package openaitool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/openai/openai-go/v3"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/openaitool"
)

// This needs OPENAI_API_KEY and OPENAI_MODEL.
func Example() {
	w, err := writlet.Open("") // the default policy
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = w.Close() }()
	ctx, set := w.Context(context.Background()), openaitool.Set(w.Builtins())

	client := openai.NewClient()
	params := openai.ChatCompletionNewParams{
		Model: os.Getenv("OPENAI_MODEL"), Tools: set.ChatTools(ctx),
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Make the tests pass.")},
	}
	for {
		reply, err := client.Chat.Completions.New(ctx, params)
		if err != nil || len(reply.Choices[0].Message.ToolCalls) == 0 {
			fmt.Println(reply, err)
			return
		}
		params.Messages = append(params.Messages, reply.Choices[0].Message.ToParam())
		for _, call := range reply.Choices[0].Message.ToolCalls {
			params.Messages = append(params.Messages, set.ChatResult(ctx, call))
		}
	}
}

func ExampleSet_ChatResult() {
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

	var call openai.ChatCompletionMessageToolCallUnion // as a model would send it
	err = json.Unmarshal([]byte(`{"id": "1", "type": "function", "function": {"name": "glob", "arguments": "{\"pattern\": \"*.mod\"}"}}`), &call)
	if err == nil {
		fmt.Print(openaitool.Set(w.Builtins()).ChatResult(ctx, call).OfTool.Content.OfString.Value)
	}
	// Output: go.mod
}
