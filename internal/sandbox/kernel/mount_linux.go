package kernel

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// The attributes of mounts.
const (
	AttrWritable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	AttrReadOnly = AttrWritable | unix.MOUNT_ATTR_RDONLY
	// AttrDevice is read-only too: a device can be written all the same, but not its owner or mode.
	AttrDevice = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC | unix.MOUNT_ATTR_RDONLY
)

// NewFS returns a new file system, not yet attached. Options are key=value, or flags.
func NewFS(kind string, attr int, options ...string) (int, error) {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("mounting "+kind, err)
	}
	defer CloseFDs(config)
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

// CloneTree returns a copy, not yet attached, of the mounts at and beneath name
// in dir. Later mounts on either do not reach the other.
func CloneTree(dir int, name string, attr uint64) (int, error) {
	const flags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_EMPTY_PATH | unix.AT_RECURSIVE | unix.AT_SYMLINK_NOFOLLOW
	tree, err := unix.OpenTree(dir, name, flags)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: attr, Propagation: unix.MS_PRIVATE})
	if err != nil {
		CloseFDs(tree)
		return -1, os.NewSyscallError("mount_setattr", err)
	}
	return tree, nil
}

// Attach mounts tree on target.
func Attach(tree, target int) error {
	return os.NewSyscallError("move_mount",
		unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

// MakeReadOnly makes a file system read-only. Unlike a mount's flag, that holds in the
// copies that runners already have.
func MakeReadOnly(mount int) error {
	config, err := unix.Fspick(mount, "", unix.FSPICK_CLOEXEC|unix.FSPICK_EMPTY_PATH)
	if err != nil {
		return os.NewSyscallError("fspick", err)
	}
	defer CloseFDs(config)
	if err = unix.FsconfigSetFlag(config, "ro"); err == nil {
		err = unix.FsconfigReconfigure(config)
	}
	return os.NewSyscallError("making the root read-only", err)
}
