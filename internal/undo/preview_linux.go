package undo

import (
	"cmp"
	"io/fs"
	"slices"
)

// differences returns what the plan would change, in the order of the paths.
func (p *plan) differences() (all []Difference) {
	// A file that was replaced is two nodes, and one difference.
	replaced := map[slot]*node{}
	for _, n := range p.changed {
		if n.isOriginal() && !n.isPresent() {
			replaced[n.origin] = n
		}
	}
	for _, n := range p.changed {
		if !n.isPresent() {
			continue
		}
		d := Difference{Now: side(n.path(), n.found, n.path())}
		if old := replaced[n.slot]; n.made && old != nil && old.file.old.format() == n.found.format() {
			d.Then = old.oldSide()
			delete(replaced, n.slot)
		} else if n.isOriginal() {
			d.Then = n.oldSide()
		}
		all = append(all, d)
	}
	for _, n := range p.changed {
		if replaced[n.origin] == n {
			all = append(all, Difference{Then: n.oldSide()})
		}
	}
	path := func(d Difference) string { return cmp.Or(d.Now.Path, d.Then.Path) }
	slices.SortStableFunc(all, func(a, b Difference) int { return cmp.Compare(path(a), path(b)) })
	return all
}

func (n *node) oldSide() Side {
	return side(n.oldPath(), n.file.old, cmp.Or(n.file.copy, n.file.inode()))
}

func side(path string, s state, content string) Side {
	perm := fs.FileMode(s.mode).Perm()
	switch {
	case s.isFile():
		return Side{path, perm, content}
	case s.isSymlink():
		return Side{path, perm | fs.ModeSymlink, s.target}
	case s.isDir():
		return Side{path, perm | fs.ModeDir, ""}
	}
	return Side{path, perm | fs.ModeIrregular, ""} // or it lies in a closed folder
}
