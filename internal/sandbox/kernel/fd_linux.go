package kernel

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strconv"

	"github.com/writlet/writlet/internal/disk"
	"golang.org/x/sys/unix"
)

// OpenExact is [disk.OpenAt], and refuses a symlink at the end too. Unless dir is AT_FDCWD, it
// stands for the root.
func OpenExact(dir int, name string, flags int) (int, error) {
	var perm fs.FileMode
	if flags&unix.O_CREAT != 0 {
		perm = 0o644
	}
	relative := name
	if dir != unix.AT_FDCWD {
		relative = path.Join(".", name) // the paths given here are clean, so hold no ".."
	}
	fd, err := disk.OpenAt(dir, relative, flags, perm)
	// With O_PATH, that opens a symlink at the end of the name.
	var st unix.Stat_t
	if err == nil && flags == unix.O_PATH && unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK {
		CloseFDs(fd)
		err = disk.ErrSymlink
	}
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return fd, nil
}

// MakeFolders is os.MkdirAll for openExact. It returns the folder, open.
func MakeFolders(root int, name string, mode uint32) (int, error) {
	dir, err := OpenExact(root, name, unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) {
		dir, err = MakeFolder(root, name, mode)
	}
	if err != nil {
		return -1, &os.PathError{Op: "mkdir", Path: name, Err: ErrnoOf(err)}
	}
	return dir, nil
}

// MakeFolder is makeFolders for a name that has just been found absent.
func MakeFolder(root int, name string, mode uint32) (int, error) {
	above, base := path.Dir(name), path.Base(name)
	if above == name {
		return -1, unix.ENOENT
	}
	parent, err := MakeFolders(root, above, mode)
	if err != nil {
		return -1, err
	}
	defer CloseFDs(parent)
	made := unix.Mkdirat(parent, base, mode)
	dir, err := OpenExact(parent, base, unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) && made != nil {
		err = made
	}
	return dir, err
}

// ErrnoOf returns the errno in err, or else EIO.
func ErrnoOf(err error) unix.Errno {
	errno := unix.EIO
	errors.As(err, &errno)
	return errno
}

// IsGone reports whether a path no longer leads where it did.
func IsGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// FDPath returns a path that leads to an open file itself, whatever its name is by now.
func FDPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// A FileID names a file for as long as something holds it.
type FileID struct{ Dev, Ino uint64 }

// A Stamp changes whenever its file does. Unlike mtime, ctime cannot be put back.
type Stamp struct {
	ID    FileID
	Ctime unix.Timespec
	size  int64
}

// StampOf returns the stamp of a file.
func StampOf(st *unix.Stat_t) Stamp {
	return Stamp{FileID{uint64(st.Dev), st.Ino}, st.Ctim, st.Size} //nolint:unconvert // Dev is narrower on some systems
}

// IsDir reports whether st is a folder's.
func IsDir(st *unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFDIR }

// Control calls do with f's descriptor. Unlike Fd, it leaves its mode alone.
func Control(f *os.File, do func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	if err := raw.Control(func(fd uintptr) { result = do(int(fd)) }); err != nil {
		return err
	}
	return result
}

// Retry calls f until no signal interrupts it.
func Retry(f func() (int, error)) (int, error) {
	for {
		if n, err := f(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

// CloseFDs closes those that are not negative.
func CloseFDs(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}
