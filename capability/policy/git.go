package policy

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/toolchain/gitconfig"
)

// A repository is the one that git would use in the workspace. All its paths
// are real, and all are "" if there is none.
type repository struct {
	top    string // the folder that holds ".git"
	own    string // its git folder
	common string // the one that it shares with other worktrees, or own
	// outside is common, if that lies outside the workspace and is shown to be the
	// workspace's. It is the only field that may add to a grant.
	outside string
}

func (r *resolver) repository() repository {
	found := gitconfig.FindRepository(&r.view, r.workspace)
	repo := repository{top: found.Top, own: found.Own, common: found.Common}
	if repo.top == r.workspace && r.pointsBack(repo) {
		repo.outside = repo.common
	}
	return repo
}

func (r *resolver) realPath(path string) string {
	at, err := r.view.Resolve(path)
	if err != nil {
		return ""
	}
	return at.Path
}

// pointsBack reports whether a git folder that the workspace cannot have written
// says that the workspace is its worktree.
func (r *resolver) pointsBack(repo repository) bool {
	objects, err := r.view.Resolve(filepath.Join(repo.common, "objects"))
	if err != nil || !objects.IsDir() || disk.Within(r.workspace, repo.own) {
		return false
	}
	if repo.own != repo.common {
		// The folder is compared, not the file: ".git" might be a link to another's.
		text, _ := disk.ReadFile(filepath.Join(repo.own, "gitdir"))
		dir, name := filepath.Split(disk.From(repo.own, strings.TrimRight(text, "\r\n")))
		return filepath.Dir(repo.own) == filepath.Join(repo.common, "worktrees") && name == ".git" && r.realPath(dir) == r.workspace
	}
	for _, file := range []string{"config", "config.worktree"} {
		text, _ := disk.ReadFile(filepath.Join(repo.own, file))
		for _, e := range gitconfig.Parse(text) {
			if e.Is("core", "worktree") && r.realPath(disk.From(repo.own, e.Value)) == r.workspace {
				return true
			}
		}
	}
	return false
}

// obeyedByGit protects the git folder whatever its name, git's files of
// settings, and the hooks that those name. An include counts whatever its
// condition, since a command can change the branch or the remote.
func (r *resolver) obeyedByGit(repo repository) ([]protection, error) {
	var all []protection
	files := gitconfig.UserFiles(r.home)
	if repo.common != "" {
		files = append(files, filepath.Join(repo.common, "config"), filepath.Join(repo.own, "config.worktree"))
		all = r.gitFolders(repo)
	}
	entries, err := gitconfig.Load(files, r.home, func(file, _ string) bool {
		all = append(all, r.protectionOf(literally(file)))
		all[len(all)-1].implied = repo.common != "" && slices.Contains(files[len(files)-2:], file)
		return true
	})
	for _, e := range entries {
		if e.Is("core", "hookspath") && e.Value != "" {
			hooks := gitconfig.Path(e.Value, r.home, cmp.Or(repo.top, r.workspace))
			all = append(all, r.protectionOf(literally(hooks)))
			if filepath.Base(hooks) == "_" { // husky's stubs run the scripts beside their folder
				all = append(all, r.protectionOf(literally(filepath.Dir(filepath.Clean(hooks)))))
			}
		}
	}
	return all, err
}

func (r *resolver) gitFolders(repo repository) []protection {
	var all []protection
	dirs := []string{repo.common}
	if !disk.Within(repo.common, repo.own) {
		dirs = append(dirs, repo.own)
	}
	for _, dir := range dirs {
		for _, s := range readOnlyInGit {
			p := r.protectionOf(glob{disk.ToToken(dir), namesOf(s.pattern)})
			p.Unless, p.implied = s.unless, filepath.Base(dir) == ".git"
			all = append(all, p)
		}
	}
	return all
}
