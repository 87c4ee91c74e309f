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
	err := c.mkdir(perm, func(s store) error { return s.Mkdir(c.At.Path, perm) })
	return pathError("mkdir", name, err)
}

// MkdirAll makes a folder and those above it, unless they exist.
func (f *Files) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	c := f.plan(ctx, "fs.mkdir", fileop.Op{Verb: fileop.Mkdir, Name: name, All: true})
	err := c.mkdir(perm, func(s store) error {
		_, err := ensureFolder(s, c.At.Path, perm)
		return err
	})
	return pathError("mkdir", name, err)
}

func (c *call) mkdir(perm fs.FileMode, makeLast func(store) error) error {
	c.describe(perm, 0o777)
	op, err := c.begin()
	if err != nil {
		return err
	}
	if err := c.At.Err; err != nil && !disk.IsAbsent(err) {
		return op.End(tools.Result{Err: err, Undone: true})
	}
	made, err := c.within(perm, makeLast)
	return op.End(tools.Result{Err: err, Undone: true, Changed: made})
}

// within makes the folders above the call's path, and then acts on that. It returns those that
// it made, as a token spells them, or on failure removes them.
func (c *call) within(perm fs.FileMode, act func(store) error) (made []string, err error) {
	if len(c.Parents) == 0 {
		layout.RLock()
		defer layout.RUnlock()
	} else {
		// No other call may come to rely on a folder that might yet be removed.
		layout.Lock()
		defer layout.Unlock()
	}
	defer lockContent(c.At.Path)()
	err = c.change(func(s store) (err error) {
		made, err = makeFolders(s, c.Parents, perm, act)
		return err
	})
	return made, err
}

// makeFolders makes folders, from the top down, and then acts.
func makeFolders(s store, folders []string, perm fs.FileMode, act func(store) error) (made []string, err error) {
	for _, folder := range folders {
		var isNew bool
		if isNew, err = ensureFolder(s, folder, perm); err != nil {
			break
		}
		if isNew {
			made = append(made, disk.ToToken(folder))
		}
	}
	if err == nil {
		err = act(s)
	}
	if err == nil {
		return made, nil
	}
	for _, folder := range slices.Backward(made) {
		_ = s.Remove(disk.FromToken(folder), true) // it stays if someone has put something in it
	}
	return nil, err
}

func ensureFolder(s store, path string, perm fs.FileMode) (isNew bool, err error) {
	if err = s.Mkdir(path, perm); !errors.Is(err, fs.ErrExist) {
		return err == nil, err
	}
	info, err := s.Lstat(path)
	switch {
	case err != nil || info.IsDir():
		return false, err
	case info.IsSymlink():
		return false, disk.ErrSymlink
	}
	return false, syscall.ENOTDIR
}
