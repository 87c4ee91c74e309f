package disk

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// open opens path without following a link at any step. With O_PATH, the last
// step may be a link, which is then what is opened.
func open(path string, flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := retry(func() (int, error) { return unix.Openat2(unix.AT_FDCWD, path, &how) })
	switch {
	case errors.Is(err, unix.ELOOP):
		return -1, ErrLink
	case errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EPERM), errors.Is(err, unix.ENAMETOOLONG):
		return walk(path, flags) // an old kernel, a container's filter, or a very deep tree
	}
	return fd, err
}

// walk does what open does, one name at a time.
func walk(path string, flags int) (int, error) {
	if path == "/" {
		return openAt(unix.AT_FDCWD, path, flags, 0)
	}
	dir, err := walk(filepath.Dir(path), unix.O_PATH)
	if err == nil {
		err = keepFolder(dir)
	}
	if err != nil {
		return -1, err
	}
	defer release(dir)
	return openAt(dir, path[strings.LastIndexByte(path, '/')+1:], flags, 0)
}

// openFolder returns a descriptor that serves to name things in a folder.
func openFolder(path string) (int, error) {
	fd, err := open(path, unix.O_PATH)
	if err != nil {
		return -1, err
	}
	return fd, keepFolder(fd)
}

// keepFolder closes fd unless it is a folder. O_DIRECTORY would not tell a link
// from a file.
func keepFolder(fd int) error {
	info, err := statAt(fd, "")
	switch {
	case info.IsDir():
		return nil
	case info.IsLink():
		err = ErrLink
	case err == nil:
		err = unix.ENOTDIR
	}
	release(fd)
	return err
}

// inFolder calls f with the folder that holds path, and the name in it.
func inFolder(path string, f func(dir int, name string) error) error {
	dir, err := openFolder(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer release(dir)
	if path == "/" {
		return f(dir, ".")
	}
	return f(dir, filepath.Base(path))
}

func openAt(dir int, name string, flags int, perm fs.FileMode) (int, error) {
	fd, err := retry(func() (int, error) {
		return unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, uint32(perm))
	})
	if errors.Is(err, unix.ELOOP) {
		return -1, ErrLink
	}
	return fd, err
}

var fileTypes = map[uint32]fs.FileMode{
	unix.S_IFDIR: fs.ModeDir, unix.S_IFLNK: fs.ModeSymlink, unix.S_IFIFO: fs.ModeNamedPipe, unix.S_IFSOCK: fs.ModeSocket,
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
