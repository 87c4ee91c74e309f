package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Lstat describes what is at path, which may be a symlink.
func (Host) Lstat(path string) (*Info, error) {
	fd, err := OpenAt(unix.AT_FDCWD, path, unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer release(fd)
	info, err := statAt(fd, "")
	if err == nil {
		info.name = filepath.Base(path)
	}
	return info, err
}

// Readlink returns the text of the symlink at path.
func (Host) Readlink(path string) (target string, err error) {
	err = inFolder(path, func(dir int, name string) error {
		buf := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, name, buf)
		target = string(buf[:max(n, 0)])
		return err
	})
	return target, err
}

// Open opens a regular file for reading. It never waits on a FIFO or device.
func (Host) Open(path string) (File, *Info, error) {
	fd, err := OpenAt(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := statAt(fd, "")
	if err == nil {
		err = info.Regular()
	}
	if err == nil && info.size == 0 && inProc(fd) {
		err = errInProc
	}
	if err != nil {
		release(fd)
		return nil, nil, err
	}
	info.name = filepath.Base(path)
	return os.NewFile(uintptr(fd), info.name), info, nil
}

var errInProc = fmt.Errorf(
	"%w: it is in the proc file system, which shows this program's memory and environment", ErrNotRegular)

func inProc(fd int) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(fd, &st) == nil && st.Type == unix.PROC_SUPER_MAGIC
}

// List describes what a folder holds, in no order.
func (Host) List(path string) ([]*Info, error) {
	folder, err := openListing(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }() // it was only read
	dir := int(folder.Fd())
	names, err := folder.Readdirnames(-1)
	if err != nil {
		return nil, Bare(err)
	}
	infos := make([]*Info, 0, len(names))
	for _, name := range names {
		if info, err := statAt(dir, name); err == nil {
			infos = append(infos, info)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return infos, nil
}

// ListTypes is [Host.List] with only names and types, which saves a system call for each.
// With List, a glob of 4,000 files takes twice the CPU time.
func (Host) ListTypes(path string) ([]*Info, error) {
	folder, err := openListing(path)
	if err != nil {
		return nil, err
	}
	entries, err := folder.ReadDir(-1)
	infos := make([]*Info, len(entries))
	for i, e := range entries {
		infos[i] = &Info{name: e.Name(), mode: e.Type()}
	}
	return infos, errors.Join(Bare(err), folder.Close())
}

func openListing(path string) (*os.File, error) {
	fd, err := OpenAt(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Mkdir makes one folder.
func (Host) Mkdir(path string, perm fs.FileMode) error {
	return inFolder(path, func(dir int, name string) error { return unix.Mkdirat(dir, name, uint32(perm.Perm())) })
}

// Remove removes an empty folder if isDir is set, and otherwise anything else.
func (Host) Remove(path string, isDir bool) error {
	return inFolder(path, func(dir int, name string) error {
		if isDir {
			return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
		}
		return unix.Unlinkat(dir, name, 0)
	})
}

// Rename moves something to a path where nothing is.
func (Host) Rename(from, to string) error {
	return inFolder(from, func(fromDir int, fromName string) error {
		return inFolder(to, func(toDir int, toName string) error { return RenameNew(fromDir, fromName, toDir, toName) })
	})
}

// RenameNew moves a name in one open folder to a name, in another, that nothing has.
func RenameNew(fromDir int, from string, toDir int, to string) error {
	err := unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
		return claimAndRename(fromDir, from, toDir, to)
	}
	return err
}

// claimAndRename is for file systems without RENAME_NOREPLACE, such as NFS. It
// takes the new name with an empty file or folder, and replaces only that.
func claimAndRename(fromDir int, from string, toDir int, to string) error {
	info, err := statAt(fromDir, from)
	if err != nil {
		return err
	}
	undo := 0
	if info.IsDir() {
		undo, err = unix.AT_REMOVEDIR, unix.Mkdirat(toDir, to, 0o700)
	} else {
		err = unix.Mknodat(toDir, to, unix.S_IFREG|0o600, 0)
	}
	if err != nil {
		return err
	}
	if err = unix.Renameat(fromDir, from, toDir, to); err != nil {
		_ = unix.Unlinkat(toDir, to, undo) // the rename's error is the one to report
	}
	return err
}
