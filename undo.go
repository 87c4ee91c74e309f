package writlet

import (
	"context"
	"io"

	"github.com/writlet/writlet/internal/difftext"
	"github.com/writlet/writlet/internal/stage"
	"github.com/writlet/writlet/internal/undo"
	"github.com/writlet/writlet/provenance"
)

// After each of these, an undo has changed nothing.
var (
	// ErrNothingToUndo means that no changes are kept for the selection.
	ErrNothingToUndo = undo.ErrNothing
	// ErrUndoConflict means that something else has since changed one of the paths.
	ErrUndoConflict = undo.ErrConflict
	// ErrUndoRunning means that one of the calls is still at work.
	ErrUndoRunning = undo.ErrRunning
	// ErrUndoOff means that [Config.NoUndo] is set, or that the system is not Linux.
	ErrUndoOff = undo.ErrOff
)

type (
	// An UndoSelection says which changes to take back: those of the call with an ID, of the task
	// that has held a Token and all below it, or Since a time. Fields that are set must all match,
	// and the start of an id is enough. Unless ID or Token is set, only the calls of the context's
	// workspace count. The zero UndoSelection is the newest call.
	UndoSelection = undo.Selection
	// An UndoCall is a call that changed files: its ID, Token, Text, Workspace and Time, how many
	// Paths it changed, whether it is Running, and the files whose old content is Lost.
	// Its text is the agent's: escape it before showing it.
	UndoCall = undo.Summary
	// An UndoReport has the Calls that were undone, the paths that were Restored and Removed, and
	// Notes on what is not as it was.
	UndoReport = undo.Report
)

// Undo takes back all of the changes to files that sel names, or none, even if the process is
// killed. It is the user's act: it is logged, needs no token, and must not be offered to an agent.
// It refunds no budget, and cannot itself be undone. If the changes were undone and only logging
// or clearing up failed, the report comes with the error.
//
// What it does not take back: what was sent over the network, or done by a wrapped function.
//
// It is logged as the notes "undo" and "undo.ended". After a kill, the next start logs
// "undo.recovered", which names any path that it left because that was changed meanwhile. If that
// start is a plain "writlet undo" and finishes the work, or reverses a killed apply, in its own
// workspace, it takes back no more. In finer cases:
//
//   - A call can be undone though its host was killed.
//   - Something new in a folder that would go is a conflict. A change of time alone is none in a
//     file of up to 8 MiB, and nor is "git status" rewriting the index.
//   - Objects that were added to a git repository stay, since a later commit may rest on them.
//   - A folder does not get its old time back. It comes back as the user's, even if a command had
//     made it, so its settings are protected. One that was moved goes back with all it now holds.
//   - Since reaches back to a command's last pause of 2 seconds, or at most a minute, and misses
//     writes to a file that was opened before that.
//   - A staged apply is one call. Token takes it back only if all of its authors are under that
//     token, and names it if only some are. An undo waits for an apply that is under way.
//   - A deleted file is kept by a hard link; one that is written to, or on another file system, by
//     a reflink or copy. A copy is no longer one file with hard links that the call did not touch,
//     and a device is not kept. The report says so. A command cannot reopen for writing a file that
//     it has deleted, if that is kept or has another name.
//   - The store takes up to a quarter of the space that is free or its own. Calls of the last hour
//     may exceed its 10 GiB, and the newest always stays. An undo by token or time says if it lacks
//     calls that were dropped.
func (h *Host) Undo(ctx context.Context, sel UndoSelection) (UndoReport, error) {
	var report UndoReport
	err := stage.BetweenApplies(h.stages, func() (err error) {
		report, err = h.undo.Undo(ctx, h.guard.WorkspaceOf(ctx), sel)
		return err
	})
	return report, err
}

// UndoDiff writes what [Host.Undo] would do as a unified diff for reading, and changes no file.
// Like Undo and [Host.UndoList], it first settles an apply that was killed.
func (h *Host) UndoDiff(ctx context.Context, sel UndoSelection, w io.Writer) (UndoReport, error) {
	var report UndoReport
	var differences []undo.Difference
	err := stage.BetweenApplies(h.stages, func() (err error) {
		report, differences, err = h.undo.Preview(h.guard.WorkspaceOf(ctx), sel)
		return err
	})
	if err != nil {
		return UndoReport{}, err
	}
	return report, difftext.Undo(ctx, w, h.guard.WorkspaceOf(ctx), differences)
}

// UndoList returns the calls that sel names, oldest first: for the zero UndoSelection, all of the
// workspace's. If some cannot be read, it returns the others with the error.
func (h *Host) UndoList(ctx context.Context, sel UndoSelection) ([]UndoCall, error) {
	var calls []UndoCall
	err := stage.BetweenApplies(h.stages, func() (err error) {
		calls, err = h.undo.List(h.guard.WorkspaceOf(ctx), sel)
		return err
	})
	return calls, err
}

// noteUndo does without the guard, since an undo that was cut short is settled before there is one.
func (h *Host) noteUndo(event, text string) error {
	_, err := h.log.Append(provenance.Record{Kind: provenance.KindNote, Tool: event, Reason: text})
	return err
}
