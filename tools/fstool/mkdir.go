package fstool

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/tools"
)

// Mkdir makes a folder with the permission bits of perm, less the umask.
func (f *Files) Mkdir(ctx context.Context, name string, perm fs.FileMode) error {
	c := f.plan(ctx, "fs.mkdir", fileop.Op{Verb: fileop.Mkdir, Name: name})
	err := c.mkdir(perm, func() error { return f.store.Mkdir(c.At.Path, perm) })
	return pathError("mkdir", name, err)
}

// MkdirAll makes a folder and those above it, unless they exist.
func (f *Files) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	c := f.plan(ctx, "fs.mkdir", fileop.Op{Verb: fileop.Mkdir, Name: name, All: true})
	err := c.mkdir(perm, func() error {
		_, err := f.ensureFolder(c.At.Path, perm)
		return err
	})
	return pathError("mkdir", name, err)
}

func (c *call) mkdir(perm fs.FileMode, makeLast func() error) error {
	c.action.State = c.stateOf(c.At.Path)
	op, err := c.begin()
	if err != nil {
		return err
	}
	if err := c.At.Err; err != nil && !disk.IsAbsent(err) {
		return op.End(tools.Result{Err: err, Undone: true})
	}
	made, err := c.within(c.Parents, perm, makeLast)
	return op.End(tools.Result{Err: err, Undone: true, Changed: made})
}

// within makes folders, from the top down, and then acts. It returns those that
// it made, as a token spells them, or on failure removes them.
func (f *Files) within(folders []string, perm fs.FileMode, act func() error) (made []string, err error) {
	if len(folders) == 0 {
		layout.RLock()
		defer layout.RUnlock()
		return nil, act()
	}
	// No other call may come to rely on a folder that might yet be removed.
	layout.Lock()
	defer layout.Unlock()
	for _, folder := range folders {
		var isNew bool
		if isNew, err = f.ensureFolder(folder, perm); err != nil {
			break
		}
		if isNew {
			made = append(made, disk.ToToken(folder))
		}
	}
	if err == nil {
		err = act()
	}
	if err == nil {
		return made, nil
	}
	for _, folder := range slices.Backward(made) {
		_ = f.store.Remove(disk.FromToken(folder), true) // it stays if someone has put something in it
	}
	return nil, err
}

func (f *Files) ensureFolder(path string, perm fs.FileMode) (isNew bool, err error) {
	if err = f.store.Mkdir(path, perm); !errors.Is(err, fs.ErrExist) {
		return err == nil, err
	}
	info, err := f.store.Lstat(path)
	switch {
	case err != nil || info.IsDir():
		return false, err
	case info.IsSymlink():
		return false, disk.ErrSymlink
	}
	return false, syscall.ENOTDIR
}
