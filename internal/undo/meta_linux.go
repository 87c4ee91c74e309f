package undo

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
)

// lacks reports whether s is this user's, and is without some of the permission bits.
func (s state) lacks(bits int64) bool { return s.mode&bits != bits && s.uid == int64(os.Geteuid()) }

// setMeta gives the inode want.id, at path, the owner and mode of want, its attributes unless
// those are nil, and its time unless it is a folder. It sets as many as it can.
func setMeta(path string, want state) error {
	fd, err := disk.OpenAt(unix.AT_FDCWD, path, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }() // it only names the inode
	now, err := stat(disk.Entry{Dir: fd})
	if err != nil {
		return err
	}
	if now.id != want.id || now.format() != want.format() {
		return ErrConflict
	}
	pinned := "/proc/self/fd/" + strconv.Itoa(fd) // chmod cannot be told not to follow a symlink
	if now.uid != want.uid || now.gid != want.gid {
		if err = unix.Fchownat(fd, "", int(want.uid), int(want.gid), unix.AT_EMPTY_PATH); err != nil {
			want.mode &^= unix.S_ISUID | unix.S_ISGID // they would give another owner's rights
		}
	}
	if want.xattrs != nil {
		err = errors.Join(err, setXattrs(pinned, now, want.xattrs))
	}
	step()
	// Either of those may have changed the mode.
	now, statErr := stat(disk.Entry{Dir: fd})
	if now.mode != want.mode && !want.isSymlink() {
		err = errors.Join(err, unix.Chmod(pinned, uint32(want.mode&0o7777)))
	}
	if now.modified != want.modified && !want.isDir() {
		times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(want.modified)}
		err = errors.Join(err, unix.UtimesNanoAt(unix.AT_FDCWD, pinned, times, 0))
	}
	return errors.Join(err, statErr)
}

// setXattrs may leave the file with another mode.
func setXattrs(pinned string, now state, want map[string]string) error {
	if now.lacks(0o600) {
		if err := unix.Chmod(pinned, uint32(now.mode&0o7777|0o600)); err != nil {
			return err
		}
	}
	fd, err := unix.Open(pinned, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }() // no content was written
	have := xattrsOf(fd)
	if maps.Equal(have, want) {
		return nil
	}
	for name := range have {
		if _, ok := want[name]; !ok {
			err = errors.Join(err, unix.Fremovexattr(fd, name))
		}
	}
	// An ACL comes last, since it can take away the right to set the others.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(want))) {
		err = errors.Join(err, unix.Fsetxattr(fd, name, []byte(want[name]), 0))
	}
	return err
}

// isRefusal reports whether an error of setMeta means that this user, or this file system, can never do it.
func isRefusal(err error) bool {
	return errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.EINVAL)
}
