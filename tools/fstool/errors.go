package fstool

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/pathglob"
)

var (
	// ErrChanged means that something else changed a file or folder during the
	// call, which therefore left it alone.
	ErrChanged = disk.ErrChanged
	// ErrNotRegular means that a FIFO, socket or device was found where a file
	// was expected.
	ErrNotRegular = disk.ErrNotRegular
)

// denied makes a denial match [fs.ErrPermission] too.
type denied struct{ error }

func (d denied) Is(target error) bool { return target == fs.ErrPermission }
func (d denied) Unwrap() error        { return d.error }

// pathError gives an error the form in which it leaves the package.
func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, disk.ErrSymlink) {
		err = &capability.Denial{Rule: "a symlink was put on the path after it was checked", Err: ErrChanged}
	}
	if errors.Is(err, capability.ErrDenied) {
		err = denied{err}
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// discreet restates a denial so that it rests only on what the caller may see:
// not on whether a denied path is a folder, nor on where a denied link leads.
// The log has the denial as it was.
func (c *call) discreet(err error) error {
	if !errors.Is(err, capability.ErrDenied) {
		return err
	}
	for i, n := range c.needs {
		if n.at.refusal != "" && n.at.links == nil {
			return err
		}
		if c.check(n.kind, n.at.path, c.action.Effects[i].Dir) == nil && n.at.refusal == "" {
			continue
		}
		path := c.apparent(n.at)
		for _, isDir := range []bool{n.dir || path == n.at.path && n.at.info.IsDir() && c.mayRead(path, true), false} {
			if err := c.check(n.kind, path, isDir); err != nil {
				return err
			}
		}
		return &capability.Denial{Name: n.kind.String(), Target: disk.ToToken(path), Rule: "it leads somewhere that is not granted"}
	}
	return err
}

// apparent returns where a name leads if denied links are taken for plain names.
func (c *call) apparent(at place) string {
	for _, h := range at.links {
		if !c.mayRead(h.link, false) {
			return h.instead
		}
	}
	return at.path
}

// missing says why nothing was found at a granted place.
func (c *call) missing(at place) error {
	if !isAbsent(at.err) {
		return at.err
	}
	above, info, absent := c.nearest(at.path)
	if !c.mayRead(above, info.IsDir()) {
		return syscall.ENOENT // and not ENOTDIR, which would reveal a denied file
	}
	sought := append(absent, at.path)[0]
	entries, _ := c.visible(above) // with no listing there is no hint
	for _, entry := range entries {
		if name := filepath.Base(sought); entry.Name() != name && likeness(entry.Name()) == likeness(name) {
			return fmt.Errorf("%w; did you mean %+q for %+q?", at.err, entry.Name(), name)
		}
	}
	return at.err
}

// likeness is the same for names that a reader could not tell apart, or that
// differ in case.
func likeness(name string) string {
	return pathglob.Fold(strings.Map(func(r rune) rune {
		switch {
		case r == '‘' || r == '’':
			return '\''
		case unicode.Is(unicode.Cf, r):
			return -1
		}
		return r
	}, strings.TrimSpace(norm.NFKC.String(name))))
}
