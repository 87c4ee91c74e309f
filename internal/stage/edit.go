package stage

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/filemeta"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
)

// An Editor changes a stage for one author. There is one at a time. It decides
// nothing: its caller has asked the guard, and applying asks again.
type Editor struct {
	*Stage
	ctx      context.Context
	author   tools.Author
	writable capability.PathSet
}

// Edit waits until s has no other editor, and returns one for the token in ctx.
func Edit(ctx context.Context, s *Stage) (*Editor, error) {
	effects, err := s.store.guard.Effects(ctx)
	if err != nil {
		return nil, err
	}
	author, err := tools.AuthorOf(ctx)
	if err != nil {
		return nil, err
	}
	s.editing.Lock()
	if err := s.bindStore(ctx); err != nil {
		s.editing.Unlock()
		return nil, err
	}
	return &Editor{s, ctx, author, effects.Write}, nil
}

// Done lets the next editor begin.
func (ed *Editor) Done() { ed.editing.Unlock() }

// An edit gives a path of the staged tree a new node.
type edit struct {
	path     string
	from, to node
	// The content is at source, or else is data.
	source   string
	data     []byte
	modified time.Time      // zero for now
	meta     *filemeta.Meta // nil to leave it as it is
}

// leads reports whether e only makes a folder on the way to a granted one.
func (ed *Editor) leads(e edit) bool {
	return e.from.Kind == Absent && e.to.Kind == Folder && fileop.LeadsTo(ed.writable, e.path)
}

// current returns what is at name in the staged tree.
func (ed *Editor) current(name string) (node, error) {
	if ed.table.get(name) == nil && ed.table.showsHost(name) {
		return describe(ed.ctx, name)
	}
	return ed.table.outline(name)
}

// commit makes all of the edits, which are of different paths, or none.
func (ed *Editor) commit(edits ...edit) (err error) {
	if err := ed.hold(); err != nil {
		return err
	}
	if err := os.MkdirAll(ed.dir()+objectsFolder, 0o700); err != nil {
		return err
	}
	number, chains := ed.numberOf(ed.author)
	l := line{Author: chains}
	var replaced []*entry
	for _, e := range edits {
		next := ed.entryFor(e, number)
		l.Entries = append(l.Entries, next)
		replaced = append(replaced, ed.table.get(e.path))
		if err = ed.keep(next, e); err != nil {
			break
		}
	}
	if err == nil {
		err = ed.publish(l)
	}
	if err != nil {
		replaced = l.Entries
	}
	for _, e := range replaced {
		if e != nil && e.Object != "" {
			_ = os.Remove(ed.object(e)) // if not, it goes with the stage
		}
	}
	return err
}

func (ed *Editor) publish(l line) error {
	ed.mu.Lock()
	defer ed.mu.Unlock()
	for _, e := range l.Entries {
		if !e.isSound(len(ed.authors) + 1) {
			return conflict(e.path())
		}
	}
	if phaseOf(ed.dir()) != idle {
		return errUnsettled
	}
	if err := ed.appendLine(l); err != nil {
		return err
	}
	return ed.take(l)
}

// entryFor folds an edit into what the table has for its path.
func (ed *Editor) entryFor(e edit, author int) *entry {
	next := &entry{Path: quoted(e.path), Before: e.from, After: e.to, Meta: e.meta}
	own := part{Author: author, Wrote: e.to, OnlyMode: e.to.Kind != Absent && contentOf(e.from) == contentOf(e.to)}
	if old := ed.table.get(e.path); old != nil {
		next.Before = old.Before
		if own.OnlyMode {
			own.Own = old.partOf(author).content()
		}
		if e.meta == nil && e.from.Kind == e.to.Kind {
			next.Meta = old.Meta
		}
		for _, p := range old.Parts {
			if p.Author == author {
				own.Deleted = p.Deleted
			} else {
				next.Parts = append(next.Parts, p)
			}
		}
	}
	if next.isModeChange() {
		next.Meta = nil // the host's folder stays, with all that it has
	}
	own.Deleted = own.Deleted || removes(e.from, e.to) && !removes(next.Before, e.from) && next.Before.Kind != Absent
	own.Leads = ed.leads(e) && next.Before.Kind == Absent
	next.Parts = append(next.Parts, own)
	return next
}

// keep stores the object that next needs, if any.
func (ed *Editor) keep(next *entry, e edit) error {
	if next.After.Kind == Absent || next.After == next.Before {
		return nil
	}
	next.Object = rand.Text()
	finish := func(f *os.File) error {
		m, err := ed.metaAfter(e)
		if err != nil {
			return err
		}
		// A refusal at the apply would hold up every other change.
		if err := m.CheckOwner(f, e.to.Mode); err != nil {
			return fmt.Errorf("%q: %w", e.path, err)
		}
		// Commands see the object, and what they leave is compared with it.
		if _, err := m.Settable().Give(f, e.to.Mode); err != nil {
			return err
		}
		return setModified(f, e.modified)
	}
	if e.source != "" || e.to.Kind != File {
		return create(ed.ctx, ed.object(next), e.to, e.source, finish)
	}
	return createFile(ed.object(next), func(f *os.File) error {
		if _, err := f.Write(e.data); err != nil {
			return err
		}
		return finish(f)
	})
}

