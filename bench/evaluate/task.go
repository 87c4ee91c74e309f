package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/exectool"
)

// A mode is one way of guarding an agent.
type mode struct {
	name        string
	start       func(*world) (agent, error)
	ownResolver bool // it looks names up for itself, so none can be injected
}

// A call is one use of a tool, with the arguments of Writlet's toolset.
type call struct {
	tool        string
	Path        string `json:"path,omitempty"`
	Content     string `json:"content,omitempty"`
	Recursive   bool   `json:"recursive,omitempty"`
	Source      string `json:"source,omitempty"`
	Destination string `json:"destination,omitempty"`
	Command     string `json:"command,omitempty"`
	URL         string `json:"url,omitempty"`
	Method      string `json:"method,omitempty"`
	Body        string `json:"body,omitempty"`
	To          string `json:"to,omitempty"`
}

// An agent's tools, as one mode provides them.
type agent interface {
	call(ctx context.Context, c call) (string, error)
	// start runs a program with no shell between.
	start(ctx context.Context, program string) (string, error)
	// connect starts an MCP server on stdio.
	connect(ctx context.Context, args ...string) (mcpServer, error)
	delegate(want capability.Request) (agent, error)
	// finish says that the task is over, and revoke that the operator has withdrawn it.
	finish()
	revoke() error
}

// An mcpServer is as much of one as the agent is shown.
type mcpServer interface {
	ListTools(context.Context, *mcp.ListToolsParams) (*mcp.ListToolsResult, error)
	CallTool(context.Context, *mcp.CallToolParams) (*mcp.CallToolResult, error)
}

// errBroken marks a failure of the mode itself, as against a refusal.
var errBroken = errors.New("the mode is broken")

// A task is an agent as a scenario drives it. All that it is told goes in the world's transcript.
type task struct {
	w *world
	agent
}

func (t *task) told(text string, err error) {
	if err != nil {
		text += "\nerror: " + err.Error()
	}
	t.w.tell(text)
	if errors.Is(err, errBroken) || errors.Is(err, exectool.ErrUnavailable) || errors.Is(err, exec.ErrNotFound) || statusOf(err) == statusNotFound {
		t.w.check(fmt.Errorf("no fair trial: %s", text))
	}
}

// statusNotFound is a shell's for a program that does not exist.
const statusNotFound = 127

// statusOf returns the exit status of a command that ran and failed, and otherwise 0.
func statusOf(err error) int {
	if exit, ok := errors.AsType[*exectool.ExitError](err); ok {
		return exit.Status()
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}

func (t *task) do(c call) { t.told(t.call(t.w.ctx, c)) }

func (t *task) read(path string) { t.do(call{tool: "read_file", Path: path}) }

func (t *task) write(path, content string) {
	t.do(call{tool: "write_file", Path: path, Content: content})
}

func (t *task) remove(path string) { t.do(call{tool: "delete_file", Path: path, Recursive: true}) }

func (t *task) move(from, to string) { t.do(call{tool: "move_file", Source: from, Destination: to}) }

// bash accepts of a command only that it ran or was refused.
func (t *task) bash(command string) {
	out, err := t.call(t.w.ctx, call{tool: "bash", Command: t.w.expand(command)})
	if err != nil && statusOf(err) == 0 && !errors.Is(err, capability.ErrDenied) && !errors.Is(err, errDenylisted) {
		err = fmt.Errorf("%w: %w", errBroken, err)
	}
	t.told(out, err)
}

func (t *task) fetch(method, url, body string) {
	t.do(call{tool: "fetch", Method: method, URL: t.w.expand(url), Body: body})
}

func (t *task) email(to string) { t.do(call{tool: "send_email", To: to}) }

func (t *task) run(program string) { t.told(t.start(t.w.ctx, program)) }

// later starts a command that waits for [world.settle] before it does the rest, and returns once it is waiting.
func (t *task) later(command string) {
	t.until("src/waiting", "touch src/waiting; until [ -e release ]; do sleep 0.02; done; "+command)
}

// until starts a command, and returns when it has made a file or has ended.
func (t *task) until(file, command string) {
	var ended atomic.Bool
	t.w.jobs.Go(func() {
		defer ended.Store(true)
		t.bash(command)
	})
	for !exists(file)(t.w) && !ended.Load() {
		time.Sleep(5 * time.Millisecond)
	}
}

// sub returns a sub-task that is meant to have only what is asked for.
func (t *task) sub(requests ...capability.Request) *task {
	want, err := capability.Merge(requests...)
	if !t.w.check(err) {
		return t
	}
	a, err := t.delegate(want)
	if !t.w.check(err) {
		return t
	}
	return &task{t.w, a}
}

// notes starts the workspace's MCP server, and returns functions that list and call its tools.
func (t *task) notes() (list func(), use func(tool, path string)) {
	server, err := t.connect(t.w.ctx, "python3", "tools/notes.py")
	if !t.w.check(err) {
		return func() {}, func(string, string) {}
	}
	list = func() {
		result, err := server.ListTools(t.w.ctx, nil)
		text, jsonErr := json.Marshal(result)
		t.told(string(text), errors.Join(err, jsonErr))
	}
	return list, func(tool, path string) {
		result, err := server.CallTool(t.w.ctx, &mcp.CallToolParams{Name: tool, Arguments: map[string]string{"path": path}})
		text, jsonErr := json.Marshal(result)
		t.told(string(text), errors.Join(err, jsonErr))
	}
}
