package disk

import (
	"errors"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/filemeta"
)

// Put gives path new content in one step. It replaces the file that old
// describes, or makes one with perm if old is nil, and fails with ErrChanged if
// it finds anything else there. On failure nothing has changed. It returns what
// the old file had and the new one lacks.
func (h Host) Put(path string, data []byte, perm fs.FileMode, old *Info) (losses []string, err error) {
	return h.PutVia(path, data, perm, old, directly)
}

func directly(install func() error) error { return install() }

// PutVia is [Host.Put], and has via take the last step. That may first give the old file another name.
func (Host) PutVia(
	path string, data []byte, perm fs.FileMode, old *Info, via func(install func() error) error,
) (losses []string, err error) {
	err = inFolder(path, func(dir int, name string) error {
		d := &draft{dir: dir, name: TemporaryName(), data: data, perm: perm, old: old}
		if old != nil {
			if err := d.takeAfter(name, path); err != nil {
				return err
			}
		}
		err := d.writeUnnamed()
		if errors.Is(err, errors.ErrUnsupported) {
			err = d.writeNamed()
		}
		if err == nil {
			err = d.moveTo(name, via)
		}
		if err != nil {
			_ = unix.Unlinkat(dir, d.name, 0) // it may never have had the name
		}
		losses = d.losses
		return err
	})
	return losses, err
}

// A draft is new content, under a temporary name beside where it will go.
type draft struct {
	dir  int
	name string
	data []byte
	perm fs.FileMode
	old  *Info

	meta   *filemeta.Meta // old's
	losses []string
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// takeAfter readies d to replace the file at path, which has name in d's folder.
func (d *draft) takeAfter(name, path string) error {
	// Attributes are read by name, and only this one is sure to stay in the folder.
	if unix.Access(fdPath(d.dir), unix.F_OK) == nil {
		path = fdPath(d.dir) + "/" + name
	}
	meta, err := filemeta.Read(path)
	if err == nil {
		err = filemeta.CheckWritable(path)
	}
	if now, _ := statAt(d.dir, name); now.Stamp() != d.old.Stamp() {
		return ErrChanged
	}
	d.meta, d.perm = &meta, d.old.mode
	return Bare(err)
}

// writeUnnamed names the file only once it is whole, so that a crash while
// writing leaves nothing.
func (d *draft) writeUnnamed() error {
	fd, err := openName(d.dir, ".", unix.O_TMPFILE|unix.O_WRONLY, draftPerm(d.meta, d.perm))
	if err != nil {
		return errors.ErrUnsupported // if the cause is something else, writeNamed meets it too
	}
	file := os.NewFile(uintptr(fd), "")
	d.losses, err = fill(file, d.data, d.meta, d.perm)
	if err == nil && unix.Linkat(unix.AT_FDCWD, fdPath(fd), d.dir, d.name, unix.AT_SYMLINK_FOLLOW) != nil {
		err = errors.ErrUnsupported
	}
	return errors.Join(err, Bare(file.Close()))
}

func (d *draft) writeNamed() error {
	fd, err := openName(d.dir, d.name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY, draftPerm(d.meta, d.perm))
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "")
	d.losses, err = fill(file, d.data, d.meta, d.perm)
	return errors.Join(err, Bare(file.Close()))
}

func (d *draft) moveTo(name string, via func(install func() error) error) error {
	if d.old == nil {
		err := via(func() error { return RenameNew(d.dir, d.name, d.dir, name) })
		if errors.Is(err, unix.EEXIST) {
			return ErrChanged
		}
		return err
	}
	if now, _ := statAt(d.dir, name); now.Stamp() != d.old.Stamp() {
		return ErrChanged
	}
	return via(func() error {
		// Another name moves the time of change, and nothing else.
		now, _ := statAt(d.dir, name)
		if now != nil {
			now.changed = d.old.changed
		}
		if now.Stamp() != d.old.Stamp() {
			return ErrChanged
		}
		return unix.Renameat(d.dir, d.name, d.dir, name)
	})
}
