package stage

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/writlet/writlet/internal/disk"
)

// TreeOf returns the host's files as s would leave them, or as they are if s is nil.
func TreeOf(s *Stage) disk.Tree {
	if s == nil {
		return disk.Host{}
	}
	return tree{s}
}

type tree struct{ stage *Stage }

// use calls f with where the staged tree's name really is: in the stage, or on the
// host. That stays so until f returns.
func (t tree) use(name string, f func(actual string) error) error {
	t.stage.mu.RLock()
	defer t.stage.mu.RUnlock()
	actual, err := t.stage.locate(name)
	if err == nil {
		err = f(actual)
	}
	return AsDiskError(err)
}

// AsDiskError gives an error of this package the form that package disk would.
func AsDiskError(err error) error {
	switch {
	case errors.Is(err, syscall.ELOOP):
		return disk.ErrSymlink
	case errors.Is(err, ErrConflict):
		return disk.ErrChanged
	}
	return disk.Bare(err)
}

func (t tree) Lstat(path string) (info *disk.Info, err error) {
	err = t.use(path, func(actual string) error {
		info, err = disk.Host{}.Lstat(actual)
		return err
	})
	if err != nil {
		return nil, err
	}
	return info.Named(filepath.Base(path)), nil
}

func (t tree) Readlink(path string) (target string, err error) {
	err = t.use(path, func(actual string) error {
		target, err = disk.Host{}.Readlink(actual)
		return err
	})
	return target, err
}

func (t tree) Open(path string) (file disk.File, info *disk.Info, err error) {
	err = t.use(path, func(actual string) error {
		file, info, err = disk.Host{}.Open(actual)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return file, info.Named(filepath.Base(path)), nil
}

func (t tree) List(path string) ([]*disk.Info, error) {
	t.stage.mu.RLock()
	names, err := t.stage.table.names(path)
	t.stage.mu.RUnlock()
	infos := make([]*disk.Info, 0, len(names))
	for _, name := range names {
		info, err := t.Lstat(filepath.Join(path, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return infos, AsDiskError(err)
}
