package resolve

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/defaults"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/git"
)

// obeyedByGit protects the git folder whatever its name, git's files of
// settings, and the hooks and programs that those name. An include counts whatever its
// condition, since a command can change the branch or the remote.
func (r *Resolver) obeyedByGit() ([]protection, error) {
	all := r.gitFolders()
	own := r.Repo.ConfigFiles()
	files := append(git.UserConfigFiles(r.Home), own...)
	settings, err := git.LoadConfig(files, r.Home, func(file, _ string) bool {
		p := r.protectionOf(literally(file))
		p.implied = slices.Contains(own, file)
		all = append(all, p)
		return true
	})
	for _, e := range settings {
		for _, file := range e.Runs(r.Home, cmp.Or(r.Repo.Top, r.Workspace)) {
			all = append(all, r.protectionOf(literally(file)))
		}
	}
	return all, err
}

func (r *Resolver) gitFolders() []protection {
	if r.Repo.Common == "" {
		return nil
	}
	var all []protection
	dirs := []string{r.Repo.Common}
	if !disk.Within(r.Repo.Common, r.Repo.Own) {
		dirs = append(dirs, r.Repo.Own)
	}
	for _, dir := range dirs {
		for _, s := range defaults.ReadOnlyInGit {
			p := r.protectionOf(glob{disk.ToToken(dir), Split(s.Pattern)})
			p.Unless, p.Yields = s.Unless, capability.Facts(s.Yields)
			p.implied = filepath.Base(dir) == ".git"
			all = append(all, p)
		}
	}
	return all
}
