package fstool

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/tools"
)

// Mkdir makes a folder with the permission bits of perm, less the umask.
func (f *Files) Mkdir(ctx context.Context, name string, perm fs.FileMode) error {
	c, at := f.call(ctx, "fs.mkdir"), f.locate(name, keepLast)
	c.need(capability.EffectWrite, at, true)
	return pathError("mkdir", name, c.mkdir(at, nil, perm, func() error { return f.store.Mkdir(at.path, perm) }))
}

// MkdirAll makes a folder and those above it, unless they exist.
func (f *Files) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	c, at := f.call(ctx, "fs.mkdir"), f.locate(name, followLast)
	c.need(capability.EffectWrite, at, true)
	return pathError("mkdir", name, c.mkdir(at, c.needParents(at), perm, func() error {
		_, err := f.ensureFolder(at.path, perm)
		return err
	}))
}

func (c *call) mkdir(at place, parents []string, perm fs.FileMode, last func() error) error {
	c.action.State = c.stateOf(at.path)
	op, err := c.begin()
	if err != nil {
		return err
	}
	var made []string
	if err = at.err; err == nil || isAbsent(err) {
		made, err = c.within(parents, perm, last)
	}
	return op.End(tools.Result{Err: err, Undone: true, Changed: made})
}

// needParents returns the absent folders above a place, and adds their effects.
// One that lies above a granted root needs no grant of its own, or a grant of
// "build/out/" would be of no use until someone else made "build".
func (c *call) needParents(at place) []string {
	if !isAbsent(at.err) || !c.mayProceed() {
		return nil
	}
	_, _, parents := c.nearest(at.path)
	if len(parents) == 0 {
		return nil
	}
	granted, _ := c.guard.Effects(c.ctx) // empty if the token has just ended
	roots := granted.Write.Roots()
	for _, parent := range parents {
		prefix := disk.ToToken(parent) + "/"
		if !slices.ContainsFunc(roots, func(root string) bool { return root != prefix && strings.HasPrefix(root, prefix) }) {
			c.add(capability.EffectWrite, parent, true)
		}
	}
	return parents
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
