package disk

import (
	"errors"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// OpenAt opens a clean path, from the folder dir if it is relative, without following
// a symlink at any step. With O_PATH and without O_DIRECTORY the last name may be a
// symlink, which is then what is opened. The descriptor is closed on exec.
// Unless flags make a file, perm must be 0.
func OpenAt(dir int, path string, flags int, perm fs.FileMode) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(perm), Resolve: unix.RESOLVE_NO_SYMLINKS}
	if flags&unix.O_DIRECTORY == 0 { // with both, the kernel calls a symlink "not a directory"
		how.Flags |= unix.O_NOFOLLOW
	}
	fd, err := retry(func() (int, error) { return unix.Openat2(dir, path, &how) })
	switch {
	case errors.Is(err, unix.ELOOP):
		return -1, ErrSymlink
	case errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EPERM), errors.Is(err, unix.ENAMETOOLONG):
		// An old kernel, a container's filter, or a very deep tree.
		return openByNames(dir, path, flags, perm)
	}
	return fd, err
}

// openByNames does what OpenAt does, one name at a time.
func openByNames(dir int, path string, flags int, perm fs.FileMode) (int, error) {
	above, name := filepath.Split(path)
	if above == "" || name == "" {
		return openName(dir, path, flags, perm)
	}
	parent, err := openByNames(dir, filepath.Clean(above), folderFlags, 0)
	if err != nil {
		return -1, err
	}
	defer release(parent)
	return openName(parent, name, flags, perm)
}

// folderFlags give a descriptor that serves only to name things in a folder.
const folderFlags = unix.O_PATH | unix.O_DIRECTORY

func openFolder(path string) (int, error) { return OpenAt(unix.AT_FDCWD, path, folderFlags, 0) }

// inFolder calls f with the folder that holds path, and the name in it.
func inFolder(path string, f func(dir int, name string) error) error {
	entry, err := openEntry(path)
	if err != nil {
		return err
	}
	defer entry.Close()
	return f(entry.Dir, entry.Name)
}

// openName opens one name in a folder.
func openName(dir int, name string, flags int, perm fs.FileMode) (int, error) {
	fd, err := retry(func() (int, error) {
		return unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, uint32(perm))
	})
	if errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR) && isSymlinkAt(dir, name) {
		return -1, ErrSymlink
	}
	return fd, err
}

func isSymlinkAt(dir int, name string) bool {
	info, _ := statAt(dir, name)
	return info.IsSymlink()
}

var fileTypes = map[uint32]fs.FileMode{
	unix.S_IFDIR: fs.ModeDir, unix.S_IFLNK: fs.ModeSymlink,
	unix.S_IFIFO: fs.ModeNamedPipe, unix.S_IFSOCK: fs.ModeSocket,
	unix.S_IFBLK: fs.ModeDevice, unix.S_IFCHR: fs.ModeDevice | fs.ModeCharDevice,
}

// statAt describes a name in a folder, or fd itself if the name is empty.
func statAt(fd int, name string) (*Info, error) {
	var st unix.Stat_t
	if _, err := retry(func() (int, error) {
		return 0, unix.Fstatat(fd, name, &st, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
	}); err != nil {
		return nil, err
	}
	mode := fs.FileMode(st.Mode).Perm() | fileTypes[st.Mode&unix.S_IFMT]
	for i, bit := range [...]fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if st.Mode&(unix.S_ISVTX<<i) != 0 {
			mode |= bit
		}
	}
	return &Info{
		name: name, size: st.Size, mode: mode, modified: st.Mtim.Nano(), changed: st.Ctim.Nano(),
		inode: st.Ino,
	}, nil
}

// retry hides interruptions, which network and FUSE file systems pass on.
func retry(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

// release closes a descriptor through which nothing was written.
func release(fd int) { _ = unix.Close(fd) }
