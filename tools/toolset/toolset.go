// Package toolset gives a model the tools of a coding agent: files, search, a
// shell and the web, each held to the token in its call's context.
//
//   - A tool acts only through packages fstool, exectool and nettool, so all that
//     they promise holds here.
//   - Output is capped, says when it was cut, and is never held whole in memory.
//   - A call that is refused costs no budget.
//   - File content, edit strings, bodies, header values and URL queries are
//     never logged in clear. Paths, patterns and commands are.
//
// Most programs get these tools from the root package:
//
//	for _, t := range w.Tools(ctx) {
//		register(t.Name(), t.Description(), t.Schema())
//	}
//	reply := tools.Text(t.Call(ctx, argsJSON))
package toolset

import (
	"context"
	"encoding/json"

	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/fstool"
	"github.com/writlet/writlet/tools/internal/spec"
	"github.com/writlet/writlet/tools/nettool"
)

// maxOutput is about how many bytes one call returns.
const maxOutput = 30_000

type set struct {
	guard     *tools.Guard
	files     *fstool.Files
	runner    *exectool.Runner
	transport *nettool.Transport
}

// New returns every built-in tool. All four arguments are required, and the last
// three must have been made for guard. Each tool's result is a JSON string.
func New(guard *tools.Guard, files *fstool.Files, runner *exectool.Runner, transport *nettool.Transport) []*tools.Tool {
	if files == nil || runner == nil || transport == nil {
		guard = nil // each tool then fails with a message, not a panic
	}
	s := &set{guard, files, runner, transport}
	return []*tools.Tool{
		s.readFileTool(), s.listDirTool(), s.globTool(), s.grepTool(),
		s.writeFileTool(), s.editFileTool(), s.moveFileTool(), s.deleteFileTool(),
		s.bashTool(), s.jobOutputTool(), s.jobKillTool(),
		s.fetchTool(), s.permissionsTool(), s.requestAccessTool(),
	}
}

// define makes a built-in from what it does, and a check of its effects that
// does nothing.
func define[In any](s *set, name, description string, do func(context.Context, In) (string, error), check func(context.Context, In) error, options ...tools.Option) *tools.Tool {
	builtin := func(t *spec.Tool) {
		t.Builtin = func(ctx context.Context, args []byte) error {
			var in In
			if err := json.Unmarshal(args, &in); err != nil || check == nil {
				return err
			}
			return check(ctx, in)
		}
	}
	return tools.Wrap(s.guard, name, do, append(options, tools.Describe(description), builtin)...).Tool
}
