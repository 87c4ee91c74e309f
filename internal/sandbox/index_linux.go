package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// maxFolderPath leaves room, within PATH_MAX, for any name in the folder.
const maxFolderPath = 3800

// A mark is a path that needs a shield.
type mark struct {
	kind     markKind
	writable string // the writable mount that holds it, if one does
}

type markKind uint8

const (
	markReadOnly markKind = iota + 1
	markHidden
	markDeniedLink // as open as its target, but it cannot be changed
	markEndpoint   // a socket or FIFO that Landlock would let through
)

// An index knows the protected paths in a space's mounts. It lists each folder
// once, and then follows inotify; a folder that it cannot watch is listed again
// when its ctime moves.
type index struct {
	protect    func(string, bool) (Protection, bool)
	abi        int
	openFolder func(string) (int, error)
	onMark     func(name string, m mark, added bool)
	onChange   func(name string) // "" when changes were missed

	roots     map[string]*folder
	marks     map[string]mark
	watches   watches
	unwatched map[*folder]bool
}

// A folder is one that may hold a protected path, or in which commands may write.
type folder struct {
	path     string
	mount    *Mount
	readOnly bool // by its mount, or a mark at or above it
	watch    int  // or -1
	stamp    kernel.Stamp
	subs     map[string]*folder
	marked   map[string]bool
}

// scan indexes the mounts. The index must be empty.
func (ix *index) scan(mounts []wire.PinnedMount) error {
	// Each root is an entry of a folder that holds nothing else.
	ix.roots = map[string]*folder{}
	for _, m := range mounts {
		if m.Source == "" {
			ix.roots[m.Path] = &folder{mount: &m.Mount, readOnly: !m.Write}
		}
	}
	for name, root := range ix.roots {
		var st unix.Stat_t
		if err := unix.Lstat(name, &st); err != nil {
			continue // the space is stale, which is found before the next command
		}
		if err := ix.add(root, name, typeOf(&st), false); err != nil {
			return err
		}
	}
	return nil
}

func typeOf(st *unix.Stat_t) fs.FileMode {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return fs.ModeDir
	case unix.S_IFLNK:
		return fs.ModeSymlink
	case unix.S_IFSOCK:
		return fs.ModeSocket
	case unix.S_IFIFO:
		return fs.ModeNamedPipe
	}
	return 0
}

// add indexes name, an entry of parent. If it is new, so is all beneath it.
func (ix *index) add(parent *folder, name string, kind fs.FileMode, isNew bool) error {
	if root := ix.roots[name]; root != nil && root != parent {
		return nil
	}
	if isNew && parent.mount.Write {
		ix.onChange(name)
	}
	protection, beneath := ix.protect(name, kind.IsDir())
	switch {
	case protection == Hidden && kind == fs.ModeSymlink && !ix.standsForProtected(name, kind):
		ix.mark(parent, name, markDeniedLink)
	case protection == Hidden && kind != fs.ModeSymlink:
		ix.mark(parent, name, markHidden)
		return nil
	case ix.isOpenEndpoint(parent, kind):
		ix.mark(parent, name, markEndpoint)
	case !parent.readOnly && (protection != Unprotected || ix.standsForProtected(name, kind)):
		ix.mark(parent, name, markReadOnly)
		protection = ReadOnly
	}
	readOnly := parent.readOnly || protection == ReadOnly
	if !kind.IsDir() || readOnly && !beneath && parent.mount.Fixed {
		return nil
	}
	f := &folder{path: name, mount: parent.mount, readOnly: readOnly, watch: -1}
	if parent.subs == nil {
		parent.subs = map[string]*folder{}
	}
	parent.subs[name] = f
	err := ix.list(f, isNew)
	if errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENAMETOOLONG) {
		ix.forget(parent, name)
		ix.mark(parent, name, markHidden) // there is no telling what it holds
		return nil
	}
	return err
}

// standsForProtected reports whether name is a .git file or link, which sends
// git elsewhere for the config that is protected here.
func (ix *index) standsForProtected(name string, kind fs.FileMode) bool {
	if kind.IsDir() || path.Base(name) != ".git" {
		return false
	}
	protection, _ := ix.protect(name+"/config", false)
	return protection != Unprotected
}

// isOpenEndpoint reports whether a command could talk to the host through an
// entry of f. A read-only mount does not prevent that. Landlock does, if it is
// recent, except beneath a private folder, whose rights are inherited.
func (ix *index) isOpenEndpoint(f *folder, kind fs.FileMode) bool {
	switch kind {
	case fs.ModeSocket:
		return ix.abi < kernel.ABISockets || IsPrivate(f.mount.Path)
	case fs.ModeNamedPipe:
		return !f.mount.Write && IsPrivate(f.mount.Path)
	}
	return false
}

