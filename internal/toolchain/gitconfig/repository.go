package gitconfig

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/writlet/writlet/internal/disk"
)

// A Repository is the one that git would use in a folder. All its paths are real,
// and all are "" if there is none. Whoever can write the folder chooses them.
type Repository struct {
	Top    string // the folder that holds ".git"
	Own    string // its git folder
	Common string // the one that it shares with other worktrees, or Own
}

// FindRepository looks in dir, a real path, and in the folders above it.
func FindRepository(view *disk.View, dir string) Repository {
	for last := ""; dir != last; dir, last = filepath.Dir(dir), dir {
		marker, err := view.Resolve(filepath.Join(dir, ".git"))
		if err != nil || marker.Info == nil {
			continue
		}
		repo := Repository{Top: dir, Own: marker.Path}
		if !marker.IsDir() {
			repo.Own = PathIn(view, marker.Path, "gitdir: ", dir)
		}
		if repo.Own == "" {
			break
		}
		repo.Common = cmp.Or(PathIn(view, filepath.Join(repo.Own, "commondir"), "", repo.Own), repo.Own)
		return repo
	}
	return Repository{}
}

// PathIn returns the real path that a file of git's names after prefix, taken from
// dir if it is relative, or "".
func PathIn(view *disk.View, file, prefix, dir string) string {
	text, _ := disk.ReadFile(file) // one that cannot be read names nothing
	target, ok := strings.CutPrefix(strings.TrimRight(text, "\r\n"), prefix)
	if !ok || target == "" {
		return ""
	}
	at, err := view.Resolve(disk.From(dir, target))
	if err != nil {
		return ""
	}
	return at.Path
}
