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
//
// # Arguments
//
// Paths are absolute, or relative to the workspace; one that begins with "~/" is refused. A name
// with a control character or invalid UTF-8 is listed in quotes, and every tool takes it back in
// that form. Except under a proof, "2" and "true" are taken for a number and a boolean.
//
// # Text
//
// A file is in the encoding that its BOM names (UTF-8 or UTF-16), or else in the encoding argument,
// or else in UTF-8. Bytes that do not fit are shown as U+FFFD, with a note, and a binary file is
// only named. In a file that is not UTF-8 and has no BOM, a change needs an encoding unless it only
// puts ASCII in place of ASCII, or write_file gives only ASCII. For write_file, an encoding that
// differs from the file's converts it.
//
// Edits change only the bytes that differ. A model sees and matches text with LF line ends and no
// BOM, and new text takes the file's own. So does the content of write_file, if the token may read
// the file and the content has no CRLF. To change line ends, put a carriage return in old_string.
// Without replace_all, several matches are an error that counts them. Both write_file and move_file
// make folders.
//
// # Files that have changed
//
// A file that has changed since the task saw it must be read again before the task changes it.
//
//   - One that the task never read can be changed.
//   - If it was absent, or the task deleted or moved it, and now it exists, write_file is refused
//     until it is read.
//   - If it has been deleted, or the task may not read it, the call is refused once.
//   - Moving it, or its folder, passes, and the check follows the file.
//   - Deleting a folder checks each file in it that the task saw. If one is forgotten, the call is
//     refused once.
//   - One over 16 MiB is compared by size and time.
//   - A process remembers at least its last 16,384 files. One that it forgot must be read again.
//
// # Searches
//
// A glob, as in grep's include, has *, ?, [a-z], ** and {a,b}. One with no slash matches at any
// depth, and "[id]" also matches itself. In grep, (?i) ignores case, and a file with a NUL in its
// first 8,000 bytes is skipped. Searches leave out what .gitignore and .git/info/exclude cover from
// the workspace down, tracked or not, and list_dir names that apart. One that finds nothing says
// what it left out, and how it read the pattern. If path is not granted but paths inside it are,
// those are searched.
//
// # Commands and the web
//
// Each command gets a new bash, or else sh, with no input, and its timeout is in seconds. A status
// other than 0 is an error that comes with the output and any grant that was missing. If the
// token's programs include no shell, a command made only of words and quotes runs without one. A
// job lasts as long as its token, so a call that brings its own proof cannot start one; job_output
// gives what it has printed since the last call.
//
// With no further grant, read_file reads the task's private /tmp, and fetch reaches its servers on
// localhost; the latter needs namespaces, and a token with some network grant. A page's charset is
// that of a BOM, the header or an early meta tag, or UTF-8, and stray bytes are flagged. Of a
// binary response, fetch gives the type and size.
//
// # The log
//
// Tools that only read wait for no disk sync. The log has content, old_string and new_string as
// digests, and fetch's url, headers and body as HMACs; the request's own record has the URL without
// its query. A search is one read of its folder, and grep adds a grep.matched note of the files
// that it quoted. Use of the task's own /tmp or servers adds a read_file.own or fetch.own note.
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
