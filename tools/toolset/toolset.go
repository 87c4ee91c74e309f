// Package toolset gives a model the tools of a coding agent: files, search, a
// shell and the web, each held to the token in its call's context.
//
//   - A tool acts only through packages fstool, exectool and nettool, so all that
//     they promise holds here.
//   - Output is capped, says when it was cut, and is never held whole in memory.
//   - A call that is refused costs no budget.
//   - File content, edit strings, bodies, header values and URL queries are
//     never logged in clear. Paths and patterns are, and so are commands, less
//     their credentials.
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

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/stage"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/fstool"
	"github.com/writlet/writlet/tools/internal/spec"
	"github.com/writlet/writlet/tools/nettool"
	"github.com/writlet/writlet/tools/staged"
)

// maxOutput is about how many bytes one call returns.
const maxOutput = 30_000

type set struct {
	guard     *tools.Guard
	files     *fstool.Files
	tree      disk.Tree // what files shows, for looks that no model is shown
	runner    *exectool.Runner
	transport *nettool.Transport
}

// New returns every built-in tool. The file tools work on a stage, or on the real files
// if that is nil. The other arguments are required, and all must have been made for
// guard. Each tool's result is a JSON string, or for an image a [tools.Content].
func New(guard *tools.Guard, on *staged.Stage, runner *exectool.Runner, transport *nettool.Transport) []*tools.Tool {
	if runner == nil || transport == nil {
		guard = nil // each tool then fails with a message, not a panic
	}
	s := &set{guard, fstool.New(guard), stage.TreeOf(on), runner, transport}
	if on != nil {
		s.files = fstool.NewStaged(guard, on)
	}
	return []*tools.Tool{
		s.readFileTool(), s.listDirTool(), s.globTool(), s.grepTool(),
		s.writeFileTool(), s.editFileTool(), s.moveFileTool(), s.deleteFileTool(),
		s.bashTool(), s.jobOutputTool(), s.jobKillTool(),
		s.fetchTool(), s.permissionsTool(), s.requestAccessTool(),
	}
}

// define makes a built-in from what it does, and a check of its effects that
// does nothing.
func define[In, Out any](
	s *set, name, description string,
	do func(context.Context, In) (Out, error), check func(context.Context, In) error, options ...tools.Option,
) *tools.Tool {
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
