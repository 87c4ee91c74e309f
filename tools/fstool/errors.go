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
	"github.com/writlet/writlet/internal/fileop"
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

// missing says why nothing was found at a granted place.
func (c *call) missing() error {
	at := c.At
	if !disk.IsAbsent(at.Err) {
		return at.Err
	}
	above, info, absent := fileop.Nearest(c.store, at.Path)
	if !c.planner.MayRead(above, info.IsDir()) {
		return syscall.ENOENT // and not ENOTDIR, which would reveal a denied file
	}
	sought := filepath.Base(append(absent, at.Path)[0])
	entries, _ := c.visible(above) // with no listing there is no hint
	for _, entry := range entries {
		if entry.Name() != sought && lookalikeKey(entry.Name()) == lookalikeKey(sought) {
			return fmt.Errorf("%w; did you mean %+q for %+q?", at.Err, entry.Name(), sought)
		}
	}
	return at.Err
}

// lookalikeKey is the same for names that a reader could not tell apart, or that differ in case.
func lookalikeKey(name string) string {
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
