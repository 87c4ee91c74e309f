package helper

import (
	"errors"
	"os"
	"path"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// hide covers a path with something that cannot be opened, so that not even the names in it show.
func (r *root) hide(name string) error {
	target, err := kernel.OpenExact(r.fd, name, unix.O_PATH)
	if kernel.IsGone(err) || errors.Is(err, unix.EACCES) {
		return nil // no command could reach it either
	}
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(target)
	var st unix.Stat_t
	if err := unix.Fstat(target, &st); err != nil {
		return err
	}
	cover := closedFile
	if kernel.IsDir(&st) {
		cover = closedFolder
	}
	tree, err := kernel.CloneTree(r.internal, cover, kernel.AttrReadOnly)
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(tree)
	return kernel.Attach(tree, target)
}

// These are in a root's internal folder, empty and closed to all.
const closedFolder, closedFile = "closed", "closed-file"

// makeMaskFile makes a file that cannot be opened, with the size and time of
// the one it will hide, so that git and make see no change.
func makeMaskFile(dir int, name string, like *unix.Stat_t) error {
	fd, err := unix.Openat(dir, name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, like.Mode&unix.S_IXUSR)
	if err != nil {
		return err
	}
	defer kernel.CloseFDs(fd)
	return errors.Join(unix.Ftruncate(fd, like.Size),
		unix.UtimesNanoAt(dir, name, []unix.Timespec{like.Mtim, like.Mtim}, 0))
}

// mask makes what cannot be opened, unless something has its place or no file can.
func (r *root) mask(name string, m wire.Mask) error {
	dir, err := kernel.MakeFolders(r.fd, path.Dir(name), 0o755)
	if err == nil {
		defer kernel.CloseFDs(dir)
		like := unix.Stat_t{Size: m.Size, Mtim: unix.NsecToTimespec(m.Modified)}
		if m.Executable {
			like.Mode = unix.S_IXUSR
		}
		if m.IsDir {
			err = unix.Mkdirat(dir, path.Base(name), 0)
		} else {
			err = makeMaskFile(dir, path.Base(name), &like)
		}
	}
	if err != nil && !errors.Is(err, unix.EEXIST) && !errors.Is(err, unix.ENAMETOOLONG) && !kernel.IsGone(err) {
		return &os.PathError{Op: "mask", Path: name, Err: err}
	}
	return nil
}
