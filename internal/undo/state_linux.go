package undo

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
)

// An identity tells one file from another. Inode numbers are used again at once, hence the
// time of birth, which is 0 where the file system has none.
type identity struct{ device, inode, born int64 }

// A state describes what is at a path. The zero state is nothing.
type state struct {
	id                identity
	mode              int64 // as stat gives it, with the type
	uid, gid, links   int64
	size              int64
	modified, changed int64
	sum               int64             // of a file's content, or 0 if that was not read; see indexSum
	target            string            // a symlink's
	xattrs            map[string]string // nil if they were not read
}

func (s state) format() int64 { return s.mode & unix.S_IFMT }
func (s state) exists() bool  { return s.mode != 0 }
func (s state) isFile() bool  { return s.format() == unix.S_IFREG }
func (s state) isDir() bool   { return s.format() == unix.S_IFDIR }

// PlaceholderTime is the time of modification, in nanoseconds since 1970, of an empty file that a sandbox
// makes to mount a grant of an absent one. A change to it is kept as the making of a file.
const PlaceholderTime = 161_803_000

func (s state) isPlaceholder() bool {
	return s.isFile() && s.size == 0 && s.links == 1 && s.modified == PlaceholderTime
}

func (s state) isSymlink() bool { return s.format() == unix.S_IFLNK }
func (s state) isDevice() bool  { return s.format() == unix.S_IFCHR || s.format() == unix.S_IFBLK }

// alike reports whether two states, perhaps of different inodes, are the same to a user.
func (s state) alike(other state) bool {
	switch {
	case s.mode != other.mode || s.target != other.target:
		return false
	case !s.isFile():
		return true
	case s.sum != 0 && other.sum != 0:
		return s.sum == other.sum && (s.size == other.size || s.sum&sumOfIndex != 0)
	}
	return s.size == other.size && s.modified == other.modified
}

// isUntouched reports whether s is the inode that other was, and has not been written to since.
func (s state) isUntouched(other state) bool {
	return s.id == other.id && (s.isDir() || s.size == other.size && s.modified == other.modified)
}

// stat describes what is at e, or e.Dir itself if the name is empty. It is no error if nothing is.
func stat(e disk.Entry) (state, error) {
	var st unix.Statx_t
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) { // network and FUSE file systems pass it on
		err = unix.Statx(e.Dir, e.Name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH,
			unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st)
	}
	if errors.Is(err, unix.ENOENT) {
		return state{}, nil
	} else if err != nil {
		return state{}, err
	}
	s := state{
		id:   identity{device: int64(unix.Mkdev(st.Dev_major, st.Dev_minor)), inode: int64(st.Ino)},
		mode: int64(st.Mode), uid: int64(st.Uid), gid: int64(st.Gid), links: int64(st.Nlink),
		size: int64(st.Size), modified: nanoseconds(st.Mtime), changed: nanoseconds(st.Ctime),
	}
	if st.Mask&unix.STATX_BTIME != 0 {
		s.id.born = nanoseconds(st.Btime)
	}
	if s.isSymlink() {
		buf := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(e.Dir, e.Name, buf)
		if err != nil {
			return state{}, err
		}
		s.target = string(buf[:n])
	}
	return s, nil
}

// isAbsent reports whether a path leads nowhere. Nothing is beneath a file or a symlink.
func isAbsent(err error) bool { return disk.IsAbsent(err) || errors.Is(err, disk.ErrSymlink) }

// metaAt describes what is at a path, with its extended attributes.
func metaAt(path string) (s state, err error) {
	err = Name{Path: path}.use(func(e disk.Entry) (err error) {
		s, err = stat(e)
		s.xattrs = xattrsAt(e, s)
		return err
	})
	return s, err
}

func nanoseconds(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }

// open opens the file or folder at e, without following a symlink or waiting on a FIFO.
func open(e disk.Entry, flags int) (*os.File, error) {
	perm := os.FileMode(0)
	if flags&unix.O_CREAT != 0 {
		perm = 0o600
	}
	fd, err := disk.OpenAt(e.Dir, e.Name, flags|unix.O_NONBLOCK|unix.O_NOCTTY, perm)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), e.Name), nil
}

// closeRead closes a file through which nothing was written.
func closeRead(f *os.File) { _ = f.Close() }

// xattrsAt returns the extended attributes of the file or folder at e, as far as they can be read.
func xattrsAt(e disk.Entry, s state) map[string]string {
	if !s.isFile() && !s.isDir() {
		return nil
	}
	f, err := open(e, unix.O_RDONLY)
	if err != nil {
		return nil
	}
	defer closeRead(f)
	return xattrsOf(int(f.Fd()))
}

func xattrsOf(fd int) map[string]string {
	xattrs := map[string]string{}
	if size, _ := unix.Flistxattr(fd, nil); size <= 0 {
		return xattrs
	}
	buf := make([]byte, 64<<10) // Linux's limit, for the list and for a value
	size, _ := unix.Flistxattr(fd, buf)
	for name := range strings.SplitSeq(string(buf[:max(size, 0)]), "\x00") {
		// The others are the system's to set.
		if !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_") {
			continue
		}
		if size, err := unix.Fgetxattr(fd, name, buf); err == nil {
			xattrs[name] = string(buf[:size])
		}
	}
	return xattrs
}
