package helper

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// OpenFolder fails unless the folder can be both listed and entered.
func OpenFolder(name string) (int, error) {
	return kernel.OpenExact(unix.AT_FDCWD, name+"/.", unix.O_RDONLY|unix.O_DIRECTORY)
}

// MoveAway first renames q.Path where it is, to a name that nothing obeys, and
// then tries to take it further. It returns where it ended up.
func MoveAway(q wire.Quarantined) (movedTo string, err error) {
	parent, base := path.Split(q.Path)
	dir, err := kernel.OpenExact(unix.AT_FDCWD, parent, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return "", err
	}
	defer kernel.CloseFDs(dir)
	harmless := ".writlet-quarantined-" + rand.Text()
	if err := unix.Renameat(dir, base, dir, harmless); err != nil {
		return "", err
	}
	err = os.MkdirAll(path.Dir(q.MovedTo), 0o700)
	if err == nil {
		err = unix.Renameat(dir, harmless, unix.AT_FDCWD, q.MovedTo)
	}
	if errors.Is(err, unix.EXDEV) {
		err = moveAcross(kernel.FDPath(dir), harmless, q.MovedTo)
	}
	if err != nil {
		q.MovedTo = parent + harmless
	}
	return q.MovedTo, nil
}

// moveAcross moves name, in dir, to another file system.
func moveAcross(dir, name, to string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	if err := copyEntry(root, name, to); err != nil {
		return errors.Join(err, os.RemoveAll(to))
	}
	return root.RemoveAll(name)
}

func copyEntry(root *os.Root, name, to string) error {
	if target, err := root.Readlink(name); err == nil {
		return os.Symlink(target, to)
	}
	from, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	switch info, err := from.Stat(); {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return copyFile(from, to, info.Mode().Perm())
	case !info.IsDir():
		return fs.ErrInvalid
	}
	names, err := from.Readdirnames(-1)
	err = errors.Join(err, os.Mkdir(to, 0o755))
	for _, entry := range names {
		if err == nil {
			err = copyEntry(root, name+"/"+entry, to+"/"+entry)
		}
	}
	return err
}

func copyFile(from io.Reader, to string, mode fs.FileMode) error {
	f, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, from)
	return errors.Join(err, f.Close())
}
