package git

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Role is what a path would be to git, going by its names alone.
type Role int

// The roles of what git runs or obeys.
const (
	NoRole   Role = iota
	Hook          // the folder of hooks, or anything in it
	Config        // config or config.worktree
	GitFile       // a ".git" that is a file
	Common        // commondir
	Backlink      // a linked worktree's gitdir
	Todo          // the steps of a paused rebase
	Strategy      // its merge strategy
	Options       // those of a paused cherry-pick
)

var roles = map[string]Role{
	"config": Config, "config.worktree": Config, ".git": GitFile, "commondir": Common, "gitdir": Backlink,
	"rebase-merge/git-rebase-todo": Todo, "rebase-merge/strategy": Strategy, "sequencer/opts": Options,
}

// Obeyed are the names, in a git folder, of all that has a role there.
var Obeyed = []string{
	"hooks", "config", "config.worktree", "commondir",
	"rebase-merge", "rebase-merge/git-rebase-todo", "rebase-merge/strategy", "sequencer", "sequencer/opts",
}

// RoleOf returns the role that a clean, absolute path has in folder, if isFolder says
// that git would take that for a git folder. Case does not count, as on some file systems.
func RoleOf(path string, isFolder func(dir string) bool) Role {
	for at := path; at != filepath.Dir(at); at = filepath.Dir(at) {
		if strings.EqualFold(filepath.Base(at), "hooks") && isFolder(filepath.Dir(at)) {
			return Hook
		}
	}
	dir, name := filepath.Dir(path), strings.ToLower(filepath.Base(path))
	if role := roles[name]; role == GitFile || role != NoRole && isFolder(dir) {
		return role
	}
	if role := roles[strings.ToLower(filepath.Base(dir))+"/"+name]; role != NoRole && isFolder(filepath.Dir(dir)) {
		return role
	}
	return NoRole
}

// IsMarker reports whether name is one of those by which git knows a git folder.
func IsMarker(name string) bool {
	return slices.ContainsFunc([]string{"HEAD", "objects", "refs", "commondir"}, func(marker string) bool {
		return strings.EqualFold(name, marker)
	})
}

// IsFolder reports whether git may take a folder for a repository, given which names it has.
func IsFolder(has func(name string) bool) bool {
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

// IsSample reports whether a path among the hooks is their folder, or a sample that git never runs.
func IsSample(path string, isDir bool) bool {
	if isDir {
		return filepath.Base(path) == "hooks"
	}
	return filepath.Base(filepath.Dir(path)) == "hooks" && strings.HasSuffix(path, ".sample")
}

// IsSymlinkProbe reports whether a new symlink is the one by which git learns that it may make
// them. If that is refused, it checks them out as plain files. It leads only to a sibling.
func IsSymlinkProbe(path, target string) bool {
	name := filepath.Base(path)
	return target == "testing" && len(name) == len("tXXXXXX") && name[0] == 't'
}

// HoldsObjects reports whether a folder named "objects" is a repository's, or that of its large files.
func HoldsObjects(dir string) bool {
	above := filepath.Dir(dir)
	if filepath.Base(above) == "lfs" {
		above = filepath.Dir(above)
	}
	return IsFolder(func(name string) bool {
		_, err := os.Lstat(filepath.Join(above, name))
		return err == nil
	})
}
