package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/git"
)

// An Outside is a file that something in the workspace depends on, and that is not
// granted. It must be refused rather than absent: uv and Poetry delete an environment
// whose Python is absent, and git prunes a worktree whose folder is.
type Outside struct {
	Path string
	// Environment is the virtual environment whose Python it is, or "" for a worktree.
	Environment string
	// Needs are the paths, in a token's form, that would have to be readable. They
	// are advice for a person: the workspace chose them.
	Needs []string
}

// These bound the search for projects, which delays the first command of a token.
const (
	maxProjectDepth   = 4
	maxProjectFolders = 500
)

// Environments returns the folders at and beneath dir that are virtual environments,
// or where uv would make one.
func Environments(dir string) []string {
	found := []string{filepath.Join(dir, ".venv")}
	if named := os.Getenv("UV_PROJECT_ENVIRONMENT"); named != "" {
		found = append(found, filepath.Clean(disk.From(dir, named)))
	}
	level, listed := []string{dir}, 0
	for range maxProjectDepth {
		var next []string
		for _, dir := range level[:min(len(level), maxProjectFolders-listed)] {
			listed++
			environments, folders := listProject(dir)
			found = append(found, environments...)
			next = append(next, folders...)
		}
		level = next
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}

// listProject returns the environments that dir is or may get, and the folders to look in next.
func listProject(dir string) (environments, folders []string) {
	list, _ := os.ReadDir(dir) // what cannot be listed cannot be deleted either
	for _, entry := range list {
		switch name := entry.Name(); {
		case name == "pyvenv.cfg":
			return []string{dir}, nil
		case name == "pyproject.toml":
			environments = append(environments, filepath.Join(dir, ".venv"))
		case entry.IsDir() && name != ".git" && name != "node_modules":
			folders = append(folders, filepath.Join(dir, name))
		}
	}
	return environments, folders
}

// Outside returns what these environments, and the workspace's repository, depend on
// and commands cannot read. It also returns the symlinks to make on the way to the
// Pythons. It grants nothing.
func (h *Host) Outside(e capability.Effects, environments []string) ([]Outside, map[string]string) {
	b := &builder{Host: h, effects: e, out: Setup{Links: map[string]string{}}}
	var all []Outside
	for _, dir := range environments {
		if o, ok := b.pythonOf(dir); ok {
			all = append(all, o)
		}
	}
	return append(all, b.otherWorktrees()...), b.out.Links
}

// pythonOf returns an environment's Python if the host has it and commands cannot read it.
func (b *builder) pythonOf(environment string) (Outside, bool) {
	python := filepath.Join(environment, "bin", "python")
	config, err := b.view.Resolve(filepath.Join(environment, "pyvenv.cfg"))
	if err != nil || !config.IsFile() || !b.canRead(config) {
		return Outside{}, false
	}
	at, err := b.view.Resolve(python)
	if err != nil || !isProgram(at) || !isPython(at.Path) || slices.ContainsFunc(at.Symlinks, b.isSuspect) {
		return Outside{}, false
	}
	b.addSymlinks(at.Symlinks)
	if b.canRead(at) {
		return Outside{}, false
	}
	o := Outside{Path: at.Path, Environment: environment, Needs: []string{at.Root()}}
	prefix := prefixOf(at.Path)
	for _, path := range b.installation(prefix, entries(filepath.Join(prefix, "lib"), "py*")...) {
		if part, ok := b.trusted(path); ok && !b.isShared(part.Path) && !slices.Contains(o.Needs, part.Root()) {
			o.Needs = append(o.Needs, part.Root())
		}
	}
	holdsPython := func(root string) bool { return strings.HasPrefix(at.Root(), root) }
	if slices.ContainsFunc(o.Needs[1:], holdsPython) {
		o.Needs = o.Needs[1:]
	}
	return o, true
}

// isSuspect reports whether a symlink could be on the way to a Python only so that
// commands are shown where other symlinks of the host lead.
func (b *builder) isSuspect(link disk.Symlink) bool {
	isChosen := disk.Within(b.workspace, link.Path) || b.canWrite(filepath.Dir(link.Path))
	return isChosen && link.Target != filepath.Clean(link.Target) || disk.Within("/proc", link.Path)
}

func isPython(path string) bool {
	return matchesAny([]string{"python*", "pypy*", "graalpy*"}, filepath.Base(path))
}

// otherWorktrees returns the ".git" files of the repository's worktrees, where commands
// cannot read those and could prune them.
func (b *builder) otherWorktrees() []Outside {
	var all []Outside
	for _, w := range git.Find(&b.view, b.workspace).Worktrees(&b.view) {
		if b.effects.Write.Contains(disk.ToToken(w.Folder), true) && !b.canRead(disk.Place{Path: w.GitFile}) {
			all = append(all, Outside{Path: w.GitFile})
		}
	}
	return all
}
