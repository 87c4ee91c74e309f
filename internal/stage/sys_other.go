//go:build !linux

package stage

import (
	"io/fs"
	"os"
	"time"
)

const (
	supported  = false
	readFlags  = os.O_RDONLY
	folderFlag = 0
)

func inFolder(string, func(string) error) error { return ErrUnavailable }
func makeRemovable(string)                      {}
func changedAt(fs.FileInfo) int64               { return 0 }
func freeSpace(string) int64                    { return 0 }
func setModified(*os.File, time.Time) error     { return ErrUnavailable }
func makeWhiteout(string) error                 { return ErrUnavailable }
func makeOpaque(string) error                   { return ErrUnavailable }
func isOpaque(string) (bool, error)             { return false, ErrUnavailable }

// umask returns the strictest, as nothing can be staged here.
func umask() fs.FileMode { return 0o077 }
