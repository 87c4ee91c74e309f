package fstool

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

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
	return &Files{guard: guard, store: &stagedStore{stage: (*stage.Stage)(on)}}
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
	if !isStaged || !slices.ContainsFunc(c.needs, func(n need) bool { return n.kind != capability.EffectRead }) {
		op, err := c.guard.Begin(c.ctx, c.action)
		return allowed{Op: op}, err
	}
	c.action.Label, c.action.Usage = "staged."+strings.TrimPrefix(c.action.Label, "fs."), nil
	op, err := c.guard.Begin(c.ctx, c.action)
	if err != nil {
		return allowed{}, err
	}
	editor, err := s.stage.Edit(c.ctx)
	if err != nil {
		return allowed{}, op.End(tools.Result{Err: err, Undone: true})
	}
	s.editor = editor
	return allowed{op, editor}, nil
}

// A stagedStore is the host's files as a stage would leave them.
type stagedStore struct {
	stage *stage.Stage
	// editor belongs to the call whose turn it is, and only that call uses it.
	editor *stage.Editor
}

// asDisk gives an error the form that package disk would.
func asDisk(err error) error {
	if errors.Is(err, syscall.ELOOP) {
		return disk.ErrSymlink
	}
	if errors.Is(err, stage.ErrConflict) {
		return ErrChanged
	}
	return disk.Bare(err)
}

func (s *stagedStore) Lstat(path string) (info *disk.Info, err error) {
	err = s.stage.Locate(path, func(actual string) error {
		info, err = disk.Host{}.Lstat(actual)
		return err
	})
	if err != nil {
		return nil, asDisk(err)
	}
	return info.Named(filepath.Base(path)), nil
}

func (s *stagedStore) Readlink(path string) (target string, err error) {
	err = s.stage.Locate(path, func(actual string) error {
		target, err = disk.Host{}.Readlink(actual)
		return err
	})
	return target, asDisk(err)
}

func (s *stagedStore) Open(path string) (file disk.File, info *disk.Info, err error) {
	err = s.stage.Locate(path, func(actual string) error {
		file, info, err = disk.Host{}.Open(actual)
		return err
	})
	if err != nil {
		return nil, nil, asDisk(err)
	}
	return file, info.Named(filepath.Base(path)), nil
}

func (s *stagedStore) List(path string) ([]*disk.Info, error) {
	names, err := s.stage.Names(path)
	infos := make([]*disk.Info, 0, len(names))
	for _, name := range names {
		if info, err := s.Lstat(filepath.Join(path, name)); err == nil {
			infos = append(infos, info)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return infos, asDisk(err)
}

func (s *stagedStore) Put(path string, data []byte, perm fs.FileMode, old *disk.Info) ([]string, error) {
	if now, _ := s.Lstat(path); now.Stamp() != old.Stamp() {
		return nil, ErrChanged
	}
	losses, err := s.editor.Put(path, data, perm)
	return losses, asDisk(err)
}

func (s *stagedStore) Mkdir(path string, perm fs.FileMode) error {
	return asDisk(s.editor.Mkdir(path, perm))
}

func (s *stagedStore) Remove(path string, isDir bool) error {
	return asDisk(s.editor.Remove(path, isDir))
}

func (s *stagedStore) Rename(from, to string) error { return asDisk(s.editor.Rename(from, to)) }
