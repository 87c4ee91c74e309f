package fstool

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/tools"
)

// Rename moves a file, a folder, or a symlink and not its target, within one
// file system. It never replaces anything, and makes no folders. The token must
// allow reading and deleting all that moves, and writing it where it will be.
// A move counts against no budget for deletions, since nothing is lost.
func (f *Files) Rename(ctx context.Context, oldname, newname string) error {
	err := f.plan(ctx, "fs.rename", fileop.Op{Verb: fileop.Rename, Name: oldname, To: newname}).rename()
	if err != nil {
		err = fmt.Errorf("to %s: %w", newname, err)
	}
	return pathError("rename", oldname, err)
}

func (c *call) rename() error {
	from, to := c.At, c.To
	c.action.State = c.stateOfContents(from.Path)
	op, err := c.begin()
	switch {
	case err != nil:
		return err
	case from.Err != nil:
		err = c.missing()
	case to.Slash && !from.IsDir():
		err = syscall.ENOTDIR
	case to.Err == nil:
		err = syscall.EEXIST
	case !disk.IsAbsent(to.Err):
		err = to.Err
	case disk.Within(from.Path, to.Path):
		err = fmt.Errorf("%w: it cannot be moved into itself", syscall.EINVAL)
	default:
		return op.End(c.move(from.Path, to.Path))
	}
	return op.End(tools.Result{Err: err, Undone: true})
}

// move compares on both sides of the rename, as no lock holds other processes.
func (c *call) move(from, to string) tools.Result {
	layout.Lock()
	defer layout.Unlock()
	isMoved := false
	err := c.change(func(s store) error {
		if err := c.Contents.Verify(s, from); err != nil {
			return err
		}
		if err := s.Rename(from, to); err != nil {
			return err
		}
		isMoved = true
		if c.Contents.Verify(s, to) == nil {
			return nil
		}
		if err := s.Rename(to, from); err != nil {
			return errors.Join(ErrChanged, fmt.Errorf("it was moved, and could not be moved back: %w", err))
		}
		isMoved = false
		return ErrChanged
	})
	return tools.Result{Err: err, Undone: !isMoved}
}
