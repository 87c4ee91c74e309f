package exectool

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/git"
	"github.com/writlet/writlet/internal/sandbox"
)

// maxUnseen bounds the memory that an index can make a sandbox take.
const maxUnseen = 50_000

// unseen stands in for the tracked paths outside the grants, when commands may write
// git's index. Git would take what is absent for deleted, and commit that.
// All that it shows is from the index, which they can read.
type unseen struct {
	masks map[string]sandbox.Mask
	links map[string]string
}

// partRepositories returns the work trees whose .git is a grant of its own. A wider
// one shows the whole tree. The .git that comes with a linked worktree is for that alone.
func (a *access) partRepositories(workspace string) (tops []string) {
	for _, root := range a.granted.Roots() {
		if path.Base(root) == ".git" && !strings.HasPrefix(git.FolderOf(workspace), root+"worktrees/") {
			tops = append(tops, path.Dir(path.Clean(root)))
		}
	}
	return tops
}

func (a *access) findUnseen(workspace string) (unseen, error) {
	u := unseen{map[string]sandbox.Mask{}, map[string]string{}}
	for _, top := range a.partRepositories(workspace) {
		dir := git.FolderOf(top)
		if !a.effects.Write.Contains(dir+"/index", false) {
			continue
		}
		// Git can record nothing with an index that is unreadable.
		index, _ := git.ReadIndexIf(dir, func(name string) bool { return a.canRead(name, false) })
		for _, e := range index.Entries {
			if !e.Sparse && filepath.IsLocal(e.Name) && path.Clean(e.Name) == e.Name {
				u.add(a, top, e)
			}
			if len(u.masks)+len(u.links) > maxUnseen {
				return u, fmt.Errorf("git would take over %d files in %q for deleted; grant reading all of it, or no writing of .git", maxUnseen, top)
			}
		}
	}
	return u, nil
}

// add stands in for the first part of an entry's path that leads to no grant.
func (u unseen) add(a *access, top string, e git.Entry) {
	name := top
	for rest, isDir := e.Name, true; isDir; {
		var part string
		part, rest, isDir = strings.Cut(rest, "/")
		name = path.Join(name, part)
		if _, done := u.masks[name]; done || a.granted.Contains(name, isDir) || a.toolchains.Contains(name, isDir) {
			return
		}
		if a.granted.Covers(name) != capability.None || a.toolchains.Covers(name) != capability.None {
			continue
		}
		if isDir || e.Mode == git.Submodule {
			u.masks[name] = sandbox.Mask{IsDir: true}
		} else if target, ok := unchangedLink(name, e); ok {
			u.links[name] = target
		} else {
			u.masks[name] = sandbox.Mask{Executable: e.Mode == git.Executable,
				Size: int64(e.Size), Modified: e.Modified.UnixNano()}
		}
		return
	}
}

// unchangedLink returns the target of a symlink that is as git has it.
func unchangedLink(name string, e git.Entry) (target string, ok bool) {
	if e.Mode != git.Symlink {
		return "", false
	}
	target, err := os.Readlink(name)
	info, statErr := os.Lstat(name)
	return target, err == nil && statErr == nil && info.ModTime().Equal(e.Modified) && len(target) == int(e.Size)
}

// outdated reports whether the workspace calls for other stand-ins. A mask stays while the
// host has its file, since a reset can bring its entry back.
func (s *confinement) outdated(workspace string) bool {
	if s.basic != nil {
		return false
	}
	if !s.outside.covers(s.findOutside(workspace, s.outside.environments)) {
		return true
	}
	now, err := s.findUnseen(workspace)
	for name, mask := range s.unseen.masks {
		if _, tracked := now.masks[name]; !tracked {
			if _, err := os.Lstat(name); err == nil {
				now.masks[name] = mask
			}
		}
	}
	return err != nil || !maps.Equal(now.masks, s.unseen.masks) || !maps.Equal(now.links, s.unseen.links)
}
