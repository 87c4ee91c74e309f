package undo

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
)

// A plan is the net changes of some calls, found to be still as they left them.
type plan struct {
	parts []part
	// others are the calls that were not over when the first of those changes was made.
	others  []*journal
	tree    *tree
	changed []*node
	spared  []string // the paths that stay as the calls left them
	until   int64    // when the last of the parts ended
	// hasClosed says that the calls left a folder that its owner must open before working in it.
	hasClosed bool
	report    Report
}

func conflict(name string) error { return fmt.Errorf("%q: %w", name, ErrConflict) }

// newPlan plans the undoing of parts, which are among calls. It only looks.
func newPlan(parts []part, calls []*journal) (*plan, error) {
	p := &plan{parts: parts}
	var own, others []*event
	isOwn, first := map[*journal]bool{}, int64(math.MaxInt64)
	for _, part := range parts {
		switch {
		case part.running:
			p.until = time.Now().UnixNano()
		case part.sealed == 0 && path.Base(path.Dir(part.dir)) == sealedFolder:
			return nil, unreadable(part.dir, errDamaged)
		case part.sealed == 0: // its recorder went after the dead ones were sealed
			return nil, fmt.Errorf("%w, or has only just ended; try again", ErrRunning)
		}
		events := part.from(part.start)
		own, isOwn[part.journal] = append(own, events...), true
		first, p.until = min(first, events[0].time), max(p.until, part.sealed)
	}
	for _, j := range calls {
		if isOwn[j] || j.endedBefore(first) {
			continue
		}
		if err := j.load(); err != nil {
			return nil, err
		}
		p.others = append(p.others, j)
		for i := range j.events {
			others = append(others, &j.events[i])
		}
	}
	p.tree = replay(own, others)
	p.spared = p.tree.spareObjects()
	p.changed = p.tree.changed()
	for _, n := range p.changed {
		if err := p.checkHistory(n); err != nil {
			return nil, err
		}
	}
	if err := p.checkDisk(nil); err != nil {
		return nil, err
	}
	p.spareReplacements()
	p.describe()
	return p, nil
}

// checkHistory returns nil if the events leave no doubt about a changed node, and its old file is whole.
func (p *plan) checkHistory(n *node) error {
	f := n.file
	switch {
	case n.isForeign(), f == nil, f.disturbed, n.isOriginal() && f.made:
		return conflict(n.path())
	case n.isOriginal() && n.origin.parent.dropped:
		return conflict(n.origin.parent.oldPath())
	case n.isPresent() && f.old.isFile() && slices.ContainsFunc(f.writers, func(j *journal) bool { return j.running }):
		return fmt.Errorf("%w, and may have %q open for writing; let it end first", ErrRunning, n.path())
	case n.made:
		return nil
	}
	if f.copy != "" {
		if kept, err := os.Lstat(f.copy); err != nil || kept.Size() < f.copySize {
			return unreadable(path.Dir(f.copy), errDamaged)
		}
	}
	if f.link != "" {
		kept, err := Name{Path: f.link}.look()
		if err != nil || kept.format() != f.old.format() {
			return unreadable(path.Dir(f.link), errDamaged)
		}
		// The old content is to go into that inode, which may have a name that no event shows.
		if len(f.writes) > 0 && kept.links > 1 && min(kept.modified, kept.changed) > p.until {
			return conflict(n.oldPath())
		}
	}
	return nil
}

// checkDisk returns nil if all that the events changed is as they left it. It calls open for each
// folder that they closed, from the top down. If that is nil, it passes over what it cannot see.
func (p *plan) checkDisk(open func(*node) error) error {
	var r reader
	defer r.close()
	return p.tree.root.walk(func(n *node) error {
		err := p.checkNode(&r, n, open)
		if errors.Is(err, fs.ErrPermission) && p.hasClosed && open == nil {
			return nil
		}
		return err
	})
}

func (p *plan) checkNode(r *reader, n *node, open func(*node) error) (err error) {
	isChanged := n.isChanged()
	if !isChanged && len(n.vacated) == 0 {
		return nil
	}
	if n.found, err = r.look(n, isChanged && n.file.known.sum != 0); err != nil {
		return &fs.PathError{Op: "stat", Path: n.path(), Err: err}
	}
	if isChanged && !p.isAsLeft(n.file, n.found) || len(n.vacated) > 0 && !n.found.isDir() {
		return conflict(n.path())
	}
	if !n.found.isDir() {
		return nil
	}
	if isChanged && n.found.lacks(0o700) {
		p.hasClosed = true
		if open != nil {
			if err := open(n); err != nil {
				return err
			}
		}
	}
	// A folder that is to go must hold nothing else, and a name that is to come back must be free.
	names := slices.Sorted(maps.Keys(n.vacated))
	if n.made {
		if names, err = namesIn(n.path()); err != nil {
			return &fs.PathError{Op: "list", Path: n.path(), Err: err}
		}
	}
	for _, name := range names {
		if n.children[name] != nil {
			continue
		}
		other := &node{slot: slot{n, name}}
		if found, err := r.look(other, false); err != nil {
			return &fs.PathError{Op: "stat", Path: other.path(), Err: err}
		} else if found.exists() {
			return conflict(other.path())
		}
	}
	return nil
}

func (p *plan) isAsLeft(f *file, found state) bool {
	// No seal has seen a file that one call made and another moved meanwhile.
	isInTime := f.known.exists() || !found.isFile() || min(found.modified, found.changed) <= p.until
	return isInTime && f.matches(found)
}

func namesIn(dir string) ([]string, error) {
	f, err := open(disk.Entry{Dir: unix.AT_FDCWD, Name: dir}, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer closeRead(f)
	names, err := f.Readdirnames(-1)
	return names, disk.Bare(err)
}

// spareReplacements leaves out of the plan a file whose content is gone, and what was made in its
// place, which is better than nothing.
func (p *plan) spareReplacements() {
	for _, n := range p.changed {
		if !n.isLost() {
			continue
		}
		p.spared = append(p.spared, n.oldPath())
		p.report.Notes = append(p.report.Notes, fmt.Sprintf("the old content of %q was not kept", n.oldPath()))
		if n.file.inode() != "" {
			continue
		}
		n.dropped, n.file = true, nil
		if other := n.origin.parent.children[n.origin.name]; other != nil && other.made && other.found.isFile() {
			other.made, other.origin, other.file = false, other.slot, nil
		}
	}
	p.changed = p.tree.changed()
}

// describe fills in the report.
func (p *plan) describe() {
	for _, part := range p.parts {
		p.report.Calls = append(p.report.Calls, part.summary())
	}
	isRestored := map[string]bool{}
	p.report.Restored, p.report.Removed = []string{}, []string{}
	for _, n := range p.changed {
		if n.isOriginal() {
			isRestored[n.oldPath()] = true
			p.report.Restored = append(p.report.Restored, n.oldPath())
		}
	}
	for _, n := range p.changed {
		if n.isPresent() && n.slot != n.origin && !isRestored[n.path()] {
			p.report.Removed = append(p.report.Removed, n.path())
		}
	}
	slices.Sort(p.report.Restored)
	slices.Sort(p.report.Removed)
}
