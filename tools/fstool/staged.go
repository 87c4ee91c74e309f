package fstool

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/stage"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/staged"
)

// NewStaged is like [New], but shows the changes on a stage and makes its own
// there. They are logged as "staged.write" and so on, and count against budgets
// for files only when they are applied.
func NewStaged(guard *tools.Guard, on *staged.Stage) *Files {
	if on == nil {
		return New(nil) // refuses every call, where the real files would be a surprise
	}
	return &Files{guard: guard, store: &stagedStore{Tree: stage.TreeOf(on), stage: on}}
}

// allowed is a call that the guard has let begin.
type allowed struct {
	*tools.Op
	editor *stage.Editor // if it changes a stage
}

func (o allowed) End(r tools.Result) error {
	if o.editor != nil {
		o.editor.Done()
	}
	return o.Op.End(r)
}

// ask begins the call's action. A change to a stage has that to itself until it ends.
func (c *call) ask() (allowed, error) {
	s, isStaged := c.store.(*stagedStore)
	isChange := func(e capability.Effect) bool { return e.Kind != capability.EffectRead }
	if !isStaged || !slices.ContainsFunc(c.Effects, isChange) {
		op, err := c.guard.Begin(c.ctx, c.action)
		return allowed{Op: op}, err
	}
	c.action.Label = "staged." + strings.TrimPrefix(c.action.Label, "fs.")
	c.action.Usage = nil
	op, err := c.guard.Begin(c.ctx, c.action)
	if err != nil {
		return allowed{}, err
	}
	editor, err := stage.Edit(c.ctx, s.stage)
	if err != nil {
		return allowed{}, op.End(tools.Result{Err: err, Undone: true})
	}
	s.editor = editor
	return allowed{op, editor}, nil
}

// A stagedStore is the host's files as a stage would leave them.
type stagedStore struct {
	disk.Tree
	stage *stage.Stage
	// editor belongs to the call that is changing the stage, and only that call uses it.
	editor *stage.Editor
}

func (s *stagedStore) ListTypes(path string) ([]*disk.Info, error) { return s.List(path) }

func (s *stagedStore) Put(path string, data []byte, perm fs.FileMode, old *disk.Info) ([]string, error) {
	if now, _ := s.Lstat(path); now.Stamp() != old.Stamp() {
		return nil, ErrChanged
	}
	losses, err := s.editor.Put(path, data, perm)
	return losses, stage.AsDiskError(err)
}

func (s *stagedStore) Mkdir(path string, perm fs.FileMode) error {
	return stage.AsDiskError(s.editor.Mkdir(path, perm))
}

func (s *stagedStore) Remove(path string, isDir bool) error {
	return stage.AsDiskError(s.editor.Remove(path, isDir))
}

func (s *stagedStore) Rename(from, to string) error {
	return stage.AsDiskError(s.editor.Rename(from, to))
}