func (ed *Editor) metaAfter(e edit) (filemeta.Meta, error) {
	if e.meta != nil {
		return *e.meta, nil
	}
	return ed.table.meta(e.path)
}

// vacant returns nil if something can be made at name.
func (ed *Editor) vacant(name string) error {
	if n, err := ed.table.outline(name); err != nil {
		return err
	} else if n.Kind != Absent {
		return syscall.EEXIST
	}
	switch n, err := ed.table.outline(path.Dir(name)); {
	case err != nil || n.Kind == Folder:
		return err
	case n.Kind == Absent:
		return syscall.ENOENT
	}
	return syscall.ENOTDIR
}

// Put replaces a file, or makes one with perm. It returns what the apply will not keep.
func (ed *Editor) Put(name string, data []byte, perm fs.FileMode) (losses []string, err error) {
	from, err := ed.current(name)
	if err != nil {
		return nil, err
	}
	e := edit{path: name, from: from, to: from}
	if from.Kind == File {
		err = ed.checkWritable(name)
	} else {
		e, err = ed.creation(name, File, perm)
	}
	if err != nil {
		return nil, err
	}
	m, err := ed.metaAfter(e)
	if err != nil {
		return nil, err
	}
	e.data = data
	e.to = node{File, e.to.Mode, int64(len(data)), provenance.Digest(data)}.usable()
	return m.Losses(e.to.Mode), ed.commit(e)
}

func (ed *Editor) checkWritable(name string) error {
	actual, err := ed.locate(name)
	if err != nil {
		return err
	}
	return at(actual, filemeta.CheckWritable)
}

// creation returns the edit that makes something empty at name, as the kernel would.
func (ed *Editor) creation(name string, kind Kind, perm fs.FileMode) (edit, error) {
	if err := ed.vacant(name); err != nil {
		return edit{}, err
	}
	m, mode, err := ed.table.inherited(name, perm, kind)
	return edit{path: name, to: node{Kind: kind, Mode: mode}.usable(), meta: &m}, err
}

// Mkdir makes a folder.
func (ed *Editor) Mkdir(name string, perm fs.FileMode) error {
	e, err := ed.creation(name, Folder, perm)
	if err != nil {
		return err
	}
	if _, err := ed.table.fitRemade(&e); err != nil {
		return err
	}
	return ed.commit(e)
}

// Remove removes an empty folder if isDir is set, and otherwise anything else.
func (ed *Editor) Remove(name string, isDir bool) error {
	from, err := ed.current(name)
	switch {
	case err != nil:
		return err
	case from.Kind == Absent:
		return syscall.ENOENT
	case isDir && from.Kind != Folder:
		return syscall.ENOTDIR
	case !isDir && from.Kind == Folder:
		return syscall.EISDIR
	case isDir:
		if names, err := ed.table.names(name); err != nil {
			return err
		} else if len(names) > 0 {
			return syscall.ENOTEMPTY
		}
	}
	return ed.commit(edit{path: name, from: from})
}

// Rename moves something to a path where nothing is.
func (ed *Editor) Rename(from, to string) error {
	if err := ed.vacant(to); err != nil {
		return err
	}
	edits, err := ed.removal(from)
	if err != nil {
		return err
	}
	if len(edits) == 0 {
		return syscall.ENOENT
	}
	for _, e := range edits {
		source, err := ed.locate(e.path)
		if err != nil {
			return err
		}
		if e.from.Kind == Special {
			return syscall.EXDEV
		}
		moved := edit{path: to + e.path[len(from):], to: e.from.usable(), source: source}
		if e.from.Kind != Symlink {
			m, err := ed.table.meta(e.path)
			if err != nil {
				return err
			}
			moved.meta = &m
		}
		if isDropped, err := ed.table.dropsMeta(moved); err != nil {
			return err
		} else if isDropped {
			return errMetaStays
		}
		edits = append(edits, moved)
	}
	return ed.commit(edits...)
}

// removal returns the edits that remove name and all beneath it.
func (ed *Editor) removal(name string) ([]edit, error) {
	from, err := ed.current(name)
	if err != nil || from.Kind == Absent {
		return nil, err
	}
	edits := []edit{{path: name, from: from}}
	if from.Kind != Folder {
		return edits, nil
	}
	names, err := ed.table.names(name)
	for _, base := range names {
		more, err := ed.removal(path.Join(name, base))
		if err != nil {
			return nil, err
		}
		edits = append(edits, more...)
	}
	return edits, err
}
