package undo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
)

// A restorer carries out a plan in steps that can be reversed. It destroys nothing: what is to go
// is put aside, under a temporary name in its own folder. It keeps the plan's tree true meanwhile.
type restorer struct {
	*plan
	ctx     context.Context
	steps   *steps
	done    map[identity]bool // inodes that have their old content and metadata
	remade  map[*node]bool
	backups int64
}

// restore takes the files to their old state, and returns the steps that clear up, the last first.
func (r *restorer) restore() ([]record, error) {
	if r.hasClosed {
		if err := r.checkDisk(func(n *node) error { return r.permit(n.path(), 0o700) }); err != nil {
			return nil, err
		}
	}
	last := r.bookkeeping()
	for _, n := range r.changed {
		if n.made && !n.parent.made {
			if err := r.putAside(n); err != nil {
				return nil, err
			}
		}
	}
	// In this order, each folder is in its old place before what it held.
	for _, n := range r.changed {
		if n.isOriginal() && n.slot != n.origin {
			if err := r.putBack(n); err != nil {
				return nil, err
			}
		}
	}
	for _, n := range r.changed {
		if n.isOriginal() && !n.file.old.isDir() {
			if err := r.rewrite(n); err != nil {
				return nil, err
			}
		}
	}
	// A folder gets its mode only once what was put aside in it is gone.
	err := r.tree.root.walk(func(n *node) error {
		want := n.found
		switch {
		case n.made:
			last = append(last, record{kind: kindDelete, path: n.path(), state: n.found})
			return nil
		case n.file == nil || !n.found.isDir():
			return nil
		case r.remade[n] || len(n.file.metas) > 0:
			want = n.file.old
			want.id = n.found.id
		case !n.found.lacks(0o700):
			return nil
		}
		last = append(last, record{kind: kindFinish, path: n.path(), state: want})
		return nil
	})
	return last, err
}

// bookkeeping returns the steps that bring the store up to date, before the tree is changed.
func (r *restorer) bookkeeping() (last []record) {
	for _, n := range r.changed {
		rec := record{kind: kindPutBack, time: n.file.first, path: n.path()}
		if len(n.file.writes)+len(n.file.metas) > 0 {
			rec.state.id = n.file.id
		}
		last = append(last, rec)
		if n.isOriginal() && n.oldPath() != rec.path {
			rec.path = n.oldPath()
			last = append(last, rec)
		}
	}
	name := func(j *journal) string { return j.dir[len(r.steps.store.dir)+1:] }
	for _, j := range r.others {
		if len(j.events) > 0 && (j.running || j.events[0].time <= r.until) {
			last = append(last, record{kind: kindReseal, path: name(j)})
		}
	}
	for _, p := range r.parts {
		rec := record{kind: kindReseal, path: name(p.journal), number: int64(p.start)}
		rec.state.size = int64(p.length)
		if !p.running && p.events[0].index >= p.start {
			rec = record{kind: kindForget, path: rec.path}
		}
		last = append(last, rec)
	}
	return last
}

// take writes a step down, and then does it.
func (r *restorer) take(rec record, do func() error) error {
	if err := context.Cause(r.ctx); err != nil {
		return err
	}
	if err := r.steps.push(rec); err != nil {
		return err
	}
	err := do()
	step()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrExist): // so there is nothing of this step's to reverse
		return errors.Join(conflict(rec.path), r.steps.pop())
	}
	return &fs.PathError{Op: "restore", Path: rec.path, Err: err}
}

func (r *restorer) move(n *node, to slot) error {
	from, target := n.path(), to.parent.path()+"/"+to.name
	rec := record{kind: kindMove, path: from, other: target}
	if err := r.take(rec, func() error { return disk.Host{}.Rename(from, target) }); err != nil {
		return err
	}
	n.detach()
	n.attach(to)
	// What was checked earlier need not be what was moved.
	if moved, err := (Name{Path: target}).look(); err != nil || !moved.isUntouched(n.found) {
		return errors.Join(conflict(from), err)
	}
	return nil
}

func (r *restorer) putAside(n *node) error { return r.move(n, slot{n.parent, disk.TemporaryName()}) }

// putBack gives an original node its old name.
func (r *restorer) putBack(n *node) (err error) {
	if other := n.origin.parent.children[n.origin.name]; other != nil {
		if err := r.putAside(other); err != nil {
			return err
		}
	}
	if n.isPresent() {
		return r.move(n, n.origin)
	}
	if err := r.remake(n); err != nil {
		return err
	}
	n.attach(n.origin)
	n.found, err = Name{Path: n.path()}.look()
	return err
}

