package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop/guarded"
	"github.com/writlet/writlet/tools"
)

// A collector turns upper folders into edits.
type collector struct {
	*Editor
	layer *Layer
	edits []edit
	room  int64 // on the store's file system, less the files seen so far
}

// Collect takes all that the command changed into the stage, or on an error none of it,
// under the token in ctx, and returns the paths. No process of the command may be left.
// existed lists the files that the command found, and then changed.
func (l *Layer) Collect(ctx context.Context, existed []string) (changed []string, err error) {
	l.existed = slices.Sorted(slices.Values(existed))
	s := l.stage
	ed, err := Edit(ctx, s)
	if err != nil {
		return nil, err
	}
	defer ed.Done()
	c := &collector{Editor: ed, layer: l, room: freeSpace(l.dir)}
	for _, o := range l.overlays {
		if err := c.visit(o.Upper, o.Folder, false); err != nil {
			return nil, err
		}
	}
	if err := s.store.logLosses(ctx, l.losses); err != nil {
		return nil, err
	}
	if len(c.edits) == 0 {
		return nil, nil
	}
	if err := c.decide(); err != nil {
		return nil, err
	}
	if err := c.commit(c.edits...); err != nil {
		return nil, err
	}
	for _, e := range c.edits {
		changed = append(changed, e.path)
	}
	slices.Sort(changed)
	return changed, nil
}

// visit compares what the command left at upper with name in the staged tree.
// Beneath an opaque folder, the command saw nothing but what it made.
func (c *collector) visit(upper, name string, opaque bool) error {
	info, err := os.Lstat(upper)
	if err != nil {
		return err
	}
	// A whiteout is special too. No socket or FIFO is worth keeping.
	left := outline(info)
	if left.Kind == Special {
		return c.removeAll(name)
	}
	c.room -= left.Size
	if c.room < 0 { // found before a vast sparse file is read
		return fmt.Errorf("%q: %w", name, syscall.ENOSPC)
	}
	if left != left.usable() {
		if err := os.Chmod(upper, left.usable().Mode); err != nil {
			return err
		}
	}
	e := edit{path: name, source: upper, modified: info.ModTime()}
	if e.to, err = describe(c.ctx, upper); err != nil {
		return err
	}
	if e.from, err = c.current(name); err != nil {
		return err
	}
	if e.to.Kind == Folder {
		return c.visitFolder(e, opaque)
	}
	if e.from.Kind == Folder {
		if err := c.removeBeneath(name, nil); err != nil {
			return err
		}
	}
	return c.add(e)
}

func (c *collector) visitFolder(e edit, opaque bool) error {
	if err := c.add(e); err != nil {
		return err
	}
	names, err := namesIn(e.source)
	if err == nil && !opaque {
		opaque, err = isOpaque(e.source)
	}
	if err == nil && opaque && e.from.Kind == Folder {
		err = c.removeBeneath(e.path, func(base string) bool {
			// Two commands can each make the same folder, and neither see the other's files.
			_, remade := slices.BinarySearch(names, base)
			return remade || c.isNewer(path.Join(e.path, base))
		})
	}
	for _, base := range names {
		if err == nil {
			err = c.visit(e.source+"/"+base, path.Join(e.path, base), opaque)
		}
	}
	// Only what it leads to is granted, so it is not made for its own sake.
	if last := len(c.edits) - 1; c.leads(e) && c.edits[last].path == e.path {
		c.edits = c.edits[:last]
	}
	return err
}

func (c *collector) removeBeneath(dir string, spare func(base string) bool) error {
	names, err := c.table.names(dir)
	for _, base := range names {
		if err == nil && (spare == nil || !spare(base)) {
			err = c.removeAll(path.Join(dir, base))
		}
	}
	return err
}

func (c *collector) removeAll(name string) error {
	edits, err := c.removal(name)
	for _, e := range edits {
		if err == nil {
			err = c.add(e)
		}
	}
	return err
}

// add takes an edit, unless it changes nothing or would overwrite another's work.
func (c *collector) add(e edit) error {
	if c.isNewer(e.path) {
		if e.from.usable() == e.to {
			return nil
		}
		return conflict(e.path)
	}
	if take, err := c.takeMeta(&e); err != nil || !take || e.from.usable() == e.to {
		return err
	}
	c.edits = append(c.edits, e)
	return nil
}

// isNewer reports whether the stage or the host changed name after the command
// got its view.
func (c *collector) isNewer(name string) bool {
	if now, then := c.table.get(name), c.layer.seen.get(name); now != nil || then != nil {
		return now != then
	}
	if !c.table.showsHost(name) {
		return false
	}
	info, err := lstat(name)
	switch {
	case err != nil:
		return !errors.Is(err, fs.ErrPermission)
	case info == nil:
		_, wasThere := slices.BinarySearch(c.layer.existed, name)
		return wasThere && c.layer.made[name] != File
	}
	return changedAt(info) > c.layer.began || c.wasMoved(path.Dir(name))
}

// wasMoved reports whether the host may have put dir, or a folder above it, in its place
// after the command got its view. Nothing in it shows that. But a move changes only one of a
// folder's two times, where a change to its entries sets both.
func (c *collector) wasMoved(dir string) bool {
	isInside := func(o Overlay) bool { return dir != o.Folder && disk.Within(o.Folder, dir) }
	for ; slices.ContainsFunc(c.layer.overlays, isInside); dir = path.Dir(dir) {
		info, _ := lstat(dir) // what is beneath it has just been looked at
		if info != nil && changedAt(info) > c.layer.began && changedAt(info) != info.ModTime().UnixNano() {
			return true
		}
	}
	return false
}

// decide refuses what the token does not allow, before anyone else can see it.
func (c *collector) decide() error {
	planner := guarded.Planner(c.ctx, c.store.guard, TreeOf(c.Stage))
	for _, e := range c.edits {
		plan, err := planner.DecideChange(e.path, e.from.Kind, e.to.Kind)
		if err != nil {
			action := tools.Action{Label: applyLabel, Effects: guarded.Effects(plan.Effects...)}
			return c.store.guard.Refuse(c.ctx, action, err)
		}
	}
	return nil
}
