// Package team is what the two coding agents share: a lead that hands work to
// sub-agents, each under a token for its own folders.
package team

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
)

// A Loop has a model work on a task with some tools, and returns its last words.
type Loop func(ctx context.Context, system, task string, with []*tools.Tool) (string, error)

// MaxTurns ends an agent that never finishes.
const MaxTurns = 100

const (
	workerPrompt = "You are a coding agent. Read before you edit, test what you change, and end with a short report."
	leadPrompt   = workerPrompt + " Give parts of the work that do not depend on each other to sub-agents, with the delegate tool."
)

// Main runs the task on the command line in the current folder.
func Main(loop Loop) {
	policy := flag.String("p", "", "a policy `file`, in place of: write this folder, run any program, no network")
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "give the task as one argument, after any flags")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	report, err := Run(ctx, writlet.Config{Policy: *policy, Approve: tools.Prompt(os.Stdin, os.Stderr)}, loop, flag.Arg(0))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(report)
}

// Run has a lead agent do a task. With no policy, it may write the workspace, run
// any program and delegate.
func Run(ctx context.Context, config writlet.Config, loop Loop, task string) (report string, err error) {
	var w *writlet.Host
	if config.Policy == "" {
		w, err = config.OpenWith(capability.Write("."), capability.Exec(), capability.Tool("delegate", nil))
	} else {
		w, err = config.Open()
	}
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, w.Close()) }()

	ctx = w.Context(ctx)
	with := w.Tools(ctx)
	if delegate := delegateTool(w, loop); delegate.Usable(ctx) {
		with = append(with, delegate)
	}
	return loop(ctx, leadPrompt, task, with)
}

type assignment struct {
	Task  string   `json:"task" jsonschema:"All that the sub-agent needs to know. It sees nothing of this conversation."`
	Write []string `json:"write,omitempty" jsonschema:"The folders that it may change. It can read the whole workspace."`
	Run   bool     `json:"run,omitempty" jsonschema:"Set it if the sub-agent needs to run commands, such as tests."`
}

// delegateTool lets the model choose a sub-agent's authority. That is safe, since
// a request for more than the lead has is refused.
func delegateTool(w *writlet.Host, loop Loop) *tools.Tool {
	return tools.Wrap(w.Guard(), "delegate", func(ctx context.Context, a assignment) (string, error) {
		ctx, done, err := w.Delegate(ctx, fmt.Sprintf("%.60s", a.Task), capability.Read("."), capability.Write(a.Write...), capability.Request{Exec: a.Run})
		if err != nil {
			return "", err
		}
		defer done() // ends the sub-agent's authority, and any process that it left
		return loop(ctx, workerPrompt, a.Task, w.Tools(ctx))
	}, tools.Describe("Have a sub-agent do a task, and get its report. Several can work at once.")).Tool
}
