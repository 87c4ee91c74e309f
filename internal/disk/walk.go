package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
)

// These bound the work that one name can cause. The first two are Linux's.
const (
	MaxName     = 4096
	maxSymlinks = 40
	maxSteps    = 4096
)

// A Tree is files to look at: the [Host], or a stage laid over it.
// Its methods fail with [ErrSymlink] if one lies before the last name of path.
type Tree interface {
	Lstat(path string) (*Info, error)
	Readlink(path string) (string, error)
	Open(path string) (File, *Info, error)
	List(path string) ([]*Info, error)
}

// A Place is where a name led when it was looked up. Acting on Path through this
// package reaches what is then at Path, or nothing.
type Place struct {
	Path     string    // absolute and clean, with no symlink before its last name
	Info     *Info     // nil if nothing was found
	Err      error     // why nothing was found
	Symlinks []Symlink // those followed, in order
	// Slash says that the name, or the target of a symlink at its end, ended in a slash.
	Slash bool
	// Skipped is the first obstacle that the walk passed over, and the kernel would not have.
	Skipped error
}

// A Symlink is one that a walk followed. No other symlink leads to its Path.
type Symlink struct {
	Path, Target string
	Rest         string // what was left of the name
}

// IsDir reports whether a folder is there.
func (p Place) IsDir() bool { return p.Info.IsDir() }

// IsFile reports whether a regular file is there.
func (p Place) IsFile() bool { return p.Info != nil && p.Info.mode.IsRegular() }

// Root returns the place as a root of a token's path set.
func (p Place) Root() string {
	if p.IsDir() {
		return FolderRoot(p.Path)
	}
	return ToToken(p.Path)
}

// SymlinkIn returns the first symlink on the way that lies in dir.
func (p Place) SymlinkIn(dir string) (Symlink, bool) {
	for _, symlink := range p.Symlinks {
		if Within(dir, symlink.Path) {
			return symlink, true
		}
	}
	return Symlink{}, false
}

// Avoids reports whether neither the place nor the way to it depends on dir.
func (p Place) Avoids(dir string) bool {
	_, through := p.SymlinkIn(dir)
	return !through && !Within(dir, p.Path)
}

// A Walker finds where names lead.
type Walker struct {
	Tree Tree
	// Substitute, if not nil, may have a path taken for a symlink to target, whatever
	// is there. It serves to read "/proc/self" as another process would.
	Substitute func(path string) (target string, ok bool)
}

// Walk returns where name leads from dir, which must hold no symlink. It follows
// symlinks as the kernel does, dangling ones too, and takes ".." after the symlink
// before it. One at the end is followed only if follow is set, or "/." comes after it.
//
// Unlike the kernel it passes over what is absent or unreadable, so that the answer
// for "denied/../granted" need tell nothing about "denied". See [Place].Skipped.
func (w Walker) Walk(dir, name string, follow bool) Place {
	switch {
	case strings.IndexByte(name, 0) >= 0:
		return Place{Path: name, Err: syscall.EINVAL}
	case len(name) > MaxName:
		return Place{Path: name[:MaxName], Err: syscall.ENAMETOOLONG}
	}
	at, rest := start(dir, name)
	// Most names hold no symlink, and one look proves it.
	p := Place{Path: filepath.Join(at, rest), Slash: endsInSlash(rest)}
	if !strings.Contains(rest, "..") && filepath.Base(rest) != "." && !w.substitutesIn(p.Path) {
		p.Info, p.Err = w.lstat(dir, p.Path)
		if !errors.Is(p.Err, ErrSymlink) && (!follow || !p.Info.IsSymlink()) {
			return p
		}
	}
	return w.walkSteps(dir, name, follow)
}

func (w Walker) walkSteps(dir, name string, follow bool) (p Place) {
	at, rest := start(dir, name)
	for range maxSteps {
		var part string
		part, rest, p.Slash = strings.Cut(rest, separator)
		rest = strings.TrimLeft(rest, separator)
		isLast := rest == ""
		p.Path = filepath.Join(at, part)
		p.Info, p.Err = w.lstat(dir, p.Path)

		target, isSymlink := "", false
		if !isLast || follow {
			target, isSymlink = w.target(&p)
		}
		switch {
		case !isSymlink && isLast:
			return p
		case !isSymlink:
			if !p.IsDir() {
				p.Skipped = cmp.Or(p.Skipped, p.Err, error(syscall.ENOTDIR))
			}
			at = p.Path
			continue
		case len(p.Symlinks) == maxSymlinks:
			return Place{Path: p.Path, Err: syscall.ELOOP, Symlinks: p.Symlinks, Skipped: p.Skipped}
		}
		p.Symlinks = append(p.Symlinks, Symlink{p.Path, target, rest})
		at, target = start(filepath.Dir(p.Path), target)
		if p.Slash {
			target += separator + rest
		}
		rest = target
	}
	return Place{Path: p.Path, Err: syscall.ELOOP, Symlinks: p.Symlinks, Skipped: p.Skipped}
}

// lstat keeps a walk that began in dir off other shares, since Windows offers the
// user's credentials to any server that a path names.
func (w Walker) lstat(dir, path string) (*Info, error) {
	volume := filepath.VolumeName(path)
	if dir != "" && len(volume) > len("C:") && volume != filepath.VolumeName(dir) {
		return nil, ErrOtherShare
	}
	return w.Tree.Lstat(path)
}

// target returns where p leads on to, if it is a symlink. If that cannot be read,
// it leaves p with the error.
func (w Walker) target(p *Place) (target string, isSymlink bool) {
	if w.Substitute != nil {
		if target, ok := w.Substitute(p.Path); ok {
			return target, true
		}
	}
	if !p.Info.IsSymlink() {
		return "", false
	}
	target, err := w.Tree.Readlink(p.Path)
	if errors.Is(err, fs.ErrPermission) {
		p.Info, p.Err = nil, err
		return "", false
	}
	if err != nil {
		return filepath.Base(p.Path), true // it has just been replaced, so look again
	}
	return target, true
}

// substitutesIn reports whether path, or a folder on the way to it, has a substitute.
func (w Walker) substitutesIn(path string) bool {
	for w.Substitute != nil && path != "" {
		if _, ok := w.Substitute(path); ok {
			return true
		}
		path = path[:max(strings.LastIndex(path, separator), 0)]
	}
	return false
}

// IsAbsent reports whether err means that nothing is at a path.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
