package fstool

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/tools"
)

// Remove removes a file, an empty folder, or a symlink and not its target.
func (f *Files) Remove(ctx context.Context, name string) error {
	err := f.plan(ctx, "fs.remove", fileop.Op{Verb: fileop.Remove, Name: name}).remove(false)
	return pathError("remove", name, err)
}

// RemoveAll removes something and all beneath it, following no symlink. If any of
// it may not be deleted, or a budget does not cover its files, nothing is
// removed. If the system refuses part of the way through, the log says what
// went. It is no error that nothing is there.
func (f *Files) RemoveAll(ctx context.Context, name string) error {
	err := f.plan(ctx, "fs.remove", fileop.Op{Verb: fileop.Remove, Name: name, All: true}).remove(true)
	return pathError("removeall", name, err)
}

func (c *call) remove(all bool) error {
	var files int64
	for i, item := range c.Contents {
		if c.Refusal == nil && !item.Info.IsDir() {
			c.action.Effects[i].Size = item.Info.Size() // there is one effect for each, in order
			files++
		}
	}
	c.action.Usage = delegation.Usage{capability.FilesDeleted: files}
	c.action.State = c.stateOfContents(c.At.Path)
	op, err := c.begin()
	switch {
	case err != nil:
		return err
	case all && disk.IsAbsent(c.At.Err):
		return op.End(tools.Result{})
	case c.At.Err != nil:
		return op.End(tools.Result{Err: c.missing(), Undone: true})
	case c.At.IsDir():
		return op.End(c.removeFolder(op.Context(), all))
	default:
		return op.End(c.removeFile(c.At.Path))
	}
}

func (c *call) removeFile(path string) tools.Result {
	layout.RLock()
	defer layout.RUnlock()
	defer lockContent(path)()
	old, err := c.version(path)
	if err == nil {
		err = c.change(func(s store) error { return s.Remove(path, false) })
	}
	if err != nil {
		return tools.Result{Err: err, Undone: true}
	}
	effects := slices.Clone(c.action.Effects)
	effects[0].Before = old.digest
	return tools.Result{Effects: effects}
}

// removeFolder removes only what was checked, so anything that another process
// adds meanwhile is left, and its folder with it.
func (c *call) removeFolder(ctx context.Context, all bool) tools.Result {
	top := c.At.Path
	layout.Lock()
	defer layout.Unlock()
	if all {
		if err := c.Contents.Verify(c.store, top); err != nil {
			return tools.Result{Err: err, Undone: true}
		}
	}
	var gone []string
	err := c.change(func(s store) error {
		for _, item := range slices.Backward(c.Contents) {
			err := context.Cause(ctx)
			if err == nil {
				err = s.Remove(item.Under(top), item.Info.IsDir())
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			gone = append(gone, disk.ToToken(item.Under(top)))
		}
		return nil
	})
	if err != nil {
		return tools.Result{Err: err, Undone: gone == nil, Changed: gone}
	}
	return tools.Result{}
}
