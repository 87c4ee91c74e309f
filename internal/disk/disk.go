// Package disk finds where names lead, and acts on files without following symlinks.
// It decides nothing.
//
//   - A [Walker] is the only code that follows a symlink. It gives a [Place], whose
//     path is absolute and clean and passes through none.
//   - [Host] acts on the object at exactly such a path or fails, so a decision about
//     the path is a decision about the object. Its errors name no path.
package disk

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/writlet/writlet/internal/filemeta"
)

// Errors that the system has no name for.
var (
	ErrSymlink    = error(symlinkError{})
	ErrChanged    = errors.New("it changed while the call was under way; look again and retry")
	ErrOtherShare = errors.New("it is on a share or device other than the workspace's")
	ErrNotRegular = errors.New("not a regular file")
)

type symlinkError struct{}

func (symlinkError) Error() string { return "a symlink is in the way" }
func (symlinkError) Unwrap() error { return syscall.ELOOP }

// Host is the real file system.
type Host struct{}

// A File is an open regular file.
type File interface {
	io.ReadSeekCloser
	io.ReaderAt
}

// An Info describes a file at one moment. It is an [fs.FileInfo].
type Info struct {
	name     string
	size     int64
	mode     fs.FileMode
	modified int64 // in nanoseconds, as is changed
	changed  int64
	inode    uint64
}

// Name returns the last part of the path.
func (i *Info) Name() string { return i.name }

// Size returns the length in bytes.
func (i *Info) Size() int64 { return i.size }

// Mode returns the type and permissions.
func (i *Info) Mode() fs.FileMode { return i.mode }

// ModTime returns when the content last changed.
func (i *Info) ModTime() time.Time { return time.Unix(0, i.modified) }

// IsDir reports whether there is a file, and it is a folder.
func (i *Info) IsDir() bool { return i != nil && i.mode.IsDir() }

// IsSymlink reports whether there is a file, and it is a symlink.
func (i *Info) IsSymlink() bool { return i != nil && i.mode&fs.ModeSymlink != 0 }

// Sys returns nil.
func (i *Info) Sys() any { return nil }

// Named returns a copy with another name.
func (i *Info) Named(name string) *Info {
	named := *i
	named.name = name
	return &named
}

// Stamp returns a text that differs once the file is changed or replaced, as
// far as the file system's clock can tell.
func (i *Info) Stamp() string {
	if i == nil {
		return "absent"
	}
	return fmt.Sprint(i.inode, i.size, i.mode, i.modified, i.changed)
}

// Regular returns nil for a regular file, and otherwise says what it is.
func (i *Info) Regular() error {
	switch {
	case i.mode.IsRegular():
		return nil
	case i.IsDir():
		return syscall.EISDIR
	case i.IsSymlink():
		return ErrSymlink
	case i.mode&fs.ModeNamedPipe != 0:
		return fmt.Errorf("%w: it is a FIFO", ErrNotRegular)
	case i.mode&fs.ModeSocket != 0:
		return fmt.Errorf("%w: it is a socket", ErrNotRegular)
	case i.mode&fs.ModeDevice != 0:
		return fmt.Errorf("%w: it is a device", ErrNotRegular)
	}
	return ErrNotRegular
}

const temporaryPrefix = ".writlet-tmp-"

// TemporaryName returns a new name of the kind that [IsTemporary] knows.
func TemporaryName() string { return temporaryPrefix + rand.Text() }

// IsTemporary reports whether name is of the kind that Put gives a file on its
// way into place. Whoever could reach one could read or swap another's write.
func IsTemporary(name string) bool {
	return len(name) > len(temporaryPrefix) && strings.EqualFold(name[:len(temporaryPrefix)], temporaryPrefix)
}

// Bare strips the path from an error of package os.
func Bare(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*os.LinkError](err); ok {
		return e.Err
	}
	return err
}

// fill writes a new file's content. If it is to replace a file, it then gets that
// one's metadata and perm, and fill returns what could not be kept.
func fill(file *os.File, data []byte, old *filemeta.Meta, perm fs.FileMode) (losses []string, err error) {
	if _, err := file.Write(data); err != nil {
		return nil, Bare(err)
	}
	if old != nil {
		if losses, err = old.Give(file, perm); err != nil {
			return nil, Bare(err)
		}
	}
	return losses, Bare(file.Sync())
}

// draftPerm returns the permissions with which to make a file that fill is to get.
func draftPerm(old *filemeta.Meta, perm fs.FileMode) fs.FileMode {
	if old != nil {
		return 0o600
	}
	return perm.Perm()
}
