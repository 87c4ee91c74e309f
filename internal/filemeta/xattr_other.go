//go:build !linux

package filemeta

import (
	"io/fs"
	"os"
)

// Read returns the metadata of what is at path, which may be a symlink.
func Read(path string) (Meta, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Meta{}, err
	}
	return Of(info), nil
}

// CheckWritable returns an error if the file at path is read-only.
func CheckWritable(path string) error {
	info, err := os.Lstat(path)
	if err == nil && info.Mode()&0o200 == 0 {
		return fs.ErrPermission
	}
	return err
}

func (Meta) giveXattrs(*os.File, fs.FileMode) error { return nil }
