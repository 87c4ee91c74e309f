package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/filemeta"
	"github.com/writlet/writlet/tools"
)

// readMeta returns the metadata of what is at name, by way of no symlink.
func readMeta(name string) (m filemeta.Meta, err error) {
	err = at(name, func(pinned string) error {
		m, err = filemeta.Read(pinned)
		return err
	})
	return m, err
}

// meta returns the metadata of a file or folder of the staged tree.
func (t table) meta(name string) (filemeta.Meta, error) {
	switch e := t.get(name); {
	case e != nil && e.Meta != nil:
		return *e.Meta, nil
	case e != nil && e.Before.Kind != e.After.Kind:
		m, _, err := t.inherited(name, e.After.Mode, e.After.Kind)
		return m, err
	}
	m, err := readMeta(name)
	if isGone(err) {
		err = conflict(name)
	}
	return m, err
}

// inherited returns the metadata and mode of something that is made at name with perm.
func (t table) inherited(name string, perm fs.FileMode, kind Kind) (filemeta.Meta, fs.FileMode, error) {
	dir := path.Dir(name)
	for n, _ := t.outline(dir); n.Kind != Folder && dir != "/"; n, _ = t.outline(dir) {
		dir = path.Dir(dir) // a default ACL passes down through the folders that are yet to be made
	}
	folder, err := t.meta(dir)
	m, perm := folder.Child(perm, umask(), kind == Folder)
	return m, perm, err
}

// dropsMeta reports whether e puts back at a path what the host has there, but with other metadata.
// The apply leaves the host's file or folder in place, with all that it has.
func (t table) dropsMeta(e edit) (bool, error) {
	old := t.get(e.path)
	if e.meta == nil || old == nil || e.from.Kind == e.to.Kind {
		return false, nil
	}
	if old.Before != e.to && (old.Before.Kind != Folder || e.to.Kind != Folder) {
		return false, nil
	}
	host, err := readMeta(e.path)
	if isGone(err) {
		err = conflict(e.path)
	}
	keeps := func(id, hosts int) bool { return id == filemeta.AnyID || id == hosts }
	return !e.meta.SameSettable(host) || !keeps(e.meta.UID, host.UID) || !keeps(e.meta.GID, host.GID), err
}

// fitRemade is for an edit that makes a folder, and reports whether its metadata is dropped. Its
// group then gains nothing, since those bits may be the mask of an ACL that gave the group none.
func (t table) fitRemade(e *edit) (isDropped bool, err error) {
	if e.to.Kind != Folder {
		return false, nil
	}
	if isDropped, err = t.dropsMeta(*e); isDropped {
		e.to.Mode &= t.get(e.path).Before.Mode | 0o707
	}
	return isDropped, err
}

// errMetaStays has the errno with which an overlay, too, refuses to move a folder.
var errMetaStays = fmt.Errorf("%w: until the stage is applied, what was there keeps its own owner, ACL and attributes",
	syscall.EXDEV)

const notKept = "the command's change to its ACL or attributes was not kept"

// A loss is something that a path did not keep.
type loss struct{ path, text string }

// maxNotes keeps a build that links thousands of files from flooding its reader.
const maxNotes = 10

func notesOf(losses []loss) (notes []string) {
	for _, l := range losses[:min(len(losses), maxNotes)] {
		notes = append(notes, fmt.Sprintf("%q: %s", l.path, l.text))
	}
	if more := len(losses) - maxNotes; more > 0 {
		notes = append(notes, fmt.Sprintf("the log has %d more such notes, under %s", more, filemeta.LogLabel))
	}
	return notes
}

// logLosses writes one note for each kind of loss, with its paths.
func (s *Store) logLosses(ctx context.Context, losses []loss) (err error) {
	var texts []string
	paths := map[string][]tools.Effect{}
	for _, l := range losses {
		if paths[l.text] == nil {
			texts = append(texts, l.text)
		}
		paths[l.text] = append(paths[l.text], effect(capability.EffectWrite, l.path, node{}))
	}
	for _, text := range texts {
		err = errors.Join(err, s.guard.Note(ctx, filemeta.LogLabel, text, paths[text]...))
	}
	return err
}

// Notes says, for a person, what the last [Stage.Apply] could not keep of the
// files that it replaced, such as their other hard links. It is usually empty.
func (s *Stage) Notes() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return notesOf(s.losses)
}

// takeMeta works out the metadata of what a command left, and reports whether its
// node should be taken at all.
func (c *collector) takeMeta(e *edit) (take bool, err error) {
	if e.to.Kind == Symlink || e.to.Kind == Absent {
		return true, nil
	}
	left, err := readMeta(e.source)
	if err != nil {
		return false, err
	}
	if e.from.Kind != e.to.Kind {
		e.meta = new(left.Settable())
		e.meta.OtherLinks = left.OtherLinks
		isDropped, err := c.table.fitRemade(e)
		if isDropped {
			c.layer.losses = append(c.layer.losses, loss{e.path, notKept})
		}
		return true, err
	}
	old, err := c.table.meta(e.path)
	if err != nil {
		return false, err
	}
	next := old
	if e.to.Kind == File && e.from.usable() != e.to {
		// A program that replaces a file cannot copy its ACL, as the sandbox has no
		// names for other users. So nothing that the file had is taken away.
		inherited, _, err := c.table.inherited(e.path, e.to.Mode, File)
		if err != nil {
			return false, err
		}
		var isOtherMask bool
		next, isOtherMask = old.With(left, inherited)
		if isOtherMask {
			e.to.Mode &= e.from.Mode | 0o707 // or the group would gain what that ACL kept from it
		}
		// Only a rename replaces another user's file, and that makes it one's own.
		if euid := os.Geteuid(); euid != 0 && next.UID != euid {
			next.UID = filemeta.AnyID
		}
		if next.UID != old.UID || !next.SameSettable(old) {
			e.meta = &next
		}
	}
	if next.SameSettable(left) {
		return true, nil
	}
	c.layer.losses = append(c.layer.losses, loss{e.path, notKept})
	// The mode that came with another ACL could open the folder to its group.
	return e.to.Kind == File, nil
}
