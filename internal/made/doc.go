// Package made remembers, outside the workspace, which folders confined commands made, and what
// they put in files of secrets. Some protections yield there. A note is an empty file, named for the inode and its
// time of birth, so it follows a rename and is never taken for a later file's.
//
// Where a file system has no times of birth, nothing is noted, and no protection yields.
package made

import (
	"os"
	"path/filepath"
	"time"
)

// maxAge is when what a command made has become the user's own.
const maxAge = 90 * 24 * time.Hour

// Prune removes the old notes in dir.
func Prune(dir string) {
	entries, _ := os.ReadDir(dir) // there may be none yet
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > maxAge {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // or another day
		}
	}
}
