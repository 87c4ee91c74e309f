// Package staged holds an agent's changes to files back, for review.
//
//   - File tools and commands on a stage see its changes, and the real tree stays
//     as it was until the stage is applied.
//   - Applying is all or nothing, even if the process is killed.
//   - Each change is checked again, and charged, under the token that made it.
//   - Nothing that the host has changed meanwhile is overwritten.
//
// Give one stage to both kinds of tool:
//
//	store, err := staged.Open(guard, dir)
//	stage, err := store.New()
//	files := fstool.NewStaged(guard, stage)
//	runner := exectool.New(guard, exectool.Config{Stage: stage})
//	// ... the agent works ...
//	err = stage.Apply(ctx, nil)
//
// Staging needs Linux.
package staged

import (
	"github.com/writlet/writlet/internal/stage"
	"github.com/writlet/writlet/tools"
)

var (
	// ErrUnavailable means that this system, or a file system, cannot stage changes.
	ErrUnavailable = stage.ErrUnavailable
	// ErrNotFound means that no stage has the id, or that there is none at all.
	ErrNotFound = stage.ErrNotFound
	// ErrBusy means that another [Stage], in any process, is using the stage.
	ErrBusy = stage.ErrBusy
	// ErrConflict means that something else has changed a path, or the stage, since.
	ErrConflict = stage.ErrConflict
)

// A Store is a folder of stages. It is safe for concurrent use, by several
// processes too. Its methods are:
//
//	New() (*Stage, error)           // an empty stage, to be closed when the work is over
//	Get(id string) (*Stage, error)  // the newest if id is empty
//	List() ([]*Stage, error)        // oldest first
type Store = stage.Store

// Open returns the store in dir, which guard must hide and which is made on first
// use. If a process died while applying a stage, Open completes or undoes that.
func Open(guard *tools.Guard, dir string) (*Store, error) { return stage.Open(guard, dir) }

// A Stage is a set of changes that are held back. It is safe for concurrent use.
// Once applied or discarded it is empty, has a new id, and can be used again.
// Its methods, which [stage.Stage] documents in full, are:
//
//	ID() string
//	Summary() Summary
//	Diff(ctx context.Context, w io.Writer) error
//	Apply(ctx context.Context, check func() error) error  // all of the changes, or none
//	Notes() []string                                      // what the last Apply could not keep
//	Discard(ctx context.Context) error
//	Close() error
//
// What it does not protect against:
//
//   - Only files are staged. What is sent over the network, or done by a wrapped
//     function, has happened.
//   - Budgets are charged on applying, so they do not bound the size of a stage.
//   - A program that reads the tree during an apply can find it part old and part
//     new, and one that may write there can reach the temporary files.
//   - A file that the stage leaves alone may have changed since it was read.
type Stage = stage.Stage

type (
	// A Summary is a stage at one moment: its ID, Workspace, when it was Created, and its Changes.
	Summary = stage.Summary
	// A Change is the net change to one Path: what was there Before and is After, and under which Tokens.
	Change = stage.Change
	// A File is one side of a [Change]: its Kind, Perm, Size and Digest.
	File = stage.Side
)
