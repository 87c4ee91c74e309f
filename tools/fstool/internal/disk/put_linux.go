package disk

import (
	"errors"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Put gives path new content in one step. It replaces the file that old
// describes, or makes one with perm if old is nil, and fails with ErrChanged if
// it finds anything else there. On failure nothing has changed.
func (Disk) Put(path string, data []byte, perm fs.FileMode, old *Info) error {
	return inFolder(path, func(dir int, name string) error {
		if old != nil {
			// A rename would not heed the file's own permissions.
			if err := unix.Faccessat(dir, name, unix.W_OK, unix.AT_EACCESS); errors.Is(err, unix.EACCES) {
				return err
			}
			perm = 0o600
		}
		d := draft{dir: dir, name: temporaryName(), data: data, perm: perm.Perm(), old: old}
		err := d.writeUnnamed()
		if errors.Is(err, errors.ErrUnsupported) {
			err = d.writeNamed()
		}
		if err == nil {
			err = d.moveTo(name)
		}
		if err != nil {
			_ = unix.Unlinkat(dir, d.name, 0) // it may never have had the name
		}
		return err
	})
}

// A draft is new content, under a temporary name beside where it will go.
type draft struct {
	dir  int
	name string
	data []byte
	perm fs.FileMode
	old  *Info
}

// writeUnnamed names the file only once it is whole, so that a crash while
// writing leaves nothing.
func (d draft) writeUnnamed() error {
	fd, err := openAt(d.dir, ".", unix.O_TMPFILE|unix.O_WRONLY, d.perm)
	if err != nil {
		return errors.ErrUnsupported // if the cause is something else, writeNamed meets it too
	}
	file := os.NewFile(uintptr(fd), "")
	err = fill(file, d.data, d.old)
	if err == nil && unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), d.dir, d.name, unix.AT_SYMLINK_FOLLOW) != nil {
		err = errors.ErrUnsupported
	}
	return errors.Join(err, Bare(file.Close()))
}

func (d draft) writeNamed() error {
	fd, err := openAt(d.dir, d.name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY, d.perm)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "")
	return errors.Join(fill(file, d.data, d.old), Bare(file.Close()))
}

func (d draft) moveTo(name string) error {
	if d.old == nil {
		err := renameNew(d.dir, d.name, d.dir, name)
		if errors.Is(err, unix.EEXIST) {
			return ErrChanged
		}
		return err
	}
	if now, _ := statAt(d.dir, name); now.Stamp() != d.old.Stamp() {
		return ErrChanged
	}
	return unix.Renameat(d.dir, d.name, d.dir, name)
}
