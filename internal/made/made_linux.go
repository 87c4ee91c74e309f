package made

import (
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/writlet/writlet/internal/disk"
	"golang.org/x/sys/unix"
)

// Notes are a folder of notes.
type Notes struct {
	fd  int
	dir string // from fd
}

// In returns the notes in dir, which need not exist.
func In(dir string) Notes { return Notes{unix.AT_FDCWD, dir} }

// Open is [In] for a process that will lose sight of dir. It keeps a descriptor for good.
func Open(dir string) (Notes, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Notes{}, err
	}
	fd, err := disk.OpenAt(unix.AT_FDCWD, dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	return Notes{fd, "."}, err
}

// nameOf returns the note for what is at path: a folder, or a file while it has this content.
func (n Notes) nameOf(path string, content []byte) (name string, ok bool) {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st)
	name = fmt.Sprintf("%s/%d-%d.%d", n.dir, st.Ino, st.Btime.Sec, st.Btime.Nsec)
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		name += fmt.Sprintf("-%x", sha256.Sum256(content))
	}
	return name, err == nil && st.Mask&unix.STATX_BTIME != 0
}

// Has reports whether what is at path has been noted, with this content if it is a file.
func (n Notes) Has(path string, content []byte) bool {
	name, ok := n.nameOf(path, content)
	var st unix.Stat_t
	return ok && unix.Fstatat(n.fd, name, &st, 0) == nil
}

// Add notes what is at path. If it cannot, that stays protected.
func (n Notes) Add(path string, content []byte) {
	if name, ok := n.nameOf(path, content); ok {
		_ = unix.Mknodat(n.fd, name, unix.S_IFREG|0o600, 0)
	}
}
