// Package hostfs looks at the host's files on behalf of a grant. It tells which
// links a path goes through, so that one which the workspace holds can be told
// apart, and it reads files that an attacker may have put in place.
package hostfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/writlet/writlet/internal/hostpath"
)

// A Link is a symlink. No other link leads to its Path.
type Link struct{ Path, Target string }

// A Place is where a path leads.
type Place struct {
	Path  string      // holds no link
	Info  fs.FileInfo // nil if nothing is there
	Links []Link      // those that were followed, in order
}

// IsDir reports whether a folder is there.
func (p Place) IsDir() bool { return p.Info != nil && p.Info.IsDir() }

// IsFile reports whether a regular file is there.
func (p Place) IsFile() bool { return p.Info != nil && p.Info.Mode().IsRegular() }

// Root returns the place as a root of a token's path set.
func (p Place) Root() string {
	if p.IsDir() {
		return FolderRoot(p.Path)
	}
	return hostpath.ToToken(p.Path)
}

// FolderRoot returns a folder as a root of a token's path set.
func FolderRoot(dir string) string { return strings.TrimSuffix(hostpath.ToToken(dir), "/") + "/" }

// LinkIn returns the first link on the way that lies in dir.
func (p Place) LinkIn(dir string) (Link, bool) {
	for _, link := range p.Links {
		if Within(dir, link.Path) {
			return link, true
		}
	}
	return Link{}, false
}

// Avoids reports whether neither the place nor the way to it depends on dir.
func (p Place) Avoids(dir string) bool {
	_, through := p.LinkIn(dir)
	return !through && !Within(dir, p.Path)
}

// Within reports whether path is dir or lies beneath it. Both must be clean.
func Within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && dir != "" && (rest == "" || os.IsPathSeparator(rest[0]) || os.IsPathSeparator(dir[len(dir)-1]))
}

// From returns path, taken from dir if it is relative. It does not clean the
// result, since ".." after a link does not undo the link.
func From(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + string(filepath.Separator) + path
}

// A View resolves paths, asking the system about each name once. The zero View
// is ready. It is for one short job in one goroutine.
type View struct {
	places map[string]Place
}

// Linux's limits on the length of a path, and on the links followed in one.
const (
	maxPath  = 4096
	maxLinks = 40
)

// Resolve returns where an absolute path leads. It follows dangling links too.
func (v *View) Resolve(path string) (Place, error) {
	if !filepath.IsAbs(path) || strings.IndexByte(path, 0) >= 0 {
		return Place{}, &fs.PathError{Op: "resolve", Path: path, Err: syscall.EINVAL}
	}
	if len(path) > maxPath {
		return Place{}, &fs.PathError{Op: "resolve", Path: path[:80] + "...", Err: syscall.ENAMETOOLONG}
	}
	if v.places == nil {
		v.places = map[string]Place{}
	}
	return v.resolve(path, 0)
}

// resolve takes a path that may hold "..", and so cannot be cleaned.
func (v *View) resolve(path string, depth int) (Place, error) {
	if at, ok := v.places[path]; ok {
		return at, nil
	}
	dir, name := filepath.Split(path)
	root := filepath.VolumeName(path) + string(filepath.Separator)
	if len(path) <= len(root) {
		return v.step(root, depth)
	}
	parent, err := v.resolve(dir[:max(len(root), len(dir)-1)], depth)
	if err != nil {
		return Place{}, err
	}
	at := Place{Path: filepath.Join(parent.Path, name)}
	if parent.Info != nil || name == ".." {
		if at, err = v.step(at.Path, depth); err != nil {
			return Place{}, err
		}
	}
	if at.Links = slices.Concat(parent.Links, at.Links); len(at.Links) > maxLinks {
		return Place{}, &fs.PathError{Op: "resolve", Path: path, Err: syscall.ELOOP}
	}
	v.places[path] = at
	return at, nil
}

// step resolves a path of which only the last name may be a link.
func (v *View) step(path string, depth int) (Place, error) {
	if at, ok := v.places[path]; ok {
		return at, nil
	}
	at := Place{Path: path}
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
	case err != nil:
		return Place{}, err
	case info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0: // a Windows junction is irregular
		at.Info = info
	default:
		if at, err = v.follow(path, depth); err != nil {
			return Place{}, err
		}
	}
	v.places[path] = at
	return at, nil
}

func (v *View) follow(link string, depth int) (Place, error) {
	if depth == maxLinks {
		return Place{}, &fs.PathError{Op: "resolve", Path: link, Err: syscall.ELOOP}
	}
	target, err := os.Readlink(link)
	if err != nil {
		return Place{}, err
	}
	at, err := v.resolve(From(filepath.Dir(link), target), depth+1)
	at.Links = slices.Concat([]Link{{link, target}}, at.Links)
	return at, err
}

// maxFile is far beyond any settings file or bundle of certificates.
const maxFile = 4 << 20

// ReadFile reads a regular file of modest size. It does not wait on a FIFO.
func ReadFile(path string) (string, error) {
	if info, err := os.Stat(path); err != nil {
		return "", err
	} else if !info.Mode().IsRegular() {
		return "", &fs.PathError{Op: "read", Path: path, Err: fs.ErrInvalid}
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have been swapped since
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if len(data) > maxFile {
		return "", errors.Join(fmt.Errorf("%q is larger than the limit of %d MiB", path, maxFile>>20), f.Close())
	}
	return string(data), errors.Join(err, f.Close())
}
