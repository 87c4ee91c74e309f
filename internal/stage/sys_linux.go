package stage

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
)

const (
	supported = true
	// readFlags open a file without following a symlink or waiting on a FIFO.
	readFlags  = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY
	folderFlag = unix.O_DIRECTORY

	opaqueAttr = "user.overlay.opaque"
)

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// inFolder opens dir by way of no symlink, and gives f a name that stays that folder's.
func inFolder(dir string, f func(pinned string) error) error {
	fd, err := disk.OpenAt(unix.AT_FDCWD, path.Clean(dir), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	defer func() { _ = unix.Close(fd) }()
	err = f(fdPath(fd) + "/")
	if e, ok := errors.AsType[*fs.PathError](err); ok && strings.HasPrefix(e.Path, fdPath(fd)+"/") {
		e.Path = path.Join(dir, e.Path[len(fdPath(fd)):])
	}
	return err
}

// makeRemovable gives the owner back the use of a folder and all folders beneath it.
func makeRemovable(name string) {
	fd, err := unix.Open(name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(fd) }()
	_ = unix.Chmod(fdPath(fd), 0o700) // if not, the removal that follows says so
	entries, _ := os.ReadDir(fdPath(fd))
	for _, entry := range entries {
		if entry.IsDir() {
			makeRemovable(fdPath(fd) + "/" + entry.Name())
		}
	}
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

// changedAt is the ctime, which unlike the mtime cannot be put back.
func changedAt(info fs.FileInfo) int64 { return statOf(info).Ctim.Nano() }

// umask returns the process's, which no system call reads without setting it.
func umask() fs.FileMode {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nUmask:\t")
	digits, _, _ := strings.Cut(rest, "\n")
	mask, err := strconv.ParseUint(digits, 8, 9)
	if err != nil {
		return 0o077
	}
	return fs.FileMode(mask)
}

func makeWhiteout(name string) error {
	return os.NewSyscallError("making a whiteout", unix.Mknod(name, unix.S_IFCHR, 0))
}

func makeOpaque(dir string) error {
	return os.NewSyscallError("setting a user attribute", unix.Lsetxattr(dir, opaqueAttr, []byte("y"), 0))
}

func isOpaque(dir string) (bool, error) {
	var value [1]byte
	_, err := unix.Lgetxattr(dir, opaqueAttr, value[:])
	if errors.Is(err, unix.ENODATA) {
		return false, nil
	}
	return value[0] == 'y', os.NewSyscallError("reading a user attribute", err)
}

// setModified goes by the descriptor, as f's name could have become a symlink.
func setModified(f *os.File, t time.Time) error {
	return os.Chtimes(fdPath(int(f.Fd())), time.Time{}, t)
}

// freeSpace returns how many bytes dir has room for, or the most if it does not say.
func freeSpace(dir string) int64 {
	var st unix.Statfs_t
	if unix.Statfs(dir, &st) != nil || st.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(st.Bavail) * int64(st.Bsize) //nolint:unconvert // Bsize is narrower on some systems
}
