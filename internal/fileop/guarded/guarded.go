// Package guarded has a guard make the decisions of package fileop, which knows none.
package guarded

import (
	"context"
	"fmt"
	"os"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/made"
	"github.com/writlet/writlet/internal/resolve"
	"github.com/writlet/writlet/internal/undo"
	"github.com/writlet/writlet/tools"
)

// Planner returns a planner for one call under the token in ctx. It logs and charges
// nothing. With a nil guard it refuses everything.
func Planner(ctx context.Context, guard *tools.Guard, tree disk.Tree) *fileop.Planner {
	p := &fileop.Planner{
		Tree: tree,
		Check: func(effects ...capability.Effect) error {
			return guard.Check(ctx, tools.Action{Effects: Effects(effects...)})
		},
		Writable: func() (capability.PathSet, error) {
			granted, err := guard.Effects(ctx)
			return granted.Write, err
		},
	}
	if guard == nil {
		return p
	}
	p.Workspace = guard.WorkspaceOf(ctx)
	p.Complete = Unprotecting(ctx, p.Workspace)
	p.Finder = &fileop.Finder{Workspace: p.Workspace}
	// A stage outlasts what is true of the host's tree now, so no change to it yields.
	if _, isHost := tree.(disk.Host); isHost {
		p.Finder.IsMade = func(path string, content []byte) bool {
			state, err := home.Find(guard.StateDir())
			return err == nil && made.In(state.Made()).Has(path, content)
		}
	}
	return p
}

// Unprotecting is [resolve.Unprotecting] for the token in ctx. It leaves a delegated token's hints
// alone, since only an issuer can lift a protection, and its parent may have that path.
func Unprotecting(ctx context.Context, workspace string) func(*capability.Denial) {
	unprotect := resolve.Unprotecting(workspace)
	return func(d *capability.Denial) {
		if d.Missing != nil && len(tools.GrantFrom(ctx).Links()) == 1 {
			unprotect(d)
		}
	}
}

// NoteWritten lets a token read back, and change again, what it was allowed to put in a file of secrets.
func NoteWritten(guard *tools.Guard, path string, content []byte) {
	if state, err := home.Find(guard.StateDir()); err == nil && os.MkdirAll(state.Made(), 0o700) == nil {
		made.In(state.Made()).Add(path, content)
	}
}

// Call describes an action for undo. The summary must hold no secret.
func Call(guard *tools.Guard, op *tools.Op, summary string) undo.Call {
	call := undo.Call{ID: op.ID(), PartOf: op.Outermost().ID(), Summary: summary}
	call.Workspace = guard.WorkspaceOf(op.Context())
	for _, link := range tools.GrantFrom(op.Context()).Links() {
		call.Tokens = append(call.Tokens, link.ID)
	}
	call.Tasks = tools.FirstLinks(op.Context())
	return call
}

// NoteLost logs the files whose old content could not be kept for undo, if there are any.
func NoteLost(ctx context.Context, guard *tools.Guard, lost []string) error {
	if len(lost) == 0 {
		return nil
	}
	return guard.Note(ctx, "undo.lost", fmt.Sprintf("the old content could not be kept of %q", lost))
}

// Effects returns effects as an action has them.
func Effects(effects ...capability.Effect) []tools.Effect {
	logged := make([]tools.Effect, len(effects))
	for i, e := range effects {
		logged[i].Effect = e
	}
	return logged
}