// remake makes what was removed: by a link to the inode itself if that can be had, and else anew.
func (r *restorer) remake(n *node) error {
	f, path := n.file, n.oldPath()
	old, inode := f.old, f.inode()
	oldNames := slices.DeleteFunc(slices.Clone(f.names), func(n *node) bool { return n.made })
	hasOtherNames := old.links > int64(len(oldNames))
	if inode != "" && !old.isDir() {
		kept, err := metaAt(inode)
		if err != nil {
			return &fs.PathError{Op: "stat", Path: inode, Err: err}
		}
		err = r.take(record{kind: kindRelink, path: path, state: kept}, func() error { return link(inode, path) })
		if err == nil && !hasOtherNames && len(f.writes)+len(f.metas) == 0 {
			return r.resetMeta(path, kept, old)
		}
		if !errors.Is(err, unix.EXDEV) && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EMLINK) {
			return err
		}
		if old.xattrs == nil {
			old.xattrs = kept.xattrs
		}
	}
	rec := record{kind: kindMake, path: path, state: old}
	if old.isFile() {
		rec.other = cmp.Or(f.copy, inode)
	}
	if err := r.take(rec, func() error { return create(path, old, rec.other) }); err != nil {
		return err
	}
	r.remade[n] = true
	if old.isDir() {
		return nil
	}
	if hasOtherNames {
		r.note("%q is a copy, and no longer one file with its other hard links", path)
	}
	return r.setMeta(path, old)
}

// resetMeta takes back what was done through a descriptor while a file had no name, which has no record.
func (r *restorer) resetMeta(path string, kept, old state) error {
	if old.xattrs == nil {
		old.xattrs = kept.xattrs
	}
	if kept.size != old.size { // someone who had it open has written on
		old.modified = kept.modified
	}
	if sameMeta(kept, old) && kept.modified == old.modified {
		return nil
	}
	return r.setMeta(path, old)
}

func link(source, path string) error {
	return Name{Path: source}.use(func(from disk.Entry) error {
		return Name{Path: path}.use(func(to disk.Entry) error {
			return unix.Linkat(from.Dir, from.Name, to.Dir, to.Name, 0)
		})
	})
}

// create makes something of the type of s, for its owner alone.
func create(path string, s state, content string) error {
	if s.isFile() {
		return fill(path, unix.O_CREAT|unix.O_EXCL, content)
	}
	return Name{Path: path}.use(func(e disk.Entry) error {
		switch {
		case s.isDir():
			return unix.Mkdirat(e.Dir, e.Name, 0o700)
		case s.isSymlink():
			return unix.Symlinkat(s.target, e.Dir, e.Name)
		}
		return unix.Mknodat(e.Dir, e.Name, uint32(s.format())|0o600, 0)
	})
}

// rewrite gives a file its old content and metadata. It keeps the inode, which may have other names.
func (r *restorer) rewrite(n *node) error {
	f, path := n.file, n.path()
	if r.done[n.found.id] || len(f.writes)+len(f.metas) == 0 {
		return nil
	}
	want := f.old
	if len(f.metas) == 0 {
		want.xattrs, want.uid, want.gid = nil, n.found.uid, n.found.gid
	}
	if now, err := (Name{Path: path}).look(); err != nil || !now.isUntouched(n.found) {
		return errors.Join(conflict(path), err)
	}
	if want.isFile() {
		if err := r.permit(path, 0o600); err != nil {
			return err
		}
	}
	if n.isLost() {
		want.modified = n.found.modified
	} else if len(f.writes) > 0 {
		r.backups++
		rec := record{kind: kindOverwrite, path: path, other: f.copy, number: r.backups, state: n.found}
		if err := fill(r.steps.backup(rec), unix.O_CREAT|unix.O_EXCL, path); err != nil {
			return &fs.PathError{Op: "copy", Path: path, Err: err}
		}
		if err := r.take(rec, func() error { return fill(path, unix.O_TRUNC, f.copy) }); err != nil {
			return err
		}
	}
	return r.setMeta(path, want)
}

// permit gives the owner the permission bits, if they are lacking.
func (r *restorer) permit(path string, bits int64) error {
	now, err := Name{Path: path}.look()
	if err != nil || !now.lacks(bits) {
		return err
	}
	want := now
	want.mode |= bits
	return r.changeMeta(path, now, want)
}

func (r *restorer) changeMeta(path string, now, want state) error {
	rec := record{kind: kindSetMeta, path: path, number: want.modified, state: now}
	return r.take(rec, func() error { return setMeta(path, want) })
}

// setMeta is the last step for an inode.
func (r *restorer) setMeta(path string, want state) error {
	now, err := metaAt(path)
	if err != nil {
		return err
	}
	want.id, r.done[now.id] = now.id, true
	err = r.changeMeta(path, now, want)
	if isRefusal(err) {
		r.note("%q could not get all of its old owner, mode, attributes and time", path)
		return nil
	}
	return err
}

func (r *restorer) note(format string, args ...any) {
	r.report.Notes = append(r.report.Notes, fmt.Sprintf(format, args...))
}
