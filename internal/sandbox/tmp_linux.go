package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/sandbox/kernel"
)

// OpenTmp opens for reading a regular file that commands keep in their temporary folder, by the
// path that they know. It follows no symlink, and opens nothing of the host's that is mounted there.
func (s *Space) OpenTmp(name string) (file *os.File, err error) {
	if name = path.Clean(name); !disk.Within(s.plan.Basic.Tmp(), name) {
		return nil, fs.ErrNotExist
	}
	if s.isBasic() {
		return s.openPrivate(unix.AT_FDCWD, name)
	}
	err = kernel.Control(s.keeper.root, func(root int) (err error) {
		file, err = s.openPrivate(root, name)
		return err
	})
	return file, err
}

func (s *Space) openPrivate(root int, name string) (*os.File, error) {
	home, homeErr := kernel.OpenExact(root, s.plan.Basic.Home(), unix.O_PATH)
	fd, err := kernel.OpenExact(root, name, unix.O_PATH)
	defer kernel.CloseFDs(home, fd)
	var private, found unix.Stat_t
	if err := errors.Join(homeErr, err, unix.Fstat(home, &private), unix.Fstat(fd, &found)); err != nil {
		return nil, err
	}
	// The private folders share one file system, and no grant is mounted on the home.
	if found.Dev != private.Dev || found.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, fs.ErrNotExist
	}
	return os.Open(kernel.FDPath(fd))
}
