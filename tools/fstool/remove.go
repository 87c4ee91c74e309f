package fstool

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/tools"
)

// Remove removes a file, an empty folder, or a symlink and not its target.
func (f *Files) Remove(ctx context.Context, name string) error {
	c, at := f.call(ctx, "fs.remove"), f.locateEntry(name)
	c.need(capability.EffectDelete, at, false)
	var t tree
	if at.info != nil {
		t = tree{{info: at.info}}
	}
	return pathError("remove", name, c.remove(at, t, false))
}

// RemoveAll removes something and all beneath it, following no link. If any of
// it may not be deleted, or a budget does not cover its files, nothing is
// removed. If the system refuses part of the way through, the log says what
// went. It is no error that nothing is there.
func (f *Files) RemoveAll(ctx context.Context, name string) error {
	c, at := f.call(ctx, "fs.remove"), f.locateEntry(name)
	c.need(capability.EffectDelete, at, false)
	t := c.survey(&at)
	c.needBeneath(capability.EffectDelete, at.path, t)
	err := c.refuseUnseen(at.path, t)
	if err == nil {
		err = c.remove(at, t, true)
	}
	return pathError("removeall", name, err)
}

// locateEntry finds a name that is to be taken out of its folder.
func (f *Files) locateEntry(name string) place {
	at := f.locate(name, keepLast)
	if base := filepath.Base(name); at.refusal == "" && (base == "." || base == "..") {
		at.err = errDots
	}
	return at
}

var errDots = errors.New(`"." and ".." cannot be moved or removed; give the folder's own name`)

// survey returns what is at a place, if the call has got that far. Otherwise it
// leaves the guard to refuse, or at.err to be reported.
func (c *call) survey(at *place) (t tree) {
	if at.err != nil {
		return nil
	}
	if !at.info.IsDir() {
		return tree{{info: at.info}}
	}
	if !c.mayProceed() {
		at.err = ErrChanged // should the guard think again, nothing beneath has been checked
		return nil
	}
	if t, at.err = c.scan(at.path); isAbsent(at.err) || at.err == nil && !t[0].info.IsDir() {
		at.err = ErrChanged
	}
	return t
}

func (c *call) remove(at place, t tree, all bool) error {
	var files int64
	for i, e := range t {
		if !e.info.IsDir() {
			c.action.Effects[i].Size = e.info.Size()
			files++
		}
	}
	c.action.Usage = delegation.Usage{capability.FilesDeleted: files}
	c.action.State = c.stateOfTree(at.path)
	op, err := c.begin()
	switch {
	case err != nil:
		return err
	case all && isAbsent(at.err):
		return op.End(tools.Result{})
	case at.err != nil:
		return op.End(tools.Result{Err: c.missing(at), Undone: true})
	case t[0].info.IsDir():
		return op.End(c.removeTree(op.Context(), at.path, t, all))
	default:
		return op.End(c.removeFile(at.path))
	}
}

func (c *call) removeFile(path string) tools.Result {
	layout.RLock()
	defer layout.RUnlock()
	defer lockContent(path)()
	old, err := c.version(path)
	if err == nil {
		err = c.store.Remove(path, false)
	}
	if err != nil {
		return tools.Result{Err: err, Undone: true}
	}
	effects := slices.Clone(c.action.Effects)
	effects[0].Before = old.digest
	return tools.Result{Effects: effects}
}

// removeTree removes only what was checked, so anything that another process
// adds meanwhile is left, and its folder with it.
func (c *call) removeTree(ctx context.Context, top string, t tree, all bool) tools.Result {
	layout.Lock()
	defer layout.Unlock()
	if all {
		if err := c.unchanged(top, t); err != nil {
			return tools.Result{Err: err, Undone: true}
		}
	}
	var gone []string
	for _, e := range slices.Backward(t) {
		err := context.Cause(ctx)
		if err == nil {
			err = c.store.Remove(e.under(top), e.info.IsDir())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return tools.Result{Err: err, Undone: gone == nil, Changed: gone}
		}
		gone = append(gone, disk.ToToken(e.under(top)))
	}
	return tools.Result{}
}
