package stage

import (
	"maps"
	"path"
	"slices"
	"syscall"
)

// A table holds entries by folder and name. A removed folder has an entry for
// each thing that it held.
type table map[string]map[string]*entry

func (t table) get(name string) *entry { return t[path.Dir(name)][path.Base(name)] }

func (t table) set(e *entry) {
	dir, base := path.Dir(e.path()), path.Base(e.path())
	switch {
	case e.Before == e.After:
		delete(t[dir], base)
		if len(t[dir]) == 0 {
			delete(t, dir)
		}
	case t[dir] == nil:
		t[dir] = map[string]*entry{base: e}
	default:
		t[dir][base] = e
	}
}

func (t table) clone() table {
	c := make(table, len(t))
	for dir, entries := range t {
		c[dir] = maps.Clone(entries)
	}
	return c
}

// sorted returns the entries, each folder just before what it holds.
func (t table) sorted() []*entry {
	var all []*entry
	for _, entries := range t {
		all = slices.AppendSeq(all, maps.Values(entries))
	}
	slices.SortFunc(all, func(a, b *entry) int { return byPath(a.path(), b.path()) })
	return all
}

// isModeChange reports whether e leaves the host's folder in place.
func (e *entry) isModeChange() bool { return e.Before.Kind == Folder && e.After.Kind == Folder }

// obstacle returns the error for a path beneath something that the stage has
// replaced, or nil if the host's folders lead to it.
func (t table) obstacle(name string) (err error) {
	for dir := path.Dir(name); dir != name; name, dir = dir, path.Dir(dir) {
		switch e := t.get(dir); {
		case e == nil || e.isModeChange():
		case e.After.Kind == File:
			return syscall.ENOTDIR
		case e.After.Kind == Symlink:
			return syscall.ELOOP
		default:
			err = syscall.ENOENT
		}
	}
	return err
}

// showsHost reports whether the host's entries in dir are to be seen.
func (t table) showsHost(dir string) bool {
	if e := t.get(dir); e != nil {
		return e.isModeChange()
	}
	return t.obstacle(dir) == nil
}

// outline returns what is at name in the staged tree. It may lack its digest.
func (t table) outline(name string) (node, error) {
	if e := t.get(name); e != nil {
		return e.After, nil
	}
	if !t.showsHost(name) {
		return node{}, nil
	}
	info, err := lstat(name)
	return outline(info), err
}

// names lists a folder of the staged tree.
func (t table) names(dir string) (names []string, err error) {
	if t.showsHost(dir) {
		if names, err = namesIn(dir); err != nil && (t[dir] == nil || !isGone(err)) {
			return nil, err
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return t[dir][name] != nil })
	for name, e := range t[dir] {
		if e.After.Kind != Absent {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}
