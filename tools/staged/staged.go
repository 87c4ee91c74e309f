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
	"context"
	"io"
	"io/fs"
	"time"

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
// processes too.
type Store stage.Store

// Open returns the store in dir, which guard must hide and which is made on first
// use. If a process died while applying a stage, Open completes or undoes that.
func Open(guard *tools.Guard, dir string) (*Store, error) {
	s, err := stage.Open(guard, dir)
	return (*Store)(s), err
}

// New returns an empty stage, which is stored once it holds a change. Close it
// when the work is over.
func (s *Store) New() (*Stage, error) {
	made, err := (*stage.Store)(s).New()
	return (*Stage)(made), err
}

// Get returns the stage with an id as it is now, or the newest if id is empty.
func (s *Store) Get(id string) (*Stage, error) {
	found, err := (*stage.Store)(s).Get(id)
	return (*Stage)(found), err
}

// List returns the stages, oldest first. If some cannot be read, it returns the
// others with the error.
func (s *Store) List() ([]*Stage, error) {
	found, err := (*stage.Store)(s).List()
	stages := make([]*Stage, len(found))
	for i := range found {
		stages[i] = (*Stage)(found[i])
	}
	return stages, err
}

// A Stage is a set of changes that are held back. It is safe for concurrent use.
// Once applied or discarded it is empty, has a new id, and can be used again.
//
// What it does not protect against:
//
//   - Only files are staged. What is sent over the network, or done by a wrapped
//     function, has happened.
//   - Budgets are charged on applying, so they do not bound the size of a stage.
//   - A program that reads the tree during an apply can find it part old and part
//     new, and one that may write there can reach the temporary files.
//   - A file that the stage leaves alone may have changed since it was read.
type Stage stage.Stage

func (s *Stage) inner() *stage.Stage { return (*stage.Stage)(s) }

// ID returns the name by which [Store.Get] finds the stage.
func (s *Stage) ID() string { return s.inner().ID() }

// A Summary is a stage at one moment.
type Summary struct {
	ID        string    `json:"id"`
	Workspace string    `json:"workspace"`
	Created   time.Time `json:"created"` // at its first change
	// Changes are in order of path, each folder before what it holds.
	Changes []Change `json:"changes"`
}

// A Change is the net change to one path.
type Change struct {
	Path string `json:"path"`
	// Before is nil for what is new, and After for what is deleted.
	Before *File `json:"before"`
	After  *File `json:"after"`
	// Tokens are the ids of those under which it was made, the latest last.
	Tokens []string `json:"tokens"`
}

// A File is one side of a [Change].
type File struct {
	Kind string      `json:"kind"` // "file", "folder", "symlink" or, only before, "special"
	Perm fs.FileMode `json:"perm"`
	// Size and Digest are of a file's content or a symlink's target.
	Size   int64  `json:"size"`
	Digest string `json:"digest,omitempty"`
}

// Summary describes the stage and its changes.
func (s *Stage) Summary() Summary {
	inner := s.inner().Summary()
	summary := Summary{inner.ID, inner.Workspace, inner.Created, make([]Change, len(inner.Changes))}
	for i, c := range inner.Changes {
		summary.Changes[i] = Change{c.Path, fileOf(c.Before), fileOf(c.After), c.Tokens}
	}
	return summary
}

func fileOf(n stage.Node) *File {
	if n.Kind == stage.Absent {
		return nil
	}
	return &File{string(n.Kind), n.Mode, n.Size, n.Digest}
}

// Diff writes the changes as a unified diff, in git's form. All that a terminal
// would act on or hide is escaped, so it is for reading and not for patching.
func (s *Stage) Diff(ctx context.Context, w io.Writer) error { return s.inner().Diff(ctx, w) }

// Apply makes all of the changes real, or none. It needs no token in ctx: each
// change is decided, approved, charged and logged under the token that made it,
// which may have ended or expired but must not have been revoked. A refusal
// matches capability.ErrDenied or [ErrConflict], costs nothing and keeps the stage.
//
// If check is not nil, it must pass first. Changes to the stage wait from then on,
// so what is applied is what was checked; check itself must make none. See
// exectool.Cmd.RunOn.
func (s *Stage) Apply(ctx context.Context, check func() error) error {
	return s.inner().Apply(ctx, check)
}

// Notes says, for a person, what the last [Stage.Apply] could not keep of the
// files that it replaced, such as their other hard links. It is usually empty.
func (s *Stage) Notes() []string { return s.inner().Notes() }

// Discard drops the changes. Only the log remembers them, by their digests.
func (s *Stage) Discard(ctx context.Context) error { return s.inner().Discard(ctx) }

// Close lets others apply or discard a stage that was changed through s.
func (s *Stage) Close() error { return s.inner().Close() }