// list brings f up to date with its entries. Folders that it knows already
// are left to their own watches and stamps.
func (ix *index) list(f *folder, isNew bool) error {
	entries, err := ix.read(f)
	if err != nil && !kernel.IsGone(err) {
		return err
	}
	present := make(map[string]bool, len(f.subs))
	for name := range f.marked {
		if f.subs[name] == nil {
			ix.forget(f, name)
		}
	}
	for _, entry := range entries {
		name := f.path + "/" + entry.Name()
		if sub := f.subs[name]; sub != nil && entry.IsDir() && sub.isCurrent() {
			present[name] = true
			continue
		}
		ix.forget(f, name)
		if err := ix.add(f, name, entry.Type(), isNew); err != nil {
			return err
		}
		if f.subs[name] != nil {
			present[name] = true
		}
	}
	for name := range f.subs {
		if !present[name] {
			ix.forget(f, name)
		}
	}
	return nil
}

// isCurrent reports whether f's path still leads to the folder that was listed.
func (f *folder) isCurrent() bool {
	var st unix.Stat_t
	return unix.Lstat(f.path, &st) == nil && kernel.StampOf(&st).ID == f.stamp.ID && f.watch < 0
}

// read starts to watch f, and only then lists it, so that no entry is missed.
func (ix *index) read(f *folder) ([]fs.DirEntry, error) {
	if len(f.path) > maxFolderPath {
		return nil, unix.ENAMETOOLONG
	}
	fd, err := ix.openFolder(f.path)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), f.path)
	defer func() { _ = dir.Close() }()
	if lost := ix.watches.add(f, fd); lost != nil {
		ix.unwatched[lost] = true
	}
	if f.watch >= 0 {
		delete(ix.unwatched, f)
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return nil, err
	}
	f.stamp = kernel.StampOf(&st)
	if !isSettled(&st) {
		f.stamp.Ctime = unix.Timespec{} // it could change again without a new ctime
	}
	return dir.ReadDir(-1)
}

func (ix *index) mark(parent *folder, name string, kind markKind) {
	m := mark{kind: kind}
	if parent.mount.Write {
		m.writable = parent.mount.Path
	}
	if parent.marked == nil {
		parent.marked = map[string]bool{}
	}
	parent.marked[name], ix.marks[name] = true, m
	ix.onMark(name, m, true)
}

// forget drops all that is known of name, an entry of parent.
func (ix *index) forget(parent *folder, name string) {
	if parent.marked[name] {
		ix.onMark(name, ix.marks[name], false)
		delete(parent.marked, name)
		delete(ix.marks, name)
	}
	f := parent.subs[name]
	if f == nil {
		return
	}
	for name := range f.marked {
		ix.forget(f, name)
	}
	for name := range f.subs {
		ix.forget(f, name)
	}
	ix.watches.remove(f)
	delete(ix.unwatched, f)
	delete(parent.subs, name)
}

// follow applies the events that have arrived. It reports false if some were lost.
func (ix *index) follow() (complete bool, err error) {
	complete = true
	for e := range ix.watches.pending() {
		switch {
		case e.mask&unix.IN_Q_OVERFLOW != 0:
			complete = false
		case e.folder == nil || e.name == "" || !complete:
		// A folder that was hidden for its mode may have a new one.
		case e.mask&entryEvents != 0, e.mask&unix.IN_ISDIR != 0 && ix.marks[e.folder.path+"/"+e.name].kind == markHidden:
			err = errors.Join(err, ix.refresh(e.folder, e.folder.path+"/"+e.name))
		case e.folder.mount.Write:
			ix.onChange(e.folder.path + "/" + e.name)
		}
	}
	return complete, err
}

// refresh looks at what name is now, whatever the event said of it.
func (ix *index) refresh(parent *folder, name string) error {
	ix.forget(parent, name)
	var st unix.Stat_t
	switch err := unix.Lstat(name, &st); {
	case err == nil:
		return ix.add(parent, name, typeOf(&st), true)
	case !kernel.IsGone(err):
		return ix.list(parent, true)
	case parent.mount.Write:
		ix.onChange(name)
	}
	return nil
}

// poll lists again the folders without a watch that may have changed.
func (ix *index) poll() error {
	var changed []*folder
	for f := range ix.unwatched {
		if f.mount.Write {
			ix.onChange("")
		}
		var st unix.Stat_t
		if unix.Lstat(f.path, &st) != nil || kernel.StampOf(&st) != f.stamp {
			changed = append(changed, f)
		}
	}
	for _, f := range changed {
		if !ix.unwatched[f] {
			continue // it went with its parent
		}
		if err := ix.list(f, false); err != nil {
			return err
		}
	}
	return nil
}
