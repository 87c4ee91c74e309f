package fstool

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/tools"
)

// Rename moves a file, a folder, or a symlink and not its target, within one
// file system. It never replaces anything, and makes no folders. The token must
// allow reading and deleting all that moves, and writing it where it will be.
// A move counts against no budget for deletions, since nothing is lost.
func (f *Files) Rename(ctx context.Context, oldname, newname string) error {
	err := f.call(ctx, "fs.rename").rename(f.locateEntry(oldname), f.locate(newname, keepLast), endsInSlash(newname))
	if err != nil {
		err = fmt.Errorf("to %s: %w", newname, err)
	}
	return pathError("rename", oldname, err)
}

func (c *call) rename(from, to place, toFolder bool) error {
	c.need(capability.EffectRead, from, false)
	c.need(capability.EffectDelete, from, false)
	c.need(capability.EffectWrite, to, from.info.IsDir())
	t := c.survey(&from)
	c.needBeneath(capability.EffectRead, from.path, t)
	c.needBeneath(capability.EffectDelete, from.path, t)
	c.needBeneath(capability.EffectWrite, to.path, t)
	if err := c.refuseUnseen(from.path, t); err != nil {
		return err
	}
	if err := c.refusePlanting(to.path, t); err != nil {
		return err
	}
	c.action.State = c.stateOfTree(from.path)
	op, err := c.begin()
	switch {
	case err != nil:
		return err
	case from.err != nil:
		err = c.missing(from)
	case toFolder && !from.info.IsDir():
		err = syscall.ENOTDIR
	case to.err == nil:
		err = syscall.EEXIST
	case !isAbsent(to.err):
		err = to.err
	case strings.HasPrefix(to.path, from.path+separator):
		err = fmt.Errorf("%w: it cannot be moved into itself", syscall.EINVAL)
	default:
		return op.End(c.move(from.path, to.path, t))
	}
	return op.End(tools.Result{Err: err, Undone: true})
}

// move compares on both sides of the rename, as no lock holds other processes.
func (f *Files) move(from, to string, t tree) tools.Result {
	layout.Lock()
	defer layout.Unlock()
	err := f.unchanged(from, t)
	if err == nil {
		err = f.store.Rename(from, to)
	}
	if err != nil {
		return tools.Result{Err: err, Undone: true}
	}
	if f.unchanged(to, t) == nil {
		return tools.Result{}
	}
	if err := f.store.Rename(to, from); err != nil {
		return tools.Result{Err: errors.Join(ErrChanged, fmt.Errorf("it was moved, and could not be moved back: %w", err))}
	}
	return tools.Result{Err: ErrChanged, Undone: true}
}

// refusePlanting denies moving a link to where a protected path would pass
// through it. A link at ".git" would make "hooks" in its target git's hooks.
func (c *call) refusePlanting(top string, t tree) error {
	var links []string
	for _, e := range t {
		if e.info.IsSymlink() {
			links = append(links, e.under(top))
		}
	}
	if links == nil || !c.mayProceed() {
		return nil
	}
	granted, err := c.guard.Effects(c.ctx)
	if err != nil {
		return c.guard.Refuse(c.ctx, c.action, err)
	}
	for _, exception := range granted.Write.Exceptions() {
		leadsTo := approaches(exception)
		for _, link := range links {
			if leadsTo(disk.ToToken(link)) {
				return c.refuse(capability.EffectWrite, link, "a symlink there would redirect a protected path")
			}
		}
	}
	return nil
}

// approaches returns a test of whether a path is a folder that an exception
// names on the way to what it protects. A leading "**" names none: what follows
// it is protected wherever a link might lead.
func approaches(e capability.Exception) func(path string) bool {
	base := strings.TrimSuffix(pathglob.Fold(e.Base), "/") + "/"
	pattern := strings.TrimPrefix(pathglob.Fold(e.Pattern), "/")
	type way struct {
		glob pathglob.Glob
		deep bool // it ends in "**"
	}
	var ways []way
	for i, r := range pattern {
		if r != '/' || pattern[:i] == "**" {
			continue
		}
		glob, err := pathglob.Compile("/" + pattern[:i])
		if err != nil {
			return func(string) bool { return true }
		}
		ways = append(ways, way{glob, strings.HasSuffix(pattern[:i], "/**")})
	}
	return func(path string) bool {
		path = pathglob.Fold(path)
		rel, beneath := strings.CutPrefix(path, base)
		if !beneath {
			return strings.HasPrefix(base, path+"/")
		}
		for _, w := range ways {
			if depth, _ := w.glob.Match(rel, true); depth > strings.Count(rel, "/") || w.deep && depth > 0 {
				return true
			}
		}
		return false
	}
}
