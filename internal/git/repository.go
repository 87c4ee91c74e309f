package git

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/writlet/writlet/internal/disk"
)

// A Repository is the one that git would use in a folder. All its paths are real,
// and all are "" if there is none.
type Repository struct {
	Top    string // the folder that holds ".git"
	Own    string // its git folder
	Common string // the one that it shares with other worktrees, or Own
}

// Find looks for a repository in dir, a real path, and in the folders above it.
func Find(view *disk.View, dir string) Repository {
	for last := ""; dir != last; dir, last = filepath.Dir(dir), dir {
		if r, found := At(view, dir); found {
			return r
		}
	}
	return Repository{}
}

// At is [Find] in dir alone. It reports whether there is a ".git", even one that leads nowhere.
func At(view *disk.View, dir string) (r Repository, found bool) {
	dotGit, err := view.Resolve(filepath.Join(dir, ".git"))
	if err != nil || dotGit.Info == nil {
		return Repository{}, false
	}
	own := dotGit.Path
	if !dotGit.IsDir() {
		own = pathIn(view, dotGit.Path, FilePrefix, dir)
	}
	if own == "" {
		return Repository{}, true
	}
	common := pathIn(view, filepath.Join(own, "commondir"), "", own)
	return Repository{Top: dir, Own: own, Common: cmp.Or(common, own)}, true
}

// FolderOf returns the real path that the git folder of a work tree has, or would
// have. For a linked worktree or a submodule, it lies elsewhere.
func FolderOf(top string) string {
	var view disk.View
	dotGit := filepath.Join(top, ".git")
	return cmp.Or(pathIn(&view, dotGit, FilePrefix, top), realPath(&view, dotGit), dotGit)
}

// ConfigFiles returns the repository's own files of settings, weakest first.
func (r Repository) ConfigFiles() []string {
	if r.Common == "" {
		return nil
	}
	return []string{filepath.Join(r.Common, "config"), filepath.Join(r.Own, "config.worktree")}
}

// IsExternal reports whether the git folder lies outside Top, which so cannot have
// written it, and itself names Top as its work tree.
func (r Repository) IsExternal(view *disk.View) bool {
	objects, err := view.Resolve(filepath.Join(r.Common, "objects"))
	if err != nil || !objects.IsDir() || disk.Within(r.Top, r.Own) {
		return false
	}
	if r.Own != r.Common {
		// The folder is compared, not the file: ".git" might be a symlink to another's.
		dir, name := filepath.Split(disk.From(r.Own, readLine(filepath.Join(r.Own, "gitdir"))))
		isWorktree := filepath.Dir(r.Own) == filepath.Join(r.Common, "worktrees")
		return isWorktree && name == ".git" && realPath(view, dir) == r.Top
	}
	for _, file := range r.ConfigFiles() {
		text, _ := disk.ReadFile(file) // one that cannot be read names nothing
		for _, s := range ParseConfig(text) {
			if s.Is("core", "worktree") && realPath(view, disk.From(r.Own, s.Value)) == r.Top {
				return true
			}
		}
	}
	return false
}

// A Worktree is a linked worktree, whose git folder and ".git" file name each other.
type Worktree struct{ Folder, GitFile string }

// Worktrees returns the repository's linked worktrees.
func (r Repository) Worktrees(view *disk.View) []Worktree {
	if r.Common == "" {
		return nil
	}
	parent := filepath.Join(r.Common, "worktrees")
	entries, _ := os.ReadDir(parent) // most repositories have none
	var all []Worktree
	for _, entry := range entries {
		folder := filepath.Join(parent, entry.Name())
		file := pathIn(view, filepath.Join(folder, "gitdir"), "", folder)
		if filepath.Base(file) == ".git" && pathIn(view, file, FilePrefix, filepath.Dir(file)) == folder {
			all = append(all, Worktree{Folder: folder, GitFile: file})
		}
	}
	return all
}

// FilePrefix begins a ".git" that is a file.
const FilePrefix = "gitdir: "

// pathIn returns the real path that a file names after prefix, taken from dir if it
// is relative, or "".
func pathIn(view *disk.View, file, prefix, dir string) string {
	target, ok := strings.CutPrefix(readLine(file), prefix)
	if !ok || target == "" {
		return ""
	}
	return realPath(view, disk.From(dir, target))
}

// readLine returns a file of one line, or "" if it cannot be read.
func readLine(file string) string {
	text, _ := disk.ReadFile(file)
	return strings.TrimRight(text, "\r\n")
}

// realPath returns "" for a path that cannot be followed.
func realPath(view *disk.View, path string) string {
	at, err := view.Resolve(path)
	if err != nil {
		return ""
	}
	return at.Path
}
