package sandbox

import (
	"errors"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	attrWritable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	attrReadOnly = attrWritable | unix.MOUNT_ATTR_RDONLY
	// A device can be written on a read-only mount; its owner and mode cannot.
	attrDevice = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC | unix.MOUNT_ATTR_RDONLY
)

// openExact opens name without following any link. Unless dir is AT_FDCWD, it
// stands for the root.
func openExact(dir int, name string, flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o644
	}
	relative := name
	if dir != unix.AT_FDCWD {
		relative = "./" + name // the paths given here are clean, so hold no ".."
	}
	fd, err := retry(func() (int, error) { return unix.Openat2(dir, relative, &how) })
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return fd, nil
}

// makeFolders is os.MkdirAll for openExact. It returns the folder, open.
func makeFolders(root int, name string, mode uint32) (int, error) {
	dir, err := openExact(root, name, unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) {
		dir, err = makeFolder(root, name, mode)
	}
	if err != nil {
		return -1, &os.PathError{Op: "mkdir", Path: name, Err: errnoOf(err)}
	}
	return dir, nil
}

// makeFolder is makeFolders for a name that has just been found absent.
func makeFolder(root int, name string, mode uint32) (int, error) {
	above, base := path.Dir(name), path.Base(name)
	if above == name {
		return -1, unix.ENOENT
	}
	parent, err := makeFolders(root, above, mode)
	if err != nil {
		return -1, err
	}
	defer closeFDs(parent)
	made := unix.Mkdirat(parent, base, mode)
	dir, err := openExact(parent, base, unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) && made != nil {
		err = made
	}
	return dir, err
}

func errnoOf(err error) unix.Errno {
	errno := unix.EIO
	errors.As(err, &errno)
	return errno
}

// isGone reports whether a path no longer leads where it did.
func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// newFS returns a new file system, not yet attached. Options are key=value, or flags.
func newFS(kind string, attr int, options ...string) (int, error) {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("mounting "+kind, err)
	}
	defer closeFDs(config)
	for _, option := range options {
		if key, value, hasValue := strings.Cut(option, "="); hasValue {
			err = unix.FsconfigSetString(config, key, value)
		} else {
			err = unix.FsconfigSetFlag(config, key)
		}
		if err != nil {
			return -1, os.NewSyscallError("mounting "+kind+" with "+option, err)
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return -1, os.NewSyscallError("mounting "+kind, err)
	}
	fd, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, attr)
	return fd, os.NewSyscallError("mounting "+kind, err)
}

// cloneTree returns a copy, not yet attached, of the mounts at and beneath name
// in dir. Later mounts on either do not reach the other.
func cloneTree(dir int, name string, attr uint64) (int, error) {
	const flags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_EMPTY_PATH | unix.AT_RECURSIVE | unix.AT_SYMLINK_NOFOLLOW
	tree, err := unix.OpenTree(dir, name, flags)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attr, Propagation: unix.MS_PRIVATE})
	if err != nil {
		closeFDs(tree)
		return -1, os.NewSyscallError("mount_setattr", err)
	}
	return tree, nil
}

func attach(tree, target int) error {
	return os.NewSyscallError("move_mount", unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

// freeze makes a file system read-only. Unlike a mount's flag, that holds in the
// copies that runners already have.
func freeze(mount int) error {
	config, err := unix.Fspick(mount, "", unix.FSPICK_CLOEXEC|unix.FSPICK_EMPTY_PATH)
	if err != nil {
		return os.NewSyscallError("fspick", err)
	}
	defer closeFDs(config)
	if err = unix.FsconfigSetFlag(config, "ro"); err == nil {
		err = unix.FsconfigReconfigure(config)
	}
	return os.NewSyscallError("making the root read-only", err)
}

// A fileID names a file for as long as something holds it.
type fileID struct{ Dev, Ino uint64 }

// A stamp changes whenever its file does. Unlike mtime, ctime cannot be put back.
type stamp struct {
	id    fileID
	ctime unix.Timespec
	size  int64
}

func stampOf(st *unix.Stat_t) stamp {
	return stamp{fileID{uint64(st.Dev), st.Ino}, st.Ctim, st.Size} //nolint:unconvert // Dev is narrower on some systems
}

func isDir(st *unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFDIR }
