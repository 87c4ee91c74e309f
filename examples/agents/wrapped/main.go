// Wrapped puts a token in front of a toolset that knows nothing of Writlet: the
// Anthropic SDK's own, whose bash is unrestricted. It works in the current
// folder, and needs ANTHROPIC_API_KEY.
//
//	wrapped "tidy the wording in docs"
//
// Wrapping gates a tool and does not confine it, so this bash is held to a list
// of whole commands. To let a model run what it likes, give it Writlet's bash.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/tools/agenttoolset"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/anthropictool"
)

// policy leaves out glob and grep: a declared path is checked, and what lies
// beneath it is not, so they would show denied files.
var policy = []capability.Request{
	capability.Read("."), capability.Edit("docs/"),
	capability.Tool("read", nil), capability.Tool("write", nil), capability.Tool("edit", nil),
	capability.Tool("bash", capability.Args{"command": capability.OneOf("date", "ls", "ls docs")}),
}

// options say what each tool does with its path, and what to keep out of the log.
var options = map[string][]tools.Option{
	"read":  {tools.PathArg("file_path", capability.EffectRead)},
	"write": {tools.PathArg("file_path", capability.EffectWrite), tools.Bulky("content")},
	// Its errors may quote the text, which Sensitive keeps out of the log as well.
	"edit": {tools.PathArg("file_path", capability.EffectRead, capability.EffectWrite), tools.Sensitive("old_string", "new_string")},
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give the task as one argument")
	}
	report, err := run(context.Background(), writlet.Config{}, anthropic.NewClient(), os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report)
}

func run(ctx context.Context, config writlet.Config, client anthropic.Client, task string) (report string, err error) {
	w, err := config.OpenWith(policy...)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, w.Close()) }()

	toolset := agenttoolset.BetaAgentToolset20260401(&agenttoolset.AgentToolContext{Workdir: w.Guard().Workspace()})
	for i, t := range toolset {
		toolset[i] = anthropictool.Guard(w.Guard(), t, options[t.Name()]...)
	}
	return agent(w.Context(ctx), client, toolset, task)
}

// agent is the program as it was before Writlet.
func agent(ctx context.Context, client anthropic.Client, toolset []anthropic.BetaTool, task string) (report string, err error) {
	defer agenttoolset.CloseAll(toolset)
	params := anthropic.BetaToolRunnerParams{MaxIterations: 50}
	params.Model, params.MaxTokens = anthropic.ModelClaudeSonnet5_5, 16_000
	params.Messages = []anthropic.BetaMessageParam{anthropic.NewBetaUserMessage(anthropic.NewBetaTextBlock(task))}
	last, err := client.Beta.Messages.NewToolRunner(toolset, params).RunToCompletion(ctx)
	if err != nil {
		return "", err
	}
	for _, block := range last.Content {
		report += block.Text
	}
	return report, nil
}
