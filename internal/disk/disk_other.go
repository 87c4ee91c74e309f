//go:build !linux

package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/writlet/writlet/internal/filemeta"
)

// openFolder pins each folder on the way to path. An [os.Root] follows symlinks
// that stay inside it, so what it opens is compared with what the name was.
func openFolder(path string) (root *os.Root, err error) {
	if filepath.Dir(path) == path {
		root, err = os.OpenRoot(path)
		return root, Bare(err)
	}
	err = inFolder(path, func(dir *os.Root, name string) error {
		named, err := lstat(dir, name)
		switch {
		case err != nil:
			return err
		case describe(dir, named).IsSymlink():
			return ErrSymlink
		case !named.IsDir():
			return syscall.ENOTDIR
		}
		// The dot fails the open, which would otherwise wait, if a FIFO is swapped in.
		if root, err = dir.OpenRoot(name + "/."); err != nil {
			return err
		}
		if opened, err := root.Stat("."); err != nil || !os.SameFile(named, opened) {
			return errors.Join(ErrSymlink, root.Close())
		}
		return nil
	})
	return root, err
}

// inFolder calls f with the folder that holds path, and the name in it.
func inFolder(path string, f func(dir *os.Root, name string) error) error {
	dir, err := openFolder(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }() // nothing is written through it
	if filepath.Dir(path) == path {
		return Bare(f(dir, "."))
	}
	return Bare(f(dir, filepath.Base(path)))
}

// lstat finds a name with accents only as its folder spells it. The file system
// may accept other spellings, which a token's rules would not recognise.
func lstat(dir *os.Root, name string) (fs.FileInfo, error) {
	info, err := dir.Lstat(name)
	if err != nil || !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return info, err
	}
	names, err := namesIn(dir)
	if err == nil && !slices.Contains(names, name) {
		err = syscall.ENOENT
	}
	return info, err
}

func namesIn(dir *os.Root) ([]string, error) {
	folder, err := dir.Open(".")
	if err != nil {
		return nil, Bare(err)
	}
	names, err := folder.Readdirnames(-1)
	return names, errors.Join(Bare(err), Bare(folder.Close()))
}

func describe(dir *os.Root, from fs.FileInfo) *Info {
	info := &Info{name: from.Name(), size: from.Size(), mode: from.Mode(), modified: from.ModTime().UnixNano()}
	if info.mode&fs.ModeIrregular != 0 {
		if _, err := dir.Readlink(info.name); err == nil { // a Windows junction
			info.mode = info.mode.Perm() | fs.ModeSymlink
		}
	}
	info.inode = inodeOf(from)
	return info
}

// Lstat describes what is at path, which may be a symlink.
func (Host) Lstat(path string) (info *Info, err error) {
	err = inFolder(path, func(dir *os.Root, name string) error {
		named, err := lstat(dir, name)
		if err == nil {
			info = describe(dir, named)
		}
		return err
	})
	return info, err
}

// Readlink returns the text of the symlink at path.
func (Host) Readlink(path string) (target string, err error) {
	err = inFolder(path, func(dir *os.Root, name string) (err error) {
		target, err = dir.Readlink(name)
		return err
	})
	return target, err
}

// Open opens a regular file for reading. It never waits on a FIFO or device.
func (Host) Open(path string) (file File, info *Info, err error) {
	err = inFolder(path, func(dir *os.Root, name string) error {
		named, err := lstat(dir, name)
		if err != nil {
			return err
		}
		info = describe(dir, named)
		if err := info.Regular(); err != nil {
			return err
		}
		f, err := dir.OpenFile(name, os.O_RDONLY|noWait, 0)
		if err != nil {
			return err
		}
		if opened, err := f.Stat(); err != nil || !opened.Mode().IsRegular() || !os.SameFile(named, opened) {
			return errors.Join(ErrChanged, Bare(f.Close()))
		}
		file = f
		return nil
	})
	return file, info, err
}

// List describes what a folder holds, in no order.
func (Host) List(path string) ([]*Info, error) {
	dir, err := openFolder(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }() // nothing is written through it
	names, err := namesIn(dir)
	if err != nil {
		return nil, err
	}
	var infos []*Info
	for _, name := range names {
		switch named, err := dir.Lstat(name); {
		case err == nil:
			infos = append(infos, describe(dir, named))
		case !errors.Is(err, fs.ErrNotExist):
			return nil, Bare(err)
		}
	}
	return infos, nil
}

// ListTypes is [Host.List] for a caller that needs only names and types.
func (h Host) ListTypes(path string) ([]*Info, error) { return h.List(path) }

// Mkdir makes one folder.
func (Host) Mkdir(path string, perm fs.FileMode) error {
	return inFolder(path, func(dir *os.Root, name string) error { return dir.Mkdir(name, perm.Perm()) })
}

// Remove removes an empty folder if isDir is set, and otherwise anything else.
func (Host) Remove(path string, isDir bool) error {
	return inFolder(path, func(dir *os.Root, name string) error {
		named, err := lstat(dir, name)
		if err != nil {
			return err
		}
		if describe(dir, named).IsDir() != isDir {
			return ErrChanged
		}
		return dir.Remove(name)
	})
}

// Rename moves something to a path where nothing is. It checks both paths and
// then uses them by name, as nothing portable renames between pinned folders.
func (Host) Rename(from, to string) error {
	if _, err := (Host{}).Lstat(from); err != nil {
		return err
	}
	return inFolder(to, func(dir *os.Root, name string) error {
		if _, err := dir.Lstat(name); err == nil {
			return syscall.EEXIST
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return os.Rename(from, to)
	})
}

// Put gives path new content in one step. It replaces the file that old
// describes, or makes one with perm if old is nil, and fails with ErrChanged if
// it finds anything else there. On failure nothing has changed. It returns what
// the old file had and the new one lacks.
func (Host) Put(path string, data []byte, perm fs.FileMode, old *Info) (losses []string, err error) {
	err = inFolder(path, func(dir *os.Root, name string) error {
		var meta *filemeta.Meta
		if old != nil {
			if old.mode&0o200 == 0 {
				return syscall.EACCES // a rename would not heed the file's own permissions
			}
			named, err := dir.Lstat(name)
			if err != nil {
				return ErrChanged
			}
			meta, perm = new(filemeta.Of(named)), old.mode
		}
		draft := TemporaryName()
		file, err := dir.OpenFile(draft, os.O_CREATE|os.O_EXCL|os.O_WRONLY, draftPerm(meta, perm))
		if err != nil {
			return err
		}
		losses, err = fill(file, data, meta, perm)
		if err = errors.Join(err, Bare(file.Close())); err == nil {
			err = replace(dir, draft, name, old)
		}
		if err != nil {
			_ = dir.Remove(draft) // the first error is the one to report
		}
		return err
	})
	return losses, err
}

func replace(dir *os.Root, draft, name string, old *Info) error {
	var now *Info
	if named, err := dir.Lstat(name); err == nil {
		now = describe(dir, named)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if now.Stamp() != old.Stamp() {
		return ErrChanged
	}
	return dir.Rename(draft, name)
}

// PutVia has via call [Host.Put].
func (h Host) PutVia(
	path string, data []byte, perm fs.FileMode, old *Info, via func(install func() error) error,
) (losses []string, err error) {
	err = via(func() (err error) {
		losses, err = h.Put(path, data, perm, old)
		return err
	})
	return losses, err
}
